"""The client side of one RPC connection, with any number of calls in flight."""

import contextlib
import itertools
import socket
import struct
import threading
from collections import defaultdict, deque
from concurrent.futures import Future
from typing import Any

from . import rpc, sockets
from .protocol import Procedure
from .wait import WAIT_TIMEOUT, wait_until

_xids = itertools.count(0x7E570000)


class Closed(Exception):
    """The connection ended before the reply came."""


class Pending:
    """A call whose reply may not have come yet."""

    def __init__(self, call: rpc.Call) -> None:
        self.call = call
        self.reply: Future[bytes] = Future()

    @property
    def done(self) -> bool:
        return self.reply.done()

    def body(self) -> bytes:
        try:
            return rpc.reply_body(self.reply.result(WAIT_TIMEOUT))
        except TimeoutError:
            raise TimeoutError(f"no reply to {self.call.procedure.name}") from None

    def result(self) -> Any:
        return self.call.procedure.result.unpack(self.body())

    def outcome(self) -> str:
        """Returns the name of the NFS status or of the RPC error, or "closed"."""
        try:
            return str(self.result().status.name)
        except rpc.RpcError as error:
            return error.name
        except Closed:
            return "closed"


class Connection:
    def __init__(self, sock: socket.socket) -> None:
        self.socket = sock
        self.closed = False
        self.unexpected_replies: list[bytes] = []  # replies that no call was waiting for
        self._is_stream = sock.type == socket.SOCK_STREAM
        self._lock = threading.Lock()
        self._waiting: defaultdict[int, deque[Pending]] = defaultdict(deque)
        # settimeout() would also time out the reader thread of an idle connection.
        sock.setsockopt(
            socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", int(WAIT_TIMEOUT), 0)
        )
        self._reader = threading.Thread(target=self._read_replies, daemon=True)
        self._reader.start()

    def prepare(
        self,
        procedure: Procedure,
        *,
        who: rpc.Credential = rpc.ROOT,
        xid: int | None = None,
        body: bytes | None = None,
        rpc_version: int = 2,
        **args: Any,
    ) -> Pending:
        """Registers a call so that its reply is matched. The caller sends the bytes."""
        xid = next(_xids) if xid is None else xid
        body = procedure.arguments.pack(args) if body is None else body
        pending = Pending(rpc.Call(xid, procedure, who, body, rpc_version))
        with self._lock:
            if self.closed:
                raise Closed
            self._waiting[xid].append(pending)
        return pending

    def start(self, procedure: Procedure, **args: Any) -> Pending:
        pending = self.prepare(procedure, **args)
        message = pending.call.pack()
        self.send(rpc.record(message) if self._is_stream else message)
        return pending

    def repeat(self, call: rpc.Call) -> Pending:
        """Retransmits a call with the same XID, as a client does after a timeout."""
        return self.start(call.procedure, who=call.credential, xid=call.xid, body=call.body)

    def call(self, procedure: Procedure, **args: Any) -> Any:
        return self.start(procedure, **args).result()

    def send(self, data: bytes) -> None:
        """Sends raw bytes. If the peer has hung up, the calls in flight raise Closed."""
        with contextlib.suppress(ConnectionError):
            self.socket.sendall(data)

    def wait_closed(self) -> None:
        wait_until(lambda: self.closed, "the peer to close the connection")

    def close(self) -> None:
        sockets.abort(self.socket)
        self._reader.join()
        self.socket.close()

    def _read_replies(self) -> None:
        with contextlib.suppress(EOFError, OSError), self.socket.makefile("rb") as stream:
            while reply := rpc.read_record(stream) if self._is_stream else self.socket.recv(65536):
                self._deliver(reply)
        with self._lock:
            self.closed = True
            for pending in itertools.chain(*self._waiting.values()):
                pending.reply.set_exception(Closed(pending.call.procedure.name))

    def _deliver(self, reply: bytes) -> None:
        with self._lock:
            if waiting := self._waiting[rpc.xid_of(reply)]:
                waiting.popleft().reply.set_result(reply)
            else:
                self.unexpected_replies.append(reply)
