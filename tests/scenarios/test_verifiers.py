"""One write verifier stands for all nodes, and a COMMIT covers what any of them holds."""

import pytest

from harness import nas_quirks
from harness import protocol as p
from harness.client import succeeded
from harness.conf import export
from harness.wait import wait_until

BLOCK = 1 << 16


@pytest.fixture
def proxy(lab, a, b):
    return lab.proxy(export("/data", a, b, routing="round-robin", link_timeout="1s"), threads=4)


@pytest.fixture
def blocks(rng):
    return {n * BLOCK: rng.randbytes(BLOCK) for n in range(8)}


def write_unstable(nfs, file, blocks):
    """Returns the verifier, which must be the same for every block."""
    (verifier,) = {nfs.write(file, offset, data).verifier for offset, data in blocks.items()}
    return verifier


def lose_uncommitted(nas, link):
    """Zeroes the data written over `link`, as a power cut of its node would."""
    assert link.count(p.WRITE) > 0
    with nas.path("/data/file").open("r+b") as file:
        for call in link.seen(p.WRITE):
            file.seek(call.args.offset)
            file.write(bytes(call.args.count))


def assert_told_to_write_again(nas, nfs, file, blocks, verifier):
    assert nfs.commit(file) != verifier
    assert write_unstable(nfs, file, blocks) == nfs.commit(file)
    assert nas.path("/data/file").read_bytes() == b"".join(blocks.values())


def assert_written_again_by_the_daemon(nas, nfs, file, blocks, verifier):
    assert nfs.commit(file) == verifier
    assert nas.path("/data/file").read_bytes() == b"".join(blocks.values())


def test_one_verifier_and_a_commit_that_reaches_both_nodes(nas, a, b, nfs, blocks):
    file = nfs.create("file")
    assert write_unstable(nfs, file, blocks) == nfs.commit(file)
    assert (a.count(p.WRITE), b.count(p.WRITE)) == (4, 4)
    assert (a.count(p.COMMIT), b.count(p.COMMIT)) == (1, 1)
    assert nas.path("/data/file").read_bytes() == b"".join(blocks.values())


def test_a_commit_waits_for_the_slower_node(a, b, nfs, blocks):
    file = nfs.create("file")
    verifier = write_unstable(nfs, file, blocks)
    slow, quick = a.replies.hold(p.COMMIT), b.replies.delay(0, p.COMMIT)
    commit = nfs.start(p.COMMIT, handle=file)
    slow.wait()
    quick.wait()
    for _ in range(4):
        nfs.attrs(file)
    assert not commit.done
    slow.lift()
    assert succeeded(commit).verifier == verifier


def test_a_commit_that_fails_on_one_node_fails_and_loses_nothing(nas, a, nfs, blocks):
    file = nfs.create("file")
    verifier = write_unstable(nfs, file, blocks)
    nas_quirks.fail(a, p.COMMIT, p.Status.NOSPC, times=1)
    lose_uncommitted(nas, a)
    assert nfs.call(p.COMMIT, handle=file).status == p.Status.NOSPC
    assert_written_again_by_the_daemon(nas, nfs, file, blocks, verifier)


def test_a_commit_of_a_range_leaves_the_rest_uncommitted(a, b, nfs, blocks):
    file = nfs.create("file")
    write_unstable(nfs, file, blocks)
    nfs.ok(p.COMMIT, handle=file, offset=0, count=BLOCK)
    nfs.commit(file)
    for link in (a, b):
        assert (0, 0) in [(call.args.offset, call.args.count) for call in link.seen(p.COMMIT)]


def test_a_write_during_a_commit_is_covered_by_the_next(a, b, nfs, blocks):
    file = nfs.create("file")
    write_unstable(nfs, file, blocks)
    holds = [link.replies.hold(p.COMMIT) for link in (a, b)]
    first = nfs.start(p.COMMIT, handle=file)
    for hold in holds:
        hold.wait()
    verifier = write_unstable(nfs, file, {8 * BLOCK + at: data for at, data in blocks.items()})
    for hold in holds:
        hold.lift()
    succeeded(first)
    assert nfs.commit(file) == verifier
    assert (a.count(p.COMMIT), b.count(p.COMMIT)) == (2, 2)


@pytest.mark.threaded
def test_a_commit_covers_the_writes_of_other_connections(proxy, a, b, nfs, blocks):
    file = nfs.create("file")
    writes = [proxy.mount().start_write(file, *block) for block in [*blocks.items()] * 2]
    assert {succeeded(write).verifier for write in writes} == {nfs.commit(file)}
    assert (a.count(p.COMMIT), b.count(p.COMMIT)) == (1, 1)


def test_two_addresses_of_one_node_need_one_commit(lab, blocks):
    a, b = lab.links(2)
    nfs = lab.proxy(export("/data", f"{a}+{b}", routing="round-robin")).mount()
    file = nfs.create("file")
    assert write_unstable(nfs, file, blocks) == nfs.commit(file)
    assert (a.count(p.WRITE), b.count(p.WRITE)) == (4, 4)
    assert a.count(p.COMMIT) + b.count(p.COMMIT) == 1


def test_a_node_restarts_before_the_commit(nas, proxy, a, nfs, blocks):
    file = nfs.create("file")
    verifier = write_unstable(nfs, file, blocks)
    lose_uncommitted(nas, a)
    a.node.restart()
    assert_written_again_by_the_daemon(nas, nfs, file, blocks, verifier)


def test_only_the_commit_reveals_the_restart(nas, a, nfs, blocks):
    file = nfs.create("file")
    verifier = write_unstable(nfs, file, blocks)
    nas_quirks.set_verifier(a, b"rebooted")
    lose_uncommitted(nas, a)
    assert_written_again_by_the_daemon(nas, nfs, file, blocks, verifier)


def test_later_writes_do_not_hide_the_restart(nas, a, nfs, blocks):
    file = nfs.create("file")
    verifier = write_unstable(nfs, file, blocks)
    nas_quirks.set_verifier(a, b"rebooted")
    lose_uncommitted(nas, a)
    for _ in range(4):
        nfs.write(file, 0, blocks[0])
    assert_written_again_by_the_daemon(nas, nfs, file, blocks, verifier)


@pytest.mark.parametrize("fault", ["cut", "refuse", "go_silent"])
def test_a_node_is_unreachable_at_the_commit(nas, a, nfs, blocks, fault):
    file = nfs.create("file")
    verifier = write_unstable(nfs, file, blocks)
    lose_uncommitted(nas, a)
    getattr(a, fault)()
    assert_written_again_by_the_daemon(nas, nfs, file, blocks, verifier)


def test_a_stop_commits_everything_and_keeps_the_verifier(nas, proxy, a, b, nfs, blocks):
    file = nfs.create("file")
    verifier = write_unstable(nfs, file, blocks)
    proxy.stop()
    assert (a.count(p.COMMIT), b.count(p.COMMIT)) == (1, 1)
    nas_quirks.set_verifier(a, b"rebooted")
    proxy.start()
    assert proxy.resume(nfs).commit(file) == verifier


def test_after_a_kill_the_nodes_are_asked_and_the_verifier_stays(proxy, a, b, nfs, blocks):
    file = nfs.create("file")
    verifier = write_unstable(nfs, file, blocks)
    hold = a.calls.hold(p.COMMIT)
    for _ in range(2):
        proxy.kill()
        proxy.start()
    commit = proxy.resume(nfs).start(p.COMMIT, handle=file)
    wait_until(lambda: hold.matched and b.count(p.COMMIT), "a COMMIT on each node")
    assert not commit.done
    hold.lift()
    assert succeeded(commit).verifier == verifier


@pytest.mark.parametrize("fault", ["restart", "refuse", "leave"])
def test_a_kill_and_the_loss_of_a_node_have_the_client_write_again(
    nas, proxy, a, b, nfs, blocks, fault
):
    file = nfs.create("file")
    verifier = write_unstable(nfs, file, blocks)
    proxy.kill()
    lose_uncommitted(nas, a)
    if fault == "restart":
        nas_quirks.set_verifier(a, b"rebooted")
    elif fault == "refuse":
        a.refuse()
    else:
        proxy.configure(export("/data", b))
    proxy.start()
    assert_told_to_write_again(nas, proxy.resume(nfs), file, blocks, verifier)
    assert proxy.status()["exports"][0]["verifier_changes"] == 1


@pytest.mark.parametrize("status", [p.Status.NOSPC, p.Status.ACCES], ids=lambda it: it.name)
def test_data_that_cannot_be_written_again_goes_back_to_the_client(nas, a, b, nfs, blocks, status):
    file = nfs.create("file")
    verifier = write_unstable(nfs, file, blocks)
    nas_quirks.set_verifier(a, b"rebooted")
    lose_uncommitted(nas, a)
    failures = [nas_quirks.fail(link, p.WRITE, status) for link in (a, b)]
    assert nfs.commit(file) != verifier
    for failure in failures:
        failure.lift()
    assert_told_to_write_again(nas, nfs, file, blocks, verifier)


def test_no_write_is_acknowledged_before_the_nas_has(a, b, nfs):
    file = nfs.create("file")
    holds = [link.replies.hold(p.WRITE) for link in (a, b)]
    writes = [nfs.start_write(file, offset, b"x") for offset in range(2)]
    for hold in holds:
        hold.wait()
    nfs.attrs(file)
    assert not any(write.done for write in writes)
    for hold in holds:
        hold.lift()
    assert [succeeded(write).count for write in writes] == [1, 1]
