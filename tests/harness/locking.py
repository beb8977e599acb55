"""An NLM client that sends the calls of the kernel's client, and a fake of the kernel's lockd."""

import contextlib
import itertools
import socket
import threading
from typing import Any

from . import protocol as p
from . import rpc, sockets
from .connection import Connection, Pending
from .namespaces import run
from .rpcbind import Rpcbind

LOCK_PORT = 395  # the daemon's lock_port

# Port 111 is left out, because the client host's own rpcbind listens there.
LINK_PORTS = {port: port for port in (p.NFS_PORT, p.MOUNT_PORT, p.NLM_PORT)}
EXPORT_PORTS = {"port": p.NFS_PORT, "mount_port": p.MOUNT_PORT, "lock_port": p.NLM_PORT}

_svids = itertools.count(1)


class Owner:
    """One process's locks on one file. A length of 0 means up to the end of the file."""

    def __init__(
        self, connection: Connection, handle: bytes, who: rpc.Credential = rpc.ROOT
    ) -> None:
        self.connection = connection
        self.handle = handle
        self.svid = next(_svids)
        self.who = who

    def start(
        self, procedure: p.Procedure, offset: int = 0, length: int = 0, **args: Any
    ) -> Pending:
        owner = {"caller": "test", "owner": b"%d@test" % self.svid, "svid": self.svid}
        lock = {**owner, "handle": self.handle, "offset": offset, "length": length}
        return self.connection.start(procedure, who=self.who, cookie=b"1234", lock=lock, **args)

    def _call(self, procedure: p.Procedure, offset: int, length: int, **args: Any) -> str:
        result = self.start(procedure, offset, length, **args).result()
        assert result.cookie == b"1234"
        return str(result.status.name)

    def lock(
        self, offset: int = 0, length: int = 0, shared: bool = False, wait: bool = False
    ) -> str:
        return self._call(p.NLM_LOCK, offset, length, exclusive=not shared, block=wait, state=3)

    def unlock(self, offset: int = 0, length: int = 0) -> str:
        return self._call(p.NLM_UNLOCK, offset, length)

    def cancel(self, offset: int = 0, length: int = 0) -> str:
        return self._call(p.NLM_CANCEL, offset, length, exclusive=True, block=True)

    def test(self, offset: int = 0, length: int = 0, shared: bool = False) -> Any:
        return self.start(p.NLM_TEST, offset, length, exclusive=not shared).result().reply

    def finds_free(self, offset: int = 0, length: int = 0, shared: bool = False) -> bool:
        return bool(self.test(offset, length, shared).status == p.LockStatus.GRANTED)


class Lockd:
    """Registers with rpcbind as Linux's lockd does, and records NLM_GRANTED callbacks."""

    def __init__(self, rpcbind: Rpcbind) -> None:
        self.granted: list[Any] = []  # the lock of each callback
        self.answer = p.LockStatus.GRANTED
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.datagrams = socket.socket(type=socket.SOCK_DGRAM)
        self.datagrams.bind(("", 0))
        self._rpcbind = rpcbind
        self.register()
        threading.Thread(target=self._accept, daemon=True).start()

    def register(self) -> None:
        for version in (3, 4):
            run("rpcinfo", "-d", str(p.NLM_PROGRAM), str(version))
            self._rpcbind.register(p.NLM_PROGRAM, self.port, version)
            port = self.datagrams.getsockname()[1]
            self._rpcbind.register(p.NLM_PROGRAM, port, version, socket.IPPROTO_UDP)

    def has_granted(self, owner: Owner) -> bool:
        return any((lock.svid, lock.handle) == (owner.svid, owner.handle) for lock in self.granted)

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                sock, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[sock], daemon=True).start()

    def _serve(self, sock: socket.socket) -> None:
        with contextlib.suppress(EOFError, OSError), sock, sock.makefile("rb") as stream:
            while call := rpc.Call.unpack(rpc.read_record(stream)):
                result = p.NLM_GRANTED.result.pack({"status": self.answer})
                self.granted.append(call.args.lock)
                sock.sendall(rpc.record(rpc.pack_reply(call.xid, result)))

    def close(self) -> None:
        sockets.abort(self._listener)
        self._listener.close()
        self.datagrams.close()
