"""Which link and which connection a call takes, and that none waits for another."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import protocol as p
from harness.client import succeeded
from harness.conf import export
from harness.nas_quirks import age_files
from harness.wait import sleep_past, wait_until

BLOCK = 1 << 17
ROUTINGS = ["adaptive", "round-robin"]


@pytest.fixture
def content(nas, rng):
    """Creates /data/file, and returns its content."""
    return nas.put("/data/file", rng.randbytes(BLOCK)).read_bytes()


def test_round_robin_takes_turns(lab, content):
    links = lab.links(4)
    conf = export("/data", *links, routing="round-robin", cache="no", slicing="no")
    nfs = lab.proxy(conf).mount()
    file = nfs.find("file")
    for _ in range(40):
        assert nfs.read(file) == content
    assert [link.count(p.READ) for link in links] == [10] * 4


@pytest.mark.parametrize("routing", ROUTINGS)
def test_one_connection_keeps_every_link_busy(lab, content, routing):
    links = lab.links(4)
    nfs = lab.proxy(export("/data", *links, routing=routing, cache="no")).mount()
    file = nfs.find("file")
    holds = [link.replies.hold(p.READ) for link in links]
    reads = [nfs.start(p.READ, handle=file, count=BLOCK) for _ in range(32)]
    for hold in holds:
        hold.wait()
    for hold in holds:
        hold.lift()
    assert all(succeeded(read).data == content for read in reads)


def test_adaptive_avoids_a_link_with_a_backlog(lab, content):
    stuck, free = lab.links(2)
    nfs = lab.proxy(export("/data", stuck, free, cache="no", slicing="no")).mount()
    file = nfs.find("file")
    hold = stuck.replies.hold(p.READ)
    reads = []
    for _ in range(60):
        reads.append(nfs.start(p.READ, handle=file, count=BLOCK))
        wait_until(lambda: sum(r.done for r in reads) + len(hold.matched) >= len(reads), "the READ")
    assert stuck.count(p.READ) < 15


def test_small_calls_avoid_a_link_with_a_backlog_of_reads(lab, content):
    busy, _ = links = lab.links(2)
    nfs = lab.proxy(export("/data", *links, cache="no", slicing="no", link_timeout="30s")).mount()
    file = nfs.find("file")

    def hold_reads():
        holds = [link.replies.hold(p.READ) for link in links]
        reads = [nfs.start(p.READ, handle=file, count=BLOCK) for _ in range(8)]
        wait_until(lambda: sum(len(hold.matched) for hold in holds) >= 8, "the READs")
        return holds, reads

    # This gives both links a low rate, by which the backlog takes far longer than a small call.
    holds, reads = hold_reads()
    sleep_past(0.3)
    for hold in holds:
        hold.lift()
    assert all(succeeded(read).data == content for read in reads)
    holds, reads = hold_reads()
    holds[1].lift()
    wait_until(lambda: sum(read.done for read in reads) >= len(holds[1].matched), "the replies")
    for _ in range(20):
        nfs.ok(p.FSSTAT, handle=file)
    holds[0].lift()
    assert busy.count(p.FSSTAT) <= 2


def test_adaptive_prefers_the_faster_link(lab, content):
    slow, fast = lab.links(2)
    slow.replies.delay(0.25, p.READ)
    nfs = lab.proxy(export("/data", slow, fast, cache="no", slicing="no")).mount()
    file = nfs.find("file")
    for _ in range(40):
        for read in [nfs.start(p.READ, handle=file, count=BLOCK) for _ in range(4)]:
            assert succeeded(read).data == content
    assert slow.count(p.READ) * 4 < fast.count(p.READ)


def test_replies_come_in_any_order(lab, nas, link):
    nas.put("/data/file", bytes(range(50)))
    nfs = lab.proxy(export("/data", link, cache="no")).mount()
    file = nfs.find("file")
    first = link.replies.hold(lambda call: call.procedure == p.READ and call.args.offset == 0)
    rest = link.replies.hold(p.READ)
    reads = [nfs.start(p.READ, handle=file, offset=offset, count=1) for offset in range(50)]
    rest.wait(49)
    rest.lift(reverse=True)
    assert b"".join(succeeded(read).data for read in reads[1:]) == bytes(range(1, 50))
    assert not reads[0].done
    first.lift()
    assert succeeded(reads[0]).data == b"\0"


@pytest.mark.parametrize("routing", ROUTINGS)
def test_small_calls_pass_bulk_data_that_is_stuck_in_mid_record(lab, link, content, routing):
    nfs = lab.proxy(export("/data", link, routing=routing, cache="no")).mount()
    file = nfs.find("file")
    stuck = link.replies.mangle(lambda reply: (1 << 31 | len(reply)).to_bytes(4, "big"), p.READ)
    reads = [nfs.start(p.READ, handle=file, count=BLOCK) for _ in range(16)]
    stuck.wait(16)
    assert nfs.attrs(file).size == BLOCK
    assert nfs.names(nfs.root) == ["file"]
    assert not any(read.done for read in reads)
    assert link.count(p.READ) == 16


def test_small_calls_share_no_connection_with_bulk_writes(link, nfs):
    file = nfs.create("file")
    for write in [nfs.start_write(file, n * BLOCK, bytes(BLOCK)) for n in range(16)]:
        succeeded(write)
        nfs.ok(p.FSSTAT, handle=file)
    bulk, small = (
        {seen.peer for seen in link.log if seen.call.procedure == procedure}
        for procedure in (p.WRITE, p.FSSTAT)
    )
    assert bulk and small and not bulk & small


def test_two_clients_may_use_one_xid(lab, nas, link):
    nas.put("/data/file", b"ab")
    proxy = lab.proxy(export("/data", link, cache="no"), threads=1)
    a, b = proxy.mount(), proxy.mount()
    file = a.find("file")
    hold = link.replies.hold(p.READ)
    reads = [
        nfs.start(p.READ, xid=7, handle=file, offset=n, count=1) for n, nfs in enumerate([a, b])
    ]
    hold.wait(2)
    hold.lift(reverse=True)
    assert [succeeded(read).data for read in reads] == [b"a", b"b"]


@pytest.mark.threaded
@pytest.mark.parametrize("cache, fetches", [("no", 8), ("yes", 1)])
def test_clients_that_leave_with_calls_in_flight(lab, link, content, cache, fetches):
    age_files(link)
    proxy = lab.proxy(export("/data", link, cache=cache), threads=4)
    nfs = proxy.mount()
    file = nfs.find("file")
    hold = link.replies.hold(p.READ)
    leavers = [proxy.mount() for _ in range(8)]
    for leaver in leavers:
        leaver.start(p.READ, handle=file, count=BLOCK)
    hold.wait(fetches)
    for leaver in leavers:
        leaver.connection.close()
    nfs.attrs(file)
    hold.lift()
    assert nfs.read(file) == content
    wait_until(lambda: proxy.link(link)["in_flight"] == 0, "nothing to be in flight")


@pytest.mark.threaded
@pytest.mark.parametrize("routing", ROUTINGS)
def test_many_connections_at_once(lab, nas, rng, routing):
    links = [lab.link(), lab.link(), lab.link(lab.second_node)]
    proxy = lab.proxy(export("/data", *links, routing=routing), threads=4)

    def work(nfs, name, blocks):
        file = nfs.create(name)
        for offset, block in enumerate(blocks):
            nfs.write(file, offset * len(block), block)
            assert name in nfs.names(nfs.root)
        nfs.commit(file)
        assert nfs.read(file, BLOCK) == b"".join(blocks) == nas.path(f"/data/{name}").read_bytes()

    with ThreadPoolExecutor(8) as pool:
        jobs = [
            pool.submit(work, proxy.mount(), str(size), [rng.randbytes(size) for _ in range(12)])
            for size in (1, 100, 4096, 16384, 16385, 50_000, 65536, BLOCK)
        ]
        wait_until(lambda: proxy.status() and all(job.done() for job in jobs), "the work to end")
    for job in jobs:
        job.result()
    assert all(link.count(p.WRITE) for link in links)


@pytest.mark.parametrize("connections", [1, 2, 5])
def test_connections_to_a_link_are_as_many_as_set(lab, link, content, connections):
    conf = export("/data", link, connections=connections, cache="no")
    nfs = lab.proxy(conf, threads=1).mount()
    file = nfs.find("file")
    hold = link.replies.hold(p.READ)
    reads = [nfs.start(p.READ, handle=file, count=BLOCK) for _ in range(12)]
    hold.wait(12)
    hold.lift()
    assert all(succeeded(read).data == content for read in reads)
    peers = {seen.peer for seen in link.log if seen.call.procedure in (p.LOOKUP, p.READ)}
    assert len(peers) == connections
