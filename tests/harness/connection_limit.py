"""Makes a group of relays imitate a NAS that allows only so many NFS connections."""

import socket
import threading
from collections.abc import Iterable

from . import sockets
from .protocol import NFS_PORT
from .relay import Peer, Relay


class ConnectionLimit:
    """Counts the relays' NFS connections together, and closes those beyond `limit`.

    Linux's nfsd closes its oldest connection to make room. Ganesha closes the new one.
    """

    def __init__(self, relays: Iterable[Relay], limit: int, closes_oldest: bool) -> None:
        self.limit = limit
        self.closed = 0
        self._closes_oldest = closes_oldest
        self._open: list[socket.socket] = []
        self._lock = threading.Lock()
        for relay in relays:
            relay.admits = self._admits

    def _admits(self, sock: socket.socket, peer: Peer) -> bool:
        if peer.server_port != NFS_PORT:
            return True
        with self._lock:
            self._open = [other for other in self._open if other.fileno() >= 0]
            if len(self._open) >= self.limit:
                self.closed += 1
                if not self._closes_oldest:
                    return False
                sockets.abort(self._open.pop(0))
            self._open.append(sock)
        return True
