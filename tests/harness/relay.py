"""A TCP relay that is one server address of a NAS.

It passes calls to a node, logs them, and holds, drops or changes them as its rules say.
"""

import contextlib
import functools
import socket
import ssl
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from . import network, rpc, sockets, tls_terminator
from .protocol import MOUNT_PORT, NFS_PORT, PORTMAP_PORT
from .rules import Match, Message, Rule, Rules, matches
from .wait import wait_until

# Ports to listen on, and the node's port that each leads to.
USUAL_PORTS = {port: port for port in (PORTMAP_PORT, NFS_PORT, MOUNT_PORT)}


class Node(Protocol):
    """An NFS server, such as a Ganesha."""

    def connect(self, port: int, link: str = "") -> socket.socket:
        """Opens a connection to it for the relay whose address is `link`."""


@dataclass(frozen=True)
class Peer:
    """A connection that the relay accepted."""

    address: str
    port: int
    server_port: int
    time: float


@dataclass(frozen=True)
class LoggedCall:
    call: rpc.Call
    peer: Peer
    time: float


class Relay:
    def __init__(self, address: str, node: Node, ports: dict[int, int] = USUAL_PORTS) -> None:
        self.address = address
        self.node = node  # if a test changes it, new connections go to the new node
        self.calls = Rules()
        self.replies = Rules()
        self.log: list[LoggedCall] = []  # every call, before any rule is applied to it
        self.peers: list[Peer] = []
        self.errors: list[Exception] = []  # from the relay's threads; the lab raises them
        self.hangs_up = False  # whether it closes each new connection at once
        self.admits: Callable[[socket.socket, Peer], bool] = lambda sock, peer: True
        self.tls: ssl.SSLContext | None = None  # with it, new NFS connections must ask for TLS
        self.edit_starttls_reply: Callable[
            [socket.socket, bytes], bytes
        ] = lambda sock, reply: reply
        self.clients: list[object] = []  # the certificate of each TLS connection, or None
        self.closed_clients: list[object] = []  # the same, once an alert or the relay ends it
        self._ports = ports
        self._listeners: list[tuple[socket.socket, threading.Thread]] = []
        self._sockets: dict[socket.socket, Peer] = {}
        network.add_address(address)
        self.listen()

    def __str__(self) -> str:
        return self.address

    def seen(self, match: Match = None) -> list[rpc.Call]:
        return [seen.call for seen in list(self.log) if matches(match, seen.call)]

    def count(self, match: Match = None) -> int:
        return len(self.seen(match))

    def times(self, match: Match = None) -> list[float]:
        """Returns when the calls came, by time.monotonic()."""
        return [seen.time for seen in list(self.log) if matches(match, seen.call)]

    def go_silent(self) -> Rule:
        """Accepts connections and reads calls, but answers none until the rule is lifted."""
        return self.calls.hold()

    def cut(self) -> None:
        """Drops all packets, as a dead switch does."""
        network.cut(self.address)

    def uncut(self) -> None:
        network.uncut(self.address)

    def hang_up(self, chosen: Callable[[Peer], bool] = lambda peer: True) -> list[socket.socket]:
        """Begins to reset the chosen connections that are open now, and returns them."""
        closing = [sock for sock, peer in self._sockets.copy().items() if chosen(peer)]
        for sock in closing:
            self._sockets.pop(sock, None)
            sockets.abort(sock)
        return closing

    def reset(self, chosen: Callable[[Peer], bool] = lambda peer: True) -> None:
        """Like hang_up(), but waits until they are closed."""
        closing = self.hang_up(chosen)
        wait_until(lambda: all(sock.fileno() < 0 for sock in closing), "the relay to hang up")

    def refuse(self) -> None:
        """Resets all connections, and refuses new ones until listen()."""
        while self._listeners:
            listener, thread = self._listeners.pop()
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()
            listener.close()
        self.reset()

    def listen(self) -> None:
        for port in self._ports:
            family = sockets.family_of(self.address)
            listener = socket.create_server((self.address, port), family=family, backlog=256)
            thread = self._spawn(functools.partial(self._accept, listener, port))
            self._listeners.append((listener, thread))

    def _spawn(self, work: Callable[[], None]) -> threading.Thread:
        def run() -> None:
            try:
                work()
            except (EOFError, OSError):
                pass  # Every connection and listener ends with one of these.
            except Exception as error:
                self.errors.append(error)

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        return thread

    def _accept(self, listener: socket.socket, port: int) -> None:
        while True:
            front, source = listener.accept()
            peer = Peer(source[0], source[1], port, time.monotonic())
            self.peers.append(peer)
            self._sockets[front] = peer
            self._spawn(functools.partial(self._serve, front, peer))

    def _serve(self, front: socket.socket, peer: Peer) -> None:
        with contextlib.ExitStack() as stack:
            stack.enter_context(front)
            stack.callback(sockets.abort, front)
            if self.hangs_up or not self.admits(front, peer):
                return
            sockets.without_delay(front)
            if self.tls and self._ports[peer.server_port] == NFS_PORT:
                front = stack.enter_context(self._decrypted(front, self.tls))
            port = self._ports[peer.server_port]
            back = stack.enter_context(self.node.connect(port, self.address))
            stack.callback(sockets.abort, back)
            pair = _ConnectionPair(self, peer, front, back)
            self._spawn(pair.pass_replies)
            pair.pass_calls()

    def _decrypted(self, front: socket.socket, context: ssl.SSLContext) -> socket.socket:
        front.sendall(self.edit_starttls_reply(front, tls_terminator.read_starttls_probe(front)))
        secure = tls_terminator.handshake(front, context)
        client = secure.getpeercert()
        self.clients.append(client)
        near, far = socket.socketpair()

        def pump() -> None:
            with secure, far:
                try:
                    tls_terminator.pump(secure, far)
                except EOFError:
                    self.closed_clients.append(client)

        self._spawn(pump)
        return near


class RelayGroup:
    """Links with one set of rules, for when it does not matter which of them a call takes."""

    def __init__(self, links: list[Relay]) -> None:
        self.links = links
        self.calls = Rules()
        self.replies = Rules()
        for link in links:
            link.calls, link.replies = self.calls, self.replies

    def __str__(self) -> str:
        return ", ".join(map(str, self.links))

    def seen(self, match: Match = None) -> list[rpc.Call]:
        """Returns the calls of all links, in the order of their arrival."""
        log = sorted((seen for link in self.links for seen in list(link.log)), key=lambda s: s.time)
        return [seen.call for seen in log if matches(match, seen.call)]

    def count(self, match: Match = None) -> int:
        return len(self.seen(match))

    def times(self, match: Match = None) -> list[float]:
        return sorted(when for link in self.links for when in link.times(match))

    def link_that_carried(self, rule: Rule) -> Relay:
        """Waits for the rule to match a message, and returns the link on which it did."""
        rule.wait()
        (link,) = (link for link in self.links if link.seen(lambda call: call is rule.matched[0]))
        return link


class _ConnectionPair:
    """A connection from the daemon, joined to one to the node. A thread reads each."""

    def __init__(self, relay: Relay, peer: Peer, front: socket.socket, back: socket.socket) -> None:
        self._relay = relay
        self._peer = peer
        self._front = front
        self._back = back
        self._to_front = _sender(front)
        self._to_back = _sender(back)
        self._in_flight: dict[int, rpc.Call] = {}

    def pass_calls(self) -> None:
        with self._front.makefile("rb") as stream:
            while True:
                data = rpc.read_record(stream)
                call = rpc.Call.unpack(data)
                self._in_flight[call.xid] = call
                self._relay.log.append(LoggedCall(call, self._peer, time.monotonic()))
                message = Message(call, data, self._to_back, self._to_front, self._hang_up)
                self._relay.calls.forward(message)

    def pass_replies(self) -> None:
        try:
            with self._back.makefile("rb") as stream:
                while True:
                    data = rpc.read_record(stream)
                    call = self._in_flight[rpc.xid_of(data)]
                    reply = Message(
                        call, data, self._to_front, self._to_back, self._hang_up, is_reply=True
                    )
                    self._relay.replies.forward(reply)
        finally:
            self._hang_up()

    def _hang_up(self) -> None:
        sockets.abort(self._front)


def _sender(sock: socket.socket) -> Callable[[bytes], None]:
    """Returns a send function that any thread may call, even after the connection has closed."""
    lock = threading.Lock()

    def send(data: bytes) -> None:
        with lock, contextlib.suppress(OSError):
            sock.sendall(data)

    return send
