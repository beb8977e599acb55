"""What it costs to be as fresh as a direct mount, with the caches at their default settings."""

from .. import blocks, hits
from ..datasets import Dataset
from ..figures import Figure, at_least, at_most
from ..routes import PROXY, proxy_with
from .common import BIG, FOUR, RATE, UNSHAPED, Case
from .limits import CPU_A_CALL

DEFAULTS = {"export /data": {"cache": "yes"}}
FOREVER = proxy_with("forever", {"export /data": {"ttl": "forever", "dir_ttl": "forever"}})

FRESH = Dataset("fresh", "110000", files=2000)


def no_ttl_case(name: str, depth: int) -> Case:
    share = Figure("of ttl = forever", RATE.key, at_least(0.8), True, bases=(FOREVER.name,))
    return Case(
        name,
        f"memory hits at ttl = 0, 1 MiB reads, {depth} in flight",
        UNSHAPED,
        BIG,
        hits.data_hits(BIG, f"--work read --size 1M --depth {depth}"),
        (RATE, share, Figure("checks for each READ", "nas_calls_per_mib"), CPU_A_CALL),
        (FOREVER, PROXY),
        DEFAULTS,
        rounds=5,
        round_trip_ms=1,
    )


CASES = (
    Case(
        "just-written",
        f"{blocks.EPOCHS} epochs over files of 110 KB that were written 5 s before",
        FOUR,
        None,
        blocks.just_written(FRESH, seconds_ago=5),
        (Figure("NAS bytes, x the dataset", "nas_ratio", at_most(1.05), summary=max),),
        (PROXY,),
        DEFAULTS,
    ),
    no_ttl_case("no-ttl-read", 16),
    no_ttl_case("no-ttl-deep", 64),
)
