"""The cases of a scale-out NAS, with no rules and no cache."""

from .. import synthetic
from ..figures import Figure, at_least
from ..owners import OWNER_PERCENT, WATCH_SECONDS, scattered_reads
from ..routes import PROXY, Route, proxy_with
from ..synthetic import Tree
from .common import UNSHAPED, Case

TREE = Tree(directories=8, files_each=16, file_size=2**20)
DETOUR_MS = 2
ROUND_ROBIN = proxy_with("round-robin", {"export /data": {"routing": "round-robin"}})
READS = Figure("reads/s", "operations_per_s")


def shares(prefix: str) -> tuple[Figure, ...]:
    last = f"{prefix}second{WATCH_SECONDS}.owner_percent"
    return (
        Figure(f"% to the owner at {WATCH_SECONDS} s", last, at_least(OWNER_PERCENT), charted=True),
        Figure("  at 1 s", f"{prefix}second1.owner_percent"),
        Figure(f"  {OWNER_PERCENT}% from second", f"{prefix}settled_s", summary=max),
    )


def owner_case(name: str, move: bool, routes: tuple[Route, ...], *figures: Figure) -> Case:
    port = str(synthetic.PORT)
    return Case(
        name,
        f"random 4 KiB reads, 4 in flight, in {TREE.directories} directories on 4 nodes, "
        f"{DETOUR_MS} ms more at a non-owner"
        + (", after every directory has changed owner" if move else ""),
        UNSHAPED,
        None,
        scattered_reads(TREE, move),
        figures,
        routes,
        {"export /data": {"port": port, "mount_port": port}},
        rounds=1,
        tree=TREE,
        detour_ms=DETOUR_MS,
    )


CASES = (
    owner_case(
        "owners",
        False,
        (ROUND_ROBIN, PROXY),
        READS,
        Figure("x round-robin", READS.key, at_least(3), relative=True, bases=(ROUND_ROBIN.name,)),
        *shares(""),
    ),
    owner_case("owners-moved", True, (PROXY,), READS, *shares("moved.")),
)
