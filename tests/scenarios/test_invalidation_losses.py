"""Hosts catch up on invalidations, and revalidate everything if some may have been lost."""

from pathlib import Path

import pytest

from harness.caching import epoch, no_nas_calls, populate
from harness.invalidation import STREAM, RECHECK_KEY, Peer
from harness.redis import Redis
from harness.wait import sleep_past, wait_until

FIXTURES = Path(__file__).parent / "format-1"


@pytest.fixture
def redis(lab, nas):
    nas.put("/data/file")
    redis = Redis(lab, password="secret")
    redis.key_file.write_text(bytes(range(32)).hex())
    return redis


@pytest.fixture
def writer(lab, redis):
    return Peer(lab, redis)


@pytest.fixture
def reader(lab, redis):
    reader = Peer(lab, redis)
    assert reader.size("file") == 0
    reader.set_canary()
    return reader


def test_both_sides_catch_up_after_a_lost_connection(redis, writer, reader):
    writer.disconnect_from_redis()
    reader.disconnect_from_redis()
    writer.append("file")
    writer.wait_for_warning("other hosts have not heard")
    reader.wait_for_warning("this host has not heard")
    assert reader.size("file") == 0 and reader.status["out_of_touch_s"] >= 1
    writer.allow("on")
    writer.wait_until_published()
    reader.allow("on")
    reader.wait_for_size("file", 1)
    reader.wait_for("following")
    assert reader.status["gaps"] == 0 and "has not heard" not in str(reader.daemon.status())


def test_a_clean_restart_catches_up_and_keeps_the_rest(nas, redis, writer, reader):
    populate(nas.path("/data/sets"), 20)
    reader.daemon.run("nfsplus", "refresh", "localhost:/data")
    seen = epoch(reader.nfs, reader.nfs.find("sets"))
    assert reader.size("file") == 0
    reader.daemon.stop()
    writer.append("file")
    writer.wait_until_published()
    with redis.nodes[0].stopped():
        sleep_past(0.5)
        reader.start()
        assert reader.size("file") == 1
    reader.wait_for("following")
    sets = reader.nfs.find("sets")
    with no_nas_calls(reader.link):
        assert epoch(reader.nfs, sets) == seen
    assert reader.status["rechecks"] == 0


def test_a_restart_without_redis_checks_everything(redis, reader):
    reader.daemon.stop()
    redis.kill()
    reader.start()
    wait_until(lambda: reader.status["rechecks"] == 1, "it to stop waiting for Redis")
    assert reader.has_rechecked()
    with no_nas_calls(reader.link):
        reader.has_rechecked()


@pytest.mark.threaded
@pytest.mark.parametrize("loss", [("XTRIM", STREAM, "MAXLEN", 1), ("DEL", STREAM)])
def test_a_gap_has_the_host_check_everything(redis, writer, reader, loss):
    reader.allow("-xrange")
    writer.append("file")
    writer.wait_until_published()
    redis.run(*loss)
    reader.allow("+xrange")
    reader.wait_for_recheck()
    reader.wait_for_changes_from(writer)
    assert reader.size("file") == 1 and reader.status["gaps"] == 1
    assert not reader.status["owes_recheck"]


def test_a_refused_entry_has_all_check_everything(writer, reader):
    writer.allow("-xadd")
    writer.append("file")
    writer.wait_for_warning("NOPERM")
    writer.allow("+xadd")
    reader.wait_for_recheck()
    assert reader.size("file") == 1 and writer.status["publish_failures"] > 0


def test_a_stop_publishes_what_is_pending(writer, reader):
    reader.wait_for_changes_from(writer)
    writer.append("file")
    writer.daemon.stop()
    reader.wait_for_size("file", 1)
    writer.start()
    reader.wait_for_changes_from(writer)
    assert not reader.has_rechecked() and not writer.status["owes_recheck"]


def test_changes_unpublished_at_a_stop_cause_a_full_invalidation_at_the_start(writer, reader):
    writer.disconnect_from_redis()
    writer.append("file")
    writer.daemon.stop()
    assert "other hosts may miss some changes" in writer.daemon.log
    writer.allow("on")
    writer.start()
    reader.wait_for_recheck()
    assert reader.size("file") == 1


def test_hosts_that_crash_together_cause_one_full_invalidation(lab, redis, reader):
    crashed = [Peer(lab, redis) for _ in range(3)]
    rechecks = reader.status["rechecks"]
    redis.run("SET", RECHECK_KEY, "as if a node had just had its turn")
    for node in crashed:
        node.daemon.kill()
        node.start()
    for node in crashed:
        node.wait_for("following")
    assert not reader.has_rechecked()
    redis.run("DEL", RECHECK_KEY)
    reader.wait_for_recheck()
    for node in crashed:
        node.wait_until_published()
    reader.wait_for_changes_from(crashed[0])
    assert reader.status["rechecks"] == rechecks + 1


def test_a_host_whose_full_invalidation_covers_another_checks_everything_too(redis, writer, reader):
    nodes = writer, reader
    redis.run("SET", RECHECK_KEY, "as if a node had just had its turn")
    for node in nodes:
        node.allow("-xadd")
        node.append("file")
        wait_until(lambda: node.status["owes_recheck"], "the entry to be refused")
        node.allow("+xadd")
    reader.wait_for_changes_from(writer)
    writer.wait_for_changes_from(reader)
    for node in nodes:
        node.set_canary()
        assert not node.has_rechecked()
    redis.run("DEL", RECHECK_KEY)
    for node in nodes:
        node.wait_for_recheck()


def test_format_1_is_read_and_what_is_not_has_everything_checked(redis, reader):
    entry = (FIXTURES / "news-entry").read_bytes()
    redis.run("XADD", STREAM, "*", "n", entry)
    reader.wait_for_recheck()
    assert (reader.status["changes_received"], reader.status["unreadable"]) == (7, 0)

    later = (FIXTURES / "news-entry-of-a-later-format").read_bytes()
    for fields in [("n", later), ("n", entry[:-1]), ("n", bytes(10000)), ("a", 1, "b", 2)]:
        reader.set_canary()
        redis.run("XADD", STREAM, "*", *fields)
        reader.wait_for_recheck()
    assert reader.status["unreadable"] == 4
    reader.wait_for_warning("the same key_file")


@pytest.mark.parametrize("witness", ["writer", "bystander"])
def test_a_failover_that_loses_entries_has_all_hosts_check_everything(lab, nas, witness):
    """The reader's own offset in the stream survives, so another host must report the loss."""
    nas.put("/data/file")
    redis = Redis(lab, primaries=3, replicas=True, password="secret")
    writer, reader = Peer(lab, redis), Peer(lab, redis)
    bystander = Peer(lab, redis) if witness == "bystander" else None
    primary = redis.owner(STREAM)
    replica = redis.replicas[primary]
    assert reader.size("file") == 0
    reader.allow("-xrange")
    writer.allow("-xrange")
    wait_until(lambda: replica.run("DBSIZE") > 0, "the stream to be replicated")
    replica.run("CONFIG", "SET", "masterauth", "wrong")
    primary.run("CLIENT", "KILL", "TYPE", "replica")

    writer.append("file")
    writer.wait_until_published()
    if bystander:
        wait_until(lambda: bystander.status["changes_received"], "the bystander to hear")
        writer.daemon.kill()
    primary.kill()
    redis.fail_over(replica)
    reader.allow("+xrange")
    reader.wait_for_size("file", 1)
    assert reader.status["gaps"] == 0


def test_a_stream_whose_slot_moves_loses_nothing(lab, nas):
    nas.put("/data/file")
    redis = Redis(lab, primaries=2)
    writer, reader = Peer(lab, redis), Peer(lab, redis)
    source = redis.owner(STREAM)
    (target,) = set(redis.nodes) - {source}
    assert reader.size("file") == 0
    with redis.moving([source.run("CLUSTER", "KEYSLOT", STREAM)], source, target):
        writer.append("file")
        reader.wait_for_size("file", 1)
    writer.append("file")
    reader.wait_for_size("file", 2)
    assert reader.status["gaps"] == writer.status["publish_failures"] == 0
