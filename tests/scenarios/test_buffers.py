"""`buffers` bounds what is in flight, and one export or client cannot starve the others."""

import pytest

from harness import protocol as p
from harness import rpc, sockets
from harness.blocks import MIB
from harness.client import succeeded
from harness.conf import export
from harness.protocol import Status
from harness.wait import wait_until


def test_a_backlog_that_moves_is_slowed_not_refused(lab, nas, link, rng):
    nfs = lab.proxy(export("/data", link), buffers="8M").mount()
    file, block = nfs.create("file"), rng.randbytes(MIB)
    link.replies.delay(0.02, p.WRITE)
    writes = [nfs.start_write(file, n * MIB, block) for n in range(32)]
    assert [write.result().status for write in writes] == [Status.OK] * 32
    assert nas.path("/data/file").read_bytes() == block * 32


def test_room_for_a_reply_is_counted_before_the_read_goes_out(lab, nas, link):
    nas.put("/data/file", bytes(MIB))
    nfs = lab.proxy(export("/data", link, cache="no"), buffers="8M").mount()
    file = nfs.find("file")
    link.replies.delay(0.05, p.READ)
    answered = link.replies.touch(lambda message: None, p.READ)
    depths = []
    link.calls.touch(
        lambda message: depths.append(link.count(p.READ) - len(answered.matched)), p.READ
    )
    reads = [nfs.start(p.READ, handle=file, count=MIB) for _ in range(48)]
    assert all(succeeded(read).count == MIB for read in reads)
    assert 1 < max(depths) <= 9


@pytest.mark.threaded
def test_a_dead_export_gets_jukebox_while_another_goes_on(lab, rng):
    dead, alive = lab.link(lab.other_nas), lab.link()
    confs = export("/dead", dead, path="/data"), export("/data", alive)
    proxy = lab.proxy(*confs, buffers="8M", threads=2)
    nfs = proxy.mount()
    stuck, file, block = proxy.mount("/dead").create("file"), nfs.create("file"), rng.randbytes(MIB)
    dead.refuse()
    proxy.wait_for(dead, "down")

    writes = [nfs.start_write(stuck, n * MIB, block) for n in range(24)]
    nfs.write(file, 0, block)
    assert nfs.read(file) == block
    wait_until(lambda: sum(not write.done for write in writes) <= 8, "the excess to be refused")
    assert {write.result().status for write in writes if write.done} == {Status.JUKEBOX}

    waiting = [write for write in writes if not write.done]
    dead.listen()
    assert {write.result().status for write in waiting} == {Status.OK}
    assert nfs.write(stuck, 0, block)


def test_a_client_that_reads_no_replies_stalls_nobody_else(lab, nas, link):
    nas.put("/data/file", bytes(MIB))
    proxy = lab.proxy(export("/data", link, cache="no"), buffers="8M", threads=1)
    nfs = proxy.mount()
    file = nfs.find("file")
    body = p.READ.arguments.pack({"handle": file, "count": MIB})
    with sockets.connect("127.0.0.1", proxy.port) as never_reads:
        for xid in range(100):
            never_reads.sendall(rpc.record(rpc.Call(xid, p.READ, rpc.ROOT, body).pack()))
        wait_until(lambda: link.count(p.READ) >= 4, "the first reads")
        for _ in range(50):
            nfs.attrs(file)
        assert link.count(p.READ) < 50
    assert nfs.read(file) == bytes(MIB)
