"""Connections and probes belong to a server address, and keep to what the NAS can take."""

import functools
import re
import subprocess
import time

import pytest

from harness import protocol as p
from harness.background import repeating
from harness.client import succeeded
from harness.conf import export
from harness.connection_limit import ConnectionLimit
from harness.flapping import flap_until_held_down
from harness.nas_quirks import fail
from harness.wait import sleep_past, wait_until

BLOCK = 1 << 16
CONNECTIONS_PER_WORKER = 3


@pytest.fixture(autouse=True)
def content(nas, rng):
    return nas.put("/data/file", rng.randbytes(BLOCK)).read_bytes()


def exports(count, *links, **settings):
    settings = dict(path="/data", cache="no", routing="round-robin") | settings
    return [export(f"/e{number}", *links, **settings) for number in range(count)]


def connections_to(link):
    """Returns the local address and port of each of the daemon's connections to the link's NFS."""
    command = ["ss", "-Htn", "state", "established", f"dst {link}:{p.NFS_PORT}"]
    lines = subprocess.check_output(command, text=True).splitlines()
    return {line.split()[2] for line in lines}


def read_deeply(nfs, content, depth=32):
    file = nfs.find("file")
    reads = [nfs.start(p.READ, handle=file, count=BLOCK) for _ in range(depth)]
    assert {succeeded(read).data for read in reads} == {content}


def test_busy_exports_share_the_connections_of_one_and_keep_one_when_idle(lab, link, content):
    proxy = lab.proxy(*exports(50, link, link_timeout="20s"), threads=2)
    (probe_connection,) = connections_to(link)
    for number in range(50):
        read_deeply(proxy.mount(f"/e{number}"), content, depth=12)
    opened = [peer for peer in link.peers if peer.server_port == p.NFS_PORT]
    assert 1 < len(opened) <= 1 + 2 * CONNECTIONS_PER_WORKER
    assert proxy.link(link, "/e7")["connections"] == len(connections_to(link))

    began, probes, others = time.monotonic(), link.count(p.NULL), link.count() - link.count(p.NULL)
    wait_until(lambda: connections_to(link) == {probe_connection}, "idle connections to close")
    assert link.count(p.NULL) - probes <= (time.monotonic() - began) / 0.5 + 2
    assert link.count() - link.count(p.NULL) == others


def test_exports_have_one_verdict_on_a_link_but_not_on_their_last(lab):
    a, b = lab.links(2)
    both = exports(2, a, b)
    proxy = lab.proxy(*both)
    flap_until_held_down(proxy, a, export="/e0", at_least=8)
    assert proxy.link(a, "/e1")["reason"].startswith("held out")

    proxy.configure("".join(both) + export("/only", a, path="/data"))
    proxy.nfsplus("reload")
    wait_until(lambda: proxy.link(a, "/only")["state"] == "up", "the hold to end", timeout=7)


def test_a_dead_address_gets_one_attempt_to_connect_for_all_exports(lab, link):
    proxy = lab.proxy(*exports(20, link))
    link.hangs_up = True
    link.reset()
    proxy.wait_for(link, "down")
    before = len(link.peers)
    wait_until(lambda: len(link.peers) >= before + 4, "two more attempts")
    assert link.peers[before + 3].time - link.peers[before].time >= 0.1
    link.hangs_up = False
    proxy.wait_all_up()


def test_a_refused_export_does_not_disturb_another_on_its_link(lab, link, content):
    proxy = lab.daemon(*exports(1, link), export("/absent", link), threads=1)
    proxy.start()
    proxy.wait_for(link, "rejected", export="/absent")
    proxy.wait_for(link, "up", export="/e0")
    nfs = proxy.mount("/e0")
    read_deeply(nfs, content)
    before, refusals = connections_to(link), link.count(p.MNT)
    wait_until(lambda: link.count(p.MNT) >= refusals + 2, "two more checks of the refused export")
    assert connections_to(link) == before
    assert "/e0: " not in proxy.log.partition(f"/e0: {link} is up")[2]


def test_an_export_that_is_rejected_gets_no_calls_while_the_link_is_slow(lab, content):
    right, other = lab.link(), lab.link(lab.other_nas)
    proxy = lab.proxy(*exports(1, right, link_timeout="500ms"))
    theirs = export("/theirs", other, path="/data", link_timeout="500ms")
    proxy.restart("".join(exports(1, right, other, link_timeout="500ms")) + theirs)
    proxy.wait_for(other, "rejected", export="/e0")
    proxy.wait_for(other, "up", export="/theirs")
    nfs = proxy.mount("/e0")
    file = nfs.find("file")
    right.refuse()
    silence = other.go_silent()
    proxy.wait_for(other, "down")
    read = nfs.start(p.READ, handle=file, count=BLOCK)
    silence.lift()
    proxy.wait_for(other, "up", export="/theirs")
    right.listen()
    assert succeeded(read).data == content
    assert other.count(p.READ) == 0


def test_a_reload_separates_and_joins_the_links_of_two_exports(lab, link, content):
    first, second = exports(2, link, link_timeout="20s")
    proxy = lab.proxy(first, second)
    shared = connections_to(link)

    def reload(*sections):
        proxy.configure("".join(sections))
        proxy.nfsplus("reload")
        proxy.wait_all_up()

    reload(first, second.replace("20s", "30s"))
    assert len(connections_to(link)) == 2 and shared < connections_to(link)
    reload(first.replace("20s", "30s"), second.replace("20s", "30s"))
    wait_until(lambda: connections_to(link) == shared, "the other connection to close", timeout=5)
    reload(first, second)
    assert connections_to(link) == shared
    for name in "/e0", "/e1":
        read_deeply(proxy.mount(name), content)


@pytest.mark.threaded
@pytest.mark.parametrize("closes_oldest", [True, False], ids=["nfsd", "ganesha"])
def test_a_nas_with_too_many_connections_gets_fewer(lab, nas, content, closes_oldest):
    links, workers = lab.links(2), 4
    proxy = lab.proxy(*exports(1, *links, link_timeout="20s"), threads=workers)
    mounts = [proxy.mount("/e0") for _ in range(workers)]
    limit = ConnectionLimit(links, 8, closes_oldest)
    rounds, written = [0] * workers, {}

    def work(number):
        nfs, name = mounts[number], f"new-{number}-{rounds[number]}"
        read_deeply(nfs, content)
        nfs.write(nfs.create(name), 0, content, stable=p.FILE_SYNC)
        written[name] = content
        rounds[number] += 1

    def has_settled():
        closed, goal = limit.closed, [done + 5 for done in rounds]
        wait_until(lambda: all(a >= b for a, b in zip(rounds, goal)), "all workers to go on")
        return closed > 0 and limit.closed == closed

    with repeating(*(functools.partial(work, number) for number in range(workers))):
        wait_until(has_settled, "the NAS to stop closing connections")
    assert {name: nas.path(f"/data/{name}").read_bytes() for name in written} == written
    assert any("keeps closing connections" in text for text in proxy.status()["warnings"])
    assert not re.search("is (suspect|down)", proxy.log)


def getattr_of(handle):
    return lambda call: call.procedure is p.GETATTR and call.args.handle == handle


def test_an_idle_link_whose_connection_is_closed_stays_up_and_spares_mountd(lab):
    a, b = lab.links(2)
    proxy = lab.proxy(*exports(2, a, b, link_timeout="20s"))

    def close_and_wait_for(getattrs):
        goal = a.count(p.GETATTR) + getattrs
        a.reset()
        wait_until(lambda: a.count(p.GETATTR) >= goal, "both exports to be checked")

    close_and_wait_for(getattrs=4)
    mounts = a.count(p.MNT)
    for _ in range(4):
        close_and_wait_for(getattrs=2)
    assert a.count(p.MNT) == mounts
    assert "is down" not in proxy.log
    (warning,) = (text for text in proxy.status()["warnings"] if "connections" in text)
    assert warning.startswith(f"{a} keeps closing connections")


def test_calls_go_on_after_a_closed_connection_while_mountd_hangs(lab, link, content):
    proxy = lab.proxy(*exports(12, link, link_timeout="1h"))
    mounts = [proxy.mount(f"/e{number}") for number in range(12)]
    hang = link.calls.hold(p.MNT)
    link.reset()
    hang.wait()
    for nfs in mounts:
        read_deeply(nfs, content, depth=1)


def test_an_export_whose_check_breaks_connections_gets_its_own(lab, nas, link, content):
    nas.put("/data/bad/file")
    bad_root = lab.direct("/data/bad").root
    proxy = lab.proxy(*exports(1, link), export("/bad", link, path="/data/bad"))
    breaking = link.replies.mangle(lambda data: b"\x80\0\0\1?", getattr_of(bad_root))
    link.reset()
    breaking.wait(3)
    proxy.wait_for(link, "up", export="/e0")
    logged = proxy.log.count("/e0: ")
    breaking.wait(len(breaking.matched) + 2)
    read_deeply(proxy.mount("/e0"), content)
    assert proxy.log.count("/e0: ") <= logged + 1  # the line for "up" may have come late


def test_new_connections_that_lead_to_another_nas_are_noticed(lab, link):
    proxy = lab.proxy(*exports(1, link), threads=1)
    nfs = proxy.mount("/e0")
    file, other = nfs.find("file"), lab.other_nas
    probe_peer = next(seen.peer for seen in link.log if seen.call.procedure is p.NULL)
    link.node = other
    link.hang_up(lambda peer: peer != probe_peer)
    proxy.wait_for_log("has changed on the NAS")
    assert nfs.call(p.GETATTR, handle=file).status != p.Status.OK


def test_a_slow_link_that_answers_again_gets_no_calls_before_its_check(lab, content):
    a, b = lab.links(2)
    proxy = lab.proxy(*exports(1, a, b, link_timeout="500ms"), threads=1)
    nfs = proxy.mount("/e0")
    file = nfs.find("file")
    b.refuse()
    proxy.wait_for(b, "down")
    silence = a.go_silent()
    proxy.wait_for(a, "down")
    check = a.replies.hold(p.GETATTR)
    silence.lift()
    check.wait()
    read = nfs.start(p.READ, handle=file, count=BLOCK)
    b.listen()
    assert succeeded(read).data == content
    assert a.count(p.READ) == 0


def test_a_dropped_probe_of_the_root_is_not_the_last(lab, link):
    proxy = lab.proxy(*exports(1, link, link_timeout="500ms"))
    nfs = proxy.mount("/e0")
    file, root = nfs.find("file"), getattr_of(lab.direct().root)
    fail(link, p.READ, p.Status.STALE)
    link.calls.drop(root, times=1)
    goal = link.count(root) + 2
    wait_until(
        lambda: nfs.call(p.READ, handle=file, count=1) and link.count(root) >= goal, "probes"
    )


def test_a_slow_node_gets_no_call_twice_from_an_export_that_has_no_other(lab):
    a, b = lab.links(2)
    proxy = lab.proxy(*exports(1, a, link_timeout="1s"), export("/data", a, b, link_timeout="1s"))
    nfs = proxy.mount("/e0")
    file = nfs.find("file")
    silence = a.go_silent()
    write = nfs.start_write(file, 0, b"text", p.FILE_SYNC)
    proxy.wait_for(a, "down")
    sleep_past(1)
    silence.lift()
    succeeded(write)
    assert a.count(p.WRITE) == 1


def test_a_link_that_breaks_however_few_connections_it_has_is_held_down(lab, content):
    a, b = lab.links(2)
    proxy = lab.proxy(*exports(1, a, b, connections=1), threads=1)
    nfs = proxy.mount("/e0")
    a.calls.add(lambda message, onward: a.hang_up(), p.READ)

    def is_held_down():
        read_deeply(nfs, content, depth=2)
        return f"{a} is down: held out" in proxy.log

    wait_until(is_held_down, "a hold")
