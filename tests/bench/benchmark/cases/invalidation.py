"""The cases of invalidation."""

from .. import invalidation
from ..figures import Figure, at_most, under
from .common import FOUR, UNSHAPED, Case
from .fleet import WITH

CHANGES = 30
HOSTS = 1000


def writers_case(name: str, what: str, work: str, seconds: int, slow: bool = True) -> Case:
    figures: tuple[Figure, ...] = (
        Figure("changes a second", "mutations_per_s"),
        Figure("entries a second", "entries_per_s"),
        Figure("Redis's commands a second", "redis.commands_per_s.mean"),
        Figure("  its MB/s", "redis.mb_per_s.mean"),
        Figure("  in the busiest second", "redis.mb_per_s.peak"),
        Figure("  its CPU, % of a core", "redis.cpu_percent.mean", under(25)),
        Figure("  in the busiest second", "redis.cpu_percent.peak"),
        Figure("one host's entries a second", "host.entries_per_s"),
        Figure("  its invalidations a second", "host.invalidations_per_s"),
        Figure("  its CPU, % of a core", "host.cpu_percent"),
        Figure("full rechecks", "rechecks", at_most(0)),
    )
    if work != "idle":
        figures += (
            Figure("mean delay, ms", "mean_ms"),
            Figure("longest, ms", "max_ms", under(1000)),
        )
    title = f"{HOSTS} simulated hosts on one Redis {what}"
    drive = invalidation.writers(HOSTS, work, seconds)
    return Case(f"news-{name}", title, UNSHAPED, None, drive, figures, (WITH,), rounds=1, slow=slow)


CASES = (
    Case(
        "news-delay",
        f"{CHANGES} changes through one daemon show at another, with ttl = forever",
        FOUR,
        None,
        invalidation.delays(CHANGES),
        (
            Figure("median delay, ms", "p50_ms"),
            Figure("longest, ms", "max_ms", under(1000), summary=max),
        ),
        (WITH,),
        rounds=1,
    ),
    writers_case("writers", "all write logs, and a checkpoint every 20 s", "both", 40, slow=False),
    writers_case("idle", "write nothing", "idle", 10),
    writers_case("logs", "all write logs", "logs", 40),
    writers_case("burst", "write nothing, and then all write one checkpoint", "checkpoints", 15),
)
