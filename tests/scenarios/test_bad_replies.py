"""A malformed reply from the NAS causes a retry or an error, never a crash or a wrong byte."""

import pytest

from harness import nas_quirks
from harness import protocol as p
from harness import rpc
from harness.conf import export
from harness.protocol import Status
from harness.xdr import OPAQUE, U32

CONTENT = b"0123456789abcdef"
TAIL = len(OPAQUE.pack(CONTENT))
ERRORS = (Status.IO, Status.SERVERFAULT)


def claim(length):
    return lambda reply: rpc.record(reply[:-TAIL] + U32.pack(length) + CONTENT)


MANGLES = {
    "an XID alone": lambda reply: rpc.record(reply[:4]),
    "half a header": lambda reply: rpc.record(reply[:14]),
    "no result": lambda reply: rpc.record(reply[:24]),
    "half the attributes": lambda reply: rpc.record(reply[:72]),
    "half the data": lambda reply: rpc.record(reply[:-8]),
    "data of 1000 bytes claimed": claim(1000),
    "data of 2 GiB claimed": claim(2**31 - 1),
    "data of a negative length": claim(2**32 - 4),
    "a verifier of a negative length": lambda r: rpc.record(
        r[:16] + U32.pack(2**32 - 4) + r[20:]
    ),
    "a record of 2 GiB": lambda reply: U32.pack(2**32 - 1) + reply,
    "a call": lambda reply: rpc.record(reply[:4] + U32.pack(0) + reply[8:]),
    "SYSTEM_ERR": lambda reply: rpc.record(rpc.pack_reply(rpc.xid_of(reply), b"", "SYSTEM_ERR")),
    "an empty record first": lambda reply: rpc.record(b"") + rpc.record(reply),
    "an unknown XID first": lambda r: rpc.record(bytes([r[0] ^ 0x80]) + r[1:]) + rpc.record(r),
    "the reply twice": lambda reply: rpc.record(reply) * 2,
}


def result_unless_error(pending):
    try:
        result = pending.result()
    except rpc.RpcError:
        return None
    return None if result.status in ERRORS else result


@pytest.fixture
def file(nas, nfs):
    nas.put("/data/file", CONTENT)
    return nfs.find("file")


@pytest.mark.parametrize("how", MANGLES)
def test_a_mangled_read_reply(link, nfs, file, how):
    rule = link.replies.mangle(MANGLES[how], p.READ, times=1)
    if result := result_unless_error(nfs.start(p.READ, handle=file, count=4096)):
        assert result.data == CONTENT
    assert rule.matched
    assert nfs.read(file) == CONTENT


def test_more_data_than_was_asked_for(link, nfs, file):
    link.calls.alter(lambda args: setattr(args, "count", 16), p.READ, times=1)
    if result := result_unless_error(nfs.start(p.READ, handle=file, count=4)):
        assert (result.count, result.data) == (4, CONTENT[:4])
    assert nfs.read(file) == CONTENT


def test_a_count_beyond_the_data(link, nfs, file):
    link.replies.alter(lambda result: setattr(result, "count", 4096), p.READ, times=1)
    if result := result_unless_error(nfs.start(p.READ, handle=file, count=4096)):
        assert (result.count, result.data) == (len(CONTENT), CONTENT)
    assert nfs.read(file) == CONTENT


@pytest.mark.parametrize("size", [0, 65, 4000])
def test_a_handle_of_an_impossible_size(link, nfs, file, size):
    link.replies.alter(lambda result: setattr(result, "handle", bytes(size)), p.LOOKUP, times=1)
    if result := result_unless_error(nfs.start(p.LOOKUP, dir=nfs.root, name="file")):
        assert result.handle == file
    assert nfs.find("file") == file


def test_a_listing_far_longer_than_maxcount(link, nfs, file):
    def lengthen(page):
        page.entries = [{"fileid": n, "name": "n", "cookie": n} for n in range(1, 25_000)]

    link.replies.alter(lengthen, p.READDIRPLUS, times=1)
    pending = nfs.start(p.READDIRPLUS, dir=nfs.root, dircount=4096, maxcount=4096)
    if result_unless_error(pending):
        assert len(pending.body()) - 4 <= 4096
    assert nfs.names(nfs.root) == ["file"]


def test_replies_without_attributes_pass_as_they_are(link, nfs, file):
    link.replies.alter(lambda result: setattr(result, "attrs", None), p.READ)
    link.replies.alter(lambda result: vars(result).update(handle=None, attrs=None), p.MKDIR)
    assert nfs.read(file) == CONTENT
    assert nfs.ok(p.MKDIR, dir=nfs.root, name="directory").handle is None


@pytest.mark.parametrize("status", [Status.NOSPC, Status.DQUOT, Status.STALE, Status.IO])
def test_an_error_of_the_nas_reaches_the_caller(link, nfs, file, status):
    nas_quirks.fail(link, p.WRITE, status)
    assert nfs.start_write(file, 0, b"x").result().status == status


@pytest.mark.parametrize("procedure", [p.GETPORT, p.MNT, p.GETATTR], ids=lambda each: each.name)
def test_a_link_comes_up_after_a_mangled_reply_during_setup(lab, link, procedure):
    rule = link.replies.mangle(lambda reply: rpc.record(reply[:-4]), procedure, times=1)
    nfs = lab.proxy(export("/data", link)).mount()
    assert rule.matched
    assert nfs.attrs(nfs.root).type == p.DIRECTORY
