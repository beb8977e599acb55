"""A dead link delays calls, but never fails them."""

import pytest

from harness import protocol as p
from harness.client import Client, succeeded
from harness.conf import export
from harness.wait import sleep_past, wait_until

BLOCK = 1 << 16


def cut(link):
    link.cut()
    return link.uncut


def silence(link):
    return link.go_silent().lift


def refuse(link):
    link.refuse()
    return link.listen


# Each of these breaks a link, and returns the function that restores it.
each_fault = pytest.mark.parametrize("fault", [cut, silence, refuse])


def conf(*links, routing="round-robin"):
    return export("/data", *links, routing=routing, link_timeout="1s", cache="no")


@pytest.fixture
def content(nas, rng):
    """Creates /data/file, and returns its content."""
    return nas.put("/data/file", rng.randbytes(16 * BLOCK)).read_bytes()


def start_reads(nfs, file):
    return [nfs.start(p.READ, handle=file, offset=n * BLOCK, count=BLOCK) for n in range(16)]


def data_of(reads):
    return b"".join(succeeded(read).data for read in reads)


@pytest.mark.threaded
@each_fault
@pytest.mark.parametrize("routing", ["adaptive", "round-robin"])
def test_reads_move_off_a_dying_link_and_return_when_it_is_restored(lab, content, fault, routing):
    a, b = lab.links(2)
    proxy = lab.proxy(conf(a, b, routing=routing), threads=2)
    nfs = proxy.mount()
    file = nfs.find("file")
    lost, hold = a.replies.drop(p.READ), b.replies.hold(p.READ)
    reads = start_reads(nfs, file) + start_reads(proxy.mount(), file)
    lost.wait()
    restore = fault(a)
    hold.lift()
    assert data_of(reads) == content * 2
    proxy.wait_for(a, "down", reason=".")

    lost.lift()
    restore()
    proxy.wait_for(a, "up")
    a.log.clear()
    wait_until(lambda: data_of(start_reads(nfs, file)) and a.count(p.READ), "reads over A")


@each_fault
def test_the_first_address_is_dead_at_start(lab, content, fault):
    a, b = lab.links(2)
    restore = fault(a)
    proxy = lab.daemon(conf(a, b))
    proxy.start()
    nfs = proxy.mount()
    file = nfs.find("file")
    assert data_of(start_reads(nfs, file)) == content
    assert proxy.link(a)["state"] == "down"
    restore()
    proxy.wait_for(a, "up")
    assert data_of(start_reads(nfs, file)) == content
    assert a.count(p.READ) > 0


@each_fault
def test_an_idle_link_is_found_dead_by_its_probes(lab, fault):
    a, b = lab.links(2)
    proxy = lab.proxy(conf(a, b))
    fault(a)
    proxy.wait_for(a, "down", reason=".")
    proxy.wait_for(b, "up")
    proxy.wait_for_log(f"{a} is down")


def test_reconnects_back_off(lab, link):
    link.hangs_up = True
    proxy = lab.daemon(conf(link))
    proxy.start()
    wait_until(lambda: len(link.peers) >= 6, "six attempts")
    assert link.peers[5].time - link.peers[0].time > 1  # five pauses that double from 0.1 s
    link.hangs_up = False
    proxy.wait_for(link, "up")


def test_a_mount_waits_while_all_links_are_down_at_first_start(lab, content):
    a, b = lab.links(2)
    a.refuse()
    b.refuse()
    proxy = lab.daemon(conf(a, b))
    proxy.start()
    connection = proxy.connect()
    mount = connection.start(p.MNT, path="/data")
    proxy.wait_for(b, "down", reason="refused")
    connection.call(p.NULL)
    assert not mount.done
    b.listen()
    nfs = Client(connection, succeeded(mount).handle)
    assert nfs.read(nfs.find("file")) == content


@each_fault
def test_calls_wait_out_the_loss_of_the_only_link(lab, link, content, fault):
    proxy = lab.proxy(conf(link))
    nfs = proxy.mount()
    file = nfs.find("file")
    restore = fault(link)
    reads = start_reads(nfs, file)
    proxy.wait_for(link, "down")
    mkdir = nfs.start(p.MKDIR, dir=nfs.root, name="directory")
    nfs.call(p.NULL)
    assert not any(pending.done for pending in [*reads, mkdir])
    restore()
    assert data_of(reads) == content
    assert succeeded(mkdir)


def test_old_handles_wait_after_a_restart_with_all_links_down(proxy, link, nfs, content):
    file = nfs.find("file")
    link.refuse()
    proxy.kill()
    proxy.start()
    reads = start_reads(proxy.resume(nfs), file)
    proxy.wait_for(link, "down", reason="refused")
    assert not any(read.done for read in reads)
    link.listen()
    assert data_of(reads) == content


def test_changes_that_were_never_sent_take_another_link(lab):
    a, b = lab.links(2)
    proxy = lab.proxy(conf(a, b))
    nfs = proxy.mount()
    a.cut()  # before there is a connection that could carry them
    names = [f"directory{n}" for n in range(8)]
    for mkdir in [nfs.start(p.MKDIR, dir=nfs.root, name=name) for name in names]:
        succeeded(mkdir)
    assert (a.count(p.MKDIR), b.count(p.MKDIR)) == (0, 8)


def test_a_write_whose_reply_was_lost_completes_once_its_link_is_back(nas, proxy, link, nfs):
    file = nfs.create("file")
    lost = link.replies.drop(p.WRITE, times=1)
    write = nfs.start_write(file, 0, b"hello", p.FILE_SYNC)
    lost.wait()
    link.refuse()
    proxy.wait_for(link, "down")
    link.listen()
    assert succeeded(write).count == 5
    assert nas.path("/data/file").read_bytes() == b"hello"


def test_a_nas_that_resumes_keeps_its_calls_while_its_disks_catch_up(lab, link):
    proxy = lab.proxy(export("/data", link, link_timeout="4s"))
    nfs = proxy.mount()
    file = nfs.create("file")
    disks = link.calls.hold(p.WRITE)
    write = nfs.start_write(file, 0, b"hello", p.FILE_SYNC)
    disks.wait()
    freeze = link.go_silent()
    proxy.wait_for(link, "down")
    freeze.lift()
    proxy.wait_for(link, "up")
    sleep_past(3)
    disks.lift()
    assert succeeded(write).count == 5
    assert link.count(p.WRITE) == 1


@pytest.mark.slow
def test_calls_that_a_live_nas_drops_are_sent_again(nas, proxy, link, nfs, content):
    file = nfs.find("file")
    link.calls.drop(p.READ, times=1)
    link.calls.drop(p.MKDIR, times=1)
    read = nfs.start(p.READ, handle=file, offset=0, count=BLOCK)
    mkdir = nfs.start(p.MKDIR, dir=nfs.root, name="directory")
    wait_until(lambda: read.done and mkdir.done, "both replies", timeout=90)
    assert succeeded(read).data == content[:BLOCK]
    assert succeeded(mkdir) and nas.path("/data/directory").is_dir()
    proxy.wait_for_log("left a call unanswered")
    # The retry takes the same connection and XID, so the NAS's duplicate request cache can tell.
    first, retry = (seen for seen in link.log if seen.call.procedure == p.MKDIR)
    assert (retry.peer, retry.call.xid) == (first.peer, first.call.xid)
    assert proxy.status()["exports"][0]["fences"] == 0


@pytest.mark.parametrize("cache, in_flight", [("no", 16), ("yes", 1)])
def test_reads_outlive_a_crash_of_the_nas(lab, nas, link, content, cache, in_flight):
    nfs = lab.proxy(export("/data", link, cache=cache)).mount()
    file = nfs.find("file")
    hold = link.calls.hold(p.READ, times=in_flight)
    reads = start_reads(nfs, file)
    hold.wait(in_flight)
    nas.restart()
    assert data_of(reads) == content


@pytest.mark.threaded
def test_reads_outlive_a_storm_of_resets(lab, content, rng):
    links = lab.links(3)
    proxy = lab.proxy(conf(*links, routing="adaptive"), threads=4)
    mounts = [proxy.mount() for _ in range(4)]
    file = mounts[0].find("file")
    for _ in range(12):
        batches = [start_reads(nfs, file) for nfs in mounts]
        rng.choice(links).reset()
        assert [data_of(reads) for reads in batches] == [content] * 4
    proxy.wait_all_up()
