"""Linux does not retry GETACL or SETACL after JUKEBOX, so they wait where other calls get that."""

import time

import pytest

from harness import protocol as p
from harness import rpc
from harness.acls import get_acl, set_acl
from harness.blocks import MIB
from harness.conf import export, section
from harness.nas_quirks import answer_with
from harness.wait import wait_until
from harness.xdr import U32

SLOW, OTHER = rpc.user(1001, 100), rpc.user(1002, 200)


def answer_with_status(link, procedure, status):
    """Answers in place of the NAS, with no attributes."""
    return answer_with(link, procedure, U32.pack(status) + U32.pack(0))


class Outage:
    """An export whose NAS is down and whose share of `buffers` is full, and one that works."""

    def __init__(self, lab):
        self.link = lab.link(lab.other_nas)
        answer_with_status(self.link, p.SETACL, p.Status.OK)  # Ganesha stores no ACL
        confs = export("/dead", self.link, path="/data", cache="no"), export("/data", lab.link())
        self.proxy = lab.proxy(*confs, buffers="8M", threads=1)
        self.nfs = self.proxy.mount()
        self.file = self.proxy.mount("/dead").create("file")
        self.link.refuse()
        self.proxy.wait_for(self.link, "down")
        for n in range(4):
            self.nfs.start_write(self.file, n * MIB, bytes(MIB))
        small = [self.nfs.start(p.GETATTR, handle=self.file) for _ in range(300)]
        assert small[-1].outcome() == "JUKEBOX"

    def assert_the_other_export_works(self, name="other"):
        """It uses the same connection, so the daemon has then read all earlier calls."""
        self.nfs.write(self.nfs.create(name), 0, bytes(MIB))


@pytest.fixture
def outage(lab):
    return Outage(lab)


@pytest.mark.threaded
def test_acl_calls_wait_for_buffers_and_hold_up_no_other_export(outage):
    nfs, file = outage.nfs, outage.file
    used = outage.proxy.status()["buffers"]["used"]
    calls = [start(nfs, file) for start in (get_acl, set_acl) for _ in range(200)]
    outage.assert_the_other_export_works()
    assert [call.outcome() for call in calls if call.done] == []
    wait_until(lambda: outage.proxy.status()["buffers"]["used"] == used, "nothing to be charged")
    outage.link.listen()
    assert {call.outcome() for call in calls} == {"OK"}


def test_retransmissions_of_a_waiting_call_do_not_reach_the_nas(outage):
    nfs, file = outage.nfs, outage.file
    old = outage.proxy.resume(nfs)
    abandoned = get_acl(old, file), set_acl(old, file)
    old.call(p.NULL)
    old.connection.close()
    calls = [nfs.connection.repeat(pending.call) for pending in abandoned]
    for pending in abandoned * 3:
        nfs.connection.send(rpc.record(pending.call.pack()))
    outage.assert_the_other_export_works()
    outage.link.listen()
    assert [call.outcome() for call in calls] == ["OK", "OK"]
    assert (outage.link.count(p.GETACL), outage.link.count(p.SETACL)) == (1, 1)


def test_a_full_wait_queue_leaves_calls_to_be_retransmitted(outage):
    nfs = outage.nfs
    first = set_acl(nfs, outage.file, named=1000).call
    calls = [nfs.start(p.SETACL, body=first.body) for _ in range(200)]  # 4.6 MiB
    outage.assert_the_other_export_works()
    assert not any(call.done for call in calls)
    outage.link.listen()
    assert calls[0].outcome() == "OK"
    wait_until(lambda: nfs.call(p.GETATTR, handle=outage.file).status == p.Status.OK, "room")
    wait_until(lambda: outage.proxy.status()["buffers"]["used"] == 0, "the queue to empty")
    nfs.call(p.NULL)
    dropped = [call for call in calls if not call.done]
    assert 25 <= len(dropped) <= 50
    for call in dropped:
        nfs.connection.send(rpc.record(call.call.pack()))
    assert {call.outcome() for call in calls} == {"OK"}
    assert outage.link.count(p.SETACL) == 201


@pytest.mark.slow
def test_a_stop_leaves_waiting_calls_to_the_next_run(outage):
    calls = get_acl(outage.nfs, outage.file), set_acl(outage.nfs, outage.file)
    outage.assert_the_other_export_works()
    outage.proxy.stop()
    assert [call.outcome() for call in calls] == ["closed", "closed"]


@pytest.mark.parametrize("cache", ["no", "yes"])
def test_a_limit_delays_acl_calls_and_holds_up_no_other_user(lab, nas, link, cache):
    answer_with_status(link, p.SETACL, p.Status.OK)
    for n in range(300):
        nas.put(f"/data/file{n}")

    def conf(iops):
        return export("/data", link, cache=cache) + section("limit slow", uid=1001, iops=iops)

    proxy = lab.proxy(conf(2), buffers="8M", threads=1)
    nfs = proxy.mount()
    files = [nfs.find(f"file{n}") for n in range(300)]
    slow = nfs.acting_as(SLOW)

    # If they all stayed in the limit's queue, the GETACLs would take more than all of `buffers`.
    calls = [get_acl(slow, file) for file in files] + [set_acl(slow, file) for file in files[:30]]
    assert nfs.acting_as(OTHER).attrs(nfs.root)
    assert sum(call.done for call in calls) < 50
    assert proxy.status()["buffers"]["used"] < 3 * MIB
    assert proxy.status()["limits"][0]["jukeboxes"] == 0

    proxy.configure(conf(5000), buffers="8M", threads=1)
    assert proxy.run("nfsplus", "reload").returncode == 0
    # The limit's queue held 10 s of GETACLs. The retries of the rest are planned over 30 s.
    assert {call.outcome() for call in calls[:20] + calls[300:]} == {"OK"}
    assert {call.outcome() for call in calls if call.done} == {"OK"}
    proxy.kill()  # a stop would wait 5 s for the rest


def test_every_getacl_that_overflows_a_limits_queue_is_answered(lab, link):
    limit = section("limit slow", uid=1001, iops=300)
    proxy = lab.proxy(export("/data", link, cache="no"), limit, buffers="8M")
    slow = proxy.mount().acting_as(SLOW)
    began = time.monotonic()
    calls = [get_acl(slow, slow.root) for _ in range(400)]
    assert {call.outcome() for call in calls} == {"OK"}
    assert time.monotonic() - began > 1.2
    assert link.count(p.GETACL) == 400


@pytest.mark.slow
def test_lasting_jukebox_from_the_nas_is_waited_out(link, nfs):
    file = nfs.create("file")
    busy = [
        answer_with_status(link, procedure, p.Status.JUKEBOX) for procedure in (p.GETACL, p.SETACL)
    ]
    calls = get_acl(nfs, nfs.root), set_acl(nfs, file)

    # For any other procedure, the daemon passes the ninth JUKEBOX on to the client.
    wait_until(lambda: min(len(rule.matched) for rule in busy) >= 9, "nine attempts")
    for rule in busy:
        rule.lift()
    answer_with_status(link, p.SETACL, p.Status.OK)
    assert [call.outcome() for call in calls] == ["OK", "OK"]
