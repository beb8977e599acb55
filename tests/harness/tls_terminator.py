"""A TLS terminator: the server side of RPC-with-TLS (RFC 9289), for a NAS that lacks it.

Relay uses its functions. It also runs as a program, which writes its CA to DIR/ca.pem:

    python3 -m harness.tls_terminator DIR NAS ADDRESS...

On each address, port 22049 forwards TLS to the NAS's NFS port, and 22048 plain text to its mountd.
"""

import contextlib
import os
import select
import signal
import socket
import ssl
import sys
from pathlib import Path

from . import rpc, sockets
from .authority import Authority, Identity
from .protocol import MOUNT_PORT, NFS_PORT
from .xdr import U32

# The bytes after the XID in the STARTTLS probe and in its reply (RFC 9289, section 4.1).
_PROBE = b"".join(map(U32.pack, (0, 2, 100003, 3, 0, 7, 0, 0, 0)))
_STARTTLS_REPLY = b"".join(map(U32.pack, (1, 0, 0, 8))) + b"STARTTLS" + U32.pack(0)

_CHUNK = 1 << 18
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class PlainText(Exception):
    """The client has sent another call in place of STARTTLS."""


def server_context(
    identity: Identity, clients: Authority | None = None, alpn: str | None = "sunrpc"
) -> ssl.SSLContext:
    """With `clients`, the context requires a client certificate signed by that authority."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(identity.cert, identity.key)
    if alpn:
        context.set_alpn_protocols([alpn])
    context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
    if clients:
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(clients.cert)
    return context


def read_starttls_probe(sock: socket.socket) -> bytes:
    """Reads the STARTTLS probe, and returns the reply that accepts it for the caller to send."""
    with sock.makefile("rb") as stream:
        call = rpc.read_record(stream)
    if call[4:] != _PROBE:
        raise PlainText(rpc.Call.unpack(call))
    return rpc.record(call[:4] + _STARTTLS_REPLY)


def handshake(sock: socket.socket, context: ssl.SSLContext) -> ssl.SSLSocket:
    """Does the TLS handshake on a duplicate of `sock`, which stays open."""
    return context.wrap_socket(sock.dup(), server_side=True, suppress_ragged_eofs=False)


class _Flow:
    """One direction of a connection."""

    def __init__(self, source: socket.socket, sink: socket.socket) -> None:
        self.source, self.sink = source, sink
        self._buffer = memoryview(bytearray(_CHUNK))
        self.pending = self._buffer[:0]

    def _fill(self) -> None:
        """Reads what is available. An error after some bytes is raised again by the next call."""
        size = 0
        try:
            while size < _CHUNK:
                if not (count := self.source.recv_into(self._buffer[size:])):
                    raise EOFError
                size += count
        except (EOFError, OSError):
            if not size:
                raise
        self.pending = self._buffer[:size]

    def advance(self) -> bool:
        """Moves some bytes from source to sink, and returns whether it made progress."""
        try:
            if not self.pending:
                self._fill()
            sent = self.sink.send(self.pending)
            self.pending = self.pending[sent:]
        except _WOULD_BLOCK:
            return False
        return True


def pump(one: socket.socket, other: socket.socket) -> None:
    """Passes bytes both ways, on one thread as ssl requires. An orderly end raises EOFError."""
    flows = _Flow(one, other), _Flow(other, one)
    one.setblocking(False)
    other.setblocking(False)
    while True:
        if not any([flow.advance() for flow in flows]):
            sources = [flow.source for flow in flows if not flow.pending]
            select.select(sources, [flow.sink for flow in flows if flow.pending], [])


def _serve(front: socket.socket, nas: str, port: int, context: ssl.SSLContext | None) -> None:
    with contextlib.suppress(EOFError, OSError), contextlib.ExitStack() as stack:
        stack.enter_context(sockets.without_delay(front))
        if context:
            front.sendall(read_starttls_probe(front))
            front = stack.enter_context(handshake(front, context))
        pump(front, stack.enter_context(sockets.connect(nas, port)))


def main(directory: str, nas: str, *addresses: str) -> None:
    identity = Authority(Path(directory)).issue(",".join(f"IP:{address}" for address in addresses))
    routes = {22049: (NFS_PORT, server_context(identity)), 22048: (MOUNT_PORT, None)}
    listeners = [socket.create_server((address, port)) for address in addresses for port in routes]
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    print("listening", flush=True)
    while True:
        for listener in select.select(listeners, [], [])[0]:
            arguments = listener.accept()[0], nas, *routes[listener.getsockname()[1]]
            # Fork, because threads would contend for the interpreter lock.
            if os.fork() == 0:
                return _serve(*arguments)
            arguments[0].close()


if __name__ == "__main__":
    main(*sys.argv[1:])
