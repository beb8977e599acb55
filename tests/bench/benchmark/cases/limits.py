"""How near the proxy comes to the machine's limits. Links are unshaped."""

from .. import hits, synthetic
from ..datasets import Dataset
from ..drivers import Driver, load, two_workers
from ..figures import Figure, at_least, at_most
from ..routes import CEILING, DIRECT, FIO, HAPROXY, PROXY, Route, no_server, proxy_with
from .blocks import IMAGES, conf
from .common import BIG, RATE, UNSHAPED, Case, cpu, speedup

# The synthetic NAS has this and BIG too, so the ceiling gets the very same calls.
STEADY = Dataset("steady", "110000", files=synthetic.STEADY_FILES, digits=20)

FILES = Figure("files/s", "operations_per_s")
CALLS = Figure("calls/s", "operations_per_s")
CPU_A_CALL = Figure("CPU a call, us", "cpu_us_per_call")

DISK_DEPTH = 16
MEMORY = proxy_with("memory", {"cache": {"block_memory": "1G"}, "rule images": {"tier": "memory"}})


def hit_case(
    name: str, what: str, dataset: Dataset, drive: Driver, share: float, rate: Figure, *more: Figure
) -> Case:
    target = at_least(share)
    ratio = Figure("of the ceiling", rate.key, target, relative=True, bases=(CEILING.name,))
    figures = (rate, ratio, *more, CPU_A_CALL)
    title = f"memory hits, {what}"
    return Case(name, title, UNSHAPED, dataset, drive, figures, (CEILING, PROXY), conf())


def data_hit_case(
    name: str, what: str, dataset: Dataset, arguments: str, share: float, rate: Figure
) -> Case:
    return hit_case(name, what, dataset, hits.data_hits(dataset, arguments), share, rate, cpu())


def uncached_case(name: str, title: str, arguments: str, ratio: float, rate: Figure) -> Case:
    figures = (rate, speedup(at_least(ratio)), cpu(at_most(0.4)), CPU_A_CALL)
    return Case(name, title, UNSHAPED, BIG, load(arguments), figures, (DIRECT, HAPROXY, PROXY))


def scaling(what: str, key: str) -> tuple[Figure, ...]:
    return (
        Figure(f"{what}, one thread", f"{key}.one_per_s"),
        Figure("  two threads", f"{key}.all_per_s"),
        Figure("  x one thread", f"{key}.ratio", at_least(1.7), charted=True),
    )


LARGE_READS = "--work read --size 1M --depth 16"
SMALL_READS = "--work random-read --size 4K --depth 64"

CASES = (
    data_hit_case("hit-read", "1 MiB reads, 16 in flight", BIG, LARGE_READS, 0.85, RATE),
    data_hit_case(
        "hit-files", "files of 110 KB, 16 in flight", STEADY, "--work files --depth 16", 0.9, FILES
    ),
    hit_case(
        "hit-getattr",
        "GETATTR, 64 in flight",
        STEADY,
        hits.attribute_hits("--work getattr --depth 64"),
        0.85,
        CALLS,
    ),
    data_hit_case("hit-random", "random 4 KiB reads, 64 in flight", BIG, SMALL_READS, 0.7, CALLS),
    Case(
        "hit-disk",
        f"disk hits, files of 110 KB, {DISK_DEPTH} in flight",
        UNSHAPED,
        IMAGES,
        hits.disk_hits(IMAGES, DISK_DEPTH),
        (
            FILES,
            Figure(
                "of fio or memory", FILES.key, at_least(0.9), True, bases=(FIO.name, MEMORY.name)
            ),
            # Without this, hits in memory could be taken for hits on the disk.
            Figure("% from the disk", "disk_read_percent", at_least(95), summary=min),
            cpu(at_most(0.5)),
            CPU_A_CALL,
        ),
        (FIO, MEMORY, PROXY),
        conf(block_memory="64M", disk_size="2G")
        | {"rule images": {"path": IMAGES.path, "tier": "disk"}},
        rounds=2,
    ),
    uncached_case("unshaped", "1 MiB reads, 16 in flight", LARGE_READS, 1.1, RATE),
    uncached_case("unshaped-random", "random 4 KiB reads, 64 in flight", SMALL_READS, 1, CALLS),
    Case(
        "hop",
        "random 4 KiB reads, one at a time",
        UNSHAPED,
        BIG,
        load("--work random-read --size 4K --depth 1"),
        (
            CALLS,
            Figure("x HAProxy", CALLS.key, at_least(1), relative=True, bases=(HAPROXY.name,)),
            Figure("mean, us", "us_per_operation"),
            Figure("  added to direct", "us_per_operation", added=True),
            CPU_A_CALL,
        ),
        (DIRECT, HAPROXY, PROXY),
    ),
    Case(
        "workers",
        "hits a second in the daemon's cache stages, with no sockets",
        (),
        None,
        two_workers,
        (*scaling("READ", "read"), *scaling("GETATTR", "getattr")),
        (Route(PROXY.name, no_server),),
        rounds=2,
    ),
)
