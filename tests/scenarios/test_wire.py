"""tshark, which shares no code with the daemon or the harness, decodes the daemon's packets."""

import contextlib

from harness import nas_quirks, rpc, sockets
from harness import protocol as p
from harness.acls import acl
from harness.caching import FOREVER, no_nas_calls
from harness.conf import export
from harness.connection import Connection
from harness.locking import EXPORT_PORTS, LINK_PORTS, LOCK_PORT, Lockd, Owner
from harness.wait import wait_until

LOCALHOST = "127.0.0.1"
CONTENT = bytes(range(251)) * 401  # more than a packet, and in need of padding
MODE = {"mode": 0o640}

# Handles are given as paths.
QUERIES = [
    (p.GETATTR, dict(handle="file")),
    (p.LOOKUP, dict(dir=".", name="file")),
    (p.ACCESS, dict(handle="file", access=p.MAY_READ)),
    (p.READLINK, dict(handle="link")),
    (p.READ, dict(handle="file", count=1 << 17)),
    (p.READDIR, dict(dir=".", maxcount=4096)),
    (p.READDIRPLUS, dict(dir=".", dircount=4096, maxcount=4096)),
    (p.FSINFO, dict(handle=".")),
    (p.PATHCONF, dict(handle=".")),
    (p.GETACL, dict(handle=".", mask=p.BOTH_ACLS)),
]
NEVER_CACHED = [
    (p.FSSTAT, dict(handle=".")),
    (p.SETATTR, dict(handle="file", attrs=MODE | {"atime": {"how": p.CLIENT_TIME}})),
    (p.WRITE, dict(handle="file", count=len(CONTENT), data=CONTENT)),
    (p.COMMIT, dict(handle="file")),
    (p.CREATE, dict(dir=".", name="a", how={"mode": p.GUARDED, "attrs": MODE})),
    (p.CREATE, dict(dir=".", name="bb", how={"mode": p.EXCLUSIVE, "verifier": b"12345678"})),
    (p.MKDIR, dict(dir=".", name="ccc", attrs=MODE)),
    (p.SYMLINK, dict(dir=".", name="dddd", target="t/" * 2047, attrs=MODE)),
    (p.MKNOD, dict(dir=".", name="fifo", what={"type": p.FIFO, "attrs": MODE})),
    (p.LINK, dict(handle="file", dir=".", name="twin")),
    (p.RENAME, dict(dir=".", name="a", to_dir="ccc", to_name="moved")),
    (p.REMOVE, dict(dir="ccc", name="moved")),
    (p.RMDIR, dict(dir=".", name="ccc")),
    (p.SETACL, dict(handle=".", mask=0x5, access=acl(), default=acl())),
]


def of_programs(*programs):
    return {procedure for procedure in p.PROCEDURES.values() if procedure.program in programs}


def missing(decoding, procedures, *server):
    return sorted(each.name for each in procedures if not decoding.exchanged(each, *server))


def outcomes(nfs, calls, find):
    """Makes the calls with the handles that `find` returns, and groups them by outcome."""
    found = {}
    for procedure, args in calls:
        handles = {key: find(path) for key, path in args.items() if key in p.HANDLE_FIELDS}
        found.setdefault(nfs.start(procedure, **args | handles).outcome(), []).append(procedure)
    return found


def use_every_file_procedure(lab, link, proxy, path, cached):
    nfs = proxy.mount(path).inside("sets")
    handles = {name: nfs.find(name) for name in (".", "file", "link")}
    assert list(outcomes(nfs, QUERIES * 2, handles.get)) == ["OK"]
    if cached:
        with no_nas_calls(link):
            assert list(outcomes(nfs, QUERIES, handles.get)) == ["OK"]
    assert list(outcomes(nfs, NEVER_CACHED, nfs.find)) == ["OK"]

    gone = nfs.create("gone")
    nfs.ok(p.REMOVE, dir=nfs.root, name="gone")
    for handle in (gone, b"of no export"):  # refused by the NAS, and by the daemon
        assert list(outcomes(nfs, QUERIES + NEVER_CACHED, lambda _: handle)) == ["STALE"]


def test_nfs_mount_and_nfsacl(lab, link, capture):
    nas_quirks.age_files(link)
    for path in "/data", "/more":
        lab.nas.put(f"{path}/sets/file", CONTENT)
        lab.nas.path(f"{path}/sets/link").symlink_to("file")
    proxy = lab.proxy(export("/data", link), export("/more", link, cache="no"), FOREVER)
    use_every_file_procedure(lab, link, proxy, "/data", cached=True)
    use_every_file_procedure(lab, link, proxy, "/more", cached=False)
    stream = proxy.connect()
    for connection in (stream, proxy.connect(udp=True)):
        assert connection.start(p.MNT, path="/data/sets").outcome() == "OK"
        assert connection.start(p.MNT, path="/absent").outcome() == "NOENT"
        assert connection.call(p.DUMP) and connection.call(p.EXPORT)
        connection.call(p.UMNT, path="/data/sets")
        connection.call(p.UMNTALL)
    for null in (p.NULL, p.MOUNT_NULL, p.ACL_NULL):
        stream.call(null)
    assert stream.start(p.Procedure("NULL", p.NFS_PROGRAM, 4, 0)).outcome() == "PROG_MISMATCH"
    assert proxy.connect(reserved=False).start(p.FSSTAT).outcome() == "AUTH_TOOWEAK"
    wait_until(lambda: link.count(p.NULL) > 2, "an export's second probe")

    decoding = capture.decode()
    assert decoding.malformed == []
    assert (
        missing(decoding, of_programs(*p.FILE_PROGRAMS, p.MOUNT_PROGRAM), LOCALHOST, proxy.port)
        == []
    )
    sent = of_programs(*p.FILE_PROGRAMS) - {p.ACL_NULL} | {p.MNT, p.GETPORT}
    assert missing(decoding, sent, link.address) == []


def test_nlm(lab, nas, capture):
    nas.put("/data/file")
    lockd = lab.enter_context(contextlib.closing(Lockd(lab.rpcbind())))
    link = lab.link(ports=LINK_PORTS)
    proxy = lab.proxy(export("/data", link, **EXPORT_PORTS), locks="nas", lock_port=LOCK_PORT)
    ours, theirs = (
        lab.enter_context(contextlib.closing(Connection(sock)))
        for sock in (sockets.connect(LOCALHOST, LOCK_PORT), nas.connect(p.NLM_PORT, "another host"))
    )
    here, there = Owner(ours, proxy.mount().find("file")), Owner(theirs, lab.direct().find("file"))
    ours.call(p.NLM_NULL)
    assert here.finds_free() and there.lock() == "GRANTED" and not here.finds_free()
    assert (here.lock(), here.lock(wait=True), here.cancel()) == ("DENIED", "BLOCKED", "GRANTED")
    assert (here.lock(wait=True), there.unlock()) == ("BLOCKED", "GRANTED")
    wait_until(lambda: lockd.has_granted(here), "the callback")
    assert here.unlock() == "GRANTED"
    unknown_file = Owner(ours, b"of no export")
    assert unknown_file.lock() == "STALE"
    assert unknown_file.start(p.NLM_GRANTED).outcome() == "DENIED"
    unknown_file.start(p.NLM_GRANTED_MSG).result()

    decoding = capture.decode()
    assert decoding.malformed == []
    assert missing(decoding, of_programs(p.NLM_PROGRAM), LOCALHOST, LOCK_PORT) == []
    assert missing(decoding, [p.NLM_NULL, p.NLM_TEST, p.NLM_LOCK, p.NLM_UNLOCK], link.address) == []
    assert missing(decoding, [p.NLM_GRANTED], LOCALHOST, lockd.port) == []


def test_the_check_notices_what_is_short_long_or_unanswered(capture, link, proxy, nfs):
    link.replies.mangle(lambda reply: rpc.record(reply[:-4]), p.FSSTAT, times=1)
    link.replies.mangle(lambda reply: rpc.record(reply + bytes(4)), p.PATHCONF, times=1)
    nfs.ok(p.FSSTAT, handle=nfs.root)
    nfs.ok(p.PATHCONF, handle=nfs.root)
    held = link.calls.hold(p.FSINFO)
    unanswered = nfs.start(p.FSINFO, handle=nfs.root)
    held.wait()

    decoding = capture.decode()
    held.lift()
    unanswered.result()
    short, long = decoding.malformed
    assert short.startswith(f"{link}: V3 FSSTAT Reply") and "Malformed" in short
    assert long.startswith(f"{link}: V3 PATHCONF Reply")
    assert missing(decoding, [p.FSSTAT, p.FSINFO, p.READ], LOCALHOST, proxy.port) == [
        "FSINFO",
        "READ",
    ]
