"""The daemon keeps uncommitted data, commits it by itself, and writes it again if need be."""

import os

import pytest

from harness import nas_quirks
from harness import protocol as p
from harness import rpc
from harness.blocks import MIB
from harness.client import succeeded
from harness.conf import export
from harness.wait import wait_until


@pytest.fixture
def proxy(lab, a, b):
    return lab.proxy(export("/data", a, b, routing="round-robin"))


def write_through(link, nfs, file):
    """Writes until a WRITE has gone over `link`, and returns the verifiers."""
    earlier, verifiers = link.count(p.WRITE), set()
    wait_until(
        lambda: verifiers.add(nfs.write(file, 0, b"data").verifier)
        or link.count(p.WRITE) > earlier,
        f"a write over {link}",
    )
    return verifiers


def test_a_link_that_is_back_before_the_commit_changes_nothing(proxy, a, nfs):
    file = nfs.create("file")
    verifiers = write_through(a, nfs, file)
    a.refuse()
    proxy.wait_for(a, "down")
    a.listen()
    proxy.wait_for(a, "up")
    assert verifiers == {nfs.commit(file)}


def test_a_node_without_uncommitted_data_may_restart_or_die(proxy, a, b, nfs):
    file = nfs.create("file")
    verifiers = write_through(a, nfs, file) | {nfs.commit(file)}
    nas_quirks.set_verifier(a, b"rebooted")
    verifiers |= write_through(a, nfs, file) | {nfs.commit(file)}
    a.refuse()
    proxy.wait_for(a, "down")
    verifiers |= write_through(b, nfs, file) | {nfs.commit(file)}
    assert len(verifiers) == 1


def test_an_address_floats_to_another_controller(nas, a, nfs):
    file = nfs.create("file")
    (verifier,) = write_through(a, nfs, file)
    os.truncate(nas.path("/data/file"), 0)
    a.node = nas
    a.reset()
    assert nfs.commit(file) == verifier
    assert nas.path("/data/file").read_bytes() == b"data"


@pytest.mark.threaded
def test_only_the_latest_bytes_are_written_again(lab, nas, link, rng):
    """Overwrites, stable or not, and truncations cut into what is retained."""
    proxy = lab.proxy(export("/data", link), threads=2)
    clients = [proxy.mount(), proxy.mount()]
    file, expected, stable = clients[0].create("file"), bytearray(), []
    for _ in range(60):
        nfs, offset = rng.choice(clients), rng.randrange(40_000)
        if rng.randrange(8) == 0:
            nfs.ok(p.SETATTR, handle=file, attrs={"size": offset})
            expected = expected[:offset].ljust(offset, b"\0")
            stable.append((offset, None))
            continue
        data, how = rng.randbytes(rng.randrange(1, 9000)), rng.choice(
            [p.UNSTABLE] * 3 + [p.FILE_SYNC]
        )
        verifier = nfs.write(file, offset, data, how).verifier
        expected = expected.ljust(offset, b"\0")
        expected[offset : offset + len(data)] = data
        if how == p.FILE_SYNC:
            stable.append((offset, data))

    with nas.path("/data/file").open("wb", buffering=0) as after_a_power_cut:
        for offset, data in stable:
            after_a_power_cut.seek(offset)
            after_a_power_cut.write(data) if data else after_a_power_cut.truncate()
    nas_quirks.set_verifier(link, b"rebooted")
    assert clients[0].commit(file) == verifier
    assert nas.path("/data/file").read_bytes() == expected
    assert proxy.status()["exports"][0]["uncommitted_bytes"] == 0


def test_the_next_run_commits_with_the_writers_groups(lab, nas, link):
    """Linux's nfsd wants write permission for a COMMIT."""
    os.chown(nas.put("/data/file", mode=0o664), 1000, 500)
    proxy = lab.proxy(export("/data", link))
    nfs = proxy.mount().acting_as(rpc.user(1001, 1001, [500]))
    nfs.write(nfs.find("file"), 0, b"data")
    proxy.kill()
    proxy.start()
    wait_until(lambda: link.count(p.COMMIT), "a COMMIT")
    user = link.seen(p.COMMIT)[-1].credential.user
    assert (user.uid, user.gid, user.groups) == (1001, 1001, [500])


def test_a_commit_gives_the_size_that_the_repeated_writes_leave(lab, nas, link):
    nas_quirks.stop_clock(link)
    nfs = lab.proxy(export("/data", link, ttl="1d")).mount()
    file = nfs.create("file")
    for n in range(32):
        nfs.write(file, n * 4096, b"x" * 4096)
    os.truncate(nas.path("/data/file"), 0)
    nas_quirks.set_verifier(link, b"rebooted")
    assert nfs.ok(p.COMMIT, handle=file).wcc.after.size == nfs.attrs(file).size == 32 * 4096


def test_a_write_waits_for_older_bytes_that_are_being_written_again(lab, nas, link):
    nfs = lab.proxy(export("/data", link)).mount()
    file = nfs.create("file")
    nfs.write(file, 0, b"old")
    nas_quirks.set_verifier(link, b"rebooted")
    hold = link.calls.hold(p.WRITE, times=1)
    commit = nfs.start(p.COMMIT, handle=file)
    hold.wait()
    later = nfs.start_write(file, 0, b"new", p.FILE_SYNC)
    nfs.write(file, 3, b"beside")
    assert not later.done
    hold.lift()
    succeeded(commit), succeeded(later)
    assert nas.path("/data/file").read_bytes() == b"newbeside"


def test_writes_wait_for_a_commit_once_their_room_is_full(lab, nas, link):
    proxy = lab.proxy(export("/data", link), buffers="8M")
    nfs = proxy.mount()
    file, block = nfs.create("file"), b"x" * MIB
    slow_disks = link.calls.hold(p.COMMIT)
    verifiers = {nfs.write(file, n * MIB, block).verifier for n in range(4)}
    waiting = nfs.start_write(file, 4 * MIB, block)
    slow_disks.wait()
    status = proxy.status()
    assert 4 * MIB <= status["exports"][0]["uncommitted_bytes"] <= status["buffers"]["used"]
    assert not waiting.done and link.count(p.WRITE) == 4

    slow_disks.lift()
    succeeded(waiting)
    verifiers |= {nfs.write(file, n * MIB, block).verifier for n in range(5, 80)}
    assert verifiers == {nfs.commit(file)}
    assert [call.args.stable for call in link.seen(p.WRITE)] == [p.UNSTABLE] * 80
    assert nas.path("/data/file").stat().st_size == 80 * MIB


def test_data_for_a_dead_nas_does_not_stop_another_export(lab, link):
    other = lab.link(lab.other_nas)
    proxy = lab.proxy(export("/data", link), export("/other", other, path="/data"), buffers="8M")
    nfs, healthy = proxy.mount(), proxy.mount("/other")
    dead = link.calls.hold(p.COMMIT)
    for client, count in ((nfs, 4), (healthy, 12)):
        file = client.create("file")
        for n in range(count):
            client.write(file, n * MIB, bytes(MIB))
    dead.lift()


def test_data_that_the_client_leaves_uncommitted_is_committed_and_freed(proxy, a, nfs):
    write_through(a, nfs, nfs.create("file"))
    wait_until(lambda: proxy.status()["buffers"]["used"] == 0, "the data to be freed")
    assert a.count(p.COMMIT) == 1


def test_a_handle_that_is_stale_only_for_a_moment_loses_nothing(lab, link):
    """A NAS returns STALE while it starts, if it serves before its disk is mounted."""
    proxy = lab.proxy(export("/data", link), buffers="8M")
    nfs = proxy.mount()
    file = nfs.create("file")
    starting = nas_quirks.fail(link, p.COMMIT, p.Status.STALE)
    verifier = nfs.write(file, 0, bytes(MIB)).verifier
    wait_until(lambda: proxy.status()["buffers"]["used"] == 0, "the data to be given up")
    starting.lift()
    nas_quirks.set_verifier(link, b"rebooted")
    assert nfs.commit(file) != verifier


def test_a_verifier_that_keeps_changing_has_writes_stable_only_meanwhile(lab, nas, link, rng):
    """Linux's nfsd changes it each time that another client's write fails."""

    def write_block():
        verifiers.add(nfs.write(file, link.count(p.WRITE) * 10, b"0123456789").verifier)
        return link.seen(p.WRITE)[-1].args.stable

    proxy = lab.proxy(export("/data", link))
    nfs = proxy.mount()
    file, verifiers = nfs.create("file"), set()
    churn = link.replies.alter(
        lambda result: setattr(result, "verifier", rng.randbytes(8)), p.WRITE
    )
    wait_until(lambda: write_block() == p.FILE_SYNC, "writes to be stable")
    verifiers.add(nfs.commit(file))
    assert {write_block() for _ in range(20)} == {p.FILE_SYNC}
    churn.lift()
    wait_until(lambda: write_block() == p.UNSTABLE, "writes to be unstable again", timeout=10)
    assert verifiers == {nfs.commit(file)}
    proxy.wait_for_log("keeps changing")
    assert "restart" not in proxy.log


def test_two_nodes_that_are_wrongly_joined_lose_nothing(lab, a, b):
    proxy = lab.proxy(export("/data", f"{a}+{b}", routing="round-robin"), threads=1)
    nfs = proxy.mount()
    file = nfs.create("file")
    verifiers = {nfs.write(file, offset, b"x").verifier for offset in range(8)}
    assert verifiers == {nfs.commit(file)}
    assert {link.seen(p.WRITE)[-1].args.stable for link in (a, b)} == {p.FILE_SYNC}
    proxy.wait_for_log(r'two nodes are joined with "\+"')
