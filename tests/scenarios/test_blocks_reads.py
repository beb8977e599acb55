"""What a READ gets from the block cache, who may have it, and what is fetched for it."""

import os

import pytest

from harness import protocol as p
from harness import rpc
from harness.blocks import KIB, MIB, Dataset, Meter, cache, restart_and_mount, stats
from harness.caching import FOREVER, no_nas_calls, wait_for_clock_tick
from harness.client import succeeded
from harness.conf import export, rule
from harness.nas_quirks import age_files, fail, throttle
from harness.protocol import Status
from harness.wait import sleep_past, wait_until

OWNER, OTHER_USER = rpc.user(1001, 1001, [7, 8]), rpc.user(1002, 1002)


def test_the_second_epoch_is_all_hits_and_is_counted(lab, nas, link, meter):
    dataset = Dataset(nas, "sets/a", 30)
    proxy = lab.proxy(export("/data", link), FOREVER)
    nfs = proxy.mount()
    assert dataset.hit_rate(nfs, meter) == 0
    assert dataset.hit_rate(nfs, meter) == 1
    counted = stats(proxy)
    assert counted["hits"] == counted["misses"] == counted["files"] == 30
    assert counted["hit_bytes"] == counted["miss_bytes"] == dataset.bytes
    assert dataset.bytes <= counted["memory_bytes"] <= counted["memory_limit"]


@pytest.mark.parametrize("where", ["export", "rule"])
def test_with_no_cache_every_read_is_asked(lab, nas, link, meter, where):
    dataset = Dataset(nas, "sets/a", 4)
    off = "cache = no\n" if where == "export" else rule("/data/sets", cache="no")
    nfs = lab.proxy(export("/data", link), off).mount()
    assert [dataset.hit_rate(nfs, meter) for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("source", ["the NAS", "memory", "disk"])
def test_reads_at_and_past_the_end(lab, nas, link, meter, source):
    spans = {(0, 4096): b"hello", (0, 5): b"hello", (5, 1): b"", (9, 1): b""}
    for number in range(len(spans)):
        nas.put(f"/data/{number}", b"hello")
    proxy = lab.proxy(export("/data", link), cache(*[lab.disk()] * (source == "disk")))
    nfs = restart_and_mount(proxy)
    if source != "the NAS":
        assert {nfs.read(nfs.find(str(number))) for number in range(len(spans))} == {b"hello"}
    if source == "disk":
        nfs = restart_and_mount(proxy)
    meter.take()
    for number, ((offset, count), data) in enumerate(spans.items()):
        result = nfs.ok(p.READ, handle=nfs.find(str(number)), offset=offset, count=count)
        assert (result.data, result.count, result.eof) == (data, len(data), True)
    assert meter.take() == (10 if source == "the NAS" else 0)


def test_any_span_of_a_cached_file(lab, nas, link, meter, nfs, rng):
    content = rng.randbytes(2 * MIB + 777)
    nas.put("/data/file", content)
    file = nfs.find("file")
    assert nfs.read(file) == content
    meter.take()
    edges = [0, 1, 4095, 4096, MIB - 1, MIB, 2 * MIB - 3, len(content) - 1, 2**63, 2**64 - 1]
    for offset in edges:
        for count in 0, 1, 4097, MIB:
            result = nfs.call(p.READ, handle=file, offset=offset, count=count)
            if offset < len(content) or result.status == Status.OK:
                assert result.data == content[offset : offset + count], (offset, count)
                assert result.eof == (offset + count >= len(content)), (offset, count)
    assert meter.take() == 0


@pytest.mark.parametrize("limit", ["half", "64K"])
def test_a_short_reply_is_never_filled_with_zeros(lab, nas, link, meter, rng, limit):
    def shorten(args):
        args.count = (args.count + 1) // 2 if limit == "half" else min(args.count, 64 * KIB)

    content = rng.randbytes(3 * MIB + 1000)
    nas.put("/data/file", content)
    link.calls.alter(shorten, p.READ)
    if limit == "64K":
        link.replies.alter(lambda info: vars(info).update(rtmax=65536, rtpref=65536), p.FSINFO)
    nfs = lab.proxy(export("/data", link)).mount()
    file = nfs.find("file")
    assert nfs.read(file, 128 * KIB) == content
    assert nfs.read(file) == content
    meter.take()
    assert nfs.read(file, 100_000) == content
    assert meter.take() == 0


def test_an_error_is_not_cached(nas, link, meter, nfs):
    nas.put("/data/file", b"hello")
    file = nfs.find("file")
    fail(link, p.READ, Status.IO, times=1)
    assert nfs.call(p.READ, handle=file, count=5).status == Status.IO
    assert nfs.read(file) == b"hello"


def test_small_random_reads_stay_small(nas, meter, nfs, rng):
    os.truncate(nas.put("/data/huge"), 100 << 30)
    offsets = [rng.randrange((100 << 30) - 4096) for _ in range(100)]
    offsets += [rng.randrange(25 << 20) * 4096 for _ in range(100)]
    with nas.path("/data/huge").open("r+b") as huge:
        for offset in offsets:
            os.pwrite(huge.fileno(), b"%16d" % offset, offset)
    file = nfs.find("huge")
    for offset in offsets:
        data = nfs.ok(p.READ, handle=file, offset=offset, count=4096).data
        assert data == (b"%16d" % offset).ljust(4096, b"\0")
    assert meter.take() <= 2 * 4096 * len(offsets)


@pytest.mark.threaded
def test_many_readers_of_a_cold_file_fetch_it_once(lab, nas, link, meter, rng):
    content, step = rng.randbytes(2 * MIB + 5000), 256 * KIB
    nas.put("/data/file", content)
    proxy = lab.proxy(export("/data", link, link_timeout="30s"), threads=3)
    mounts = [proxy.mount() for _ in range(8)]
    file = mounts[0].find("file")
    link.replies.delay(0.1, p.READ)
    for offset in range(0, len(content), step):
        reads = [nfs.start(p.READ, handle=file, offset=offset, count=step) for nfs in mounts * 8]
        assert all(succeeded(read).data == content[offset : offset + step] for read in reads)
    assert meter.take() == len(content)


@pytest.mark.threaded
@pytest.mark.parametrize("routing, at_least", [("round-robin", 4), ("adaptive", 2)])
def test_read_ahead_is_spread_over_the_links_in_the_readers_name(lab, nas, rng, routing, at_least):
    """On a busy machine a link can measure as slow, and adaptive routing then passes it over."""
    content, links = rng.randbytes(16 * MIB), lab.links(4)
    os.chown(nas.put("/data/file", content, 0o600), 1001, 1001)
    for link in links:
        age_files(link)
        throttle(link, 8 * MIB)
    # With slicing, the number of calls would depend on how often a slow reader leaves links idle.
    proxy = lab.proxy(export("/data", *links, routing=routing, slicing="no", ttl="1h"), threads=2)
    nfs = proxy.mount().acting_as(OWNER)
    assert nfs.read(nfs.find("file"), 128 * KIB) == content
    reads = [link.seen(p.READ) for link in links]
    assert sum(any(call.args.count == MIB for call in calls) for calls in reads) >= at_least
    assert all(call.credential.user == OWNER.user for calls in reads for call in calls)
    assert sum(map(len, reads)) < 40


def test_read_ahead_has_several_blocks_in_flight(lab, nas, link, meter):
    nas.put("/data/file", bytes(24 * MIB))
    nfs = lab.proxy(export("/data", link, link_timeout="30s", ttl="1h")).mount()
    file = nfs.find("file")
    far = link.replies.hold(lambda call: call.procedure == p.READ and call.args.offset >= 8 * MIB)
    for offset in range(0, 8 * MIB, 128 * KIB):
        nfs.ok(p.READ, handle=file, offset=offset, count=128 * KIB)
    far.wait(4)
    far.lift()


def test_a_failed_read_ahead_does_not_fail_the_reader(lab, nas, link, meter, nfs, rng):
    content = rng.randbytes(4 * MIB)
    nas.put("/data/file", content)
    ahead = fail(link, lambda c: c.procedure == p.READ and c.args.count > 128 * KIB, Status.IO)
    assert nfs.read(nfs.find("file"), 128 * KIB) == content
    assert ahead.matched


def test_a_file_written_a_second_ago_is_read_ahead_too(nas, link, nfs, rng):
    content, meter = rng.randbytes(8 * MIB), Meter(link)
    nas.put("/data/file", content)
    sleep_past(1.1)
    assert nfs.read(nfs.find("file"), 128 * KIB) == content
    assert link.count(p.READ) < 32
    assert meter.take() < 1.5 * len(content)


def test_a_cached_dataset_outlasts_the_nas(lab, nas, link, meter):
    dataset = Dataset(nas, "a", 20)
    proxy = lab.proxy(export("/data", link, ttl="forever", dir_ttl="forever"))
    nfs = proxy.mount().acting_as(OWNER)
    dataset.read(nfs)
    link.refuse()
    proxy.wait_for(link, "down")
    dataset.read(nfs)
    unproven = nfs.acting_as(OTHER_USER).start(p.READ, handle=nfs.find("a/00000"), count=9)
    dataset.read(nfs)
    assert not unproven.done
    link.listen()
    assert succeeded(unproven).data == dataset.files["00000"][:9]


def test_another_user_gets_cached_data_once_the_nas_agrees(lab, nas, link, meter):
    nas.put("/data/sets/file", b"public")
    nfs = lab.proxy(export("/data", link), FOREVER).mount()
    file = nfs.find("sets/file")
    assert nfs.acting_as(OWNER).read(file) == b"public"
    link.log.clear()
    assert nfs.acting_as(OTHER_USER).read(file) == b"public"
    assert [call.credential.user for call in link.seen(p.ACCESS)] == [OTHER_USER.user]
    assert link.count(p.READ) == 0
    with no_nas_calls(link):
        assert nfs.acting_as(OTHER_USER).read(file) == b"public"


@pytest.mark.parametrize("order", ["owner first", "owner last", "after a restart"])
def test_cached_data_is_refused_to_those_whom_the_nas_refuses(lab, nas, link, meter, order):
    secret = nas.put("/squashed/home/file", b"secret", 0o600)
    for path in secret, secret.parent:
        os.chown(path, 1001, 1001)
    secret.parent.chmod(0o700)
    conf = export("/squashed", link, ttl="forever", dir_ttl="forever")
    proxy = lab.proxy(conf, cache(lab.disk()))
    nfs = proxy.mount("/squashed").acting_as(OWNER)
    file = nfs.find("home/file")

    def others():
        reads = [nfs.acting_as(who).call(p.READ, handle=file, count=6) for who in outsiders]
        return {getattr(read, "data", read.status) for read in reads}

    outsiders = [OTHER_USER, rpc.ROOT, rpc.user(1002, 1001)]
    if order == "owner last":
        assert others() == {Status.ACCES}
    assert nfs.read(file) == b"secret"
    if order == "after a restart":
        proxy.restart()
        nfs = proxy.resume(nfs)
        wait_until(lambda: stats(proxy)["files"], "the index")
    assert others() == {Status.ACCES}
    for mode, outcome in (0o644, b"secret"), (0o600, Status.ACCES):
        nfs.ok(p.SETATTR, handle=file, attrs={"mode": mode})
        assert nfs.read(file) == b"secret"
        assert others() == {outcome}


def test_another_hosts_chmod_ends_the_hits(nas, meter, nfs):
    path = nas.put("/data/file", b"secret")
    nfs = nfs.acting_as(OTHER_USER)
    file = nfs.find("file")
    assert nfs.read(file) == nfs.read(file) == b"secret"
    assert meter.take() == 6
    wait_for_clock_tick(path)
    path.chmod(0o600)
    nfs.attrs(file)
    assert nfs.call(p.READ, handle=file, count=6).status == Status.ACCES


@pytest.mark.threaded
def test_nobody_shares_in_the_fetch_of_another_user(lab, nas, link, meter):
    os.chown(nas.put("/data/file", b"secret", 0o600), 1001, 1001)
    proxy = lab.proxy(export("/data", link, link_timeout="30s"), threads=2)
    file = proxy.mount().find("file")
    for first, second in (OTHER_USER, OWNER), (OWNER, OTHER_USER):
        hold = link.replies.hold(p.READ, times=1)
        mounts = {who: proxy.mount().acting_as(who) for who in (first, second)}
        reads = {first: mounts[first].start(p.READ, handle=file, count=6)}
        hold.wait()
        reads[second] = mounts[second].start(p.READ, handle=file, count=6)
        mounts[second].attrs(file)
        hold.lift()
        assert reads[OTHER_USER].outcome() == "ACCES"
        assert succeeded(reads[OWNER]).data == b"secret"
        proxy.restart()


def test_exports_with_equal_handles_share_no_data(lab, nas, link, meter):
    nas.put("/data/file", b"first")
    clone = lab.link()
    age_files(clone)
    clone.replies.alter(lambda result: setattr(result, "data", b"clone"), p.READ)
    exports = [export("/one", link, path="/data"), export("/two", clone, path="/data")]
    disk = cache(lab.disk())
    proxy = lab.proxy(*exports, disk)
    for _ in range(2):
        wait_until(lambda: stats(proxy)["disks"][0]["state"] == "up", "the index")
        mounts = [proxy.mount("/one"), proxy.mount("/two")]
        assert [nfs.read(nfs.find("file")) for nfs in mounts * 2] == [b"first", b"clone"] * 2
        proxy.restart("".join(reversed(exports)) + disk)
    assert link.count(p.READ) == clone.count(p.READ) == 1
