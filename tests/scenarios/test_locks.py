"""By default a lock excludes other hosts, even across failures of links, the NAS or the daemon."""

import contextlib
import json
import re
import select
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from harness import namespaces
from harness import protocol as p
from harness import rpc, sockets
from harness.conf import export
from harness.connection import Connection
from harness.nas_quirks import age_files, stop_clock
from harness.flapping import flap_until_held_down
from harness.locking import EXPORT_PORTS, LINK_PORTS, LOCK_PORT, Lockd, Owner
from harness.resources import descriptor_limit
from harness.wait import WAIT_TIMEOUT, sleep_past, wait_until


class Hosts:
    """A daemon on two links, and another host that mounts the NAS directly."""

    def __init__(self, lab):
        self.lab = lab
        self.rpcbind = lab.rpcbind()
        self.lockd = lab.enter_context(contextlib.closing(Lockd(self.rpcbind)))
        self.a, self.b = (lab.link(ports=LINK_PORTS) for _ in range(2))
        lab.nas.put("/data/file", b"old")
        self.proxy = None

    def start(self, separator=", ", **settings):
        servers = f"{self.a}{separator}{self.b}"
        conf = export("/data", servers, link_timeout="1s", **EXPORT_PORTS, **settings)
        self.proxy = self.lab.proxy(conf, lock_port=LOCK_PORT)
        self.nfs = self.proxy.mount()
        return self

    def connect(self, **how):
        connection = Connection(sockets.connect("127.0.0.1", LOCK_PORT, **how))
        self.lab.callback(connection.close)
        return connection

    def here(self, name="file", who=rpc.ROOT):
        return Owner(self.connect(), self.nfs.find(name), who)

    def there(self, name="file"):
        connection = Connection(self.lab.nas.connect(p.NLM_PORT, "another host"))
        self.lab.callback(connection.close)
        return Owner(connection, self.lab.direct().find(name))

    def restart(self, *owners):
        self.proxy.restart()
        self.nfs = self.proxy.resume(self.nfs)
        for owner in owners:
            owner.connection = self.connect()

    def stats(self):
        return self.proxy.status()["nas_locks"]

    def warns(self, pattern):
        return any(re.search(pattern, text) for text in self.proxy.status()["warnings"])

    def listed_port(self):
        return self.rpcbind.port_of(p.NLM_PROGRAM, 4)


def set_reply_status(link, procedure, status):
    """Changes the status of a lock manager's replies, which follows a cookie of four bytes."""

    def change(message):
        message.data = message.data[:32] + status.to_bytes(4, "big")

    return link.replies.touch(change, procedure)


def drop_quietly(link, nas):
    """Has the NAS forget the one lock that was taken over the link."""
    (call,) = link.seen(p.NLM_LOCK)
    with contextlib.closing(Connection(nas.connect(p.NLM_PORT, link.address))) as connection:
        connection.call(p.NLM_UNLOCK, lock=call.args.lock)


@pytest.fixture
def not_started(lab):
    return Hosts(lab)


@pytest.fixture
def hosts(not_started):
    return not_started.start()


def test_locks_work_while_descriptors_have_run_out(hosts):
    here, there = hosts.here(), hosts.there()
    assert here.finds_free()
    with descriptor_limit(hosts.proxy, 0):
        assert here.lock() == "GRANTED"
        sleep_past(1.2)  # until the daemon has polled rpcbind again
        assert not there.finds_free()
        assert here.unlock() == "GRANTED"
        assert there.finds_free()
    assert "rpcbind is not running" not in hosts.proxy.log


@pytest.mark.threaded
@pytest.mark.parametrize("release", ["unlock", "downgrade"])
def test_a_lock_stays_while_an_abandoned_write_may_still_land(not_started, release):
    hosts = not_started.start(routing="round-robin")
    here, there = hosts.here(), hosts.there()
    assert here.lock() == "GRANTED"
    stall = hosts.b.go_silent()
    wait_until(
        lambda: hosts.nfs.write(here.handle, 0, b"new", p.FILE_SYNC) and hosts.b.count(p.WRITE),
        "a write to be abandoned",
    )
    if release == "unlock":
        pending = here.start(p.NLM_UNLOCK)
    else:
        pending = here.start(p.NLM_LOCK, exclusive=False, block=False, state=3)
    sleep_past(0.5)
    assert there.lock(shared=True) == "DENIED"
    assert [held["call"] for held in hosts.proxy.status()["exports"][0]["held"]] == ["NLM UNLOCK"]
    stall.lift()
    assert pending.result().status == p.LockStatus.GRANTED
    wait_until(lambda: there.lock(shared=True) == "GRANTED", "the other host to get the file")


def test_locks_exclude_the_other_host_by_range_and_mode(hosts):
    here, there = hosts.here(), hosts.there()
    assert here.lock(10, 10) == "GRANTED"
    assert here.lock(100, 0, shared=True) == "GRANTED"
    assert there.lock(19, 5, shared=True) == "DENIED"
    assert there.lock(1 << 40, 1) == "DENIED"
    assert there.lock(200, 5, shared=True) == "GRANTED"
    assert there.lock(20, 80) == "GRANTED"
    assert here.lock(15, 10) == "DENIED"
    assert here.lock(100, 0) == "DENIED"
    holder = here.test(0, 50)
    assert (holder.exclusive, holder.offset, holder.length) == (1, 20, 80)

    assert here.unlock(12, 2) == "GRANTED"
    assert [there.finds_free(at, 1) for at in (11, 12, 13, 14)] == [False, True, True, False]
    assert hosts.stats()["held"] == 3
    assert here.unlock() == "GRANTED"
    assert there.lock() == "GRANTED"
    assert hosts.b.count(p.NLM_LOCK) == 0
    assert "locks: on the NAS" in hosts.proxy.run("nfsplus-status").stdout


def test_random_calls_get_what_the_nas_gives_directly(hosts, nas, rng):
    nas.put("/data/twin")
    pairs = [(hosts.here(), hosts.there("twin")) for _ in range(3)]
    for _ in range(300):
        here, there = rng.choice(pairs)
        span = rng.randrange(8), rng.randrange(4)
        if rng.random() < 0.4:
            assert here.unlock(*span) == there.unlock(*span)
        else:
            shared = rng.random() < 0.5
            assert here.finds_free(*span, shared) == there.finds_free(*span, shared)
            assert here.lock(*span, shared) == there.lock(*span, shared)
    assert hosts.stats()["lost"] == 0


def test_a_lock_goes_out_with_its_callers_credential(hosts):
    who = rpc.user(1001, 1002, [7, 8], "node7")
    here = hosts.here(who=who)
    assert (here.lock(shared=True), here.unlock()) == ("GRANTED", "GRANTED")
    (lock,), (unlock,) = hosts.a.seen(p.NLM_LOCK), hosts.a.seen(p.NLM_UNLOCK)
    assert lock.credential.user == unlock.credential.user == who.user
    assert (lock.args.lock.caller, lock.args.state) == ("node7", 3)


@pytest.mark.threaded
def test_a_waiter_is_woken_when_the_lock_is_free(hosts):
    here, there = hosts.here(), hosts.there()
    assert there.lock() == "GRANTED"
    assert here.lock(wait=True) == "BLOCKED"
    assert here.lock(wait=True) == "BLOCKED"  # as the kernel asks again every 30 s
    assert hosts.stats()["waiting"] == 1
    there.unlock()
    wait_until(lambda: hosts.lockd.has_granted(here), "the callback")
    assert not there.finds_free()
    assert len(hosts.lockd.granted) == 1


def test_a_cancelled_waiter_gets_nothing_even_if_its_lock_was_on_the_way(hosts):
    here, there = hosts.here(), hosts.there()
    assert here.lock(shared=True) == "GRANTED"
    reply = hosts.a.replies.hold(p.NLM_LOCK, times=1)
    assert here.lock(wait=True) == "BLOCKED"
    reply.wait()
    assert here.cancel() == "GRANTED"
    reply.lift()
    wait_until(lambda: there.finds_free(shared=True), "the lock to be shared again")
    assert not there.finds_free()
    assert hosts.lockd.granted == []


def test_a_cancel_that_comes_too_late_is_denied_so_that_the_kernel_unlocks(hosts):
    here = hosts.here()
    assert here.lock(wait=True) in ("GRANTED", "BLOCKED")
    wait_until(lambda: hosts.stats()["held"], "the lock")
    assert here.cancel() == "DENIED"


def test_a_lock_for_a_waiter_that_is_gone_is_released(hosts):
    here, there = hosts.here(), hosts.there()
    hosts.lockd.answer = p.LockStatus.DENIED
    there.lock()
    assert here.lock(wait=True) == "BLOCKED"
    there.unlock()
    wait_until(lambda: hosts.lockd.granted, "the callback")
    wait_until(there.finds_free, "the release")


def test_a_waiter_for_a_stale_file_is_woken_and_it_is_reported_if_the_file_returns(hosts):
    here, there = hosts.here(), hosts.there()
    there.lock()
    assert here.lock(wait=True) == "BLOCKED"
    stale = set_reply_status(hosts.a, p.NLM_LOCK, p.LockStatus.STALE)
    wait_until(lambda: hosts.lockd.has_granted(here), "the callback")
    assert hosts.stats()["lost"] == 0
    stale.lift()
    hosts.proxy.wait_for_log("LOCK LOST: .* goes on without it")


def test_an_error_that_comes_late_reaches_the_waiter_when_it_asks_again(hosts):
    here, there = hosts.here(), hosts.there()
    there.lock()
    assert here.lock(wait=True) == "BLOCKED"
    set_reply_status(hosts.a, p.NLM_LOCK, p.LockStatus.NOLOCKS)
    hosts.proxy.wait_for_log("a program waits for a lock that fails with NLM4_DENIED_NOLOCKS")
    hosts.a.replies.hold(p.NLM_LOCK)
    assert here.lock(wait=True) == "NOLOCKS"
    assert hosts.stats()["waiting"] == 0


def test_a_waiter_outlasts_an_error_that_passes(hosts):
    here, there = hosts.here(), hosts.there()
    there.lock()
    assert here.lock(wait=True) == "BLOCKED"
    error = set_reply_status(hosts.a, p.NLM_LOCK, p.LockStatus.NOLOCKS)
    error.wait()
    error.lift()
    there.unlock()
    wait_until(lambda: hosts.lockd.has_granted(here), "the callback")


def test_a_host_that_keeps_relocking_leaves_others_a_turn(hosts):
    here, there = hosts.here(), hosts.there()

    def is_made_to_wait():
        here.unlock()
        return here.lock(wait=True) == "BLOCKED" and there.lock() == "GRANTED"

    wait_until(is_made_to_wait, "a pause")


def test_taking_a_lock_revalidates_the_file(not_started, nas):
    age_files(not_started.a)
    age_files(not_started.b)
    hosts = not_started.start(ttl="forever", dir_ttl="forever")
    here = hosts.here()
    assert hosts.nfs.read(here.handle) == b"old"
    nas.put("/data/file", b"newer")
    assert hosts.nfs.read(here.handle) == b"old"
    here.lock(shared=True)
    assert hosts.nfs.read(here.handle) == b"newer"
    assert hosts.nfs.attrs(here.handle).size == 5


def test_taking_a_lock_shows_a_write_within_the_same_clock_tick(not_started, nas):
    size = 128 * 1024
    stop_clock(not_started.a)
    stop_clock(not_started.b)
    nas.put("/data/file", b"a" * 64 * size)
    hosts = not_started.start()
    here = hosts.here()

    def read(numbers):
        hosts.nfs.attrs(here.handle)
        calls = ({"offset": number * size, "count": size} for number in numbers)
        return {hosts.nfs.ok(p.READ, handle=here.handle, **call).data[:1] for call in calls}

    assert read(range(4)) == {b"a"}
    with nas.path("/data/file").open("r+b") as file:
        file.write(b"b" * 64 * size)
    assert here.lock() == "GRANTED"
    assert read(range(4, 12)) == {b"b"}


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_locks_and_waiters_outlast_the_daemon(hosts, end):
    here, waiter, there = hosts.here(), hosts.here(), hosts.there()
    assert (here.lock(0, 10), there.lock(20, 10)) == ("GRANTED", "GRANTED")
    assert waiter.lock(20, 10, wait=True) == "BLOCKED"
    assert waiter.finds_free(40, 1)  # this reply comes after the waiter has been saved
    getattr(hosts.proxy, end)()
    assert not there.finds_free(0, 10)
    hosts.restart(here)
    there.unlock()
    wait_until(lambda: hosts.lockd.has_granted(waiter), "the callback")
    assert here.unlock() == "GRANTED"
    wait_until(lambda: there.finds_free(0, 10), "the release")
    assert hosts.stats()["lost"] == 0


def test_a_lock_that_the_kernel_never_heard_of_is_released_after_a_crash(hosts):
    here, there = hosts.here(), hosts.there()
    reply = hosts.a.replies.drop(p.NLM_LOCK, times=1)
    here.start(p.NLM_LOCK, exclusive=True)
    reply.wait()
    hosts.proxy.kill()
    assert not there.finds_free()
    hosts.restart()
    wait_until(there.finds_free, "the release")


@pytest.mark.parametrize("setting", ["nas", "local"])
def test_locks_are_released_after_a_restart_of_the_host(hosts, setting):
    here, there = hosts.here(), hosts.there()
    here.lock(5, 5)
    hosts.proxy.kill()
    file = hosts.proxy.state_dir / "locks.jsonl"
    head, rest = file.read_text().split("\n", 1)
    file.write_text(json.dumps(json.loads(head) | {"boot": "01"}) + f"\n{rest}" + '{"svid":10')
    hosts.proxy.configure(export("/data", hosts.a, **EXPORT_PORTS), locks=setting)
    hosts.restart()
    wait_until(there.finds_free, "the release")


def test_status_warns_of_locks_that_locks_local_cannot_release(hosts):
    hosts.here().lock()
    hosts.proxy.stop()
    hosts.proxy.configure(export("/data", hosts.a, **EXPORT_PORTS), locks="local")
    hosts.restart()
    assert hosts.warns("taken under locks = nas .* 1;")
    assert not hosts.there().finds_free()


def test_format_1_is_read_completely(not_started):
    proxy = not_started.lab.daemon(export("/data", not_started.a, **EXPORT_PORTS), locks="local")
    proxy.state_dir.mkdir(0o700)
    shutil.copy(Path(__file__).parent / "format-1/locks.jsonl", proxy.state_dir)
    proxy.start()
    assert proxy.status()["nas_locks"]["owed"] == 2
    proxy.wait_for_log("before this host restarted: 2")


@pytest.mark.parametrize("text, cause", [('{"format":2}\n', "later release"), ("x", "damaged")])
def test_a_state_file_that_cannot_be_used_stops_the_start(not_started, text, cause):
    proxy = not_started.lab.daemon(export("/data", not_started.a, **EXPORT_PORTS))
    proxy.state_dir.mkdir(0o700)
    (proxy.state_dir / "locks.jsonl").write_text(text)
    done = proxy.run("nfsplusd")
    assert done.returncode == 1 and cause in done.stderr
    assert (proxy.state_dir / "locks.jsonl").read_text() == text


def test_locks_work_and_status_warns_while_they_cannot_be_saved(hosts):
    obstacle = hosts.proxy.state_dir / ".locks.jsonl.new"
    obstacle.mkdir()
    here = hosts.here()
    assert here.lock() == "GRANTED"
    assert hosts.warns("will not outlast a restart")


def test_locks_are_reclaimed_after_a_restart_of_the_nas(hosts, nas):
    here = hosts.here()
    here.lock(0, 10)
    here.lock(20, 10, shared=True)
    nas.kill()
    nas.start(grace=True)
    there = hosts.there()
    wait_until(lambda: hosts.stats()["reclaimed"] == 2, "the reclaims")
    wait_until(lambda: there.finds_free(10, 10), "the end of grace")
    assert not there.finds_free(0, 10, shared=True)
    assert there.finds_free(20, 10, shared=True) and not there.finds_free(20, 10)
    assert (hosts.stats()["reclaimed"], hosts.stats()["lost"]) == (2, 0)


def test_a_lock_is_reclaimed_where_the_nas_refuses_our_test(hosts, nas):
    """As Linux's nfsd does on a read-only export, since the TEST is for an exclusive lock."""
    set_reply_status(hosts.a, p.NLM_TEST, p.LockStatus.FAILED)
    hosts.here().lock(shared=True)
    nas.kill()
    nas.start(grace=True)
    wait_until(lambda: hosts.stats()["reclaimed"] == 1, "the reclaim")
    there = hosts.there()
    wait_until(lambda: there.finds_free(shared=True), "the end of grace")
    assert not there.finds_free()
    assert (hosts.stats()["reclaimed"], hosts.stats()["lost"]) == (1, 0)


@pytest.mark.parametrize("taken, sequel", [(False, "taken again"), (True, "goes on without it")])
def test_a_lost_lock_is_reported(hosts, nas, taken, sequel):
    hosts.here(who=rpc.user(1001, 1001)).lock(shared=True)
    hosts.a.refuse()
    nas.restart()
    there = hosts.there()
    assert not taken or there.lock() == "GRANTED"
    hosts.a.listen()
    file = f"(/data/file|inode {nas.path('/data/file').stat().st_ino} of /data)"
    hosts.proxy.wait_for_log(f"error: LOCK LOST: .* uid 1001 on {file}, .*{sequel}")
    assert hosts.warns("LOCKS LOST on the NAS: 1")
    assert taken or not there.finds_free()


def test_a_lock_that_the_nas_drops_quietly_is_noticed(hosts, nas):
    hosts.here().lock()
    drop_quietly(hosts.a, nas)
    hosts.proxy.wait_for_log("LOCK LOST")


def test_a_dropped_lock_that_another_host_has_taken_is_reported_once(hosts, nas):
    there = hosts.there()
    audit = hosts.a.calls.hold(p.NLM_TEST, times=1)
    hosts.here().lock()
    drop_quietly(hosts.a, nas)
    assert there.lock() == "GRANTED"
    audit.lift()
    hosts.proxy.wait_for_log("LOCK LOST: .* goes on without it")
    tests = hosts.a.count(p.NLM_TEST)
    wait_until(lambda: hosts.a.count(p.NLM_TEST) > tests, "the next audit")
    sleep_past(0.1)
    assert hosts.stats()["lost"] == 1


def test_a_nas_whose_test_overlooks_shared_locks_raises_no_false_alarm(hosts):
    """Some releases of Linux's nfsd take every TEST for a shared one."""
    set_reply_status(hosts.a, p.NLM_TEST, p.LockStatus.GRANTED)
    here = hosts.here()
    here.lock(shared=True)
    wait_until(lambda: hosts.a.count(p.NLM_LOCK) == 3, "two audits")
    assert here.unlock() == "GRANTED"
    assert hosts.stats()["lost"] == 0


def test_a_dropped_lock_is_not_given_to_a_second_owner_here(hosts, nas):
    first, second = hosts.here(), hosts.here()
    hosts.a.calls.hold(p.NLM_TEST)
    first.lock()
    drop_quietly(hosts.a, nas)
    assert second.lock() == "DENIED"


def test_a_broken_connection_loses_no_lock(hosts):
    here, there = hosts.here(), hosts.there()
    here.lock()
    tests = hosts.a.count(p.NLM_TEST)
    hosts.a.reset()
    wait_until(lambda: hosts.a.count(p.NLM_TEST) > tests, "the check")
    assert here.lock(0, 1) == "GRANTED"
    assert not there.finds_free()
    assert hosts.stats()["lost"] == 0


def lock_connections(link):
    """Counts the daemon's open connections to the link's lock manager and rpcbind."""
    ports = f"( dport = :{p.NLM_PORT} or dport = :{p.PORTMAP_PORT} )"
    command = ["ss", "-Htn", "state", "established", "dst", link.address, ports]
    return len(subprocess.check_output(command).splitlines())


def times_connected(link):
    return sum(peer.server_port == p.NLM_PORT for peer in link.peers)


def test_fifty_exports_share_one_connection_to_the_lock_manager(not_started, nas):
    hosts, names = not_started, [f"/data{number}" for number in range(50)]
    confs = [export(name, hosts.a, path="/data", **EXPORT_PORTS) for name in names]
    hosts.proxy = hosts.lab.proxy(*confs, lock_port=LOCK_PORT, threads=1)
    wait_until(lambda: hosts.a.count(p.NLM_NULL), "the lock manager to be tried")
    wait_until(lambda: lock_connections(hosts.a) == 0, "the unused connection to be closed")
    connection, there, before = hosts.connect(), hosts.there(), times_connected(hosts.a)
    owners = [Owner(connection, hosts.proxy.mount(name).find("file")) for name in names]
    for offset, owner in enumerate(owners):
        assert owner.lock(offset, 1) == "GRANTED"
    assert (lock_connections(hosts.a), times_connected(hosts.a)) == (1, before + 1)
    assert owners[0].lock(49, 1) == "DENIED"
    assert not any(there.finds_free(offset, 1) for offset in range(50))
    assert hosts.proxy.status()["warnings"] == []


def test_the_connection_is_closed_while_locks_are_held_and_they_are_still_audited(hosts, nas):
    here, there = hosts.here(), hosts.there()
    assert here.lock() == "GRANTED"
    wait_until(lambda: lock_connections(hosts.a) == 0, "the idle connection to be closed")
    assert not there.finds_free()
    assert hosts.stats()["lost"] == 0
    drop_quietly(hosts.a, nas)
    hosts.proxy.wait_for_log("LOCK LOST")


def test_waiters_do_not_delay_the_audit_of_the_lock_that_they_wait_for(hosts):
    here, connection = hosts.here(), hosts.connect()
    assert here.lock() == "GRANTED"
    for _ in range(200):  # at one for each tick, a round of them would take 50 s
        assert Owner(connection, here.handle).lock(wait=True) == "BLOCKED"
    audits = hosts.a.count(p.NLM_TEST)
    wait_until(lambda: hosts.a.count(p.NLM_TEST) >= audits + 2, "two audits")


def close_lock_connection(link):
    """As a lock manager does that has too many. The connections for NFS stay."""
    link.reset(lambda peer: peer.server_port == p.NLM_PORT)


def test_a_lock_manager_that_closes_idle_connections_causes_no_error(hosts):
    here, there = hosts.here(), hosts.there()
    for _ in range(2):
        assert here.lock() == "GRANTED"
        close_lock_connection(hosts.a)
        assert not there.finds_free()
        assert here.unlock() == "GRANTED"
        assert there.finds_free()
        close_lock_connection(hosts.a)
    assert times_connected(hosts.a) >= 4
    assert hosts.stats()["lost"] == 0
    assert not hosts.warns("lock manager")


def test_an_unlock_that_crosses_the_closing_of_its_connection_frees_the_file(hosts):
    here, there = hosts.here(), hosts.there()
    assert here.lock() == "GRANTED"
    lost = hosts.a.calls.drop(p.NLM_UNLOCK, times=1)
    unlock = here.start(p.NLM_UNLOCK)
    lost.wait()
    close_lock_connection(hosts.a)
    assert unlock.result().status == p.LockStatus.GRANTED
    assert there.finds_free()


def test_new_locks_take_another_link_to_the_node_and_an_unlock_is_sent_later(not_started, nas):
    hosts = not_started.start(separator="+")
    nas.put("/data/second")
    first, second, there = hosts.here(), hosts.here("second"), hosts.there()
    first.lock()
    hosts.a.cut()
    assert second.lock() == "GRANTED"
    assert hosts.b.count(p.NLM_LOCK) == 1
    assert first.unlock() == "GRANTED"
    wait_until(lambda: hosts.warns("released only over it"), "the warning")
    assert hosts.stats()["owed"] in (1, 2)  # the second LOCK may have gone into the cut
    hosts.a.uncut()
    wait_until(there.finds_free, "the release")


def test_a_link_that_is_held_down_still_carries_its_nodes_locks(hosts, nas):
    nas.put("/data/second")
    first, second, there = hosts.here(), hosts.here("second"), hosts.there()
    first.lock()
    flap_until_held_down(hosts.proxy, hosts.a, at_least=64)
    assert second.lock() == first.unlock() == "GRANTED"
    wait_until(there.finds_free, "the release")
    assert "held out" in hosts.proxy.link(hosts.a)["reason"]
    assert hosts.b.count(p.NLM_LOCK) == 0


def test_locks_stay_on_one_node_while_any_is_held(hosts, nas):
    nas.put("/data/second")
    first, second = hosts.here(), hosts.here("second")
    first.lock()
    hosts.a.refuse()
    hosts.proxy.wait_for(hosts.a, "down")
    assert second.lock(wait=True) == "BLOCKED"
    sleep_past(0.3)
    assert hosts.b.count(p.NLM_LOCK) == 0
    first.unlock()
    wait_until(lambda: hosts.lockd.has_granted(second), "the callback")
    assert hosts.b.count(p.NLM_LOCK) == 1


def test_a_lock_whose_reply_is_lost_with_its_link_is_not_left_behind(hosts):
    here, there = hosts.here(), hosts.there()
    reply = hosts.a.replies.drop(p.NLM_LOCK, times=1)
    assert here.lock(wait=True) == "BLOCKED"
    reply.wait()
    hosts.a.refuse()
    wait_until(lambda: hosts.b.count(p.NLM_LOCK), "another attempt")
    hosts.a.listen()
    wait_until(lambda: hosts.lockd.has_granted(here), "the callback")
    here.unlock()
    assert there.finds_free()


def test_drain_says_that_locks_are_held_and_waits_for_them(hosts):
    here = hosts.here()
    here.lock()
    done = hosts.proxy.run("nfsplus", "drain", str(hosts.a), "--timeout", "0.5s")
    assert done.returncode != 0 and "1 lock is held there" in done.stderr
    here.unlock()
    assert hosts.proxy.run("nfsplus", "drain", str(hosts.a)).returncode == 0
    assert here.lock() == "GRANTED"
    assert hosts.b.count(p.NLM_LOCK) == 1


def test_a_nas_without_a_lock_manager_gives_an_error_and_a_warning(not_started):
    not_started.a = not_started.lab.link(ports={port: port for port in (p.NFS_PORT, p.MOUNT_PORT)})
    hosts = not_started.start()
    assert hosts.here().lock(wait=True) == "NOLOCKS"
    assert hosts.warns("locks fail, as there is no lock manager")
    hosts.proxy.wait_for_log("ENOLCK")


def test_bad_calls_are_refused(hosts):
    here = hosts.here()
    assert here.lock(1 << 63, 1) == here.lock(1 << 62, 1 << 63) == "FBIG"
    assert Owner(here.connection, b"no handle").lock() == "STALE"
    assert here.connection.start(p.NLM_LOCK, body=b"\0\0\0\4").outcome() == "GARBAGE_ARGS"
    assert here.connection.start(p.GETATTR).outcome() == "PROG_UNAVAIL"
    unprivileged = Owner(hosts.connect(reserved=False), here.handle)
    assert unprivileged.start(p.NLM_LOCK).outcome() == "AUTH_TOOWEAK"
    unprivileged.connection.send(b"\x80\x10\0\0")
    unprivileged.connection.wait_closed()
    assert here.lock() == "GRANTED"


def test_another_mounts_callback_reaches_lockd_from_the_nass_address(hosts):
    sock = socket.create_connection(("127.0.0.1", LOCK_PORT), source_address=("127.0.0.77", 0))
    with contextlib.closing(Connection(sock)) as connection:
        pending = Owner(connection, b"another mount's").start(p.NLM_GRANTED_MSG)
        pending.result()
    hosts.lockd.datagrams.settimeout(WAIT_TIMEOUT)
    data, (sender, _) = hosts.lockd.datagrams.recvfrom(4096)
    assert (data, sender) == (pending.call.pack(), "127.0.0.77")


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_lockd_gets_its_entry_back(hosts, end):
    assert hosts.listed_port() == LOCK_PORT
    hosts.lockd.register()
    wait_until(lambda: hosts.listed_port() == LOCK_PORT, "the entry to be taken again")
    getattr(hosts.proxy, end)()
    wait_until(lambda: hosts.listed_port() == hosts.lockd.port, "lockd's entry")


def test_the_kernels_connection_to_its_own_lockd_is_reset_or_status_warns(hosts):
    ordinary = sockets.connect("127.0.0.1", hosts.lockd.port, reserved=False)
    with ordinary, sockets.connect("127.0.0.1", hosts.lockd.port) as stray:

        def has_ended(sock):
            return bool(select.select([sock], [], [], 0)[0])

        wait_until(
            lambda: has_ended(stray) or hosts.warns("no CONFIG_INET_DIAG_DESTROY"), "the reset"
        )
        assert not has_ended(ordinary)


def lock_error(daemon):
    return daemon.status()["lock_trouble"]


def test_a_second_daemon_starts_and_leaves_the_entry_alone(hosts):
    second = hosts.lab.proxy(export("/more", hosts.a, **EXPORT_PORTS), lock_port=LOCK_PORT)
    assert re.search("another nfsplusd.*nolock", lock_error(second))
    assert hosts.listed_port() == LOCK_PORT and lock_error(hosts.proxy) is None
    assert Owner(hosts.connect(), second.mount("/more").root).lock() == "STALE"
    hosts.proxy.wait_for_log("fails with ESTALE.*nolock")
    hosts.proxy.stop()
    wait_until(lambda: hosts.listed_port() == LOCK_PORT, "the second daemon to take the entry")


def test_a_host_that_is_an_nfs_server_is_served_without_locks(not_started):
    not_started.rpcbind.register(p.NFS_PROGRAM, 2049)
    hosts = not_started.start()
    assert hosts.nfs.read(hosts.nfs.find("file")) == b"old"
    assert hosts.warns("this host is itself an NFS server.*locks = local")
    assert hosts.listed_port() == hosts.lockd.port


def test_another_users_entries_in_rpcbind_take_no_locks_away(not_started):
    namespaces.run("rpcinfo", "-d", str(p.NLM_PROGRAM), "4")
    with socket.create_server(("127.0.0.1", 0)) as theirs:
        for program in (p.NFS_PROGRAM, p.NLM_PROGRAM):
            not_started.rpcbind.register(program, theirs.getsockname()[1], version=4, as_root=False)
        hosts = not_started.start()
        assert hosts.listed_port() == LOCK_PORT
        assert hosts.here().lock() == "GRANTED"


def test_a_spare_port_stands_in_for_a_lock_port_that_is_taken(not_started):
    with socket.create_server(("", LOCK_PORT)):
        hosts = not_started.start()
    with contextlib.closing(Connection(sockets.connect("127.0.0.1", hosts.listed_port()))) as to:
        assert Owner(to, hosts.nfs.find("file")).lock() == "GRANTED"
    assert not hosts.there().finds_free()
    hosts.proxy.wait_for_log(f"lock_port {LOCK_PORT} is in use")


def test_locks_are_served_once_a_port_is_free(not_started):
    with contextlib.ExitStack() as taken:
        for port in LOCK_PORT, *range(334, 344):
            taken.enter_context(socket.create_server(("", port)))
        hosts = not_started.start()
        assert hosts.warns("cannot listen on lock_port.*set a free lock_port")
        assert hosts.listed_port() == hosts.lockd.port
    wait_until(lambda: lock_error(hosts.proxy) is None, "a port")
    assert hosts.listed_port() != hosts.lockd.port


def test_another_lock_manager_keeps_the_entry_until_it_is_gone(not_started):
    with socket.create_server(("", 399)):
        namespaces.run("rpcinfo", "-d", str(p.NLM_PROGRAM), "4")
        not_started.rpcbind.register(p.NLM_PROGRAM, 399, version=4)
        hosts = not_started.start()
        assert hosts.warns("another program as the lock manager")
        assert hosts.listed_port() == 399
    wait_until(lambda: hosts.listed_port() == LOCK_PORT, "the entry")


def test_an_nfs_server_that_starts_later_gets_the_entry(hosts):
    hosts.rpcbind.register(p.NFS_PROGRAM, 2049, version=4)
    wait_until(lambda: hosts.warns("itself an NFS server"), "the warning")
    assert hosts.listed_port() == hosts.lockd.port


@pytest.mark.threaded
def test_locks_are_served_once_rpcbind_runs(lab):
    link = lab.link(ports=LINK_PORTS)
    proxy = lab.proxy(export("/data", link, **EXPORT_PORTS), lock_port=LOCK_PORT)
    assert "rpcbind is not running" in " ".join(proxy.status()["warnings"])
    assert link.count(p.NLM_NULL) == 0
    rpcbind = lab.rpcbind()
    wait_until(lambda: rpcbind.port_of(p.NLM_PROGRAM, 4) == LOCK_PORT, "the entry")
    assert proxy.status()["warnings"] == []


def test_the_file_that_the_drop_in_includes_has_nolock_only_under_locks_local(not_started):
    conf = export("/data", not_started.a, **EXPORT_PORTS)
    proxy = not_started.lab.proxy(conf, locks="local")
    drop_in = proxy.run("nfsplus", "mount-config").stdout
    included = Path(re.search(r'^include="-(.*)"$', drop_in, re.MULTILINE)[1])
    assert "\nLock=False\n" in included.read_text()
    assert not_started.listed_port() == not_started.lockd.port
    proxy.stop()
    assert not included.exists()
    proxy.start()
    proxy.kill()
    proxy.configure(conf, locks="nas")
    proxy.start()
    assert not included.exists()


def test_locks_when_the_export_gets_another_identity(lab):
    hosts = Hosts(lab)
    hosts.a.node = hosts.b.node = node = lab.own_node()
    node.start()
    old = hosts.start().here()
    assert old.lock() == "GRANTED"
    node.serve(node.export(11, "data"))
    hosts.nfs = hosts.proxy.mount()
    assert hosts.here().lock() == "GRANTED"
    assert old.lock() == "STALE"
    old.unlock()
    wait_until(lambda: hosts.stats()["held"] == 1, "the old lock to be forgotten")
