"""Through the proxy, every procedure gives what the NAS gives directly."""

import copy
import os

import pytest

from harness import nas_quirks
from harness import protocol as p
from harness.blocks import MIB
from harness.conf import export
from harness.protocol import Status


# The daemon replaces these fields, or they change with other activity on the disk.
INCOMPARABLE = {"handle", "fsid", "verifier", "atime", "fbytes", "abytes", "ffiles", "afiles"}
# These differ between two trees that were made alike.
PER_TREE = {"fileid", "mtime", "ctime", "used"}


def without(names, result):
    """Returns a copy of the result in which the fields in `names` show only their presence."""
    result = copy.deepcopy(result)
    for fields in result.walk():
        for name in names & vars(fields).keys():
            setattr(fields, name, getattr(fields, name) is not None)
    return result


def make_tree(nas, top):
    nas.put(f"{top}/file", b"hello, world")
    nas.put(f"{top}/full/inner")
    nas.path(f"{top}/empty").mkdir()
    nas.path(f"{top}/link").symlink_to("file")


def call_in(nfs, top, procedure, args):
    """Makes a call whose handles are given as paths below `top`."""
    handles = {k: nfs.find(f"{top}/{v}") for k, v in args.items() if k in p.HANDLE_FIELDS}
    return nfs.call(procedure, **args | handles)


def case(procedure, status, **args):
    return pytest.param(procedure, status, args, id=f"{procedure.name}-{status}")


QUERIES = [
    case(p.GETATTR, "OK", handle="file"),
    case(p.LOOKUP, "OK", dir=".", name="file"),
    case(p.LOOKUP, "NOENT", dir=".", name="absent"),
    case(p.LOOKUP, "NOTDIR", dir="file", name="x"),
    case(p.LOOKUP, "NAMETOOLONG", dir=".", name="n" * 256),
    case(p.ACCESS, "OK", handle="file", access=p.MAY_ALL),
    case(p.READLINK, "OK", handle="link"),
    case(p.READLINK, "INVAL", handle="file"),
    case(p.READ, "OK", handle="file", offset=7, count=3),
    case(p.READ, "ISDIR", handle="full", count=1),
    case(p.READDIR, "OK", dir="full", maxcount=4096),
    case(p.READDIR, "NOTDIR", dir="file", maxcount=4096),
    case(p.READDIRPLUS, "OK", dir="full", dircount=4096, maxcount=4096),
    case(p.FSSTAT, "OK", handle="."),
    case(p.PATHCONF, "OK", handle="."),
]

MODE = {"mode": 0o640}
CHANGES = [
    case(p.SETATTR, "OK", handle="file", attrs={"mode": 0o600, "uid": 7, "gid": 8, "size": 3}),
    case(p.SETATTR, "NOT_SYNC", handle="file", attrs=MODE, guard={"seconds": 1}),
    case(p.WRITE, "OK", handle="file", offset=7, count=3, data=b"NAS", stable=p.FILE_SYNC),
    case(p.WRITE, "OK", handle="file", offset=20, count=1, data=b"!", stable=p.UNSTABLE),
    case(p.WRITE, "OK", handle="file", count=0, data=b""),
    case(p.CREATE, "OK", dir=".", name="new", how={"mode": p.UNCHECKED, "attrs": MODE}),
    case(p.CREATE, "OK", dir=".", name="new", how={"mode": p.EXCLUSIVE, "verifier": b"12345678"}),
    case(p.CREATE, "OK", dir=".", name="caf\udce9 \n", how={"mode": p.GUARDED, "attrs": MODE}),
    case(p.CREATE, "EXIST", dir=".", name="file", how={"mode": p.GUARDED, "attrs": MODE}),
    case(p.MKDIR, "OK", dir=".", name="new", attrs=MODE),
    case(p.MKDIR, "EXIST", dir=".", name="full", attrs=MODE),
    case(p.SYMLINK, "OK", dir=".", name="new", target="../some/where", attrs=MODE),
    case(p.MKNOD, "OK", dir=".", name="new", what={"type": p.FIFO, "attrs": MODE}),
    case(p.MKNOD, "OK", dir=".", name="new", what={"type": p.SOCKET, "attrs": MODE}),
    case(p.MKNOD, "BADTYPE", dir=".", name="new", what={"type": p.REGULAR}),
    case(p.REMOVE, "OK", dir=".", name="file"),
    case(p.REMOVE, "NOENT", dir=".", name="absent"),
    case(p.RMDIR, "OK", dir=".", name="empty"),
    case(p.RMDIR, "NOTEMPTY", dir=".", name="full"),
    case(p.RENAME, "OK", dir=".", name="file", to_dir="full", to_name="inner"),
    case(p.RENAME, "NOENT", dir=".", name="absent", to_dir="full", to_name="new"),
    case(p.LINK, "OK", handle="file", dir="empty", name="new"),
    case(p.LINK, "EXIST", handle="file", dir="full", name="inner"),
    case(p.COMMIT, "OK", handle="file"),
]


def contents(top):
    def describe(path):
        stat = path.lstat()
        data = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        return stat.st_mode, stat.st_uid, stat.st_gid, stat.st_nlink, data

    return {path.relative_to(top): describe(path) for path in top.rglob("*")}


@pytest.mark.parametrize("procedure, status, args", QUERIES)
def test_query(lab, nas, nfs, procedure, status, args):
    make_tree(nas, "/data/tree")
    theirs = call_in(lab.direct(), "tree", procedure, args)
    ours = call_in(nfs, "tree", procedure, args)
    assert ours.status == Status[status]
    if procedure == p.READDIRPLUS:
        (parent,) = (entry for entry in theirs.entries if entry.name == "..")
        parent.handle = parent.attrs = None
    assert without(INCOMPARABLE, ours) == without(INCOMPARABLE, theirs)


@pytest.mark.parametrize("procedure, status, args", CHANGES)
def test_change(lab, nas, nfs, procedure, status, args):
    make_tree(nas, "/data/theirs")
    make_tree(nas, "/data/ours")
    theirs = call_in(lab.direct(), "theirs", procedure, args)
    ours = call_in(nfs, "ours", procedure, args)
    assert ours.status == Status[status]
    assert without(INCOMPARABLE | PER_TREE, ours) == without(INCOMPARABLE | PER_TREE, theirs)
    assert contents(nas.path("/data/ours")) == contents(nas.path("/data/theirs"))


def test_null(nfs):
    assert nfs.start(p.NULL).body() == b""


def test_fsinfo_caps_sizes_at_1_mib_and_keeps_the_rest(lab, nfs):
    direct = lab.direct()
    expected = direct.ok(p.FSINFO, handle=direct.root)
    assert expected.rtmax > MIB
    for size in ("rtmax", "rtpref", "wtmax", "wtpref", "dtpref"):
        setattr(expected, size, min(getattr(expected, size), MIB))
    ours = nfs.ok(p.FSINFO, handle=nfs.root)
    assert without(INCOMPARABLE, ours) == without(INCOMPARABLE, expected)


def test_arguments_reach_the_nas_unchanged(link, nfs):
    nas_quirks.fail(link, p.MKNOD, Status.PERM)
    attrs = {
        "mode": 0o4711,
        "uid": 2**32 - 2,
        "size": 2**40 + 1,
        "mtime": {"how": p.SERVER_TIME},
        "atime": {"how": p.CLIENT_TIME, "time": {"seconds": 2**31 + 5, "nanoseconds": 999999999}},
    }
    what = {"type": p.BLOCK_DEVICE, "attrs": attrs, "device": {"major": 259, "minor": 70000}}
    sent = nfs.start(p.MKNOD, dir=nfs.root, name="device", what=what)
    assert sent.result().status == Status.PERM
    assert [call.args.what for call in link.seen(p.MKNOD)] == [sent.call.args.what]


def test_every_reply_gives_a_file_the_same_handle_and_fsid(nfs):
    made = nfs.ok(p.CREATE, dir=nfs.root, name="file", how={"attrs": MODE})
    found = nfs.ok(p.LOOKUP, dir=nfs.root, name="file")
    listed = nfs.entries(nfs.root)["file"]
    assert made.handle == found.handle == listed.handle
    results = [made, found, listed, nfs.write(made.handle, 0, b"x")]
    results += [nfs.ok(query, handle=made.handle) for query in (p.ACCESS, p.READ, p.COMMIT)]
    results += [nfs.ok(query, handle=nfs.root) for query in (p.FSSTAT, p.FSINFO, p.PATHCONF)]
    results.append(nfs.ok(p.LINK, handle=made.handle, dir=nfs.root, name="link"))
    results.append(nfs.ok(p.RENAME, dir=nfs.root, name="link", to_dir=nfs.root, to_name="moved"))
    results.append(nfs.call(p.RMDIR, dir=nfs.root, name="absent"))
    fsids = {f.fsid for result in results for f in result.walk() if hasattr(f, "fsid")}
    assert fsids == {nfs.attrs(nfs.root).fsid}


def test_symlink_with_a_target_of_4095_bytes(nas, nfs):
    name, target = "n" * 255, "t/" * 2047 + "t"
    link = nfs.ok(p.SYMLINK, dir=nfs.root, name=name, target=target).handle
    assert os.readlink(nas.path("/data") / name) == target
    assert nfs.ok(p.READLINK, handle=link).target == target


@pytest.mark.parametrize("cache", ["yes", "no"])
def test_reads_at_the_end_of_a_file(lab, nas, link, cache):
    nas.put("/data/file", b"hello")
    nfs = lab.proxy(export("/data", link, cache=cache)).mount()
    file = nfs.find("file")
    reads = [(0, 4096, b"hello"), (0, 5, b"hello"), (5, 1, b""), (9, 1, b"")]
    for offset, count, data in reads * 2:
        result = nfs.ok(p.READ, handle=file, offset=offset, count=count)
        assert (result.data, result.count, result.eof) == (data, len(data), True), (offset, count)


@pytest.mark.parametrize("cache", ["yes", "no"])
def test_a_read_of_no_bytes_never_reaches_the_nas(lab, nas, link, cache):
    nas.put("/data/file", b"hello")
    nfs = lab.proxy(export("/data", link, cache=cache)).mount()
    file = nfs.find("file")
    for offset in 0, 4, 5, 9:
        result = nfs.ok(p.READ, handle=file, offset=offset, count=0)
        assert (result.data, result.count, result.eof) == (b"", 0, offset >= 5), offset
    assert nfs.call(p.READ, handle=nfs.root, count=0).status == p.Status.ISDIR
    assert {call.args.count for call in link.seen(p.READ)} == {1}


@pytest.mark.parametrize("size", [1, 3, 4096, 16384, 16385, MIB - 1, MIB])
def test_data_of_any_size_beyond_4_gib(nas, nfs, rng, size):
    file, offset, data = nfs.create("file"), 2**32 + 1, rng.randbytes(size)
    nfs.write(file, offset, data)
    assert nas.path("/data/file").stat().st_size == offset + size
    assert nfs.ok(p.READ, handle=file, offset=offset, count=MIB).data == data


def test_a_read_of_4_gib_gets_a_short_answer(nas, nfs, rng):
    content = rng.randbytes(3 * MIB)
    nas.put("/data/file", content)
    result = nfs.ok(p.READ, handle=nfs.find("file"), count=2**32 - 1)
    assert result.data and content.startswith(result.data) and not result.eof


def test_read_only_lets_no_change_through(lab, nas, link):
    make_tree(nas, "/data/tree")
    before = contents(nas.path("/data"))
    nfs = lab.proxy(export("/data", link, read_only="yes")).mount()
    for procedure, status, args in (change.values for change in CHANGES):
        if status == "OK" and procedure != p.COMMIT:
            assert call_in(nfs, "tree", procedure, args).status == Status.ROFS, procedure
            assert link.count(procedure) == 0
    assert contents(nas.path("/data")) == before
    assert nfs.read(nfs.find("tree/file")) == b"hello, world"
    assert nfs.ok(p.ACCESS, handle=nfs.root, access=p.MAY_ALL).access == p.MAY_READ | p.MAY_LOOKUP
