"""The cases of the metadata cache. None reads a file's data."""

from .. import synthetic
from ..datasets import Dataset
from ..figures import Figure, at_least, at_most
from ..metadata import cached, first_listing, life_cycle
from ..routes import DIRECT, PROXY
from ..synthetic import Tree
from .common import BYTES_PER_FILE, P99, UNSHAPED, Case

MANY = Dataset("many", "1", files=10000)

# MANY is new, and a finite ttl trusts a file for no longer than it has been unchanged.
MANY_CONF = {
    "export /data": {"cache": "yes"},
    "rule many": {"path": f"/data/{MANY.name}", "ttl": "forever", "dir_ttl": "forever"},
    "cache": {"metadata_memory": "256M"},
}


def cached_case(work: str) -> Case:
    figures = (
        Figure("calls/s", "operations_per_s"),
        Figure("x direct", "operations_per_s", at_least(10), relative=True),
        P99,
        # A few calls are loadgen's lookups of the directory, which no rule covers.
        Figure("NAS calls meanwhile", "nas_calls", summary=max),
    )
    title = f"cached {work.upper()} of {MANY.files:,} files at random, 64 in flight"
    return Case(work, title, UNSHAPED, MANY, cached(work), figures, (DIRECT, PROXY), MANY_CONF)


LIFE_CYCLE_FIGURES = (
    Figure("RSS a file, bytes", "filled.rss_per_file", at_most(BYTES_PER_FILE), summary=max),
    Figure("  at its peak", "filled.peak_per_file", summary=max),
    Figure("  by the cache's count", "filled.counted_per_file", summary=max),
    Figure("  once reloaded", "reloaded.rss_per_file", at_most(BYTES_PER_FILE), summary=max),
    Figure("pause at rest, ms", "quiet.max_ms", summary=max),
    Figure("  NAS calls meanwhile", "quiet.nas_calls", summary=max),
    Figure("pause growing, ms", "growing.max_ms", at_most(50), summary=max),
    Figure("pause saving, ms", "saving.max_ms", at_most(50), summary=max),
    Figure("  watched for, s", "saving.seconds"),
    Figure("warm, s", "warm_s"),
    Figure("stop, s", "stop_s"),
    Figure("reload, s", "reload_s"),
)


def life_cycle_case(name: str, tree: Tree, slow: bool = False) -> Case:
    port, ttls = str(synthetic.PORT), {"ttl": "1d", "dir_ttl": "1h"}
    conf = {
        "export /data": {"cache": "yes", "port": port, "mount_port": port},
        "rule tree": {"path": synthetic.TREE, **ttls},
        "rule steady": {"path": synthetic.STEADY, **ttls},
        # The limit is ample, so that it is not eviction that meets the target.
        "cache": {"metadata_memory": f"{2 * BYTES_PER_FILE * tree.files // 2**20}M"},
    }
    return Case(
        name,
        f"warm, stop and reload {tree.files:,} synthetic files, {tree.files_each:,} to a directory",
        UNSHAPED[:1],
        None,
        life_cycle(tree),
        LIFE_CYCLE_FIGURES,
        routes=(PROXY,),
        conf=conf,
        rounds=1,
        tree=tree,
        slow=slow,
    )


CASES = (
    Case(
        "listing",
        f"a first listing of {MANY.files:,} files, then LOOKUP and GETATTR of each",
        UNSHAPED,
        MANY,
        first_listing,
        (Figure("NAS calls a file", "nas_calls_per_file", at_most(0.05), summary=max),),
        routes=(DIRECT, PROXY),
        conf=MANY_CONF,
        rounds=1,
    ),
    cached_case("getattr"),
    cached_case("lookup"),
    life_cycle_case("million", Tree(1000, 1000)),
    life_cycle_case("million-flat", Tree(1, 1_000_000)),
    life_cycle_case("ten-million", Tree(10_000, 1000), slow=True),
)
