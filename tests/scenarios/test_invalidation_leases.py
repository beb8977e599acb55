"""Under a lease, what keeps changing is not published, and still shows on the hosts that use it."""

import pytest

from harness import protocol as p
from harness.caching import epoch, nas_calls, no_nas_calls, populate
from harness.client import succeeded
from harness.conf import rule
from harness.invalidation import HEAVY_ENTRIES, STREAM, Peer
from harness.redis import Redis
from harness.wait import sleep_past, wait_until

LOG = "out/log"


@pytest.fixture
def redis(lab, nas):
    populate(nas.path("/data/out"), 0)
    return Redis(lab, password="secret")


@pytest.fixture
def writer(lab, redis):
    return Peer(lab, redis, cluster_leases="yes")


@pytest.fixture
def reader(lab, redis):
    return Peer(lab, redis, cluster_leases="yes")


def start_log(writer):
    writer.take_lease()
    writer.nfs.inside("out").create("log")
    writer.wait_until_published()


def append_unpublished(writer):
    withheld = writer.status["withheld"]
    writer.append(LOG)
    wait_until(lambda: writer.status["withheld"] > withheld, "the change to be withheld")


def follow(host):
    """Returns a function that waits for the log's size. It uses no LOOKUP, which might miss."""
    log = host.nfs.find(LOG)
    return lambda size: wait_until(lambda: host.nfs.attrs(log).size == size, f"{size} bytes")


def test_logs_and_shards_cost_a_host_that_does_not_use_them_nothing(nas, writer, reader):
    populate(nas.path("/data/sets"), 20)
    old_log = nas.put(f"/data/{LOG}")
    sets, out = reader.nfs.find("sets"), writer.nfs.inside("out")
    seen = epoch(reader.nfs, sets)
    sleep_past(2)  # the first lease reaches back this far
    writer.take_lease()

    def write(name):
        shard = out.ok(
            p.CREATE, dir=out.root, name="tmp", how={"mode": p.UNCHECKED, "attrs": {"size": 0}}
        ).handle
        for pending in [out.start_write(shard, offset, b"x") for offset in range(10)]:
            succeeded(pending)
        out.ok(p.COMMIT, handle=shard)
        writer.nfs.rename("out/tmp", f"out/{name}")
        writer.append(LOG)
        writer.wait_until_published()

    write("first")
    reader.wait_for_changes_from(writer)
    sleep_past(1)
    before = reader.status
    for number in range(4):
        write(f"shard-{number}")
    sleep_past(0.5)
    assert reader.status["changes_received"] == before["changes_received"]
    assert reader.status["lease_checks"] == before["lease_checks"]
    with no_nas_calls(reader.link):
        assert epoch(reader.nfs, sets) == seen
    assert reader.size(LOG) == old_log.stat().st_size == 5


def test_a_file_that_is_looked_up_while_it_is_written_keeps_growing(writer, reader):
    start_log(writer)
    for size in range(3):
        reader.wait_for_size(LOG, size)
        append_unpublished(writer)
    reader.wait_for_size(LOG, 3)


def test_a_lease_costs_nothing_where_there_is_no_ttl(lab, redis, writer):
    reader = Peer(lab, redis, rule("/data/out", ttl=0), cluster_leases="yes")
    start_log(writer)
    log = reader.nfs.find(LOG)
    wait_until(lambda: reader.status["leased"], "the reader to know of the lease")
    sleep_past(1)
    checks = reader.status["lease_checks"]
    append_unpublished(writer)
    assert reader.nfs.attrs(log).size == 1
    sleep_past(1)
    assert reader.status["lease_checks"] == checks


def test_a_host_that_starts_finds_the_lease(lab, redis, writer):
    start_log(writer)
    late = Peer(lab, redis)
    assert late.size(LOG) == 0
    append_unpublished(writer)
    late.wait_for_size(LOG, 1)

    late.daemon.stop()
    writer.append(LOG)
    late.start()
    late.wait_for("following")
    assert late.size(LOG) == 2
    writer.append(LOG)
    late.wait_for_size(LOG, 3)


@pytest.mark.parametrize("restarts", [False, True])
def test_a_lease_that_is_read_late_covers_what_was_cached_meanwhile(writer, reader, restarts):
    reader.allow("-xrange")
    start_log(writer)
    assert reader.size(LOG) == 0
    append_unpublished(writer)
    log = reader.nfs.find(LOG)
    if restarts:
        reader.daemon.stop()
    reader.allow("+xrange")
    if restarts:
        reader.start()
        reader.wait_for("following")
        sleep_past(0.3)
        assert reader.nfs.attrs(log).size == 1
    wait_until(lambda: reader.nfs.attrs(log).size == 1, "the change to show")
    assert reader.status["rechecks"] == 1  # at its first start, or for the lease after a restart


def test_two_hosts_take_turns_at_one_file(writer, reader):
    start_log(writer)
    wait_until(lambda: reader.status["leased"], "the reader to know of the lease")
    size = 0
    for one, other in [(writer, reader), (reader, writer), (writer, reader)]:
        wait_for_size = follow(other)
        withheld = one.status["withheld"]
        for _ in range(10):
            one.append(LOG)
            size += 1
            wait_for_size(size)
            if one.status["withheld"] >= withheld + 2:
                break
        assert one.status["withheld"] >= withheld + 2


def test_a_file_that_has_stopped_changing_is_recalled_and_then_trusted(writer, reader):
    start_log(writer)
    append_unpublished(writer)
    log = reader.nfs.find(LOG)

    def is_trusted():
        reader.nfs.attrs(log)
        with nas_calls(reader.link) as calls:
            sleep_past(0.7)
            reader.nfs.attrs(log)
        return not calls

    wait_until(is_trusted, "the reader to stop asking")
    assert reader.status["published"] > 0 and writer.status["leased"]
    received = reader.status["changes_received"]
    writer.append(LOG)
    wait_until(lambda: reader.nfs.attrs(log).size == 2, "the change to show")
    assert reader.status["changes_received"] > received


def test_a_lease_ends_with_the_stream(redis, writer, reader):
    start_log(writer)
    redis.run("DEL", STREAM)
    wait_until(lambda: writer.status["gaps"] and reader.status["gaps"], "both to notice")
    assert not writer.status["leased"]
    reader.wait_for_changes_from(writer)
    received = reader.status["changes_received"]
    writer.append(LOG)
    wait_until(lambda: reader.status["changes_received"] > received, "the change to be published")


def test_a_host_without_cluster_leases_publishes_all_and_honors_the_others(lab, redis, writer):
    plain = Peer(lab, redis)
    start_log(writer)
    wait_for_size = follow(plain)
    for size in (1, 2):
        append_unpublished(writer)
        wait_for_size(size)
    for size in (3, 4, 5):
        plain.append(LOG)
        writer.wait_for_size(LOG, size)
    assert not plain.status["leased"] and plain.status["withheld"] == 0


def test_a_busy_fleet_is_told_to_turn_leases_on(lab, redis):
    host = Peer(lab, redis)
    assert "cluster_leases" not in str(host.daemon.status()["warnings"])
    host.fill_stream(2 * HEAVY_ENTRIES)
    host.wait_for_warning("set cluster_leases = yes")
    host.enable_leases()
    host.take_lease()
    assert "cluster_leases" not in str(host.daemon.status()["warnings"])
