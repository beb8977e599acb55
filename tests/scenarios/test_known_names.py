"""A name that the NAS has just shown is not looked up again, and a retry is as safe as ever."""

import os
import time

import pytest

from harness import protocol as p
from harness.conf import export
from harness.nas_quirks import age_files
from harness.xdr import Fields

FRESH_TIME = 0.02  # for which the daemon relies on a reply

# A procedure, the names that are looked up before it, its arguments, and the names after it.
MUTATIONS = {
    "remove": (p.REMOVE, ["file"], lambda nfs: dict(name="file"), {"sub"}),
    "rmdir": (p.RMDIR, ["sub"], lambda nfs: dict(name="sub"), {"file"}),
    "rename": (
        p.RENAME,
        ["new", "file"],
        lambda nfs: dict(name="file", to_dir=nfs.root, to_name="new"),
        {"sub", "new"},
    ),
    "link": (
        p.LINK,
        ["new"],
        lambda nfs: dict(name="new", handle=nfs.find("file")),
        {"file", "sub", "new"},
    ),
    "symlink": (
        p.SYMLINK,
        ["new"],
        lambda nfs: dict(name="new", target="file"),
        {"file", "sub", "new"},
    ),
}


@pytest.fixture
def proxy(lab, links):
    return lab.proxy(export("/data", links, link_timeout="30s", write_fence="100ms"), threads=2)


def directories(nas, nfs):
    """Yields new directories, each as a client and a path, until the test has had its way.

    On a busy machine a test may be too slow for FRESH_TIME, and then tries again.
    """
    for number in range(50):
        nas.put(f"/data/{number}/file", b"old")
        nas.path(f"/data/{number}/sub").mkdir()
        yield nfs.inside(str(number)), nas.path(f"/data/{number}")
    pytest.fail("the daemon looked the name up every time")


def start_and_hold(links, lost, nfs, procedure, **args):
    """Returns the call and the rule that holds it or its reply, or None if a LOOKUP preceded it."""
    lookups = links.count(p.LOOKUP)
    hold = getattr(links, lost).hold(procedure, times=1)
    pending = nfs.start(procedure, dir=nfs.root, **args)
    hold.wait()
    if links.count(p.LOOKUP) == lookups:
        return pending, hold
    hold.lift()
    pending.result()
    return None


@pytest.mark.parametrize("lost", ["calls", "replies"])
@pytest.mark.parametrize("mutation", MUTATIONS)
def test_the_clients_lookup_is_the_evidence(proxy, nas, links, nfs, mutation, lost):
    procedure, looked_up, arguments, names_after = MUTATIONS[mutation]
    other_worker = proxy.mount()
    for here, path in directories(nas, nfs):
        args = arguments(here)
        for name in looked_up:
            other_worker.call(p.LOOKUP, dir=here.root, name=name)
        if held := start_and_hold(links, lost, here, procedure, **args):
            break
    pending, hold = held
    links.link_that_carried(hold).refuse()
    assert pending.outcome() == "OK"
    assert set(os.listdir(path)) == names_after


def test_a_file_that_another_host_has_replaced_since_the_lookup_is_removed(nas, links, nfs):
    nas.put("/data/file", b"old")
    nas.put("/data/theirs", b"new")
    nfs.find("file")
    nas.path("/data/theirs").rename(nas.path("/data/file"))
    time.sleep(2 * FRESH_TIME)
    loss = links.calls.drop(p.REMOVE, times=1)
    pending = nfs.start(p.REMOVE, dir=nfs.root, name="file")
    links.link_that_carried(loss).refuse()
    assert pending.outcome() == "OK"
    assert os.listdir(nas.path("/data")) == []


def test_a_lookup_from_the_cache_is_no_evidence(lab, nas, links):
    nas.put("/data/file", b"old")
    nas.put("/data/theirs", b"new")
    for link in links.links:
        age_files(link)
    conf = export("/data", links, write_fence="100ms", ttl="forever", dir_ttl="forever")
    nfs = lab.proxy(conf).mount()
    old = nfs.find("file")
    nas.path("/data/theirs").rename(nas.path("/data/file"))
    time.sleep(2 * FRESH_TIME)
    assert nfs.find("file") == old
    loss = links.calls.drop(p.REMOVE, times=1)
    pending = nfs.start(p.REMOVE, dir=nfs.root, name="file")
    links.link_that_carried(loss).refuse()
    assert pending.outcome() == "OK"
    assert os.listdir(nas.path("/data")) == []


def hide_changes_of_directories(links, early_inodes):
    """All directories were last changed in one tick, and the files `early_inodes` before it."""
    tick = Fields(seconds=int(time.time()) - 10, nanoseconds=1)

    def alter(result):
        for attrs in result.walk():
            if hasattr(attrs, "ctime") and getattr(attrs, "type", p.DIRECTORY) == p.DIRECTORY:
                vars(attrs).update(ctime=tick, mtime=tick)
            elif hasattr(attrs, "ctime") and attrs.fileid in early_inodes:
                attrs.ctime = Fields(seconds=tick.seconds - 1, nanoseconds=1)

    links.replies.alter(alter, lambda call: call.procedure in (p.LOOKUP, p.READDIRPLUS, p.GETATTR))


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("lost", ["calls", "replies"])
def test_a_replacement_that_the_directorys_times_hide(proxy, nas, links, nfs, lost, restart):
    """The file that had the name before the REMOVE goes, and one that gets it later stays."""
    replacements = set()
    hide_changes_of_directories(links, replacements)
    for here, path in directories(nas, nfs):
        here.entries(here.root)
        (path / "theirs").write_bytes(b"before")
        os.link(path / "theirs", path / "sub/keeps the inode")
        replacements.add((path / "theirs").stat().st_ino)
        (path / "theirs").rename(path / "file")
        time.sleep(2 * FRESH_TIME)
        here.attrs(here.root)
        if held := start_and_hold(links, lost, here, p.REMOVE, name="file"):
            break
    pending, hold = held
    if lost == "replies":
        (path / "file").touch(exist_ok=False)
    if restart:
        proxy.kill()
        proxy.start()
        pending = proxy.resume(nfs).connection.repeat(pending.call)
    else:
        links.link_that_carried(hold).refuse()
    assert pending.outcome() == "OK"
    assert (path / "file").exists() == (lost == "replies")


def test_a_rename_that_may_have_moved_another_file_is_followed_by_a_lookup(lab, nas, links):
    nfs = lab.proxy(export("/data", links)).mount()
    for here, path in directories(nas, nfs):
        target = here.find("sub")
        (path / "theirs").write_bytes(b"new")
        time.sleep(2 * FRESH_TIME)
        nfs.call(p.LOOKUP, dir=target, name="new")
        here.find("file")
        if held := start_and_hold(
            links, "calls", here, p.RENAME, name="file", to_dir=target, to_name="new"
        ):
            break
    pending, hold = held
    (path / "theirs").rename(path / "file")
    hold.lift()
    assert pending.outcome() == "OK"
    assert links.seen(p.LOOKUP)[-1].args.name == "new"
    assert nfs.read(nfs.lookup(target, "new").handle) == b"new"
