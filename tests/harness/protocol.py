"""The procedures of NFSv3 and MOUNT v3 (RFC 1813), NFSACL, NLM and GETPORT (RFC 1833)."""

from dataclasses import dataclass, field
from enum import IntEnum

from .xdr import BOOL, OPAQUE, STRING, U32, U64, VOID
from .xdr import Array, Chain, Fixed, Maybe, Opaque, Struct, Trailing, Type, Union, Unsigned

PORTMAP_PROGRAM, NFS_PROGRAM, MOUNT_PROGRAM, ACL_PROGRAM = 100000, 100003, 100005, 100227
FILE_PROGRAMS = (NFS_PROGRAM, ACL_PROGRAM)
NLM_PROGRAM = 100021
PORTMAP_PORT, NFS_PORT, MOUNT_PORT, NLM_PORT = 111, 2049, 20048, 20049

UNSTABLE, DATA_SYNC, FILE_SYNC = range(3)
UNCHECKED, GUARDED, EXCLUSIVE = range(3)
REGULAR, DIRECTORY, BLOCK_DEVICE, CHARACTER_DEVICE, SYMBOLIC_LINK, SOCKET, FIFO = range(1, 8)
SERVER_TIME, CLIENT_TIME = 1, 2
MAY_READ, MAY_LOOKUP, MAY_MODIFY, MAY_EXTEND, MAY_DELETE, MAY_EXECUTE = (1 << n for n in range(6))
MAY_ALL = 0x3F
ACCESS_ACL, DEFAULT_ACL, BOTH_ACLS = 0x3, 0xC, 0xF
ACL_OWNER, ACL_USER, ACL_OWNING_GROUP, ACL_GROUP, ACL_MASK, ACL_OTHER = (1 << n for n in range(6))


class Status(IntEnum):
    """nfsstat3. The values of mountstat3 are among these."""

    OK = 0
    PERM = 1
    NOENT = 2
    IO = 5
    NXIO = 6
    ACCES = 13
    EXIST = 17
    XDEV = 18
    NODEV = 19
    NOTDIR = 20
    ISDIR = 21
    INVAL = 22
    FBIG = 27
    NOSPC = 28
    ROFS = 30
    MLINK = 31
    NAMETOOLONG = 63
    NOTEMPTY = 66
    DQUOT = 69
    STALE = 70
    REMOTE = 71
    BADHANDLE = 10001
    NOT_SYNC = 10002
    BAD_COOKIE = 10003
    NOTSUPP = 10004
    TOOSMALL = 10005
    SERVERFAULT = 10006
    BADTYPE = 10007
    JUKEBOX = 10008


@dataclass(frozen=True)
class Procedure:
    name: str = field(compare=False)
    program: int = field(repr=False)
    version: int = field(repr=False)
    number: int = field(repr=False)
    arguments: Type = field(default=VOID, compare=False, repr=False)
    result: Type = field(default=VOID, compare=False, repr=False)


# Every field that holds a file handle has one of these names.
HANDLE_FIELDS = ("handle", "dir", "to_dir")

_HANDLE = Opaque(64)
_VERIFIER = Fixed(8)
_TIME = Struct(seconds=U32, nanoseconds=U32)
_DEVICE = Struct(major=U32, minor=U32)
_ATTRS = Struct(
    type=U32,
    mode=U32,
    nlink=U32,
    uid=U32,
    gid=U32,
    size=U64,
    used=U64,
    rdev=_DEVICE,
    fsid=U64,
    fileid=U64,
    atime=_TIME,
    mtime=_TIME,
    ctime=_TIME,
)
_POST_OP = Maybe(_ATTRS)
_WCC = Struct(before=Maybe(Struct(size=U64, mtime=_TIME, ctime=_TIME)), after=_POST_OP)
_SET_TIME = Union("how", U32, {CLIENT_TIME: Struct(time=_TIME)})
_SET = Struct(
    mode=Maybe(U32),
    uid=Maybe(U32),
    gid=Maybe(U32),
    size=Maybe(U64),
    atime=_SET_TIME,
    mtime=_SET_TIME,
)
_HOW = Union("mode", U32, {EXCLUSIVE: Struct(verifier=_VERIFIER)}, Struct(attrs=_SET))
_NODE = Union(
    "type",
    U32,
    dict.fromkeys([BLOCK_DEVICE, CHARACTER_DEVICE], Struct(attrs=_SET, device=_DEVICE))
    | dict.fromkeys([SOCKET, FIFO], Struct(attrs=_SET)),
)
_ENTRY = Struct(fileid=U64, name=STRING, cookie=U64)
_ENTRY_PLUS = Struct(fileid=U64, name=STRING, cookie=U64, attrs=_POST_OP, handle=Maybe(_HANDLE))


def _result(ok: Struct, failed: Struct = VOID) -> Union:
    return Union("status", Unsigned(4, Status), {Status.OK: ok}, failed)


def _query(**fields: Type) -> Union:
    """A result that starts with the object's attributes, whatever the status."""
    return _result(Struct(attrs=_POST_OP, **fields), Struct(attrs=_POST_OP))


def _change(**fields: Type) -> Union:
    """A result that starts with the object's state before and after, whatever the status."""
    return _result(Struct(wcc=_WCC, **fields), Struct(wcc=_WCC))


_OBJECT = Struct(handle=_HANDLE)
_NAME = Struct(dir=_HANDLE, name=STRING)
_RANGE = Struct(handle=_HANDLE, offset=U64, count=U32)
_MADE = _result(Struct(handle=Maybe(_HANDLE), attrs=_POST_OP, wcc=_WCC), Struct(wcc=_WCC))
_RENAMED = Struct(wcc=_WCC, to_wcc=_WCC)
_LINKED = Struct(attrs=_POST_OP, wcc=_WCC)

PROCEDURES: dict[tuple[int, int, int], Procedure] = {}


def _declare(procedure: Procedure) -> Procedure:
    PROCEDURES[procedure.program, procedure.version, procedure.number] = procedure
    return procedure


def _nfs(number: int, name: str, arguments: Type, result: Type) -> Procedure:
    return _declare(Procedure(name, NFS_PROGRAM, 3, number, arguments, result))


def _acl(number: int, name: str, arguments: Type, result: Type) -> Procedure:
    return _declare(Procedure(name, ACL_PROGRAM, 3, number, arguments, result))


def _mount(number: int, name: str, arguments: Type, result: Type) -> Procedure:
    return _declare(Procedure(name, MOUNT_PROGRAM, 3, number, arguments, result))


NULL = _nfs(0, "NULL", VOID, VOID)
GETATTR = _nfs(1, "GETATTR", _OBJECT, _result(Struct(attrs=_ATTRS)))
SETATTR = _nfs(2, "SETATTR", Struct(handle=_HANDLE, attrs=_SET, guard=Maybe(_TIME)), _change())
LOOKUP = _nfs(
    3,
    "LOOKUP",
    _NAME,
    _result(Struct(handle=_HANDLE, attrs=_POST_OP, dir_attrs=_POST_OP), Struct(dir_attrs=_POST_OP)),
)
ACCESS = _nfs(4, "ACCESS", Struct(handle=_HANDLE, access=U32), _query(access=U32))
READLINK = _nfs(5, "READLINK", _OBJECT, _query(target=STRING))
READ = _nfs(6, "READ", _RANGE, _query(count=U32, eof=BOOL, data=OPAQUE))
WRITE = _nfs(
    7,
    "WRITE",
    Struct(handle=_HANDLE, offset=U64, count=U32, stable=U32, data=OPAQUE),
    _change(count=U32, committed=U32, verifier=_VERIFIER),
)
CREATE = _nfs(8, "CREATE", Struct(dir=_HANDLE, name=STRING, how=_HOW), _MADE)
MKDIR = _nfs(9, "MKDIR", Struct(dir=_HANDLE, name=STRING, attrs=_SET), _MADE)
SYMLINK = _nfs(10, "SYMLINK", Struct(dir=_HANDLE, name=STRING, attrs=_SET, target=STRING), _MADE)
MKNOD = _nfs(11, "MKNOD", Struct(dir=_HANDLE, name=STRING, what=_NODE), _MADE)
REMOVE = _nfs(12, "REMOVE", _NAME, _change())
RMDIR = _nfs(13, "RMDIR", _NAME, _change())
RENAME = _nfs(
    14,
    "RENAME",
    Struct(dir=_HANDLE, name=STRING, to_dir=_HANDLE, to_name=STRING),
    _result(_RENAMED, _RENAMED),
)
LINK = _nfs(15, "LINK", Struct(handle=_HANDLE, dir=_HANDLE, name=STRING), _result(_LINKED, _LINKED))
READDIR = _nfs(
    16,
    "READDIR",
    Struct(dir=_HANDLE, cookie=U64, verifier=_VERIFIER, maxcount=U32),
    _query(verifier=_VERIFIER, entries=Chain(_ENTRY), eof=BOOL),
)
READDIRPLUS = _nfs(
    17,
    "READDIRPLUS",
    Struct(dir=_HANDLE, cookie=U64, verifier=_VERIFIER, dircount=U32, maxcount=U32),
    _query(verifier=_VERIFIER, entries=Chain(_ENTRY_PLUS), eof=BOOL),
)
FSSTAT = _nfs(
    18,
    "FSSTAT",
    _OBJECT,
    _query(tbytes=U64, fbytes=U64, abytes=U64, tfiles=U64, ffiles=U64, afiles=U64, invarsec=U32),
)
FSINFO = _nfs(
    19,
    "FSINFO",
    _OBJECT,
    _query(
        **dict.fromkeys(["rtmax", "rtpref", "rtmult", "wtmax", "wtpref", "wtmult", "dtpref"], U32),
        maxfilesize=U64,
        time_delta=_TIME,
        properties=U32,
    ),
)
PATHCONF = _nfs(
    20,
    "PATHCONF",
    _OBJECT,
    _query(
        linkmax=U32,
        name_max=U32,
        no_trunc=BOOL,
        chown_restricted=BOOL,
        case_insensitive=BOOL,
        case_preserving=BOOL,
    ),
)
COMMIT = _nfs(21, "COMMIT", _RANGE, _change(verifier=_VERIFIER))

_ACL = Struct(count=U32, entries=Array(Struct(type=U32, id=U32, permissions=U32)))
_ACL_FAILED = Struct(attrs=Trailing(_ATTRS))

ACL_NULL = _acl(0, "ACL_NULL", VOID, VOID)
GETACL = _acl(
    1,
    "GETACL",
    Struct(handle=_HANDLE, mask=U32),
    _result(Struct(attrs=_POST_OP, mask=U32, access=_ACL, default=_ACL), _ACL_FAILED),
)
SETACL = _acl(
    2,
    "SETACL",
    Struct(handle=_HANDLE, mask=U32, access=_ACL, default=_ACL),
    _result(Struct(attrs=_POST_OP), _ACL_FAILED),
)

MOUNT_NULL = _mount(0, "MOUNT_NULL", VOID, VOID)
MNT = _mount(1, "MNT", Struct(path=STRING), _result(Struct(handle=_HANDLE, flavors=Array(U32))))
DUMP = _mount(2, "DUMP", VOID, Chain(Struct(host=STRING, path=STRING)))
UMNT = _mount(3, "UMNT", Struct(path=STRING), VOID)
UMNTALL = _mount(4, "UMNTALL", VOID, VOID)
EXPORT = _mount(5, "EXPORT", VOID, Chain(Struct(path=STRING, groups=Chain(STRING))))


class LockStatus(IntEnum):
    GRANTED, DENIED, NOLOCKS, BLOCKED, GRACE, DEADLOCK, ROFS, STALE, FBIG, FAILED = range(10)


def _nlm(number: int, name: str, result: Type, **fields: Type) -> Procedure:
    arguments = Struct(cookie=OPAQUE, **fields)
    return _declare(Procedure(f"NLM_{name}", NLM_PROGRAM, 4, number, arguments, result))


_LOCK = Struct(caller=STRING, handle=OPAQUE, owner=OPAQUE, svid=U32, offset=U64, length=U64)
_HOLDER = Struct(exclusive=BOOL, svid=U32, owner=OPAQUE, offset=U64, length=U64)
_LOCKED = Struct(cookie=OPAQUE, status=Unsigned(4, LockStatus))
_TESTED = Union("status", Unsigned(4, LockStatus), {LockStatus.DENIED: _HOLDER})

NLM_NULL = _declare(Procedure("NLM_NULL", NLM_PROGRAM, 4, 0))
NLM_TEST = _nlm(1, "TEST", Struct(cookie=OPAQUE, reply=_TESTED), exclusive=BOOL, lock=_LOCK)
NLM_LOCK = _nlm(2, "LOCK", _LOCKED, block=BOOL, exclusive=BOOL, lock=_LOCK, reclaim=BOOL, state=U32)
NLM_CANCEL = _nlm(3, "CANCEL", _LOCKED, block=BOOL, exclusive=BOOL, lock=_LOCK)
NLM_UNLOCK = _nlm(4, "UNLOCK", _LOCKED, lock=_LOCK)
NLM_GRANTED = _nlm(5, "GRANTED", _LOCKED, exclusive=BOOL, lock=_LOCK)
NLM_GRANTED_MSG = _nlm(10, "GRANTED_MSG", VOID, exclusive=BOOL, lock=_LOCK)

_MAPPING = Struct(program=U32, version=U32, protocol=U32, port=U32)
GETPORT = _declare(Procedure("GETPORT", PORTMAP_PROGRAM, 2, 3, _MAPPING, U32))
