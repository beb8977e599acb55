"""A mutation that was abandoned on a link cannot undo a later one."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import network
from harness import protocol as p
from harness.acls import acl
from harness.client import succeeded
from harness.conf import export
from harness.rules import Rules
from harness.wait import sleep_past, wait_until

MUTATIONS = (p.WRITE, p.SETATTR, p.SETACL, p.CREATE, p.MKDIR, p.REMOVE, p.RMDIR, p.RENAME)
CHECK_TIME = 3  # seconds for which a node must answer before a lost connection's fence ends


def is_mutation(call):
    return call.procedure in MUTATIONS


@pytest.fixture
def links(lab, nas):
    nas.put("/data/file", b"........")
    nas.put("/data/draft", b"draft")
    nas.path("/data/empty").mkdir()
    return lab.link_group()


@pytest.fixture
def proxy(lab, links):
    return lab.proxy(export("/data", links), threads=2)


def write(nfs, data=b"old", offset=0):
    return nfs.start_write(nfs.find("file"), offset, data, p.FILE_SYNC)


def rewrite(nfs):
    return write(nfs, b"new")


def append(nfs):
    return write(nfs, b"old and more")


def write_beside(nfs):
    return write(nfs, b"new", 3)


def set_attributes(nfs, **attrs):
    return nfs.start(p.SETATTR, handle=nfs.find("file"), attrs=attrs)


def truncate(nfs):
    return set_attributes(nfs, size=0)


def extend(nfs):
    return set_attributes(nfs, size=100)


def chmod(nfs):
    return set_attributes(nfs, mode=0o600)


def set_acl(nfs):
    return nfs.start(p.SETACL, handle=nfs.find("file"), access=acl(), default=acl())


def open_for_writing(nfs, name="file"):
    how = {"mode": p.UNCHECKED, "attrs": {"size": 0, "mode": 0o644}}
    return nfs.start(p.CREATE, dir=nfs.root, name=name, how=how)


def open_draft(nfs):
    return open_for_writing(nfs, "draft")


def remove(nfs):
    return nfs.start(p.REMOVE, dir=nfs.root, name="file")


def rename(nfs, source="draft", target="final"):
    return nfs.start(p.RENAME, dir=nfs.root, name=source, to_dir=nfs.root, to_name=target)


def move_file(nfs):
    return rename(nfs, "file")


def mkdir(nfs, name="directory"):
    return nfs.start(p.MKDIR, dir=nfs.root, name=name, attrs={"mode": 0o755})


def rmdir(nfs, name="directory"):
    return nfs.start(p.RMDIR, dir=nfs.root, name=name)


class Stall:
    """Stalls the node that gets the next matching call. resume() has it run its queued calls."""

    def __init__(self, links, match=is_mutation):
        self._links = links
        self._first = links.calls.hold(match, times=1)

    def begin(self):
        self.link = self._links.link_that_carried(self._first)
        (self.call,) = self._first.matched
        self.link.calls = Rules()
        self._rest = self.link.go_silent()

    def resume(self):
        self._first.lift()
        self._rest.lift()


def abandon(links, nfs, mutation):
    """Stalls a mutation on one link, and returns once its retry on another has succeeded."""
    stall = Stall(links)
    pending = mutation(nfs)
    stall.begin()
    succeeded(pending)
    return stall


def lose(links, nfs, mutation):
    """Loses a mutation with its connection, waits for the retry, and returns the first link."""
    loss = links.calls.drop(is_mutation, times=1)
    pending = mutation(nfs)
    link = links.link_that_carried(loss)
    link.reset()
    succeeded(pending)
    return link


def export_status(proxy):
    (data,) = proxy.status()["exports"]
    return data


def wait_until_held(proxy, pending):
    wait_until(lambda: export_status(proxy)["held"] or pending.done, "status to show a held call")
    assert not pending.done


def wait_for_no_fence(proxy):
    wait_until(lambda: export_status(proxy)["fences"] == 0, "the fences to end")


def contents(nas):
    return {
        entry.name: entry.read_bytes() if entry.is_file() else None
        for entry in nas.path("/data").iterdir()
    }


# The abandoned call, a later one, and the name and contents that the two must leave.
CONFLICTS = [
    (write, rewrite, "file", b"new....."),
    (write, truncate, "file", b""),
    (write, open_for_writing, "file", b""),
    (truncate, rewrite, "file", b"new"),
    (set_acl, chmod, "file", b"........"),
    (remove, open_for_writing, "file", b""),
    (rename, open_draft, "final", b"draft"),
    (mkdir, rmdir, "directory", "absent"),
]


@pytest.mark.threaded
@pytest.mark.parametrize("earlier, later, name, expected", CONFLICTS)
def test_a_conflicting_call_waits_for_the_first_copy(
    nas, proxy, links, nfs, earlier, later, name, expected
):
    stall = abandon(links, nfs, earlier)
    pending = later(proxy.resume(nfs))
    wait_until_held(proxy, pending)
    stall.resume()
    succeeded(pending)
    wait_for_no_fence(proxy)
    assert contents(nas).get(name, "absent") == expected


@pytest.mark.slow
def test_no_timer_ends_a_fence(nas, proxy, links, nfs):
    stall = abandon(links, nfs, write)
    pending = rewrite(nfs)
    proxy.wait_for(stall.link, "down")
    sleep_past(2 * CHECK_TIME)
    assert not pending.done
    stall.resume()
    succeeded(pending)
    assert contents(nas)["file"] == b"new....."


def test_calls_that_a_late_write_cannot_undo_go_on(nas, proxy, links, nfs):
    stall = abandon(links, nfs, write)
    for later in (write, append, write_beside, extend, chmod, mkdir, move_file):
        succeeded(later(nfs))
    assert export_status(proxy)["fences"] == 1
    stall.resume()
    wait_for_no_fence(proxy)
    assert contents(nas)["final"] == b"oldnewd more".ljust(100, b"\0")


@pytest.mark.threaded
@pytest.mark.parametrize(
    "procedure", [p.MKDIR, p.CREATE, p.WRITE, p.COMMIT, p.RENAME], ids=lambda it: it.name
)
def test_a_checkpoint_under_a_new_name_never_waits_for_a_stalled_node(
    nas, proxy, links, nfs, procedure
):
    def finish(pending):
        if pending.call.procedure == procedure and not hasattr(stall, "link"):
            stall.begin()
        return succeeded(pending)

    expected = contents(nas)
    stall = Stall(links, procedure)
    for step in range(2):
        finish(mkdir(nfs, f"step{step}.tmp"))
        file = finish(open_for_writing(nfs, f"model{step}.tmp")).handle
        finish(nfs.start_write(file, 0, b"weights %d" % step))
        finish(nfs.start(p.COMMIT, handle=file))
        finish(rename(nfs, f"model{step}.tmp", "model"))
        finish(rename(nfs, f"step{step}.tmp", f"step{step}"))
    stall.resume()
    wait_for_no_fence(proxy)
    assert contents(nas) == expected | {"model": b"weights 1", "step0": None, "step1": None}


def create_exclusive(nfs, verifier=b"\1\2\3\4\5\6\7\x08"):
    how = {"mode": p.EXCLUSIVE, "verifier": verifier}
    return nfs.start(p.CREATE, dir=nfs.root, name="new", how=how)


# A creation, and another host's call for the same name that must not be mistaken for it.
CREATIONS = {
    "open": (lambda nfs: open_for_writing(nfs, "new"), lambda nfs: rename(nfs, "draft", "new")),
    "exclusive": (create_exclusive, lambda nfs: create_exclusive(nfs, b"\7\7\7\7\7\7\7\7")),
    "mkdir": (lambda nfs: mkdir(nfs, "new"),) * 2,
}


@pytest.mark.parametrize("maker", ["late copy", "another host"])
@pytest.mark.parametrize("creation", CREATIONS)
def test_the_next_run_removes_only_what_a_late_creation_has_made(
    lab, nas, proxy, links, nfs, creation, maker
):
    ours, theirs = CREATIONS[creation]
    stall = abandon(links, nfs, ours)
    succeeded(rename(nfs, "new"))
    proxy.kill()
    if maker == "late copy":
        succeeded(lab.direct().connection.repeat(stall.call))
    else:
        succeeded(theirs(lab.direct()))
    proxy.start()
    stall.resume()
    wait_for_no_fence(proxy)
    assert nas.path("/data/final").exists()
    assert nas.path("/data/new").exists() == (maker == "another host")


LOOKS = {
    "lookup": lambda nfs: nfs.call(p.LOOKUP, dir=nfs.root, name="new").status == p.Status.OK,
    "readdir": lambda nfs: any(
        entry.name == "new"
        for page in nfs.pages(p.READDIR, nfs.root, 4096)
        for entry in page.entries
    ),
    "readdirplus": lambda nfs: "new" in nfs.names(nfs.root),
}


@pytest.mark.threaded
@pytest.mark.parametrize("look", LOOKS)
def test_a_name_that_a_late_creation_has_made_is_not_seen(nas, proxy, links, nfs, look):
    stall = abandon(links, nfs, lambda nfs: mkdir(nfs, "new"))
    succeeded(rename(nfs, "new"))
    cleanup = links.calls.hold(p.RMDIR)
    stall.link.calls = links.calls  # the cleanup may take either link
    stall.resume()
    cleanup.wait()
    assert nas.path("/data/new").is_dir()
    with ThreadPoolExecutor() as pool:
        seen = pool.submit(LOOKS[look], nfs)
        sleep_past(0.2)
        cleanup.lift()
        assert not seen.result()


def test_another_hosts_name_shows_while_a_late_creation_could_make_it(lab, links, nfs):
    stall = abandon(links, nfs, lambda nfs: mkdir(nfs, "new"))
    succeeded(rename(nfs, "new"))
    succeeded(mkdir(lab.direct(), "new"))
    assert all(look(nfs) for look in LOOKS.values())
    stall.resume()


def test_a_name_that_a_late_copy_may_make_again_is_not_reused_before(nas, proxy, links, nfs):
    stall = abandon(links, nfs, mkdir)
    succeeded(rename(nfs, "directory", "first"))
    pending = mkdir(nfs)
    wait_until_held(proxy, pending)
    stall.resume()
    succeeded(pending)
    assert nas.path("/data/first").is_dir() and nas.path("/data/directory").is_dir()


@pytest.mark.parametrize("turn", range(3))
@pytest.mark.parametrize("creation", CREATIONS)
def test_a_node_that_loses_a_creation_gets_neither_its_retry_nor_its_rename(
    lab, nas, creation, turn
):
    """The node may be dying, while its other links still look well."""
    links = lab.link_group(6)
    nodes = [links.links[:3], links.links[3:]]
    proxy = lab.proxy(export("/data", *("+".join(map(str, node)) for node in nodes)))
    nfs = proxy.mount()
    for number in range(turn):  # so that another link gets the creation
        succeeded(mkdir(nfs, f"earlier{number}"))
    stall = abandon(links, nfs, CREATIONS[creation][0])
    succeeded(rename(nfs, "new"))
    (dying,) = (node for node in nodes if stall.link in node)
    procedures = (p.RENAME, stall.call.procedure)
    assert [
        call
        for link in dying
        for call in link.seen()
        if call.procedure in procedures and call.args.name == "new"
    ] == [stall.call]
    stall.resume()


def test_a_late_rename_does_not_move_a_late_creation_over_the_checkpoint(lab, nas):
    links = lab.link_group(3)
    proxy = lab.proxy(export("/data", links))
    nfs = proxy.mount()
    creation = abandon(links, nfs, lambda nfs: open_for_writing(nfs, "new"))
    succeeded(nfs.start_write(nfs.find("new"), 0, b"weights", p.FILE_SYNC))
    move = Stall(links, p.RENAME)
    pending = rename(nfs, "new")
    move.begin()
    wait_until_held(proxy, pending)
    creation.resume()
    succeeded(pending)  # over another link, now that its source cannot be made again
    move.resume()
    wait_for_no_fence(proxy)
    assert contents(nas) == {"final": b"weights"}


@pytest.mark.threaded
def test_a_held_removal_does_not_hit_what_takes_the_name_later(nas, proxy, links, nfs):
    """The user kills the hanging program and goes on. The daemon is not told of that."""
    stall = abandon(links, nfs, lambda nfs: open_for_writing(nfs, "final"))
    wait_until_held(proxy, nfs.start(p.REMOVE, dir=nfs.root, name="final"))
    pending = rename(proxy.resume(nfs))
    sleep_past(0.3)
    stall.resume()
    succeeded(pending)
    wait_for_no_fence(proxy)
    assert contents(nas)["final"] == b"draft"


def test_a_held_truncation_does_not_cut_off_later_writes(nas, proxy, links, nfs):
    stall = abandon(links, nfs, write)
    wait_until_held(proxy, truncate(nfs))
    pending = write(nfs, b"later", 8)
    sleep_past(0.3)
    stall.resume()
    succeeded(pending)
    assert contents(nas)["file"] == bytes(8) + b"later"


def test_a_fence_holds_for_another_export_of_the_same_files(lab, nas, links):
    proxy = lab.proxy(export("/data", links), export("/other", links, path="/data"))
    stall = abandon(links, proxy.mount(), write)
    proxy.wait_for(stall.link, "down", export="/other")
    pending = rewrite(proxy.mount("/other"))
    sleep_past(0.3)
    stall.resume()
    succeeded(pending)
    wait_until(lambda: proxy.status()["exports"][0]["fences"] == 0, "the fence to end")
    assert contents(nas)["file"] == b"new....."


def test_a_node_is_asked_over_its_other_link_when_a_cable_is_cut(lab, links):
    nfs = lab.proxy(export("/data", "+".join(map(str, links.links)))).mount()
    loss = links.replies.drop(p.WRITE, times=1)
    pending = write(nfs)
    link = links.link_that_carried(loss)
    wait_until(lambda: network.bytes_queued_for(link.address) == 0, "TCP to acknowledge the WRITE")
    link.cut()
    succeeded(pending)
    succeeded(rewrite(nfs))


def test_a_call_whose_retry_fails_does_not_succeed_later(nas, proxy, links, nfs):
    nas.put("/data/empty/file")
    stall = Stall(links)
    pending = rmdir(nfs, "empty")
    stall.begin()
    wait_until(lambda: links.count(p.RMDIR) == 2, "the retry")
    wait_until_held(proxy, pending)
    nas.path("/data/empty/file").unlink()
    stall.resume()
    assert pending.outcome() == "OK"
    assert "empty" not in contents(nas)


def test_a_mutation_whose_effect_shows_leaves_no_fence(proxy, links, nfs):
    loss = links.replies.drop(p.RENAME, times=1)
    pending = rename(nfs)
    links.link_that_carried(loss).refuse()
    succeeded(pending)
    assert export_status(proxy)["fences"] == 0


def test_status_says_what_a_call_waits_for(proxy, links, nfs):
    stall = abandon(links, nfs, write)
    pending = truncate(nfs)
    wait_until_held(proxy, pending)
    (held,) = export_status(proxy)["held"]
    assert (held["call"], held["path"], held["abandoned"]) == ("SETATTR", "/data/file", "WRITE")
    assert (held["server"], held["waits_for"]) == (stall.link.address, "reply")
    assert held["node"] == proxy.link(stall.link)["node"]
    assert "held  SETATTR of /data/file" in proxy.run("nfsplus-status").stdout

    as_nobody = proxy.run_as_nobody("nfsplus-status", "--json")
    assert json.loads(as_nobody.stdout)["exports"][0]["held"][0]["path"] is None
    command = f"nfsplus declare-dead {stall.link}"
    wait_until(lambda: command in "".join(proxy.status()["warnings"]), "status to name a way out")
    stall.resume()
    succeeded(pending)


@pytest.mark.parametrize("connection", ["open", "lost"])
def test_an_operator_declares_a_node_dead(proxy, links, nfs, connection):
    stall = abandon(links, nfs, write)
    if connection == "lost":
        stall.link.refuse()
    pending = rewrite(nfs)
    wait_until_held(proxy, pending)
    (other,) = (link for link in links.links if link is not stall.link)

    refused = proxy.run_as_nobody("nfsplus", "declare-dead", str(other))
    assert refused.returncode == 1 and "only root" in refused.stderr
    unknown = proxy.run("nfsplus", "declare-dead", "127.0.0.99")
    assert unknown.returncode == 1 and "no export has that server" in unknown.stderr
    assert proxy.run("nfsplus", "declare-dead", str(other)).returncode == 0
    assert export_status(proxy)["fences"] == 1

    done = proxy.run("nfsplus", "--json", "declare-dead", str(stall.link))
    assert (done.returncode, json.loads(done.stdout)["fences"]) == (0, 1)
    succeeded(pending)


def test_after_a_lost_connection_the_node_must_answer_for_the_file(nas, proxy, links, nfs):
    busy_disks = links.calls.hold(p.COMMIT)
    link = lose(links, nfs, write)
    pending = rewrite(nfs)
    busy_disks.wait()
    sleep_past(CHECK_TIME + 1)
    assert export_status(proxy)["held"][0]["waits_for"] == "node"
    caught_up = time.monotonic()
    busy_disks.lift()
    succeeded(pending)
    assert links.times(p.WRITE)[-1] >= caught_up + CHECK_TIME

    lost = next(seen.peer for seen in link.log if seen.call.procedure == p.WRITE)
    assert any(peer.port == lost.port and peer.time > lost.time for peer in link.peers)


@pytest.mark.parametrize("end", ["kill", "stop"])
@pytest.mark.parametrize("earlier, later", [(write, rewrite), (mkdir, rmdir)])
def test_a_fence_outlives_the_daemon(proxy, links, nfs, earlier, later, end):
    stall = abandon(links, nfs, earlier)
    for _ in range(2):
        getattr(proxy, end)()
        proxy.start()
    nfs = proxy.resume(nfs)
    succeeded(mkdir(nfs, "other"))
    pending = later(nfs)
    wait_until_held(proxy, pending)
    thawed = time.monotonic()
    stall.resume()
    succeeded(pending)
    assert time.monotonic() >= thawed + CHECK_TIME


def test_a_write_that_the_daemon_was_killed_under_is_fenced(proxy, links, nfs):
    stall = Stall(links)
    first = write(nfs)
    stall.begin()
    proxy.kill()
    proxy.start()
    nfs = proxy.resume(nfs)
    succeeded(nfs.connection.repeat(first.call))
    pending = rewrite(nfs)
    wait_until_held(proxy, pending)
    stall.resume()
    succeeded(pending)
    assert nfs.read(nfs.find("file")) == b"new....."


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_a_restart_with_nothing_under_way_holds_nothing_back(proxy, nfs, end):
    succeeded(write(nfs))
    getattr(proxy, end)()
    proxy.start()
    assert export_status(proxy)["fences"] == 0
    succeeded(rewrite(proxy.resume(nfs)))


def test_with_no_record_of_a_killed_run_all_mutations_wait_a_moment(proxy, links, nfs):
    """Version 0.1.0 leaves only its journal."""
    proxy.kill()
    (proxy.home / "control.sock.writes").unlink()
    started = time.monotonic()
    proxy.start()
    succeeded(write(proxy.resume(nfs)))
    assert links.times(p.WRITE)[-1] >= started + CHECK_TIME


def test_a_write_fence_that_is_set_is_an_upper_bound(lab, links):
    nfs = lab.proxy(export("/data", links, write_fence="1s")).mount()
    started = time.monotonic()
    abandon(links, nfs, write)
    succeeded(rewrite(nfs))
    assert links.times(p.WRITE)[-1] >= started + 1


def test_writes_behind_a_fence_leave_buffers_to_other_files(lab, links):
    proxy = lab.proxy(export("/data", links), buffers="8M", threads=1)
    nfs = proxy.mount()
    stall = abandon(links, nfs, truncate)
    file, block = nfs.find("file"), bytes(1 << 20)
    fenced = [nfs.start_write(file, n << 20, block) for n in range(16)]
    other = nfs.create("other")
    for n in range(16):
        nfs.write(other, n << 20, block)
    stall.resume()
    assert {pending.outcome() for pending in fenced} == {"OK", "JUKEBOX"}


@pytest.mark.parametrize("end", ["timeout", "kill"])
def test_bytes_queued_on_a_dead_link_never_arrive(lab, nas, end):
    a, b = lab.links(2)
    nas.put("/data/file")
    b.refuse()
    proxy = lab.daemon(export("/data", a, b, link_timeout="1s"), threads=1)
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
    pending = rewrite(nfs)
    waits_for = "packets" if end == "timeout" else "node"
    wait_until(
        lambda: [held["waits_for"] for held in export_status(proxy)["held"]] == [waits_for],
        "the connection to be reset",
    )
    assert network.bytes_queued_for(a.address) < 1000
    a.uncut()
    succeeded(pending)
    assert [call.args.data for call in a.seen(p.WRITE)] in ([b"one"], [b"one", b"new"])
    assert nfs.read(file) == b"new".ljust(4096)


def test_a_creation_does_not_keep_a_removal_queued_on_a_dead_link(lab, nas):
    a, b = lab.links(2)
    nas.put("/data/file")
    b.refuse()
    proxy = lab.daemon(export("/data", a, b, link_timeout="1s", connections=1), threads=1)
    proxy.start()
    nfs = proxy.mount()
    file = nfs.find("file")
    sleep_past(0.05)  # for so long the daemon would rely on that LOOKUP
    lookup = a.replies.hold(p.LOOKUP, times=1)
    calls = [remove(nfs)]
    wait_until(lambda: lookup.matched, "the LOOKUP that comes before a REMOVE")
    network.pass_only_small(a.address, "to")
    calls += [nfs.start_write(file, 0, bytes(4096), p.FILE_SYNC), mkdir(nfs)]
    wait_until(lambda: network.bytes_queued_for(a.address) > 4096, "the WRITE to be stuck")
    lookup.lift()
    b.listen()
    proxy.wait_for(a, "down")
    wait_until(lambda: network.bytes_queued_for(a.address) < 1000, "the connection to be reset")
    a.uncut()
    succeeded(calls[0])
    succeeded(calls[2])
    # The only REMOVE is the retry, which follows a LOOKUP and may take either link.
    (removed_at,) = a.times(p.REMOVE) + b.times(p.REMOVE)
    assert removed_at >= max(a.times(p.LOOKUP) + b.times(p.LOOKUP))
