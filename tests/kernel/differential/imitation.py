"""Puts relays in front of the NAS, which make it behave like another kind for all hosts."""

import contextlib
import socket

from harness import dns, sockets
from harness.namespaces import NetworkNamespace
from harness.nas_profiles import Profile
from harness.process import output_of
from harness.relay import Relay, RelayGroup

POOL_NAME = "nas.test"
_SOURCE = "198.19.0.1"  # of the relays' connections; the exports admit it


class Imitation:
    """The relays take the NAS's addresses in `front`. The real server must run in `network`."""

    def __init__(self, profile: Profile, front: NetworkNamespace, addresses: list[str]) -> None:
        self.profile = profile
        self.network = NetworkNamespace()
        self._front, self._addresses = front, addresses
        self._relays: list[Relay] = []
        self._services = contextlib.ExitStack()
        with self.network.entered():
            output_of(["ip", "address", "add", f"{_SOURCE}/32", "dev", "lo"])

    def serve_name(self, host: NetworkNamespace, addresses: list[str]) -> None:
        """Makes POOL_NAME give `host` one of the addresses for each query."""
        with host.entered():
            self._services.enter_context(dns.serving()).set(POOL_NAME, addresses, dns.ROTATE)

    def connect(self, port: int, link: str = "") -> socket.socket:
        with self.network.entered():
            sock = socket.socket()
        try:
            sockets.bind_reserved(sock, _SOURCE)
            sock.connect((_SOURCE, port))
        except OSError:
            sock.close()
            raise
        return sockets.without_delay(sock)

    def begin_round(self) -> None:
        """A relay keeps every call that it has seen, so each round gets new ones."""
        for relay in self._relays:
            relay.refuse()
        with self._front.entered():
            self._relays = [Relay(address, self) for address in self._addresses]
        self._too_large = self.profile.apply(RelayGroup(self._relays))

    def complaint(self) -> str | None:
        """Describes a call that was too large, even if that did no harm, or a relay's failure."""
        for relay in self._relays:
            if relay.errors:
                raise ExceptionGroup(f"the relay on {relay} failed", relay.errors)
        for call in self._too_large.matched:
            counts = {name: value for name, value in vars(call.args).items() if "count" in name}
            return f"{call.procedure.name} with {counts}"
        return None
