"""RPC records in every kind of fragmentation, and malformed calls."""

import pytest

from harness import protocol as p
from harness import rpc
from harness.client import succeeded
from harness.conf import export
from harness.protocol import Procedure, Status
from harness.xdr import OPAQUE, U32, U64


def test_a_write_in_three_fragments(nas, nfs, rng):
    data = rng.randbytes(100_000)
    write = nfs.connection.prepare(p.WRITE, handle=nfs.create("file"), count=len(data), data=data)
    nfs.connection.send(rpc.record(write.call.pack(), fragment_size=40_001))
    assert succeeded(write).count == len(data)
    assert nas.path("/data/file").read_bytes() == data


def test_empty_fragments(nfs):
    getattr_ = nfs.connection.prepare(p.GETATTR, handle=nfs.root)
    message = getattr_.call.pack()
    nfs.connection.send(U32.pack(0) + U32.pack(len(message)) + message + rpc.record(b""))
    assert getattr_.outcome() == "OK"


def test_two_calls_in_one_segment(nfs):
    first = nfs.connection.prepare(p.GETATTR, handle=nfs.root)
    second = nfs.connection.prepare(p.LOOKUP, dir=nfs.root, name="absent")
    nfs.connection.send(rpc.record(first.call.pack()) + rpc.record(second.call.pack()))
    assert (first.outcome(), second.outcome()) == ("OK", "NOENT")


def test_a_call_a_byte_at_a_time(lab, link):
    proxy = lab.proxy(export("/data", link), threads=1)
    nfs, other = proxy.mount(), proxy.connect()
    getattr_ = nfs.connection.prepare(p.GETATTR, handle=nfs.root)
    for byte in rpc.record(getattr_.call.pack(), fragment_size=30):
        nfs.connection.send(bytes([byte]))
        other.call(p.NULL)  # the event loop has run, so the daemon has read this byte alone
    assert getattr_.outcome() == "OK"


@pytest.mark.parametrize("size, fragment", [(100, 4), (100_000, 40_000), (1 << 20, 65_536)])
def test_a_read_reply_in_fragments(nas, link, nfs, rng, size, fragment):
    content = rng.randbytes(size)
    nas.put("/data/file", content)
    link.replies.fragment(fragment, p.READ)
    assert nfs.read(nfs.find("file")) == content
    assert link.count(p.READ) == 1


@pytest.mark.parametrize("last", [rpc.LAST_FRAGMENT, 0])
def test_a_record_that_claims_2_gib(proxy, nfs, last):
    bad = proxy.connect()
    bad.send(U32.pack(last | 2**31 - 1))
    bad.wait_closed()
    assert nfs.attrs(nfs.root)


def test_fragments_without_end(proxy, nfs):
    bad = proxy.connect()
    bad.send((U32.pack(65536) + bytes(65536)) * 64)
    bad.wait_closed()
    assert nfs.attrs(nfs.root)


@pytest.mark.parametrize("length", [100, 2**31 - 1, 2**31, 2**32 - 1])
def test_a_length_that_runs_past_the_record(proxy, nfs, length):
    handle, overlong = OPAQUE.pack(nfs.root), U32.pack(length) + b"abcd"
    bodies = {
        p.GETATTR: overlong,
        p.LOOKUP: handle + overlong,
        p.WRITE: handle + U64.pack(0) + U32.pack(length) + U32.pack(p.UNSTABLE) + overlong,
        p.MNT: overlong,
    }
    for procedure, body in bodies.items():
        assert proxy.connect().start(procedure, body=body).outcome() in ("GARBAGE_ARGS", "closed")
    assert nfs.attrs(nfs.root)


def test_arguments_cut_short_at_any_point(proxy, link, nfs):
    args = {"dir": nfs.root, "name": "link", "attrs": {"mode": 0o777}, "target": "somewhere"}
    body = p.SYMLINK.arguments.pack(args)
    for size in range(0, len(body), 4):
        pending = proxy.connect().start(p.SYMLINK, body=body[:size])
        assert pending.outcome() in ("GARBAGE_ARGS", "closed"), size
    assert link.count(p.SYMLINK) == 0


def test_a_handle_of_65_bytes(nfs):
    pending = nfs.start(p.GETATTR, handle=nfs.root.ljust(65, b"x"))
    assert pending.outcome() in ("GARBAGE_ARGS", "BADHANDLE", "closed")


def test_a_write_whose_count_exceeds_its_data(nas, nfs):
    pending = nfs.start(p.WRITE, handle=nfs.create("file"), count=4096, data=b"four")
    assert pending.outcome() in ("GARBAGE_ARGS", "INVAL")
    assert nas.path("/data/file").read_bytes() == b""


@pytest.mark.parametrize(
    "program, version, number, error",
    [
        (123456, 3, 0, "PROG_UNAVAIL"),
        (p.NFS_PROGRAM, 2, 0, "PROG_MISMATCH"),
        (p.NFS_PROGRAM, 4, 1, "PROG_MISMATCH"),
        (p.ACL_PROGRAM, 2, 0, "PROG_MISMATCH"),
        (p.MOUNT_PROGRAM, 4, 0, "PROG_MISMATCH"),
        (p.NFS_PROGRAM, 3, 22, "PROC_UNAVAIL"),
        (p.NFS_PROGRAM, 3, 2**32 - 1, "PROC_UNAVAIL"),
        (p.ACL_PROGRAM, 3, 3, "PROC_UNAVAIL"),
        (p.MOUNT_PROGRAM, 3, 6, "PROC_UNAVAIL"),
    ],
)
def test_an_unknown_program_version_or_procedure(nfs, program, version, number, error):
    with pytest.raises(rpc.RpcError, match=error) as caught:
        nfs.call(Procedure("unknown", program, version, number))
    if error == "PROG_MISMATCH":
        assert caught.value.detail == U32.pack(3) + U32.pack(3)
    assert nfs.attrs(nfs.root)


def test_a_probe_for_localio_is_refused_quietly(proxy, link, nfs, rng):
    """A Linux client that got a yes from this host's nfsd would read and write past the daemon.

    It sends these calls on a mount's connection: NULL with no credential, and UUID_IS_LOCAL if
    that succeeds.
    """
    null = Procedure("LOCALIO NULL", 400122, 1, 0)
    uuid_is_local = Procedure("UUID_IS_LOCAL", 400122, 1, 1)
    proxy.wait_for_log("is up")
    log, warnings = proxy.log, proxy.status()["warnings"]
    for _ in range(3):
        assert nfs.connection.start(null, who=rpc.ANONYMOUS).outcome() == "PROG_UNAVAIL"
        assert nfs.start(uuid_is_local, body=rng.randbytes(16)).outcome() == "PROG_UNAVAIL"
        assert nfs.attrs(nfs.root)
    assert link.count(null) == link.count(uuid_is_local) == 0
    assert proxy.status()["warnings"] == warnings
    proxy.stop()
    assert proxy.log == log + "nfsplusd: stopping\n"


def test_an_unknown_rpc_version(proxy, nfs):
    pending = proxy.connect().start(p.GETATTR, handle=nfs.root, rpc_version=3)
    assert pending.outcome() in ("RPC_MISMATCH", "closed")


@pytest.mark.parametrize(
    "credential",
    [
        pytest.param(rpc.Credential(6, bytes(20)), id="RPCSEC_GSS"),
        pytest.param(rpc.Credential(999), id="unknown flavor"),
        pytest.param(rpc.Credential(rpc.AUTH_SYS, rpc.ROOT.body[:-8]), id="cut short"),
        pytest.param(rpc.user(0, 0, list(range(17))), id="17 groups"),
        pytest.param(rpc.user(0, 0, machine="m" * 256), id="machine name of 256"),
        pytest.param(rpc.Credential(rpc.AUTH_SYS, bytes(404)), id="404 bytes"),
    ],
)
def test_a_credential_that_cannot_be_used(proxy, link, nfs, credential):
    pending = proxy.connect().start(p.FSSTAT, handle=nfs.root, who=credential)
    assert pending.outcome().startswith(("AUTH_", "closed"))
    assert link.count(p.FSSTAT) == 0
    assert nfs.attrs(nfs.root)


def test_noise_harms_no_other_connection(proxy, nfs, rng):
    for size in range(100):
        bad = proxy.connect()
        bad.send(rpc.record(rng.randbytes(size)))
        assert nfs.call(p.GETATTR, handle=nfs.root).status == Status.OK
        bad.close()
    assert nfs.attrs(nfs.root)
