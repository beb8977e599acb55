"""The client host's own rpcbind, with which the daemon registers."""

import contextlib
import socket
from pathlib import Path

from . import sockets
from .connection import Connection
from .protocol import GETPORT, PORTMAP_PORT, PORTMAP_PROGRAM, Procedure
from .service import Service
from .wait import wait_until
from .xdr import BOOL

_SET = Procedure("SET", PORTMAP_PROGRAM, 2, 1, GETPORT.arguments, BOOL)


class Rpcbind:
    """It listens on port 111 of every address, so relays in the same test must not."""

    def __init__(self) -> None:
        Path("/run/rpcbind").mkdir(exist_ok=True)
        self._service = Service("rpcbind", "-f")
        wait_until(self._connect, "rpcbind to listen")
        wait_until(lambda: self.port_of(PORTMAP_PROGRAM, 2), "rpcbind to answer")

    def _connect(self) -> bool:
        try:
            self._connection = Connection(sockets.connect("127.0.0.1", PORTMAP_PORT))
        except ConnectionRefusedError:
            return False
        return True

    def port_of(self, program: int, version: int = 3, protocol: int = socket.IPPROTO_TCP) -> int:
        """Returns the registered port, or 0 if there is none."""
        return int(
            self._connection.call(GETPORT, program=program, version=version, protocol=protocol)
        )

    def register(
        self,
        program: int,
        port: int,
        version: int = 3,
        protocol: int = socket.IPPROTO_TCP,
        as_root: bool = True,
    ) -> None:
        mapping = {"program": program, "version": version, "protocol": protocol, "port": port}
        sock = sockets.connect("127.0.0.1", PORTMAP_PORT, reserved=as_root)
        with contextlib.closing(Connection(sock)) as connection:
            assert connection.call(_SET, **mapping), "rpcbind refused the registration"

    def close(self) -> None:
        self._connection.close()
        self._service.kill()
        for leftover in ("rpcbind.sock", "rpcbind.lock"):
            Path("/run", leftover).unlink(missing_ok=True)
