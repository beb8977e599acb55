"""Named sets of relay rules, each of which imitates one kind of NAS.

doc/nas/ says which values come from a vendor's documents. The others are no claims about a product.
They are spread over the profiles so that each trait that NFSv3 allows is met in several mixes.
"""

from dataclasses import dataclass

from . import nas_quirks
from . import protocol as p
from .blocks import KIB, MIB
from .connection_limit import ConnectionLimit
from .relay import RelayGroup
from .rules import Rule

MICROSECOND, MILLISECOND = 10**3, 10**6  # in nanoseconds


@dataclass(frozen=True)
class Profile:
    server: str  # the real one behind the relays, where there is a choice: "nfsd" or "ganesha"
    transfer_size: int = MIB
    listing_size: int = MIB
    excess: str = "cut"  # as for limit_transfers()
    handle_size: int | None = None
    without_attributes: tuple[p.Procedure, ...] = ()
    cookie_verifiers: bool = False
    tick: int = 1  # of the files' times, in nanoseconds
    connections: int | None = None
    closes_oldest: bool = False  # as for ConnectionLimit
    dns_pool: bool = False  # its name gives one address for each query; the test serves the name

    def apply(self, links: RelayGroup) -> Rule:
        """Adds the rules. Returns the one that matches calls which are too large."""
        sizes = self.transfer_size, self.transfer_size, self.listing_size
        too_large = nas_quirks.limit_transfers(links, *sizes, self.excess)
        if self.cookie_verifiers:
            nas_quirks.check_cookie_verifiers(links)
        if self.tick > 1:
            nas_quirks.coarsen_times(links, self.tick)
        if self.handle_size:
            nas_quirks.pad_handles(links, self.handle_size)
        if self.without_attributes:
            nas_quirks.omit_attributes(links, *self.without_attributes)
        if self.connections:
            ConnectionLimit(links.links, self.connections, self.closes_oldest)
        return too_large


PROFILES = {
    "ontap": Profile(
        "nfsd",
        transfer_size=64 * KIB,
        listing_size=64 * KIB,
        excess="close",
        handle_size=48,
        tick=MICROSECOND,
        dns_pool=True,
    ),
    "vast": Profile("nfsd", handle_size=64, without_attributes=(p.READ, p.ACCESS), dns_pool=True),
    "powerscale": Profile(
        "nfsd",
        listing_size=128 * KIB,
        handle_size=56,
        cookie_verifiers=True,
        tick=100 * MILLISECOND,
        dns_pool=True,
    ),
    "truenas": Profile(
        "nfsd",
        transfer_size=128 * KIB,
        listing_size=128 * KIB,
        excess="refuse",
        handle_size=32,
        cookie_verifiers=True,
    ),
    "nfsd": Profile("nfsd", connections=220, closes_oldest=True),
    "reexport": Profile(
        "nfsd",
        handle_size=52,
        without_attributes=nas_quirks.WITH_OPTIONAL_ATTRIBUTES,
        connections=220,
        closes_oldest=True,
    ),
    "ganesha": Profile("ganesha", listing_size=16 * KIB, cookie_verifiers=True, connections=1024),
}
