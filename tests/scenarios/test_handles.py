"""Exports stay apart, and a handle keeps its meaning whatever happens to the daemon."""

import pytest

from harness import nas_quirks
from harness import protocol as p
from harness.conf import export
from harness.protocol import Status

UNKNOWN = (Status.STALE, Status.BADHANDLE)


@pytest.fixture
def exports(lab):
    """The conf text of three exports from two NASes. Each has a file that holds its name."""
    here, there = lab.link(), lab.link(lab.other_nas)
    lab.nas.put("/data/file", b"/a")
    lab.nas.put("/more/file", b"/b")
    lab.other_nas.put("/data/file", b"/c")
    return {
        "/a": export("/a", here, path="/data"),
        "/b": export("/b", here, path="/more"),
        "/c": export("/c", there, path="/data"),
    }


def open_file(proxy, name):
    nfs = proxy.mount(name)
    return nfs, nfs.find("file")


def test_several_exports_from_several_nases(lab, exports):
    proxy = lab.proxy(*exports.values())
    assert sorted(entry.path for entry in proxy.connect().call(p.EXPORT)) == list(exports)
    opened = {name: open_file(proxy, name) for name in exports}
    for name, (nfs, file) in opened.items():
        assert nfs.read(file) == name.encode()
    assert len({nfs.attrs(file).fsid for nfs, file in opened.values()}) == 3


@pytest.mark.parametrize("end", ["stop", "kill"])
@pytest.mark.parametrize(
    "order", ["/a /b", "/b /a", "/c /a /b", "/b"], ids=["same", "reordered", "added", "removed"]
)
def test_open_files_outlive_a_restart_and_an_edit(lab, exports, end, order):
    proxy = lab.proxy(exports["/a"], exports["/b"])
    opened = {name: open_file(proxy, name) for name in ("/a", "/b")}
    fsids = {name: nfs.attrs(file).fsid for name, (nfs, file) in opened.items()}
    getattr(proxy, end)()
    proxy.restart("".join(exports[name] for name in order.split()))
    for name, (old, file) in opened.items():
        nfs = proxy.resume(old)
        if name in order:
            assert nfs.read(file) == name.encode()
            assert nfs.attrs(file).fsid == fsids[name]
            assert open_file(proxy, name)[1] == file
        else:
            assert nfs.call(p.GETATTR, handle=file).status in UNKNOWN


def test_a_new_export_does_not_inherit_the_handles_of_a_removed_one(lab, exports):
    proxy = lab.proxy(exports["/a"])
    nfs, file = open_file(proxy, "/a")
    proxy.restart(exports["/c"])
    assert proxy.resume(nfs).call(p.GETATTR, handle=file).status in UNKNOWN
    proxy.restart(exports["/c"] + exports["/a"])
    assert proxy.resume(nfs).read(file) == b"/a"


def test_handles_outlive_the_renaming_of_their_export(lab, nas, link):
    nas.put("/data/file", b"hello")
    proxy = lab.proxy(export("/old", link, path="/data"))
    nfs, file = open_file(proxy, "/old")
    proxy.restart(export("/new", link, path="/data"))
    assert proxy.resume(nfs).read(file) == b"hello"


def test_handles_outlive_a_change_of_every_address(lab, nas, proxy):
    nas.put("/data/file", b"hello")
    nfs, file = open_file(proxy, "/data")
    proxy.restart(export("/data", lab.link(lab.second_node)))
    assert proxy.resume(nfs).read(file) == b"hello"


def test_handles_that_we_never_gave_out(lab, nfs, rng):
    for handle in [b"", b"x", lab.direct().root, rng.randbytes(len(nfs.root)), bytes(64)]:
        assert nfs.call(p.GETATTR, handle=handle).status in UNKNOWN, handle


def test_the_handle_of_a_removed_file_is_stale(nfs):
    file = nfs.create("file")
    nfs.ok(p.REMOVE, dir=nfs.root, name="file")
    assert nfs.call(p.GETATTR, handle=file).status == Status.STALE


@pytest.mark.parametrize("size", [59, 60, 61, 62, 63, 64])
def test_long_handles_beside_short_ones(lab, nas, size):
    nas.put("/data/file", b"long")
    nas.put("/more/file", b"short")
    long, short = lab.links(2)
    nas_quirks.pad_handles(long, size)
    proxy = lab.proxy(export("/data", long), export("/more", short))
    (nfs, long_file), (_, short_file) = open_file(proxy, "/data"), open_file(proxy, "/more")
    assert (nfs.read(long_file), nfs.read(short_file)) == (b"long", b"short")
    proxy.kill()
    proxy.restart(export("/more", short) + export("/data", long))
    nfs = proxy.resume(nfs)
    assert (nfs.read(long_file), nfs.read(short_file)) == (b"long", b"short")
    assert nfs.entries(nfs.root)["file"].handle == long_file


@pytest.mark.parametrize("size", [None, 60, 62])
def test_two_nases_with_equal_handles_fsids_and_file_ids(lab, nas, size):
    nas.put("/data/file", b"first")
    first, clone = lab.link(), lab.link(lab.second_node)
    clone.replies.alter(lambda result: setattr(result, "data", b"clone"), p.READ)
    for link in (first, clone) if size else ():
        nas_quirks.pad_handles(link, size)
    confs = [export("/first", first, path="/data"), export("/clone", clone, path="/data")]
    proxy = lab.proxy(*confs)
    (nfs, one), (_, two) = open_file(proxy, "/first"), open_file(proxy, "/clone")
    assert (nfs.read(one), nfs.read(two)) == (b"first", b"clone")
    assert nfs.attrs(one).fsid != nfs.attrs(two).fsid
    proxy.kill()
    proxy.restart("".join(reversed(confs)))
    nfs = proxy.resume(nfs)
    assert (nfs.read(one), nfs.read(two)) == (b"first", b"clone")
