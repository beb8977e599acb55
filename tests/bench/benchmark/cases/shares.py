"""What [limit] promises: ceilings, weights, and that a throttled user holds up nobody else."""

from dataclasses import replace

from ..drivers import Driver, Run, Sample, loadgen
from ..figures import Figure, at_least, under, within
from ..routes import PROXY, Conf, Route
from .common import BIG, FOUR, RATE, STEADY_RATE, Case

MIB = 1 << 20
AS_LINUX = "--jukebox-delay 5"
READS = "--work read --size 1M --depth 32"
WRITES = "--work write --file written --size 1M"


def _load(arguments: str) -> Driver:
    return lambda run: loadgen(run, f"{AS_LINUX} {arguments}")


def ceiling_case(name: str, what: str, arguments: str, key: str, ceiling: int) -> Case:
    """The benchmark runs as root."""
    measure, unit = (RATE.key, 1e6) if key == "rate" else ("calls_per_s", 1)
    figure = Figure("% of the ceiling", measure, within(100, 10), scale=100 * unit / ceiling)
    conf = {"limit root": {"uid": "0", key: str(ceiling)}}
    drive = _load(f"{arguments} --connections 4")
    return Case(name, what, FOUR, BIG, drive, (figure,), (PROXY,), conf, rounds=2)


def _two_readers(run: Run) -> Sample:
    second = "--beside read --beside-uid 1001 --beside-size 1M --beside-depth 32"
    sample = loadgen(run, f"{AS_LINUX} {READS} {second} --connections 4")
    heavy, light = sample[STEADY_RATE.key], sample[f"beside.{STEADY_RATE.key}"]
    alone = loadgen(run, f"{AS_LINUX} {READS} --uid 1001")[STEADY_RATE.key]
    return {"ratio": heavy / light, "both": heavy + light, "alone": alone}


def _beside_a_throttled_writer(run: Run) -> Sample:
    """The writer begins with half as much again as `buffers`, and needs half a minute."""
    reader = f"--beside random-read --beside-uid 1001 --beside-file {BIG.name} --warm-up 0"
    quiet = loadgen(run, f"--work getattr --depth 1 --rate 10 {reader}")
    sample = loadgen(run, f"{AS_LINUX} {WRITES} --depth 24 --time 8 {reader}")
    return sample | {"added_ms": sample["beside.p99_ms"] - quiet["beside.p99_ms"]}


def _without_limits(name: str) -> Route:
    return Route(name, lambda setup: PROXY.start(replace(setup, conf={})))


def _share(label: str, key: str) -> Figure:
    return Figure(label, key, at_least(95), relative=True, scale=100, bases=(NO_LIMITS.name,))


NO_LIMITS = _without_limits("no-limits")
WEIGHTS: Conf = {"limit heavy": {"uid": "0", "weight": "3"}, "limit light": {"uid": "1001"}}
THROTTLE: Conf = {"limit slow": {"uid": "0", "rate": "1M"}, "proxy": {"buffers": "16M"}}

CASES = (
    ceiling_case("limit-read", "reads under rate = 50M", READS, "rate", 50 * MIB),
    ceiling_case("limit-write", "writes under rate = 50M", WRITES, "rate", 50 * MIB),
    ceiling_case("limit-iops", "GETATTR under iops = 2000", "--work getattr", "iops", 2000),
    Case(
        "limit-weights",
        "two readers with weights 3 and 1, then the second alone",
        FOUR,
        BIG,
        _two_readers,
        (
            Figure("first : second", "ratio", within(3, 10)),
            Figure("MB/s, both", "both"),
            _share("  % of no limits", "both"),
            Figure("MB/s, alone", "alone"),
            _share("  % of no limits", "alone"),
        ),
        (NO_LIMITS, PROXY),
        WEIGHTS,
        rounds=2,
    ),
    Case(
        "limit-neighbour",
        "4 KiB reads on the connection of a user who writes more than `buffers` under rate = 1M",
        FOUR,
        BIG,
        _beside_a_throttled_writer,
        (
            Figure("reader's p99, ms", "beside.p99_ms"),
            Figure("  added by the writer", "added_ms", under(20)),
            Figure("writer, % of its ceiling", RATE.key, within(100, 10), scale=1e8 / MIB),
            Figure("JUKEBOX replies", "jukeboxes", at_least(1)),
        ),
        (PROXY,),
        THROTTLE,
        rounds=1,
    ),
)
