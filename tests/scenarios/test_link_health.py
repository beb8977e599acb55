"""A bad link is detected and avoided. A slow NAS is not mistaken for a bad link."""

import itertools
import re

import pytest

from harness import network
from harness import protocol as p
from harness.client import succeeded
from harness.conf import export
from harness.flapping import flap_until_held_down
from harness.wait import sleep_past, wait_until

BLOCK = 1 << 16


def start_proxy(lab, *links, link_timeout="1s"):
    settings = dict(routing="round-robin", write_fence="0s", cache="no", link_timeout=link_timeout)
    proxy = lab.proxy(export("/data", *links, **settings), threads=1)
    nfs = proxy.mount()
    return proxy, nfs, nfs.find("file")


@pytest.fixture(autouse=True)
def content(nas, rng):
    """Creates /data/file, and returns its content."""
    return nas.put("/data/file", rng.randbytes(BLOCK)).read_bytes()


def start_reads(nfs, file, count):
    return [nfs.start(p.READ, handle=file, count=BLOCK) for _ in range(count)]


def data_of(reads):
    return {succeeded(read).data for read in reads}


def move_blocks(nfs, file, content, direction, count):
    """Reads blocks "from" the NAS, or writes them "to" it, all at once."""
    if direction == "from":
        assert data_of(start_reads(nfs, file, count)) == {content}
    else:
        writes = [nfs.start_write(file, n * BLOCK, content) for n in range(count)]
        assert {write.outcome() for write in writes} == {"OK"}


def test_reads_leave_a_cut_link_long_before_its_timeout(lab, content):
    a, b = lab.links(2)
    proxy, nfs, file = start_proxy(lab, a, b, link_timeout="1h")
    data_of(start_reads(nfs, file, 4))
    a.cut()
    assert data_of(start_reads(nfs, file, 32)) == {content}
    proxy.wait_for(a, "suspect", reason="TCP gets no acknowledgement")
    a.uncut()
    proxy.wait_for(a, "up")


def test_a_link_that_acknowledges_but_does_not_answer_is_suspect_first(lab):
    a, b = lab.links(2)
    proxy, _, _ = start_proxy(lab, a, b, link_timeout="2s")
    a.go_silent()
    proxy.wait_for_log(f"(?s){a} is suspect: probe timed out while.*{a} is down: no reply for 2 s")


def test_a_broken_connection_makes_a_link_suspect(lab):
    a, b = lab.links(2)
    proxy, _, _ = start_proxy(lab, a, b, link_timeout="1h")
    checks = a.calls.hold(p.GETATTR)
    a.reset()
    proxy.wait_for(a, "suspect", reason="connection")
    checks.lift()
    proxy.wait_for(a, "up")


def test_a_late_read_is_hedged_and_a_late_write_is_not(lab, content):
    links = lab.link_group()
    _, nfs, file = start_proxy(lab, links, link_timeout="1h")
    late_write = links.replies.hold(p.WRITE)
    write = nfs.start_write(file, 0, content)
    late_write.wait()
    late_read = links.replies.hold(p.READ, times=1)
    assert data_of(start_reads(nfs, file, 1)) == {content}
    assert [link.count(p.READ) for link in links.links] == [1, 1]
    late_read.lift()
    late_write.lift()
    succeeded(write)
    assert links.count(p.WRITE) == 1


def test_hedges_keep_to_their_budget(lab, content):
    links = lab.link_group()
    _, nfs, file = start_proxy(lab, links, link_timeout="1h")
    for _ in range(60):
        data_of(start_reads(nfs, file, 1))
    slow = links.replies.hold(p.READ)
    reads = start_reads(nfs, file, 40)
    wait_until(lambda: links.count(p.READ) > 100, "a hedge")
    sleep_past(1)
    slow.lift()
    assert data_of(reads) == {content}
    assert links.count(p.READ) <= 100 * 1.05 + 1


def test_a_slow_commit_fails_nothing_over(lab, content):
    links = lab.link_group()
    proxy, nfs, file = start_proxy(lab, links, link_timeout="2s")
    verifier = nfs.write(file, 0, content).verifier
    slow = links.replies.hold(p.COMMIT)
    commit = nfs.start(p.COMMIT, handle=file)
    slow.wait()
    sleep_past(5)
    slow.lift()
    assert succeeded(commit).verifier == verifier
    assert links.count(p.COMMIT) == 1
    assert "is down" not in proxy.log


def test_a_nas_that_stalls_on_all_links_gets_no_call_twice(lab):
    links = lab.link_group()
    proxy, nfs, file = start_proxy(lab, links, link_timeout="2s")
    stall = links.replies.hold()
    writes = [nfs.start_write(file, offset, b"x") for offset in range(16)]
    for link in links.links:
        proxy.wait_for(link, "down", reason="no reply")
    sleep_past(2)
    stall.lift()
    assert {write.outcome() for write in writes} == {"OK"}
    assert links.count(p.WRITE) == 16
    proxy.wait_all_up()
    assert "held out" not in proxy.log


def test_a_flapping_link_is_held_down_for_longer_each_time_and_slow_started(lab):
    a, b = lab.links(2)
    proxy, nfs, file = start_proxy(lab, a, b, link_timeout="2s")
    before, hold = flap_until_held_down(proxy, a)
    unanswered, offsets = a.replies.hold(p.WRITE), itertools.count()

    def fill():
        for _ in range(8):
            nfs.start_write(file, next(offsets), b"x")
        return a.count(p.WRITE) >= 8

    wait_until(fill, "eight writes at a time on A")
    unanswered.lift()
    arrivals = a.times(p.WRITE)
    for step in range(4):
        assert arrivals[2**step - 1] >= before + hold + 0.4 * step
    assert flap_until_held_down(proxy, a)[1] > hold


@pytest.mark.parametrize("direction", network.DIRECTIONS)
@pytest.mark.parametrize(
    "fault, reason",
    [(network.lose_one_in_20, "it loses about"), (network.pass_only_small, ".*check its MTU")],
    ids=["lossy", "mtu"],
)
def test_a_link_that_loses_data_is_held_down_for_longer_each_time(
    lab, content, fault, reason, direction
):
    network.use_ethernet_packets()
    a, b = lab.links(2)
    proxy, nfs, file = start_proxy(lab, a, b)
    fault(a.address, direction)

    def holds_after_more_traffic():
        move_blocks(nfs, file, content, direction, 16)
        return re.findall(rf"{a} is down: held out for (\d+) s: {reason}", proxy.log)

    wait_until(holds_after_more_traffic, "a hold")
    wait_until(lambda: len(holds_after_more_traffic()) > 1, "a second hold")
    first, second, *_ = map(int, holds_after_more_traffic())
    assert first < second
    assert f"{b} is down: held out" not in proxy.log


@pytest.mark.parametrize("direction", network.DIRECTIONS)
def test_a_link_that_is_only_full_is_not_held_down(lab, content, direction):
    network.use_ethernet_packets()
    a, b = lab.links(2)
    proxy, nfs, file = start_proxy(lab, a, b, link_timeout="2s")
    network.limit_rate(a.address, direction)

    def is_judged_after_more_traffic():
        move_blocks(nfs, file, content, direction, 32)
        return re.search(f"{a} (is down|loses .* because it is full)", proxy.log)

    wait_until(is_judged_after_more_traffic, "a verdict on the loss", interval=0)
    assert "is down" not in proxy.log


def test_the_only_link_is_never_held_down(lab, link, content):
    proxy, nfs, file = start_proxy(lab, link, link_timeout="30s")
    for _ in range(4):
        link.reset()
        assert data_of(start_reads(nfs, file, 1)) == {content}
        proxy.wait_for(link, "up")
    assert "held out" not in proxy.log


def test_a_hold_ends_when_the_other_link_dies(lab, content):
    a, b = lab.links(2)
    proxy, nfs, file = start_proxy(lab, a, b, link_timeout="2s")
    flap_until_held_down(proxy, a, at_least=16)
    b.refuse()
    assert data_of(start_reads(nfs, file, 4)) == {content}
    wait_until(lambda: proxy.link(a)["state"] == "up", "the hold to end early", timeout=12)


@pytest.mark.parametrize("hung", [p.MNT, p.GETPORT], ids=["mountd", "rpcbind"])
def test_a_known_link_comes_back_without_mountd_or_rpcbind(lab, link, content, hung):
    proxy, nfs, file = start_proxy(lab, link)
    hang = link.calls.hold(hung)
    link.reset()
    hang.wait()
    assert data_of(start_reads(nfs, file, 1)) == {content}
    proxy.wait_for(link, "up")


@pytest.mark.parametrize("hung", [p.MNT, p.GETPORT], ids=["mountd", "rpcbind"])
def test_a_mount_outlives_a_restart_without_mountd_or_rpcbind(lab, link, content, hung):
    proxy, nfs, file = start_proxy(lab, link)
    link.calls.hold(hung)
    proxy.restart()
    assert data_of(start_reads(proxy.resume(nfs), file, 1)) == {content}
