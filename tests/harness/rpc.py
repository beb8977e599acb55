"""ONC RPC messages, credentials and record marking (RFC 5531)."""

import struct
from dataclasses import dataclass
from functools import cached_property
from io import BufferedIOBase
from typing import Any

from .protocol import PROCEDURES, Procedure
from .xdr import OPAQUE, STRING, U32, Array, Fields, Reader, Struct, XdrError

LAST_FRAGMENT = 1 << 31
AUTH_NONE, AUTH_SYS, AUTH_KRB5 = 0, 1, 390003

_CALL, _REPLY = 0, 1
_ACCEPT_ERRORS = ("", "PROG_UNAVAIL", "PROG_MISMATCH", "PROC_UNAVAIL", "GARBAGE_ARGS", "SYSTEM_ERR")
_AUTH_ERRORS = ("OK", "BADCRED", "REJECTEDCRED", "BADVERF", "REJECTEDVERF", "TOOWEAK")

_AUTH = Struct(flavor=U32, body=OPAQUE)
_AUTH_SYS = Struct(stamp=U32, machine=STRING, uid=U32, gid=U32, groups=Array(U32))
_NO_AUTH = _AUTH.pack(None)
# XID, direction, RPC version, program, version, procedure and the credential's flavor.
_CALL_HEADER = struct.Struct(">7I")
# XID, direction, MSG_ACCEPTED, an empty verifier and accept_stat.
_ACCEPTED_HEADER = struct.Struct(">2I12xI")
_SUCCESS = _ACCEPTED_HEADER.pack(0, _REPLY, 0)[4:]  # without the XID


@dataclass(frozen=True)
class Credential:
    flavor: int
    body: bytes = b""

    @property
    def user(self) -> Fields:
        """Returns the machine, uid, gid and groups of an AUTH_SYS credential."""
        fields: Fields = _AUTH_SYS.unpack(self.body)
        del fields.stamp  # it is arbitrary, and does not identify the caller
        return fields


def user(uid: int, gid: int, groups: list[int] | None = None, machine: str = "test") -> Credential:
    fields = Fields(machine=machine, uid=uid, gid=gid, groups=groups)
    return Credential(AUTH_SYS, _AUTH_SYS.pack(fields))


ROOT = user(0, 0)
ANONYMOUS = Credential(AUTH_NONE)


class RpcError(Exception):
    """The server did not run the procedure. `name` is RFC 5531's, such as AUTH_TOOWEAK."""

    def __init__(self, name: str, detail: bytes = b"") -> None:
        super().__init__(name)
        self.name = name
        self.detail = detail


@dataclass(frozen=True)
class Call:
    xid: int
    procedure: Procedure
    credential: Credential
    body: bytes
    rpc_version: int = 2

    @cached_property
    def args(self) -> Any:
        return self.procedure.arguments.unpack(self.body)

    def pack(self) -> bytes:
        procedure, credential = self.procedure, self.credential
        key = procedure.program, procedure.version, procedure.number
        header = _CALL_HEADER.pack(self.xid, _CALL, self.rpc_version, *key, credential.flavor)
        return b"".join([header, OPAQUE.pack(credential.body), _NO_AUTH, self.body])

    @staticmethod
    def unpack(message: bytes) -> "Call":
        reader = Reader(message)
        xid, _, _, program, version, number, flavor = reader.integers(_CALL_HEADER)
        credential = Credential(flavor, OPAQUE.read(reader))
        _AUTH.read(reader)  # the verifier
        key = program, version, number
        procedure = PROCEDURES.get(key) or Procedure(str(key), *key)
        return Call(xid, procedure, credential, reader.rest())


def xid_of(message: bytes) -> int:
    return U32.read(Reader(message))


def pack_reply(xid: int, body: bytes, error: str = "") -> bytes:
    return _ACCEPTED_HEADER.pack(xid, _REPLY, _ACCEPT_ERRORS.index(error)) + body


def reply_body(message: bytes) -> bytes:
    """Returns the packed result in a reply. Raises RpcError if it holds none."""
    if message.startswith(_SUCCESS, 4):
        return message[_ACCEPTED_HEADER.size :]
    reader = Reader(message)
    _, direction, denied = (U32.read(reader) for _ in range(3))
    if direction != _REPLY:
        raise XdrError("not a reply")
    if denied:
        if U32.read(reader) == 0:
            raise RpcError("RPC_MISMATCH", reader.rest())
        raise RpcError("AUTH_" + _AUTH_ERRORS[U32.read(reader)])
    _AUTH.read(reader)
    if error := U32.read(reader):
        raise RpcError(_ACCEPT_ERRORS[error], reader.rest())
    return reader.rest()


def record(message: bytes, fragment_size: int | None = None) -> bytes:
    """Adds TCP record marks to a message."""
    if not fragment_size:
        return U32.pack(LAST_FRAGMENT | len(message)) + message
    fragments = []
    for start in range(0, len(message) or 1, fragment_size):
        end = min(start + fragment_size, len(message))
        last = LAST_FRAGMENT if end == len(message) else 0
        fragments += [U32.pack(last | end - start), message[start:end]]
    return b"".join(fragments)


def read_record(stream: BufferedIOBase) -> bytes:
    """Returns the next message. Raises EOFError when the stream ends."""
    fragments = []
    while len(header := stream.read(4)) == 4:
        last, size = divmod(int.from_bytes(header, "big"), LAST_FRAGMENT)
        fragments.append(stream.read(size))
        if len(fragments[-1]) < size:
            break
        if last:
            return b"".join(fragments)
    raise EOFError
