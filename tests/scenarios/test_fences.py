"""A mutation that was abandoned on a link cannot undo a later one."""

import time

import pytest

from harness import network
from harness import protocol as p
from harness.acls import acl
from harness.client import succeeded
from harness.conf import export
from harness.wait import outlast


def is_mutation(call):
    return call.procedure in (p.WRITE, p.SETATTR, p.SETACL, p.CREATE, p.MKDIR, p.RMDIR)


@pytest.fixture
def links(lab, nas):
    nas.put("/data/file", b"........")
    return lab.bundle()


def start_proxy(lab, links, fence):
    proxy = lab.proxy(export("/data", links, link_timeout="30s", write_fence=fence), threads=2)
    return proxy, proxy.mount()


def write(nfs, data=b"new"):
    return nfs.start_write(nfs.find("file"), 0, data, p.FILE_SYNC)


def truncate(nfs):
    return nfs.start(p.SETATTR, handle=nfs.find("file"), attrs={"size": 0})


def set_acl(nfs):
    return nfs.start(p.SETACL, handle=nfs.find("file"), access=acl(), default=acl())


def overwrite(nfs):
    how = {"mode": p.UNCHECKED, "attrs": {"size": 0}}
    return nfs.start(p.CREATE, dir=nfs.root, name="file", how=how)


def mkdir(nfs, name="folder"):
    return nfs.start(p.MKDIR, dir=nfs.root, name=name)


def rmdir(nfs):
    return nfs.start(p.RMDIR, dir=nfs.root, name="folder")


def stall(links, nfs, mutation):
    """The NAS sits on the first copy. Returns the client's call, and that copy's link."""
    sitting = links.calls.drop(is_mutation, times=1)
    pending = mutation(nfs)
    return pending, links.carrier(sitting)


def assert_held_back(proxy, links, start):
    """Kills the daemon, as SIGTERM would wait for the call."""
    earlier = links.count(is_mutation)
    pending = start()
    outlast(0.3)
    assert not pending.done and links.count(is_mutation) == earlier
    proxy.kill()


CONFLICTS = [
    (write, write),
    (write, truncate),
    (write, overwrite),
    (truncate, write),
    (set_acl, truncate),
    (overwrite, write),
    (mkdir, rmdir),
]


@pytest.mark.threaded
@pytest.mark.parametrize("earlier, later", CONFLICTS)
def test_a_conflicting_call_waits_for_the_fence(lab, links, earlier, later):
    proxy, nfs = start_proxy(lab, links, "700ms")
    pending, link = stall(links, nfs, earlier)
    abandoned = time.monotonic()
    link.refuse()
    succeeded(pending)
    pending = later(proxy.resume(nfs))
    succeeded(pending)
    assert links.times(pending.call.procedure)[-1] >= abandoned + 0.7


@pytest.mark.parametrize("earlier, later", [(write, write), (write, truncate), (mkdir, rmdir)])
def test_a_fence_outlives_the_daemon(lab, links, earlier, later):
    proxy, nfs = start_proxy(lab, links, "1h")
    pending, link = stall(links, nfs, earlier)
    link.reset()
    succeeded(pending)
    proxy.kill()
    proxy.start()
    proxy.wait_all_up()
    assert_held_back(proxy, links, lambda: later(proxy.resume(nfs)))


def test_a_write_that_the_daemon_was_killed_under_is_fenced(lab, links):
    proxy, nfs = start_proxy(lab, links, "1500ms")
    pending, _ = stall(links, nfs, write)
    abandoned = time.monotonic()
    proxy.kill()
    proxy.start()
    nfs = proxy.resume(nfs)
    succeeded(nfs.connection.repeat(pending.call))
    succeeded(write(nfs, b"end"))
    assert links.times(p.WRITE)[-1] >= abandoned + 1.5
    assert nfs.read(nfs.find("file")) == b"end....."


def test_all_else_passes_a_fence(lab, links):
    proxy, nfs = start_proxy(lab, links, "1h")
    pending, link = stall(links, nfs, write)
    link.refuse()
    succeeded(pending)
    file = nfs.find("file")
    fenced = nfs.start_write(file, 2, b"!")
    nfs.write(file, 3, b"after")
    nfs.commit(file)
    nfs.write(nfs.create("other"), 0, b"new")
    succeeded(mkdir(nfs))
    assert nfs.read(file) == b"newafter"
    assert not fenced.done
    proxy.kill()


@pytest.mark.parametrize("fenced", [True, False])
def test_an_orderly_stop_passes_on_only_a_fence_that_stands(lab, links, fenced):
    proxy, nfs = start_proxy(lab, links, "1h")
    if fenced:
        pending, link = stall(links, nfs, write)
        link.reset()
        succeeded(pending)
    proxy.restart()
    proxy.wait_all_up()
    nfs = proxy.resume(nfs)
    if fenced:
        assert_held_back(proxy, links, lambda: write(nfs))
    else:
        succeeded(write(nfs))


@pytest.mark.parametrize("end", ["timeout", "kill"])
def test_bytes_queued_on_a_dead_link_never_arrive(lab, nas, end):
    a, b = lab.links(2)
    nas.put("/data/file")
    b.refuse()
    proxy = lab.daemon(export("/data", a, b, link_timeout="1s", write_fence="0s"), threads=1)
    proxy.start()
    nfs = proxy.mount()
    succeeded(write(nfs, b"one"))
    file = nfs.find("file")
    a.cut()
    old = nfs.start_write(file, 0, b"old".ljust(4096), p.FILE_SYNC)
    nfs.call(p.NULL)
    if end == "kill":
        proxy.kill()
        proxy.start()
        nfs = proxy.resume(nfs)
        old = nfs.connection.repeat(old.call)
    b.listen()
    proxy.wait_for(a, "down")
    succeeded(old)
    succeeded(write(nfs, b"new"))
    assert network.bytes_queued_for(a.address) < 1000
    a.mend()
    proxy.wait_for(a, "up")
    assert [call.args.data for call in a.seen(p.WRITE)] == [b"one"]
    assert nfs.read(file) == b"new".ljust(4096)
