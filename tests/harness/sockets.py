"""Opens sockets from reserved ports, and aborts them."""

import contextlib
import errno
import itertools
import socket
import struct

# Above the daemons' listening ports, and below the ports that they connect from.
_RESERVED_PORTS = range(400, 665)
_next_port = itertools.cycle(_RESERVED_PORTS)


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def connect(address: str, port: int, reserved: bool = True, udp: bool = False) -> socket.socket:
    sock = socket.socket(family_of(address), socket.SOCK_DGRAM if udp else socket.SOCK_STREAM)
    try:
        if reserved:
            bind_reserved(sock)
        sock.connect((address, port))
    except OSError:
        sock.close()
        raise
    return sock if udp else without_delay(sock)


def bind_reserved(sock: socket.socket, address: str = "") -> None:
    for port in itertools.islice(_next_port, len(_RESERVED_PORTS)):
        try:
            return sock.bind((address, port))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
    raise OSError(errno.EADDRINUSE, "no reserved port is free")


def without_delay(sock: socket.socket) -> socket.socket:
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return sock


def abort(sock: socket.socket) -> None:
    """Wakes the thread that reads the socket, and makes its close() send a reset."""
    with contextlib.suppress(OSError):
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        sock.shutdown(socket.SHUT_RD)
