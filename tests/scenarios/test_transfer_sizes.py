"""No call is larger than the NAS's FSINFO allows, although the client may use 1 MiB."""

import os

import pytest

from harness import nas_quirks, rpc
from harness import protocol as p
from harness.blocks import KIB, MIB
from harness.caching import FOREVER, populate
from harness.client import succeeded
from harness.commands import command_ok
from harness.conf import export
from harness.wait import wait_until

LIMIT = 64 * KIB


@pytest.fixture
def data(rng):
    return rng.randbytes(MIB)


def limit(link, size=LIMIT, **options):
    return nas_quirks.limit_transfers(link, size, size, size, **options)


def start_uncached(lab, link, **settings):
    return lab.proxy(export("/data", link, cache="no", link_timeout="30s", **settings))


def ranges(link, procedure):
    """Returns the distinct (offset, count) ranges, since a hedge repeats a range."""
    return sorted({(call.args.offset, call.args.count) for call in link.seen(procedure)})


def at(procedure, offset):
    return lambda call: call.procedure == procedure and call.args.offset == offset


@pytest.mark.threaded
@pytest.mark.parametrize("excess", ["cut", "refuse", "close"])
def test_no_call_is_over_the_limit_even_after_a_restart(lab, nas, links, data, excess):
    """The client's READs also start read-ahead, and its LOOKUPs a listing in the background."""
    nas_quirks.age_files(links)
    over = nas_quirks.limit_transfers(links, LIMIT, 32 * KIB, 8 * KIB, excess)
    names = populate(nas.path("/data/sets/many"), 200)
    for name in "read", "warmed":
        nas.put(f"/data/sets/{name}", 3 * data)
    proxy = lab.proxy(export("/data", links), FOREVER)
    nfs = proxy.mount()
    info = nfs.ok(p.FSINFO, handle=nfs.root)
    assert {info.rtmax, info.rtpref, info.wtmax, info.wtpref} == {MIB}
    read, many, written = nfs.find("sets/read"), nfs.find("sets/many"), nfs.create("written")
    proxy.kill()
    proxy.start()
    nfs = proxy.resume(nfs)

    nfs.write(written, 0, data)
    assert nas.path("/data/written").read_bytes() == data
    assert nfs.ok(p.READ, handle=read, count=MIB).data == data
    assert nfs.read(read, 128 * KIB) == 3 * data
    for name in names[:8]:
        nfs.find(f"sets/many/{name}")
    wait_until(lambda: links.count(p.READDIRPLUS), "a listing in the background")
    assert nfs.names(many) == names
    assert sum(len(page.entries) for page in nfs.pages(p.READDIR, nfs.root, MIB)) == 4
    assert command_ok(proxy, "warm", "localhost:/data/sets")["bytes"] == 6 * MIB
    assert not over.matched


@pytest.mark.parametrize("slicing", ["yes", "no"])
@pytest.mark.parametrize("procedure", [p.READ, p.WRITE], ids=lambda procedure: procedure.name)
def test_the_parts_go_out_together_over_all_links(lab, nas, data, procedure, slicing):
    links = lab.link_group(4)
    limit(links)
    stored = nas.put("/data/file", data if procedure == p.READ else b"")
    nfs = start_uncached(lab, links, slicing=slicing).mount()
    file = nfs.find("file")
    hold = links.replies.hold(procedure)
    if procedure == p.READ:
        call = nfs.start(p.READ, handle=file, count=MIB)
    else:
        call = nfs.start_write(file, 0, data)
    parts = [(offset, LIMIT) for offset in range(0, MIB, LIMIT)]
    wait_until(lambda: ranges(links, procedure) == parts, "all parts to be in flight")
    assert all(link.count(procedure) >= 4 for link in links.links)
    hold.lift(reverse=True)
    result = succeeded(call)
    assert result.count == MIB
    assert stored.read_bytes() == data == getattr(result, "data", data)


@pytest.mark.parametrize(
    "size, offset, count", [(4096, 1, 300_001), (60_000, 4095, MIB), (LIMIT, 5, LIMIT + 1)]
)
def test_sizes_and_offsets_that_do_not_fit_pages(lab, nas, link, data, size, offset, count):
    over = limit(link, size)
    nfs = start_uncached(lab, link).mount()
    file = nfs.create("file")
    nfs.write(file, offset, data[:count])
    assert nas.path("/data/file").read_bytes() == bytes(offset) + data[:count]
    assert nfs.ok(p.READ, handle=file, offset=offset, count=count).data == data[:count]
    assert not over.matched


def test_no_part_is_sent_past_the_end_unless_the_file_has_grown(lab, nas, link, data):
    over = limit(link)
    stored = nas.put("/data/file", data[: LIMIT + 1])
    nfs = lab.proxy(export("/data", link)).mount()
    file = nfs.find("file")
    assert nfs.read(file) == data[: LIMIT + 1]
    assert ranges(link, p.READ) == [(0, LIMIT), (LIMIT, LIMIT)]
    stored.write_bytes(data)
    assert nfs.ok(p.READ, handle=file, count=MIB).data == data
    assert not over.matched


def test_a_write_near_the_largest_offset_does_not_wrap_around(lab, nas, link, data):
    over = limit(link)
    stored = nas.put("/data/file", b"start")
    nfs = start_uncached(lab, link).mount()
    assert nfs.start_write(nfs.find("file"), 2**64 - LIMIT, data).outcome() != "OK"
    assert stored.read_bytes() == b"start"
    assert not over.matched


def test_the_limits_are_asked_for_once_as_the_caller_and_only_when_needed(lab, nas, link, data):
    limit(link)
    names = populate(nas.path("/data"), 4)
    for name in names:
        nas.put(f"/data/{name}", data)
    nfs = lab.proxy(export("/data", link), threads=1).mount().acting_as(rpc.user(1000, 1000))
    files = [nfs.find(name) for name in names]
    nfs.ok(p.READ, handle=files[0], offset=8192, count=4096)
    assert link.count(p.FSINFO) == 0
    for read in [nfs.start(p.READ, handle=file, count=MIB) for file in files]:
        assert succeeded(read).data == data
    assert [call.credential.user.uid for call in link.seen(p.FSINFO)] == [1000]


@pytest.mark.parametrize("cache", ["yes", "no"])
def test_each_file_system_has_its_own_limits(lab, nas, link, data, cache):
    for name in "large", "small":
        nas.put(f"/data/{name}", data)
    small = lab.direct().ok(p.LOOKUP, dir=lab.direct().root, name="small")

    def move_to_other_file_system(result):
        for attrs in result.walk():
            if getattr(attrs, "fileid", None) == small.attrs.fileid:
                attrs.fsid += 1

    link.replies.alter(
        move_to_other_file_system, lambda call: call.procedure in (p.LOOKUP, p.WRITE, p.FSINFO)
    )
    over = limit(link, only=lambda call: call.args.handle == small.handle)
    nfs = lab.proxy(export("/data", link, cache=cache)).mount()
    for name in "large", "small", "large":
        nfs.write(nfs.find(name), 0, data)
    counts = [call.args.count for call in link.seen(p.WRITE)]
    assert counts == [MIB] + 16 * [LIMIT] + [MIB]
    assert link.count(p.FSINFO) == 2 and not over.matched


def test_calls_stay_small_while_fsinfo_fails(lab, nas, link, data):
    over = limit(link, 8 * KIB)
    failure = nas_quirks.fail(link, p.FSINFO, p.Status.ACCES)
    nas.put("/data/file", data)
    nfs = start_uncached(lab, link).mount()
    file = nfs.find("file")
    assert nfs.ok(p.READ, handle=file, count=LIMIT).data == data[:LIMIT]
    assert failure.matched and not over.matched


def test_uncommitted_data_is_written_again_within_the_limit(lab, nas, link, data):
    over = limit(link)
    nfs = start_uncached(lab, link).mount()
    file = nfs.create("file")
    verifier = nfs.write(file, 0, data).verifier
    os.truncate(nas.path("/data/file"), 0)
    nas_quirks.set_verifier(link, b"rebooted")
    assert nfs.commit(file) == verifier
    assert nas.path("/data/file").read_bytes() == data
    assert not over.matched


def test_a_read_ends_at_the_part_that_failed(lab, nas, link, data):
    over = limit(link)
    nas.put("/data/file", data)
    nas_quirks.fail(link, at(p.READ, 3 * LIMIT), p.Status.IO)
    nfs = start_uncached(lab, link).mount()
    file = nfs.find("file")
    first = nfs.ok(p.READ, handle=file, count=MIB)
    assert (first.data, first.eof) == (data[: 3 * LIMIT], False)
    assert nfs.call(p.READ, handle=file, offset=3 * LIMIT, count=MIB).status == p.Status.IO
    assert not over.matched


def test_a_read_of_a_file_that_shrinks_between_parts_is_short_and_not_cached(lab, nas, link, data):
    nas_quirks.age_files(link)
    over = limit(link)
    stored = nas.put("/data/file", data)
    nfs = lab.proxy(export("/data", link)).mount()
    file = nfs.find("file")
    hold = link.calls.hold(at(p.READ, 2 * LIMIT))
    others = link.replies.delay(0, p.READ)
    read = nfs.start(p.READ, handle=file, count=MIB)
    others.wait(15)
    stored.write_bytes(b"new")
    hold.lift()
    result = succeeded(read)
    assert (result.data, result.eof, result.attrs.size) == (data[: 2 * LIMIT], False, 3)
    assert nfs.read(file) == b"new"
    assert not over.matched


def test_the_cache_follows_a_nas_that_ignores_case(lab, nas, link):
    """PATHCONF is not needed for this: a name is absent only if the NAS has said so."""
    nas_quirks.age_files(link)
    nas_quirks.ignore_case(link)
    nas.put("/data/sets/file")
    nfs = lab.proxy(export("/data", link), FOREVER).mount().inside("sets")
    assert nfs.ok(p.PATHCONF, handle=nfs.root).case_insensitive
    assert nfs.names(nfs.root) == ["file"]
    assert nfs.find("FILE") == nfs.find("file")
    assert nfs.lookup(nfs.root, "NEW").status == p.Status.NOENT
    assert nfs.create("new") == nfs.find("NEW")
    nfs.ok(p.REMOVE, dir=nfs.root, name="File")
    assert {nfs.lookup(nfs.root, name).status for name in ("file", "FILE")} == {p.Status.NOENT}
    assert nfs.names(nfs.root) == ["new"]


@pytest.mark.parametrize("late", [False, True], ids=["up", "up later"])
def test_the_node_with_the_smallest_limit_counts(lab, nas, a, b, data, late):
    over = limit(a, excess="refuse")
    proxy = lab.proxy(export("/data", a, b, routing="round-robin", slicing="no"))
    nfs = proxy.mount()
    file = nfs.create("file")
    if late:
        a.refuse()
        proxy.wait_for(a, "down")
        nfs.write(file, 0, data, p.FILE_SYNC)
        a.listen()
        proxy.wait_for(a, "up")
    for _ in range(4):
        nfs.write(file, 0, data, p.FILE_SYNC)
    assert a.count(p.WRITE) > 0 and not over.matched


def test_the_first_large_call_does_not_wait_for_a_node_that_has_just_been_cut(lab, nas, a, b, data):
    nas.put("/data/file", data)
    nfs = lab.proxy(export("/data", a, b, cache="no", link_timeout="1h")).mount()
    file = nfs.find("file")
    a.cut()
    assert nfs.read(file) == data
