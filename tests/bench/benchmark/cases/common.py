"""What a case is, and the links, datasets and figures that several subjects use."""

from dataclasses import dataclass, field

from ..datasets import Dataset, Links
from ..drivers import Driver
from ..figures import Figure, Target
from ..routes import ROUTES, Conf, Route
from ..synthetic import Tree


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
    round_trip_ms: float = 0  # added to that of every link
    detour_ms: float = 0  # with it, each link leads to a node that owns a part of the tree
    max_transfer: int = 0  # the NAS's limit for a READ or a WRITE, if it is below 1 MiB
    guest_mb: int = 0  # with it, the client is the kernel of a guest with this much memory
    slow: bool = False  # it runs only if it is named


FOUR: Links = (400,) * 4
EIGHT: Links = (80,) * 8
UNEVEN = (400, 400, 400, 40)
SLOW: Links = (200,) * 4
UNSHAPED: Links = (None,) * 4

BIG = Dataset("big", "256M")
SMALL = Dataset("small", "110000", files=2000)

BYTES_PER_FILE = 300  # the most that the metadata cache may take

RATE = Figure("MB/s", "mb_per_s")
# On uneven links, a short run's RATE mostly shows the wait for the slow link's last replies.
STEADY_RATE = Figure("MB/s, steady", "steady_mb_per_s")
P99 = Figure("p99, ms", "p99_ms")


def speedup(target: Target) -> Figure:
    return Figure("x direct", "mb_per_s", target, relative=True)


def cpu(target: Target | None = None) -> Figure:
    return Figure("CPU-s per GB", "cpu_s_per_gb", target, charted=True)


def share_of_links(links: tuple[int, ...], target: Target) -> Figure:
    """Headers take part of a link's rate. The direct route shows how much, on the first link."""
    scale = 100 * links[0] / sum(links)
    return Figure("% of the links' sum", STEADY_RATE.key, target, relative=True, scale=scale)
