"""A mutation whose call or reply is lost, or whose daemon is killed, happens once."""

import time

import pytest

from harness import nas_quirks
from harness import protocol as p
from harness import rpc
from harness.client import succeeded
from harness.conf import export
from harness.wait import wait_until

NO_EVIDENCE = "nothing shows that it was carried out"


def new(nfs, **args):
    return dict(dir=nfs.root, name="new", **args)


def guarded_chmod(nfs):
    file = nfs.find("file")
    ctime = nfs.attrs(file).ctime
    changed = ctime.seconds + ctime.nanoseconds / 1e9
    wait_until(lambda: time.time() > changed + 0.02, "the NAS's clock to tick")
    return dict(handle=file, attrs={"mode": 0o600}, guard=ctime)


def create(mode, **how):
    return p.CREATE, lambda nfs: new(nfs, how={"mode": mode, **how})


# A procedure, and a function that returns its arguments.
MUTATIONS = {
    "mkdir": (p.MKDIR, lambda nfs: new(nfs, attrs={"mode": 0o755})),
    "guarded": create(p.GUARDED, attrs={"mode": 0o644}),
    "exclusive": create(p.EXCLUSIVE, verifier=b"\1\2\3\4\5\6\7\x08"),
    "unchecked": create(p.UNCHECKED, attrs={"mode": 0o644, "size": 0}),
    "symlink": (p.SYMLINK, lambda nfs: new(nfs, target="file")),
    "mknod": (p.MKNOD, lambda nfs: new(nfs, what={"type": p.FIFO, "attrs": {"mode": 0o644}})),
    "link": (p.LINK, lambda nfs: new(nfs, handle=nfs.find("file"))),
    "remove": (p.REMOVE, lambda nfs: dict(dir=nfs.root, name="file")),
    "rmdir": (p.RMDIR, lambda nfs: dict(dir=nfs.root, name="directory")),
    "rename": (
        p.RENAME,
        lambda nfs: dict(dir=nfs.root, name="file", to_dir=nfs.root, to_name="new"),
    ),
    "chmod": (p.SETATTR, lambda nfs: dict(handle=nfs.find("file"), attrs={"mode": 0o600})),
    "guarded_chmod": (p.SETATTR, guarded_chmod),
    "write": (p.WRITE, lambda nfs: dict(handle=nfs.find("file"), count=3, data=b"new")),
}
NAMES_AFTER = {
    "remove": {"directory"},
    "rmdir": {"file"},
    "rename": {"directory", "new"},
    **dict.fromkeys(["chmod", "guarded_chmod", "write"], {"file", "directory"}),
}
CREATIONS = ["mkdir", "guarded", "exclusive", "symlink", "mknod", "link"]

each_loss = pytest.mark.parametrize("lost", ["calls", "replies"])


@pytest.fixture
def data(nas):
    nas.put("/data/file", b"old")
    nas.path("/data/directory").mkdir()
    return nas.path("/data")


@pytest.fixture
def proxy(lab, links, data):
    return lab.proxy(export("/data", links, link_timeout="30s", write_fence="100ms"))


def start_and_lose(links, nfs, mutation, lost):
    """Returns the call, and the link on which it or its reply was lost."""
    procedure, arguments = MUTATIONS[mutation]
    loss = getattr(links, lost).drop(procedure, times=1)
    return nfs.start(procedure, **arguments(nfs)), links.link_that_carried(loss)


def assert_done(nfs, data, mutation, pending):
    result = succeeded(pending)
    names = {entry.name for entry in data.iterdir()}
    assert names == NAMES_AFTER.get(mutation, {"file", "directory", "new"})
    if hasattr(result, "handle"):
        assert result.handle == nfs.find("new")
    if pending.call.procedure == p.SETATTR:
        assert (data / "file").stat().st_mode & 0o777 == 0o600
    if pending.call.procedure == p.WRITE:
        assert (data / "file").read_bytes() == b"new"


@each_loss
@pytest.mark.parametrize("mutation", MUTATIONS)
def test_a_link_dies_under_a_mutation(proxy, links, nfs, data, mutation, lost):
    pending, link = start_and_lose(links, nfs, mutation, lost)
    link.refuse()
    assert_done(nfs, data, mutation, pending)
    calls = links.seen(pending.call.procedure)
    first, *retries = ((call.xid, call.credential.user, call.body) for call in calls)
    needless = lost == "replies" and mutation in ("remove", "rmdir", "rename")
    if (mutation, lost) == ("unchecked", "replies"):
        # It is sent as GUARDED, whose retry finds the name taken.
        assert calls[-1].args.how.mode == p.UNCHECKED
        retries.pop()
    assert retries == ([] if needless else [first])
    assert NO_EVIDENCE not in proxy.log


@each_loss
@pytest.mark.parametrize("mutation", [*CREATIONS, "remove", "rmdir", "rename", "guarded_chmod"])
def test_the_daemon_is_killed_under_a_mutation(proxy, links, nfs, data, mutation, lost):
    pending, _ = start_and_lose(links, nfs, mutation, lost)
    proxy.kill()
    proxy.start()
    nfs = proxy.resume(nfs)
    assert_done(nfs, data, mutation, nfs.connection.repeat(pending.call))
    assert len({call.xid for call in links.seen(pending.call.procedure)}) == 1


@pytest.mark.parametrize("mutation", ["mkdir", "link", "remove", "rename", "guarded_chmod"])
def test_the_daemon_is_killed_before_its_answer_arrives(proxy, links, nfs, data, mutation):
    procedure, arguments = MUTATIONS[mutation]
    pending = nfs.start(procedure, **arguments(nfs))
    succeeded(pending)
    for _ in range(2):
        proxy.kill()
        proxy.start()
    nfs = proxy.resume(nfs)
    assert_done(nfs, data, mutation, nfs.connection.repeat(pending.call))
    assert links.count(procedure) == 1


@pytest.mark.parametrize("mutation", CREATIONS)
def test_another_host_takes_the_name_first(lab, links, nfs, mutation):
    pending, link = start_and_lose(links, nfs, mutation, "calls")
    other_host = lab.proxy(export("/data", lab.link())).mount()  # it tags its new objects too
    procedure, arguments = MUTATIONS["mkdir" if mutation == "mkdir" else "guarded"]
    theirs = other_host.ok(procedure, **arguments(other_host)).handle
    link.refuse()
    assert pending.outcome() == "EXIST"
    assert other_host.find("new") == theirs


def test_another_host_makes_a_symbolic_link_to_elsewhere_first(links, nfs, data):
    pending, link = start_and_lose(links, nfs, "symlink", "calls")
    (data / "new").symlink_to("mine")
    link.refuse()
    assert pending.outcome() == "EXIST"


@pytest.mark.parametrize("mutation", ["mkdir", "symlink", "link"])
def test_the_name_was_taken_all_along(links, nfs, mutation):
    procedure, arguments = MUTATIONS[mutation]
    nfs.ok(procedure, **arguments(nfs))
    pending, link = start_and_lose(links, nfs, mutation, "replies")
    link.refuse()
    assert pending.outcome() == "EXIST"


@pytest.mark.parametrize("mutation", ["remove", "rename"])
def test_the_name_was_absent_all_along(links, nfs, data, mutation):
    (data / "file").rename(data / "new")
    pending, link = start_and_lose(links, nfs, mutation, "replies")
    link.refuse()
    assert pending.outcome() == "NOENT"


@pytest.mark.parametrize("mutation", ["remove", "rmdir", "rename"])
def test_a_name_that_another_host_has_made_anew_stays(links, nfs, data, mutation):
    pending, link = start_and_lose(links, nfs, mutation, "replies")
    theirs = data / pending.call.args.name
    theirs.mkdir() if mutation == "rmdir" else theirs.touch(exist_ok=False)
    link.refuse()
    assert pending.outcome() == "OK"
    assert theirs.exists()


def test_two_hosts_claim_one_file_by_renaming_it(proxy, links, nfs, data):
    pending, link = start_and_lose(links, nfs, "rename", "calls")
    (data / "file").rename(data / "theirs")
    link.refuse()
    assert pending.outcome() == "NOENT"
    proxy.wait_for_log(f"RENAME of file .*{NO_EVIDENCE}")


def test_another_host_trips_the_guard_of_a_setattr(links, nfs, data):
    pending, link = start_and_lose(links, nfs, "guarded_chmod", "calls")
    (data / "file").chmod(0o640)
    link.refuse()
    assert pending.outcome() == "NOT_SYNC"
    assert (data / "file").stat().st_mode & 0o777 == 0o640


def test_without_evidence_the_retrys_result_is_returned_and_logged(proxy, links, nfs, data):
    pending, link = start_and_lose(links, nfs, "guarded", "replies")
    (data / "new").touch()
    link.refuse()
    assert pending.outcome() == "EXIST"
    proxy.wait_for_log(f"CREATE of new .*{NO_EVIDENCE}.*EXIST")


def test_a_file_that_is_made_read_only_is_opened_though_the_reply_is_lost(links, nfs, data):
    data.chmod(0o777)
    loss = links.replies.drop(p.CREATE, times=1)
    how = {"mode": p.UNCHECKED, "attrs": {"mode": 0o444, "size": 0}}
    pending = nfs.acting_as(rpc.user(1001, 1001)).start(p.CREATE, **new(nfs, how=how))
    links.link_that_carried(loss).reset()
    assert succeeded(pending).handle == nfs.find("new")


def test_the_retry_is_lost_too(links, nfs, data):
    pending, link = start_and_lose(links, nfs, "mkdir", "replies")
    loss = links.replies.drop(p.MKDIR, times=1)
    link.reset()
    links.link_that_carried(loss).reset()
    assert_done(nfs, data, "mkdir", pending)


def test_jukebox_is_waited_out_under_new_xids(lab, link, data):
    nfs = lab.proxy(export("/data", link)).mount()
    nas_quirks.fail(link, p.MKDIR, p.Status.JUKEBOX, times=4)
    assert_done(nfs, data, "mkdir", nfs.start(p.MKDIR, **new(nfs)))
    assert len({call.xid for call in link.seen(p.MKDIR)}) == 5
    first, *_, last = link.times(p.MKDIR)
    assert last - first >= 0.05 + 0.1 + 0.2 + 0.4


def test_lasting_jukebox_reaches_the_client_and_holds_up_no_other_export(lab, link, data):
    other = lab.link(lab.other_nas)
    proxy = lab.proxy(export("/data", link), export("/other", other, path="/data"), threads=1)
    nfs = proxy.mount()
    busy = nas_quirks.fail(link, p.MKDIR, p.Status.JUKEBOX)
    pending = nfs.start(p.MKDIR, **new(nfs))
    busy.wait()
    proxy.mount("/other").create("file")
    assert not pending.done
    assert pending.outcome() == "JUKEBOX"
    assert link.count(p.MKDIR) == 9
    busy.lift()
    assert_done(nfs, data, "mkdir", nfs.start(p.MKDIR, **new(nfs)))


def test_a_resent_rename_is_not_refused_behind_stuck_writes(lab, nas, link):
    """After JUKEBOX it would come under a new XID, and fail with NOENT."""
    nas.put("/data/draft", b"checkpoint")
    nas.put("/data/big", b"")
    proxy = lab.proxy(export("/data", link), buffers="8M", threads=1)
    nfs = proxy.mount()
    big = nfs.find("big")
    lost = link.replies.drop(p.RENAME, times=1)
    rename = nfs.start(p.RENAME, dir=nfs.root, name="draft", to_dir=nfs.root, to_name="final")
    lost.wait()
    proxy.kill()
    proxy.start()
    nfs = proxy.resume(nfs)
    stuck = link.calls.hold(p.WRITE)
    writes = [nfs.start_write(big, n << 20, bytes(1 << 20)) for n in range(4)]
    writes += [nfs.start_write(big, (9 << 20) + n, b"x") for n in range(300)]

    assert nfs.connection.repeat(rename.call).result().status == p.Status.OK
    stuck.lift()
    assert p.Status.JUKEBOX in [write.result().status for write in writes]
    assert link.count(p.RENAME) == 1


@pytest.mark.parametrize("failures, status", [(2, p.Status.OK), (None, p.Status.IO)])
def test_a_remove_is_not_sent_again_while_lookups_fail(lab, nas, failures, status):
    nas.put("/data/file", b"ours")
    links = lab.link_group()
    nfs = lab.proxy(export("/data", links, write_fence="100ms")).mount()
    lost = links.replies.drop(p.REMOVE, times=1)
    remove = nfs.start(p.REMOVE, dir=nfs.root, name="file")
    carrier = links.link_that_carried(lost)
    nas.put("/data/file", b"theirs")
    nas_quirks.fail(links, p.LOOKUP, p.Status.IO, times=failures)
    carrier.refuse()

    assert remove.result().status == status
    assert nas.path("/data/file").read_bytes() == b"theirs"
    assert links.count(p.REMOVE) == 1
