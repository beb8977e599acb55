"""[limit]: who waits, who gets JUKEBOX, and who never notices. The benchmark checks the rates."""

import time

import pytest

from harness import protocol as p
from harness import rpc
from harness.blocks import KIB, MIB
from harness.caching import FOREVER
from harness.client import succeeded
from harness.conf import export, section
from harness.nas_quirks import age_files
from harness.protocol import Status
from harness.tracing import tracing
from harness.wait import wait_until

SLOW, OTHER = rpc.user(1001, 100), rpc.user(1002, 200)

# At this rate a 1 MiB call delays the next by 16 s, which no test waits for.
VERY_SLOW_LIMIT = section("limit slow", uid=1001, rate="64K")


def limit(proxy, name="slow"):
    return next(entry for entry in proxy.status()["limits"] if entry["name"] == name)


@pytest.mark.threaded
def test_a_rate_limit_covers_all_workers_and_both_directions(lab, nas, link, rng):
    conf = export("/data", link, cache="no"), section("limit staff", gid=300, rate="2M")
    proxy = lab.proxy(*conf, threads=2)
    file, block = proxy.mount().create("file", 0o666), rng.randbytes(128 * KIB)
    proxy.mount().write(file, 0, block)
    reader = proxy.mount().acting_as(rpc.user(1001, 300))
    writer = proxy.mount().acting_as(rpc.user(1002, 100, [7, 300]))

    began = time.monotonic()
    reads = [reader.start(p.READ, handle=file, count=len(block)) for _ in range(6)]
    writes = [writer.start_write(file, n * len(block), block) for n in range(1, 7)]
    assert all(succeeded(read).data == block for read in reads)
    assert all(succeeded(write).count == len(block) for write in writes)
    assert time.monotonic() - began > 0.6  # eleven calls, less the burst
    assert nas.path("/data/file").read_bytes() == block * 7
    staff = limit(proxy, "staff")
    assert staff.pop("delayed_s") > 0
    assert staff == dict(
        name="staff",
        rate=2 * MIB,
        iops=None,
        weight=1,
        calls=12,
        bytes=12 * len(block),
        waiting=0,
        jukeboxes=0,
    )


def test_a_throttled_writer_does_not_block_the_connection(lab, nas, link, rng):
    proxy = lab.proxy(export("/data", link, cache="no"), VERY_SLOW_LIMIT, buffers="8M")
    nfs = proxy.mount()
    slow, other = nfs.acting_as(SLOW), nfs.acting_as(OTHER)
    file, block = nfs.create("file", 0o666), rng.randbytes(MIB)

    writes = [slow.start_write(file, n * MIB, block) for n in range(16)]
    other.write(file, 20 * MIB, block)
    assert slow.attrs(file).size == 21 * MIB  # the user's small calls overtake its large ones
    assert succeeded(writes[0]).count == MIB
    assert (limit(proxy)["waiting"], limit(proxy)["jukeboxes"]) == (1, 14)
    wait_until(lambda: proxy.status()["buffers"]["used"] < 3 * MIB, "the refused to be freed")

    # The first refusal goes at once, and the next when there will be room for its retry.
    assert writes[2].result().status == Status.JUKEBOX
    assert not any(write.done for write in writes[3:])
    nfs.connection.repeat(writes[5].call)  # a copy is refused too, and at once
    assert writes[5].result().status == Status.JUKEBOX
    assert link.count(p.WRITE) == 2
    proxy.kill()  # a stop would wait 5 s for the queue


def test_a_write_does_not_pass_a_truncation_that_waits(lab, nas, link):
    proxy = lab.proxy(export("/data", link, cache="no"), section("limit slow", uid=1001, iops=10))
    nfs = proxy.mount()
    slow, file = nfs.acting_as(SLOW), nfs.create("file", 0o666)
    for _ in range(8):
        slow.start(p.GETATTR, handle=file)
    truncation = slow.start(p.SETATTR, handle=file, attrs={"size": 0})
    slow.write(file, 0, b"x" * 64 * KIB, p.FILE_SYNC)
    succeeded(truncation)
    assert nas.path("/data/file").read_bytes() == b"x" * 64 * KIB


@pytest.mark.threaded
def test_the_writes_of_a_closed_connection_go_before_a_later_one(lab, nas, link):
    proxy = lab.proxy(export("/data", link, cache="no"), VERY_SLOW_LIMIT, threads=2)
    nfs, slow = proxy.mount(), proxy.mount().acting_as(SLOW)
    file = nfs.create("file", 0o666)
    slow.write(file, MIB, bytes(MIB))
    slow.start_write(file, 0, b"aaaa")  # only the next WRITE overlaps the later "cccc"
    slow.start_write(file, 2, b"bbbb")
    slow.start_write(file, 8, b"apart")
    wait_until(lambda: limit(proxy)["waiting"] == 3, "the writes to wait")
    slow.connection.close()

    nfs.write(file, 4, b"cccc", p.FILE_SYNC)
    assert (limit(proxy)["waiting"], limit(proxy)["calls"]) == (1, 3)
    assert nas.path("/data/file").read_bytes()[:9] == b"aabbcccc\0"
    proxy.kill()  # a stop would wait 5 s for the queue


def test_a_rename_follows_the_reply_to_a_removal_that_waited(lab, nas, link):
    proxy = lab.proxy(export("/data", link, cache="no"), section("limit slow", uid=0, iops=2))
    nas.put("/data/name", b"old")
    nas.put("/data/from/new", b"new")
    for directory in "/data", "/data/from":
        nas.path(directory).chmod(0o777)
    nfs = proxy.mount()
    other, held = nfs.acting_as(OTHER), []
    source = other.find("from")
    link.replies.add(lambda message, onward: held.append(onward), p.REMOVE)
    nfs.start(p.GETATTR, handle=nfs.root)
    removal = nfs.start(p.REMOVE, dir=nfs.root, name="name")
    rename = other.start(p.RENAME, dir=source, name="new", to_dir=nfs.root, to_name="name")

    wait_until(lambda: held, "the removal")
    other.attrs(source)
    assert link.count(p.RENAME) == 0
    held.pop()()
    succeeded(removal), succeeded(rename)
    assert nas.path("/data/name").read_bytes() == b"new"


def test_a_stop_sends_the_refusals_that_were_held_back(lab, link, rng):
    conf = export("/data", link, cache="no"), section("limit slow", uid=1001, rate="1M")
    proxy = lab.proxy(*conf, buffers="8M")
    nfs = proxy.mount()
    file, block = nfs.create("file", 0o666), rng.randbytes(MIB)
    writes = [nfs.acting_as(SLOW).start_write(file, 0, block) for _ in range(12)]
    nfs.attrs(file)
    proxy.stop()
    assert {write.outcome() for write in writes} == {"OK", "JUKEBOX"}


def test_a_lone_user_under_the_hosts_limit_is_slowed_not_refused(lab, nas, link, rng):
    conf = export("/data", link, cache="no"), section("limit host", rate="20M")
    nfs = lab.proxy(*conf, buffers="8M").mount()
    file, block = nfs.create("file"), rng.randbytes(MIB)
    writes = [nfs.start_write(file, n * MIB, block) for n in range(12)]
    assert [write.result().status for write in writes] == [Status.OK] * 12
    assert nas.path("/data/file").read_bytes() == block * 12


def test_a_writer_under_the_hosts_limit_does_not_block_anothers_hits(lab, nas, link):
    nas.put("/data/sets/file", b"x")
    age_files(link)
    conf = export("/data", link), FOREVER, section("limit host", rate="64K")
    proxy = lab.proxy(*conf, buffers="8M")
    nfs = proxy.mount()
    slow, other = nfs.acting_as(SLOW), nfs.acting_as(OTHER)
    cached, file = other.find("sets/file"), nfs.create("file", 0o666)
    for n in range(8):
        slow.start_write(file, n * MIB, bytes(MIB))
    assert other.attrs(cached).size == 1
    assert (limit(proxy, "host")["waiting"], limit(proxy, "host")["jukeboxes"]) == (1, 6)
    proxy.kill()  # a stop would wait 5 s for the queue


@pytest.mark.parametrize("listing", [False, True])
def test_calls_that_wait_for_a_confirmation_are_refused_too(lab, nas, link, listing):
    for n in range(24):
        nas.put(f"/data/sets/{n}/file", b"x")
    age_files(link)
    conf = export("/data", link), section("limit slow", uid=1001, iops=1)
    proxy = lab.proxy(*conf, *[FOREVER] * listing, buffers="8M")
    nfs = proxy.mount()
    slow, other = nfs.acting_as(SLOW), nfs.acting_as(OTHER)
    handles = [other.find(f"sets/{n}" if listing else f"sets/{n}/file") for n in range(24)]

    def start(user, handle):
        if listing:
            return user.start(p.READDIRPLUS, dir=handle, dircount=MIB, maxcount=MIB)
        return user.start(p.READ, handle=handle, count=MIB)

    for handle in handles * 2:
        succeeded(start(other, handle))
    fetched = link.count(p.READ), link.count(p.READDIRPLUS)
    calls = [start(slow, handle) for handle in handles]
    other.attrs(nfs.root)
    assert limit(proxy)["jukeboxes"] > 0
    assert (link.count(p.READ), link.count(p.READDIRPLUS)) == fetched
    assert "JUKEBOX" in [call.outcome() for call in calls if call.done]
    assert not calls[-1].done  # its refusal is held back
    proxy.kill()


def test_hits_are_free_and_nobody_waits_for_a_throttled_fetch(lab, nas, link, meter, rng):
    content = rng.randbytes(8 * MIB)
    nas.put("/data/file", content)
    proxy = lab.proxy(export("/data", link), VERY_SLOW_LIMIT)
    nfs = proxy.mount()
    slow, other = nfs.acting_as(SLOW), nfs.acting_as(OTHER)
    file = slow.find("file")
    assert slow.ok(p.READ, handle=file, count=MIB).data == content[:MIB]
    slow.start(p.READ, handle=file, offset=MIB, count=MIB)
    wait_until(lambda: limit(proxy)["waiting"] > 0, "the second block to wait")

    with tracing(proxy, "trace", "--json") as trace:
        assert other.read(file) == content
    overtaking = next(call for call in trace.lines() if call.get("offset") == MIB)
    assert (overtaking["uid"], overtaking["source"]) == (1002, "nas")
    assert overtaking["miss"] == "not-in-cache"
    assert slow.ok(p.READ, handle=file, offset=6 * MIB, count=MIB).data == content[6 * MIB : -MIB]
    assert limit(proxy)["bytes"] == MIB
    assert 1 <= limit(proxy)["waiting"] <= 2  # its READ, and at most one block ahead
    proxy.stop()  # with calls still in the queue


@pytest.mark.threaded
def test_weights_order_the_calls_that_wait_for_a_link(lab, nas, link):
    nas.put("/data/file", bytes(64 * KIB))
    limits = section("limit heavy", uid=1001, weight=3), section("limit light", uid=1002)
    proxy = lab.proxy(export("/data", link, cache="no"), *limits, threads=2)
    heavy, light = proxy.mount().acting_as(SLOW), proxy.mount().acting_as(OTHER)
    file, reads = heavy.find("file"), []

    def start(count):
        for user in (heavy, light) * count:
            reads.append(user.start(p.READ, handle=file, count=64 * KIB))

    def counts(*keys):
        return [sum(entry[key] for key in keys) for entry in proxy.status()["limits"]]

    held = []
    link.replies.add(lambda message, onward: held.append(onward), p.READ)
    start(1)
    wait_until(lambda: link.count(p.READ) == 2, "both to fill the link")
    start(30)
    wait_until(lambda: counts("calls", "waiting") == [32, 31], "the rest to queue")
    assert sum(counts("waiting")) > 40

    # However many are sent at a time, the light user gets only its share until the other is done.
    for _ in reads:
        sent = counts("calls")
        assert sent[0] == 32 or sent[1] <= sent[0] / 3 + 3
        wait_until(lambda: held, "a reply")
        held.pop(0)()
    assert all(succeeded(read).count == 64 * KIB for read in reads)
