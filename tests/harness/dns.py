"""A DNS server (RFC 1035, over UDP) that imitates the address pools of clustered NASes.

    server = lab.enter_context(dns.serving())
    server.set("nas.test", [link.address for link in links], dns.ROTATE)
"""

import collections
import contextlib
import ipaddress
import random
import socketserver
import struct
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

# What one answer holds: every address, the next one in turn, or one at random.
ALL, ROTATE, RANDOM = "all", "rotate", "random"

_HEADER = struct.Struct("!6H")
_RESPONSE, _AUTHORITATIVE, _RECURSION = 0x8000, 0x0400, 0x0180
_SERVER_FAILURE, _NO_SUCH_NAME = 2, 3
_IP_VERSIONS = {1: 4, 28: 6}  # by record type: A and AAAA
_CLASS_IN = 1
_POINTER_TO_QUESTION = 0xC000 | _HEADER.size


class _Name:
    def __init__(self, addresses: Iterable[object], order: str, ttl: int, cached: float) -> None:
        self.ttl = ttl
        self._addresses = [ipaddress.ip_address(str(address)) for address in addresses]
        self._order = order
        self._cached = cached
        self._random = random.Random(0)
        self._turns: collections.Counter[int] = collections.Counter()
        self._cache: dict[int, tuple[float, list[bytes]]] = {}

    def answer(self, version: int) -> list[bytes]:
        expiry, answer = self._cache.get(version, (0.0, []))
        if time.monotonic() >= expiry:
            answer = self._choose(version)
            self._cache[version] = time.monotonic() + self._cached, answer
        return answer

    def _choose(self, version: int) -> list[bytes]:
        pool = [address.packed for address in self._addresses if address.version == version]
        if self._order == ALL or not pool:
            return pool
        if self._order == RANDOM:
            return [self._random.choice(pool)]
        self._turns[version] += 1
        return [pool[(self._turns[version] - 1) % len(pool)]]


class DnsServer:
    """Listens on port 53 in this thread's network namespace. It forwards no query."""

    def __init__(self, address: str = "127.0.0.1") -> None:
        self.queries: collections.Counter[str] = collections.Counter()  # of any type, by name
        self.failing = False  # answers every query with SERVFAIL
        self._names: dict[str, _Name] = {}
        reply = self._reply

        class Handler(socketserver.DatagramRequestHandler):
            def handle(self) -> None:
                self.wfile.write(reply(self.rfile.read()))

        self._server = socketserver.UDPServer((address, 53), Handler)
        self._thread = threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True)
        self._thread.start()

    def set(
        self,
        name: str,
        addresses: Iterable[object],
        order: str = ALL,
        *,
        ttl: int = 0,
        cached: float = 0,
    ) -> None:
        """Adds or replaces a name. RANDOM gives the same sequence in every run.

        `cached` repeats each answer for that many seconds, as a caching resolver in between does.
        """
        self._names[name.lower()] = _Name(addresses, order, ttl, cached)

    def remove(self, name: str) -> None:
        del self._names[name.lower()]

    def close(self) -> None:
        self._server.shutdown()
        self._thread.join()
        self._server.server_close()

    def _reply(self, query: bytes) -> bytes:
        name, kind, question = _parse_question(query)
        self.queries[name] += 1
        flags, records = _RESPONSE | _AUTHORITATIVE | _RECURSION, []
        if self.failing:
            flags |= _SERVER_FAILURE
        elif (entry := self._names.get(name)) is None:
            flags |= _NO_SUCH_NAME
        elif kind in _IP_VERSIONS:
            start = struct.pack("!HHHI", _POINTER_TO_QUESTION, kind, _CLASS_IN, entry.ttl)
            for packed in entry.answer(_IP_VERSIONS[kind]):
                records.append(start + struct.pack("!H", len(packed)) + packed)
        header = _HEADER.pack(_HEADER.unpack_from(query)[0], flags, 1, len(records), 0, 0)
        return header + question + b"".join(records)


def _parse_question(query: bytes) -> tuple[str, int, bytes]:
    """Returns the name, the record type and the bytes of the whole question."""
    labels, at = [], _HEADER.size
    while length := query[at]:
        labels.append(query[at + 1 : at + 1 + length].decode())
        at += 1 + length
    (kind,) = struct.unpack_from("!H", query, at + 1)
    return ".".join(labels).lower(), kind, query[_HEADER.size : at + 5]


@contextlib.contextmanager
def serving() -> Iterator[DnsServer]:
    """Runs a server on loopback. Programs that start in the block ask it after /etc/hosts.

    It needs namespaces.isolate(), whose own resolv.conf names loopback.
    """
    switch = Path("/run/nsswitch.conf")
    assert Path("/etc/resolv.conf").samefile("/run/resolv.conf"), "this thread is not isolated"
    before = switch.read_text()
    with contextlib.closing(DnsServer()) as server:
        switch.write_text(before.replace("hosts: files", "hosts: files dns"))
        try:
            yield server
        finally:
            switch.write_text(before)
