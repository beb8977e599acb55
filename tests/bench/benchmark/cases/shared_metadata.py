"""The cases of shared metadata, on memcached nodes whose memory is a tenth of the dataset."""

from .. import shared_metadata
from ..figures import Figure, at_most
from .common import Case
from .memcached import PARTS, tier_case

HOSTS = 8


def costs(reader: str, key: str) -> tuple[Figure, ...]:
    return (
        Figure(f"{reader}, calls a file", f"{key}.calls_per_file", at_most(0.05), summary=max),
        Figure("  bytes from the NAS, %", f"{key}.nas_percent", at_most(2), summary=max),
    )


def new_host_case(name: str, how: str, fill: shared_metadata.Filler) -> Case:
    return tier_case(
        name,
        f"new hosts read shuffled files of 110 KB that {how}",
        shared_metadata.new_hosts(PARTS, fill),
        *costs("by name", "by_name"),
        *costs("listed first", "listing"),
        Figure("as a user, the first host", "first_user.calls_per_file"),
        *costs("the next", "user"),
    )


CASES = (
    new_host_case("new-host-warmed", "warm --cluster has loaded", shared_metadata.by_warming),
    new_host_case("new-host-read", "other hosts have read", shared_metadata.by_reading),
    tier_case(
        "new-hosts-together",
        f"{HOSTS} new hosts read the same files at once, and the tier has only their data",
        shared_metadata.together(HOSTS, PARTS),
        Figure("one host, calls a file", "one.calls_per_file"),
        Figure(f"{HOSTS} hosts", "all.calls_per_file"),
        Figure("  x one host", "times_one", at_most(1.3), summary=max),
    ),
)
