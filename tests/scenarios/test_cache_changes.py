"""Our own changes show at once, whatever is cached and whichever reply comes late."""

import os

import pytest

from harness import protocol as p
from harness import rpc
from harness.caching import ONE_DAY, FOREVER, nas_calls, epoch, no_nas_calls, populate
from harness.client import succeeded
from harness.conf import export
from harness.nas_quirks import age_files, stop_clock


@pytest.fixture
def proxy(lab, nas, link):
    for path in "a/file", "a/other", "a/directory/inner", "b/file":
        nas.put(f"/data/sets/{path}", path.encode())
    nas.path("/data/sets/a/empty").mkdir()
    return lab.proxy(export("/data", link, link_timeout="30s"), FOREVER)


@pytest.fixture
def nfs(proxy):
    return proxy.mount().inside("sets")


CHANGES = [
    lambda nfs: nfs.inside("a").create("new"),
    lambda nfs: nfs.write(nfs.find("a/new"), 10, b"bytes"),
    lambda nfs: nfs.ok(p.SETATTR, handle=nfs.find("a/new"), attrs={"size": 1, "mode": 0o700}),
    lambda nfs: nfs.ok(
        p.CREATE, dir=nfs.find("a"), name="new", how={"mode": p.UNCHECKED, "attrs": {"size": 0}}
    ),
    lambda nfs: nfs.ok(p.MKDIR, dir=nfs.find("a"), name="made", attrs={"mode": 0o755}),
    lambda nfs: nfs.ok(p.SYMLINK, dir=nfs.find("a"), name="link", target="file"),
    lambda nfs: nfs.ok(p.MKNOD, dir=nfs.find("a"), name="fifo", what={"type": p.FIFO}),
    lambda nfs: nfs.ok(p.LINK, handle=nfs.find("a/new"), dir=nfs.find("b"), name="alias"),
    lambda nfs: nfs.rename("a/new", "b/alias"),
    lambda nfs: nfs.ok(p.REMOVE, dir=nfs.find("a"), name="new"),
    lambda nfs: nfs.rename("a/other", "a/file"),
    lambda nfs: nfs.rename("a/file", "b/file"),
    lambda nfs: nfs.rename("a/directory", "a/empty"),
    lambda nfs: nfs.rename("a/empty", "b/directory"),
    lambda nfs: nfs.ok(p.RMDIR, dir=nfs.find("a"), name="made"),
    lambda nfs: nfs.rename("b/file", "b/.nfs0001"),  # how Linux unlinks an open file
    lambda nfs: nfs.ok(p.REMOVE, dir=nfs.find("b"), name=".nfs0001"),
]


def view(nfs):
    names = "new made link fifo alias file other directory empty .nfs0001".split()
    found = [nfs.lookup(nfs.find(directory), name).status for directory in "ab" for name in names]
    return found, epoch(nfs, nfs.root)


@pytest.mark.parametrize("trust", ["", ONE_DAY, FOREVER], ids=["0", "1d", "forever"])
def test_every_change_shows_at_once(lab, link, proxy, trust):
    age_files(link)
    proxy.restart(export("/data", link) + trust)
    nfs, direct = proxy.mount().inside("sets"), lab.direct().inside("sets")
    view(nfs)
    for step, change in enumerate(CHANGES):
        change(nfs)
        assert view(nfs) == view(direct), step


def test_a_moved_directory_has_its_new_parent(nfs):
    directory = nfs.find("a/directory")
    assert nfs.lookup(directory, "..").handle == nfs.find("a")
    nfs.names(directory)
    nfs.rename("a/directory", "b/directory")
    assert nfs.lookup(directory, "..").handle == nfs.find("b")
    assert nfs.entries(directory)[".."].fileid == nfs.attrs(nfs.find("b")).fileid


def test_a_reply_to_a_change_fills_the_cache(link, nfs):
    file = nfs.find("a/file")
    nfs.ok(p.SETATTR, handle=file, attrs={"size": 100})
    with no_nas_calls(link):
        assert nfs.attrs(file).size == 100


@pytest.mark.parametrize("late", [p.GETATTR, p.READ, p.WRITE], ids=lambda late: late.name)
@pytest.mark.parametrize("later", ["write", "truncate"])
def test_a_late_reply_does_not_bring_back_the_old_size(lab, nas, late, later):
    nas.put("/data/sets/file", b"old")
    links = lab.link_group()
    stop_clock(links.links[0])  # so that the times cannot tell which state is the newer
    proxy = lab.proxy(export("/data", links, routing="round-robin", link_timeout="30s"), FOREVER)
    nfs = proxy.mount()
    file = nfs.find("sets/file")
    proxy.run("nfsplus", "refresh", "localhost:/data/sets")
    held = links.replies.hold(lambda call: call.procedure == late and is_from_client(call), times=1)
    if late == p.WRITE:
        pending = nfs.start_write(file, 0, b"new")
    else:
        pending = nfs.start(late, handle=file, **({"count": 3} if late == p.READ else {}))
    held.wait()
    if later == "write":
        change = nfs.start_write(file, 90, b"0123456789")
    else:
        change = nfs.start(p.SETATTR, handle=file, attrs={"size": 100})
    succeeded(change)
    held.lift()
    succeeded(pending)
    assert nfs.attrs(file).size == 100


def is_from_client(call):
    return call.credential.user.machine == "test"


def test_attributes_from_before_a_change_are_not_invented(link, nfs):
    file = nfs.find("a/file")
    link.replies.alter(lambda result: setattr(result.wcc, "before", None), p.WRITE)
    assert nfs.write(file, 0, b"new").wcc.before is None


def test_a_late_noent_does_not_hide_a_new_name(link, nfs):
    stop_clock(link)
    held = link.replies.hold(p.LOOKUP, times=1)
    pending = nfs.start(p.LOOKUP, dir=nfs.root, name="new")
    held.wait()
    file = nfs.create("new")
    after = nfs.start(p.LOOKUP, dir=nfs.root, name="new")
    held.lift()
    assert pending.outcome() == "NOENT"
    assert succeeded(after).handle == nfs.find("new") == file


def test_a_late_listing_does_not_hide_a_new_name(link, nfs):
    stop_clock(link)
    held = link.replies.hold(p.READDIRPLUS, times=1)
    pending = nfs.start(p.READDIRPLUS, dir=nfs.root, dircount=4096, maxcount=4096)
    held.wait()
    nfs.create("new")
    held.lift()
    succeeded(pending)
    assert nfs.names(nfs.root) == ["a", "b", "new"]


@pytest.mark.parametrize("reverse", [False, True])
def test_files_made_at_once_are_all_listed(link, nfs, reverse):
    nfs.names(nfs.root)
    held = link.replies.hold(p.CREATE)
    pending = []
    for name in "xy":
        pending.append(nfs.start(p.CREATE, dir=nfs.root, name=name, how={"mode": p.GUARDED}))
        held.wait(len(pending))
    held.lift(reverse)
    for call in pending:
        succeeded(call)
    assert nfs.names(nfs.root) == ["a", "b", "x", "y"]


def test_a_name_that_listings_omit_is_found(link, nfs):
    def omit(page):
        page.entries = [entry for entry in page.entries if entry.name != "b"]

    link.replies.alter(omit, p.READDIRPLUS)
    assert nfs.names(nfs.root) == ["a"]
    assert nfs.lookup(nfs.root, "b").status == p.Status.OK
    assert nfs.names(nfs.root) == ["a"]


def rest_of(nfs, page):
    """The names on a page of READDIR and on all that follow it, sorted."""
    listed = [entry.name for entry in page.entries]
    while not page.eof:
        position = {"cookie": page.entries[-1].cookie, "verifier": page.verifier}
        page = nfs.ok(p.READDIR, dir=nfs.root, maxcount=2048, **position)
        listed += [entry.name for entry in page.entries]
    return sorted(name for name in listed if name not in (".", ".."))


@pytest.mark.parametrize("between", ["remove", "drop", "restart", "kill"])
@pytest.mark.parametrize("state", ["cold", "cached", "added to"])
def test_a_listing_goes_on_from_its_cookie(nas, proxy, nfs, state, between):
    names = populate(nas.path("/data/sets/big"), 700)
    nfs = nfs.inside("big")
    if state != "cold":
        nfs.names(nfs.root)
    if state == "added to":
        nfs.create("new")
        names.append("new")
    page = next(nfs.pages(p.READDIR, nfs.root, 2048))
    if between == "remove":
        for name in {entry.name for entry in page.entries} - {".", ".."}:
            nfs.ok(p.REMOVE, dir=nfs.root, name=name)
    elif between == "drop":
        assert proxy.run("nfsplus", "drop", "localhost:/data/sets").returncode == 0
    else:
        if between == "kill":
            proxy.kill()
        proxy.restart()
        nfs = proxy.resume(nfs)
    if state == "added to" and between in ("drop", "kill"):
        # The cache lists a name that we made first, and the NAS lists it in its true place.
        assert rest_of(nfs, page) in (names, names + ["new"])
    else:
        assert rest_of(nfs, page) == names


def test_a_listing_goes_on_at_another_node(lab, nas):
    names = populate(nas.path("/data/sets"), 2000)
    links = [lab.link(), lab.link(lab.second_node)]
    nfs = lab.proxy(export("/data", *links), FOREVER).mount().inside("sets")
    page = next(nfs.pages(p.READDIR, nfs.root, 2048))
    first, second = sorted(links, key=lambda link: -link.count(p.READDIRPLUS))
    first.refuse()
    assert rest_of(nfs, page) == names
    assert second.count(p.READDIRPLUS) > 0


def test_a_change_whose_reply_is_lost_shows(lab, link, nfs):
    direct = lab.direct().inside("sets")
    directory = nfs.find("a")
    view(nfs)
    lost = link.replies.hold(p.RENAME, times=1)
    pending = nfs.start(p.RENAME, dir=directory, name="other", to_dir=directory, to_name="file")
    lost.wait()
    link.reset()
    succeeded(pending)
    assert view(nfs) == view(direct)


def test_a_name_that_the_nas_says_exists_is_found(nas, nfs):
    nfs.names(nfs.root)
    assert nfs.lookup(nfs.root, "lock").status == p.Status.NOENT
    nas.path("/data/sets/lock").mkdir()
    assert nfs.call(p.MKDIR, dir=nfs.root, name="lock").status == p.Status.EXIST
    assert nfs.lookup(nfs.root, "lock").status == p.Status.OK
    assert nfs.names(nfs.root) == ["a", "b", "lock"]


OWNER, OTHER_USER = rpc.user(1000, 1000), rpc.user(1001, 1001)
MEMBER = rpc.user(1001, 1001, [1000])


def attempts(nfs, directory, file):
    def access(handle):
        return nfs.ok(p.ACCESS, handle=handle, access=p.MAY_ALL).access

    return [
        nfs.lookup(directory, "secret").status,
        nfs.lookup(directory, "absent").status,
        nfs.call(p.READDIR, dir=directory, maxcount=4096).status,
        nfs.call(p.READDIRPLUS, dir=directory, dircount=4096, maxcount=4096).status,
        nfs.call(p.READ, handle=file, count=6).status,
        access(directory),
        access(file),
    ]


@pytest.mark.parametrize("order", [1, -1], ids=["owner first", "owner last"])
def test_each_user_gets_what_the_nas_gives_them(lab, nas, link, order):
    secret = nas.put("/squashed/home/secret", b"secret")
    for path in secret, secret.parent:
        os.chown(path, 1000, 1000)
    proxy = lab.proxy(export("/squashed", link, ttl="forever", dir_ttl="forever"))
    nfs, direct = proxy.mount("/squashed").acting_as(OWNER), lab.direct("/squashed")
    ours = nfs.find("home"), nfs.find("home/secret")
    theirs = direct.find("home"), direct.find("home/secret")
    for mode in 0o700, 0o750, 0o744, 0o711, 0o755, 0o700:
        nfs.ok(p.SETATTR, handle=ours[0], attrs={"mode": mode})
        nfs.ok(p.SETATTR, handle=ours[1], attrs={"mode": mode & 0o666})
        for who in [OWNER, MEMBER, OTHER_USER, rpc.ROOT][::order] * 2:
            expected = attempts(direct.acting_as(who), *theirs)
            assert attempts(nfs.acting_as(who), *ours) == expected, (oct(mode), who.user)


def test_a_second_user_shares_the_listing_once_the_nas_allows_it(link, nfs):
    assert nfs.names(nfs.root) == ["a", "b"]
    with nas_calls(link) as calls:
        assert nfs.acting_as(OTHER_USER).names(nfs.root) == ["a", "b"]
    assert calls == ["ACCESS"]
