"""The duplicate request cache: a retransmitted mutation runs once, and gets the first reply."""

import pytest

from harness import protocol as p
from harness import rpc
from harness.client import succeeded
from harness.conf import export

pytestmark = pytest.mark.threaded


@pytest.fixture
def proxy(lab, link):
    return lab.proxy(export("/data", link, link_timeout="30s"), threads=4)


@pytest.fixture(params=[p.MKDIR, p.REMOVE, p.WRITE], ids=lambda procedure: procedure.name)
def mutation(request, nfs):
    """A procedure and its arguments."""
    file = nfs.create("file")
    return (
        request.param,
        {
            p.MKDIR: dict(dir=nfs.root, name="directory"),
            p.REMOVE: dict(dir=nfs.root, name="file"),
            p.WRITE: dict(handle=file, count=3, data=b"old"),
        }[request.param],
    )


def deliver_copy(connection, call):
    """Retransmits `call`, and waits until the daemon has read the copy."""
    copy = connection.repeat(call)
    connection.call(p.NULL)
    return copy


def test_copies_on_all_workers_while_it_waits_and_after(proxy, link, nfs, mutation):
    procedure, args = mutation
    hold = link.replies.hold(procedure)
    first = nfs.start(procedure, **args)
    hold.wait()
    copies = [deliver_copy(proxy.connect(), first.call) for _ in range(6)]
    assert not any(copy.done for copy in copies)
    hold.lift()
    succeeded(first)
    copies += [connection.repeat(first.call) for connection in proxy.connections]
    assert {copy.body() for copy in copies} == {first.body()}
    assert link.count(procedure) == 1


def test_a_copy_on_the_same_connection_while_it_waits(link, nfs, mutation):
    procedure, args = mutation
    hold = link.replies.hold(procedure)
    first = nfs.start(procedure, **args)
    nfs.connection.send(rpc.record(first.call.pack()))
    nfs.call(p.NULL)
    hold.lift()
    succeeded(first)
    nfs.attrs(nfs.root)
    assert link.count(procedure) == 1


def test_the_client_reconnects_while_it_waits(proxy, link, nfs, mutation):
    procedure, args = mutation
    hold = link.replies.hold(procedure)
    first = nfs.start(procedure, **args)
    hold.wait()
    nfs.connection.close()
    copy = deliver_copy(proxy.connect(), first.call)
    hold.lift()
    assert copy.outcome() == "OK"
    assert link.count(procedure) == 1


def test_copies_race_each_other(proxy, link, nfs):
    others = [proxy.connect() for _ in range(3)]
    for n in range(50):
        first = nfs.start(p.MKDIR, dir=nfs.root, name=f"directory{n}")
        copies = [connection.repeat(first.call) for connection in others]
        assert {pending.outcome() for pending in [first, *copies]} == {"OK"}
    assert link.count(p.MKDIR) == 50


def test_an_xid_that_comes_with_other_arguments_or_another_caller_is_no_copy(nfs):
    nfs.ok(p.MKDIR, xid=7, dir=nfs.root, name="one")
    nfs.ok(p.MKDIR, xid=7, dir=nfs.root, name="two")
    assert nfs.names(nfs.root) == ["one", "two"]
    other_user = nfs.acting_as(rpc.user(1000, 1000))
    assert other_user.start(p.MKDIR, xid=7, dir=nfs.root, name="one").outcome() != "OK"


def test_a_late_copy_of_a_write_does_not_undo_the_next(proxy, nfs):
    file = nfs.create("file")
    old = nfs.start_write(file, 0, b"old")
    succeeded(old)
    nfs.write(file, 0, b"new")
    succeeded(proxy.connect().repeat(old.call))
    assert nfs.read(file) == b"new"


def test_a_waiting_write_is_not_overtaken_by_its_copy_and_the_next(proxy, link, nfs):
    file = nfs.create("file")
    hold = link.calls.hold(p.WRITE, times=1)
    first = nfs.start_write(file, 0, b"old")
    hold.wait()
    nfs = proxy.resume(nfs)
    copy = deliver_copy(nfs.connection, first.call)
    nfs.write(file, 3, b"tail")
    assert not copy.done  # or the client would write these bytes again, ahead of the first
    hold.lift()
    succeeded(copy)
    nfs.write(file, 0, b"new")
    assert nfs.read(file) == b"newtail"
    assert link.count(p.WRITE) == 3


@pytest.mark.parametrize("change", ["read-only", "removed"])
def test_a_copy_gets_the_first_reply_after_a_reload(proxy, link, nfs, mutation, change):
    procedure, args = mutation
    first = nfs.start(procedure, **args)
    succeeded(first)
    if change == "read-only":
        section, refusal = export("/data", link, read_only="yes"), "ROFS"
    else:
        section, refusal = export("/more", link), "STALE"
    proxy.configure(section, threads=4)
    proxy.nfsplus("reload")
    assert nfs.start(procedure, **args).outcome() == refusal
    assert nfs.connection.repeat(first.call).body() == first.body()
    assert link.count(procedure) == 1
