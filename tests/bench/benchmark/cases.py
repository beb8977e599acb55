"""What is measured, and the targets. To add a case, add a row to CASES."""

from dataclasses import dataclass, field

from . import synthetic
from .drivers import Driver, idle, load, removals
from .figures import Figure, Target, at_least, at_most, under
from .lab import Dataset, Links
from .metadata import cached, first_listing, life_cycle
from .outage import CUT_SECONDS, WATCH_SECONDS, outage
from .routes import DIRECT, FAILOVER_ROUTES, PROXY, ROUTES, Conf, Route
from .synthetic import Tree


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    links: Links
    dataset: Dataset | None  # made before the first run
    drive: Driver
    figures: tuple[Figure, ...]
    routes: tuple[Route, ...] = ROUTES
    conf: Conf = field(default_factory=dict)  # on top of the proxy's usual conf file
    rounds: int | None = None  # if it differs from the benchmark's default
    tree: Tree | None = None  # for the synthetic NAS to serve
    slow: bool = False  # it runs only if it is named


FOUR: Links = (400,) * 4
EIGHT: Links = (80,) * 8
UNEVEN = (400, 400, 400, 40)
SLOW: Links = (200,) * 4
UNSHAPED: Links = (None,) * 4

BIG = Dataset("big", "256M")
SMALL = Dataset("small", "110000", files=2000)
MANY = Dataset("many", "1", files=10000)

RATE = Figure("MB/s", "mb_per_s")
# On uneven links, a short run's RATE mostly shows the wait for the slow link's last replies.
STEADY_RATE = Figure("MB/s, steady", "steady_mb_per_s")
P99 = Figure("p99, ms", "p99_ms")


def speedup(target: Target) -> Figure:
    return Figure("x direct", "mb_per_s", target, relative=True)


def cpu(target: Target | None = None) -> Figure:
    return Figure("CPU-s per GB", "cpu_s_per_gb", target)


def share_of_links(links: tuple[int, ...], target: Target) -> Figure:
    """Headers take part of a link's rate. The direct route shows how much, on the first link."""
    scale = 100 * links[0] / sum(links)
    return Figure("% of the links' sum", STEADY_RATE.key, target, relative=True, scale=scale)


FLOOD_BUFFERS_MIB = 64
FLOOD_CONF = {"proxy": {"buffers": f"{FLOOD_BUFFERS_MIB}M"}}
FLOOD = f"--size 1M --depth {8 * FLOOD_BUFFERS_MIB} --connections 8 --warm-up 0"
FLOOD_FIGURES = (
    Figure(
        "peak RSS, MB", "peak_rss_mb", under(FLOOD_BUFFERS_MIB * 2**20 / 1e6 + 50), summary=max
    ),
    RATE,
    Figure("JUKEBOX replies", "jukeboxes", summary=max),
)

OUTAGE_FIGURES = (
    Figure("busy links before", "busy_links", summary=min),
    Figure("reconnections", "reconnects", summary=max),
)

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
        # A few are loadgen's own way to the folder, which no rule covers.
        Figure("NAS calls meanwhile", "nas_calls", summary=max),
    )
    title = f"cached {work.upper()} of {MANY.files:,} files at random, 64 in flight"
    return Case(work, title, UNSHAPED, MANY, cached(work), figures, (DIRECT, PROXY), MANY_CONF)


BYTES_A_FILE = 300
LIFE_CYCLE_FIGURES = (
    Figure("RSS a file, bytes", "filled.rss_per_file", at_most(BYTES_A_FILE), summary=max),
    Figure("  at its peak", "filled.peak_per_file", summary=max),
    Figure("  by the cache's count", "filled.counted_per_file", summary=max),
    Figure("  once reloaded", "reloaded.rss_per_file", at_most(BYTES_A_FILE), summary=max),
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
        # Ample, or it would be the limit that met the target.
        "cache": {"metadata_memory": f"{2 * BYTES_A_FILE * tree.files // 2**20}M"},
    }
    return Case(
        name,
        f"warm, stop and reload {tree.files:,} synthetic files, {tree.files_each:,} to a folder",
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


# Reads are verified wherever the links are the limit, so that it does not change the result.
CASES = (
    Case(
        "read",
        "1 MiB reads",
        FOUR,
        BIG,
        load("--work read --size 1M --depth 16 --verify"),
        (RATE, speedup(at_least(3.8)), P99, cpu()),
    ),
    Case(
        "files",
        "whole files of 110 KB",
        FOUR,
        SMALL,
        load("--work files --depth 16 --verify"),
        (Figure("files/s", "operations_per_s"), speedup(at_least(3.7)), P99, cpu()),
    ),
    Case(
        "write",
        "1 MiB writes to one file, COMMIT included",
        FOUR,
        None,
        load("--work write --file written --size 1M --depth 16"),
        (RATE, speedup(at_least(3.6)), P99, cpu()),
    ),
    Case(
        "random",
        "random 4 KiB reads, 64 in flight",
        EIGHT,
        BIG,
        load("--work random-read --size 4K --depth 64 --verify"),
        (Figure("reads/s", "operations_per_s"), speedup(at_least(6.5)), P99, cpu()),
    ),
    Case(
        "uneven",
        "1 MiB reads, one link at a tenth of the rate",
        UNEVEN,
        BIG,
        load("--work read --size 1M --depth 16 --verify"),
        (STEADY_RATE, share_of_links(UNEVEN, at_least(90)), P99),
    ),
    Case(
        "unshaped",
        "1 MiB reads",
        UNSHAPED,
        BIG,
        load("--work read --size 1M --depth 16"),
        (RATE, speedup(at_least(0.85)), cpu(under(0.6))),
    ),
    Case(
        "beside",
        "200 reads of 4 KiB a second beside 1 MiB reads",
        FOUR,
        BIG,
        load("--work read --size 1M --depth 16 --beside random-read --beside-rate 200 --verify"),
        (
            RATE,
            Figure("small p50, ms", "beside.p50_ms"),
            Figure("small p99, ms", "beside.p99_ms"),
            Figure("small p99, x direct", "beside.p99_ms", relative=True),
        ),
    ),
    Case(
        "remove",
        "REMOVE, one at a time; the proxy looks each name up first",
        UNSHAPED,
        None,
        removals(2000),
        (
            Figure("REMOVEs/s", "operations_per_s"),
            Figure("x direct", "operations_per_s", relative=True),
            P99,
        ),
        routes=(DIRECT, PROXY),
    ),
    Case(
        "cut-read",
        f"1 MiB reads, a busy link silent for {CUT_SECONDS} s, then watched for {WATCH_SECONDS} s",
        FOUR,
        BIG,
        outage("--work read --size 1M --depth 16 --verify", await_return=True),
        (
            Figure("longest read, ms", "max_ms", at_most(300), summary=max),
            Figure("mend to data, s", "return_s", at_most(5), summary=max),
            *OUTAGE_FIGURES,
        ),
        routes=FAILOVER_ROUTES,
        rounds=1,
    ),
    Case(
        "cut-write",
        f"1 MiB writes in order, read back, a busy link silent for {CUT_SECONDS} s",
        FOUR,
        None,
        # Too large to wrap, as a second pass would cover up a lost write.
        outage("--work write --file written --file-size 64G --size 1M --depth 16 --verify"),
        (
            Figure("longest write, ms", "max_ms", at_most(3000), summary=max),
            Figure("longest COMMIT, ms", "max_commit_ms", summary=max),
            Figure("written again", "rewrites", summary=max),
            *OUTAGE_FIGURES,
        ),
        routes=FAILOVER_ROUTES,
        rounds=1,
    ),
    Case(
        "idle",
        "memory with no client",
        FOUR,
        None,
        idle,
        (Figure("RSS, MB", "rss_mb", under(30), summary=max),),
        routes=(PROXY,),
        rounds=1,
    ),
    Case(
        "read-flood",
        f"reads of 8 times buffers = {FLOOD_BUFFERS_MIB}M, over 8 connections",
        SLOW,
        BIG,
        load(f"--work read --verify {FLOOD}"),
        FLOOD_FIGURES,
        routes=(PROXY,),
        conf=FLOOD_CONF,
        rounds=1,
    ),
    Case(
        "write-flood",
        f"writes of 8 times buffers = {FLOOD_BUFFERS_MIB}M, over 8 connections",
        SLOW,
        None,
        load(f"--work write --file written {FLOOD}"),
        FLOOD_FIGURES,
        routes=(PROXY,),
        conf=FLOOD_CONF,
        rounds=1,
    ),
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
