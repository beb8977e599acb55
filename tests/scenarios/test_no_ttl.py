"""At ttl = 0, no answer is older than a direct mount's, and cached data saves bandwidth."""

import os

import pytest

from harness import protocol as p
from harness import rpc
from harness.blocks import KIB, MIB
from harness.caching import nas_calls, epoch, wait_for_clock_tick
from harness.client import succeeded
from harness.conf import export
from harness.nas_quirks import fail

ADA = rpc.user(4001, 4001)


def cached_file(nas, nfs, meter, content):
    path = nas.put("/data/file", content)
    file = nfs.find("file")
    assert nfs.read(file) == content
    wait_for_clock_tick(path)
    meter.take()
    return path, file


def overwrite(path, content):
    with path.open("r+b") as other_host:
        other_host.write(content)


def test_a_hit_costs_a_round_trip_and_no_data(nas, link, meter, nfs):
    _, file = cached_file(nas, nfs, meter, b"old")
    with nas_calls(link) as calls:
        assert nfs.read(file) == nfs.read(file) == b"old"
    assert calls == ["ACCESS"] * 2


@pytest.mark.parametrize(
    "change",
    [
        lambda path: overwrite(path, b"new"),
        lambda path: overwrite(path, b"old and more"),
        lambda path: os.truncate(path, 1),
        lambda path: path.chmod(0o600),
        lambda path: path.unlink(),
    ],
    ids=["overwrite", "append", "truncate", "chmod", "remove"],
)
@pytest.mark.parametrize("offset", [0, 3])
def test_the_next_read_shows_another_hosts_change(lab, nas, meter, nfs, change, offset):
    nfs, direct = nfs.acting_as(ADA), lab.direct().acting_as(ADA)
    path, file = cached_file(nas, nfs, meter, b"old")
    handles = {nfs: file, direct: direct.find("file")}
    change(path)
    ours, theirs = (
        host.call(p.READ, handle=handles[host], offset=offset, count=99) for host in handles
    )
    assert (ours.status, vars(ours).get("data")) == (theirs.status, vars(theirs).get("data"))


def test_a_file_that_keeps_growing_costs_one_round_trip_a_read(nas, link, meter, nfs):
    path, file = cached_file(nas, nfs, meter, b"old")
    with nas_calls(link) as calls, path.open("ab", buffering=0) as other_host:
        for offset in range(3, 8):
            other_host.write(b"x")
            nfs.attrs(file)
            assert nfs.ok(p.READ, handle=file, offset=offset, count=9).data == b"x"
    assert calls == ["GETATTR", "READ"] * 5


def test_a_program_that_may_only_be_executed_is_cached(nas, link, meter, nfs):
    nas.put("/data/program", b"code", 0o711)
    nfs = nfs.acting_as(ADA)
    assert [nfs.read(nfs.find("program")) for _ in range(3)] == [b"code"] * 3
    assert meter.total == 4


def test_a_check_from_before_a_read_does_not_count_for_it(nas, link, meter, nfs):
    path, file = cached_file(nas, nfs, meter, b"old")
    held = link.replies.hold(p.ACCESS)
    early = nfs.start(p.READ, handle=file, count=3)
    held.wait()
    overwrite(path, b"new")
    late = nfs.start(p.READ, handle=file, count=3)
    nfs.ok(p.FSSTAT, handle=nfs.root)  # its reply shows that the daemon has read the READ
    held.lift()
    succeeded(early)
    assert succeeded(late).data == b"new"


@pytest.mark.parametrize("arrived", [True, False])
def test_what_was_read_ahead_is_checked_too(lab, nas, link, meter, rng, arrived):
    path = nas.put("/data/file", rng.randbytes(4 * MIB))
    nfs = lab.proxy(export("/data", link, link_timeout="30s")).mount()
    file = nfs.find("file")
    ahead = link.replies.hold(lambda call: call.procedure == p.READ and call.args.offset >= MIB)
    for offset in range(0, MIB, 128 * KIB):
        nfs.ok(p.READ, handle=file, offset=offset, count=128 * KIB)
    ahead.wait()
    if arrived:
        ahead.lift()
    wait_for_clock_tick(path)
    overwrite(path, new := rng.randbytes(4 * MIB))
    read = nfs.start(p.READ, handle=file, offset=MIB, count=128 * KIB)
    nfs.ok(p.FSSTAT, handle=nfs.root)
    ahead.lift()
    assert succeeded(read).data == new[MIB:][: 128 * KIB]


@pytest.mark.threaded
def test_waiting_reads_share_a_check(lab, nas, link, meter, rng):
    proxy = lab.proxy(export("/data", link, link_timeout="30s"), threads=2)
    mounts, content = [proxy.mount() for _ in range(2)], rng.randbytes(MIB)
    _, file = cached_file(nas, mounts[0], meter, content)
    held = link.replies.hold(p.ACCESS)
    with nas_calls(link) as calls:
        reads = [mounts[n % 2].start(p.READ, handle=file, offset=n, count=9) for n in range(200)]
        for nfs in mounts:
            nfs.ok(p.FSSTAT, handle=nfs.root)
        held.lift()
        assert [succeeded(read).data for read in reads] == [content[n:][:9] for n in range(200)]
    assert calls.count("ACCESS") <= 2 * 9 and "READ" not in calls


@pytest.mark.parametrize("status", [p.Status.ACCES, p.Status.STALE])
def test_a_withdrawn_export_serves_no_cached_data(nas, link, meter, nfs, status):
    _, file = cached_file(nas, nfs, meter, b"old")
    fail(link, p.ACCESS, status)
    fail(link, p.READ, status)
    assert nfs.call(p.READ, handle=file, count=3).status == status


def test_the_daemon_stops_while_reads_wait_for_their_checks(lab, nas, link, meter):
    proxy = lab.proxy(export("/data", link, link_timeout="30s"))
    nfs = proxy.mount()
    _, file = cached_file(nas, nfs, meter, b"old")
    link.replies.hold(p.ACCESS)
    for _ in range(12):
        nfs.start(p.READ, handle=file, count=3)
        nfs.ok(p.FSSTAT, handle=nfs.root)
    proxy.stop()
    assert "Sanitizer" not in proxy.log


def test_all_metadata_comes_from_the_nas_as_it_was_asked_for(nas, link, meter, nfs):
    nas.put("/data/sets/file")
    nas.path("/data/sets/link").symlink_to("file")

    def ask():
        with nas_calls(link) as calls:
            epoch(nfs, nfs.root)
            list(nfs.pages(p.READDIR, nfs.root, 4096))
            nfs.ok(p.FSINFO, handle=nfs.root)
            nfs.ok(p.PATHCONF, handle=nfs.root)
        return calls

    nfs.ok(p.FSINFO, handle=nfs.root)  # as a mount does
    first = ask()
    assert ask() == first
    assert {"READDIR", "READDIRPLUS", "ACCESS", "READLINK", "FSINFO", "PATHCONF"} <= set(first)
