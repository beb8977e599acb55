"""No call escapes an export. The export is a subdirectory, so the NAS itself would allow that."""

import pytest

from harness import protocol as p
from harness.conf import export
from harness.protocol import Status


@pytest.fixture
def proxy(lab, nas, link):
    nas.put("/data/secret/file")
    nas.put("/data/public/directory/file")
    return lab.proxy(export("/data", link, path="/data/public"), export("/more", link))


def test_dot_dot_of_the_root_is_the_root(lab, nfs):
    direct = lab.direct("/data/public")
    assert "secret" in direct.names(direct.find(".."))
    result = nfs.ok(p.LOOKUP, dir=nfs.root, name="..")
    assert result.handle == nfs.root
    assert result.attrs is None or result.attrs.fileid == nfs.attrs(nfs.root).fileid


def test_climbing_stops_at_the_root(nfs):
    assert nfs.find("directory/..") == nfs.root
    assert nfs.find("directory/../../..") == nfs.root
    assert nfs.find("./..") == nfs.root


def test_climbing_stops_right_after_a_restart(proxy, link, nfs):
    proxy.stop()
    silence = link.go_silent()
    proxy.start()
    lookup = proxy.resume(nfs).start(p.LOOKUP, dir=nfs.root, name="..")
    silence.wait()
    silence.lift()
    assert lookup.result().handle == nfs.root


def test_a_listing_gives_no_handle_for_dot_dot(nfs):
    assert nfs.entries(nfs.root)[".."].handle is None


def test_creating_dot_dot_gives_no_handle_of_the_parent(lab, link, nfs):
    parent = lab.direct().root
    link.calls.alter(lambda args: setattr(args, "name", "decoy"), p.CREATE)
    link.replies.alter(lambda result: setattr(result, "handle", parent), p.CREATE)
    result = nfs.call(p.CREATE, dir=nfs.root, name="..", how={"mode": p.UNCHECKED})
    assert result.status != Status.OK


@pytest.mark.parametrize(
    "name", ["../secret", "directory/file", "directory/", "..\0", "directory\0x"]
)
def test_a_name_with_a_slash_or_nul_never_reaches_the_nas(link, nfs, name):
    file = nfs.find("directory/file")
    link.log.clear()
    procedures = (p.LOOKUP, p.CREATE, p.MKDIR, p.SYMLINK, p.REMOVE, p.RMDIR)
    calls = [nfs.start(procedure, dir=nfs.root, name=name) for procedure in procedures]
    calls.append(nfs.start(p.LINK, handle=file, dir=nfs.root, name=name))
    for old, new in [(name, "new"), ("directory", name)]:
        calls.append(nfs.start(p.RENAME, dir=nfs.root, name=old, to_dir=nfs.root, to_name=new))
    assert not {call.outcome() for call in calls} & {"OK", "closed"}
    assert not link.seen(lambda call: hasattr(call.args, "name"))


@pytest.mark.parametrize(
    "path", ["..", "../secret", "directory/../../secret", "up", "up/secret", "abs"]
)
def test_no_mount_outside(nas, proxy, nfs, path):
    nas.path("/data/public/up").symlink_to("..")
    nas.path("/data/public/abs").symlink_to("/data/secret")
    result = nfs.connection.call(p.MNT, path=f"/data/{path}")
    assert result.status != Status.OK or result.handle == nfs.root


def test_no_rename_or_link_between_exports(proxy, link, nfs):
    more = proxy.mount("/more")
    renamed = nfs.call(p.RENAME, dir=nfs.root, name="directory", to_dir=more.root, to_name="new")
    linked = nfs.call(p.LINK, handle=nfs.find("directory/file"), dir=more.root, name="new")
    assert (renamed.status, linked.status) == (Status.XDEV, Status.XDEV)
    assert link.count(p.RENAME) == link.count(p.LINK) == 0
