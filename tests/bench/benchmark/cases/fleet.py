"""The cases of the cluster's tier. Every byte that loadgen reads is verified."""

from .. import fleet
from ..datasets import Dataset
from ..drivers import Driver
from ..figures import Figure, at_least, at_most, under
from ..routes import PROXY, Route, no_server
from .blocks import IMAGES, SHARDS
from .common import FOUR, UNSHAPED, Case

WITH = Route(PROXY.name, no_server)
WITHOUT = Route(fleet.NO_TIER, no_server)

PARTS = [Dataset(f"part{n}", "110000", files=100, parent="dealt", digits=n + 3) for n in range(16)]
CHECKPOINT = Dataset("model", "128M")


def fleet_case(
    name: str, title: str, drive: Driver, *figures: Figure, peer: bool = False, rounds: int = 1
) -> Case:
    routes = (WITHOUT, WITH) if peer else (WITH,)
    return Case(f"fleet-{name}", title, FOUR, None, drive, figures, routes, rounds=rounds)


def from_nas(most: float) -> Figure:
    return Figure("from the NAS, x its size", "nas_times", at_most(most), summary=max)


def cost_case(name: str, what: str, dataset: Dataset) -> Case:
    figures = tuple(
        figure
        for epoch in ("fill", "hit")
        for figure in (
            Figure(f"{epoch}, MB/s", f"{epoch}.mb_per_s"),
            Figure("  hits, %", f"{epoch}.hit_percent"),
            Figure("  the daemon's CPU-s per GB", f"{epoch}.cpu_s_per_gb"),
            Figure("  Redis's", f"{epoch}.redis_s_per_gb"),
        )
    ) + (Figure("Redis's memory, x the data", "memory_times"),)
    title = f"{what} go into the cluster's tier, and come from it"
    return Case(f"fleet-{name}", title, UNSHAPED, None, fleet.costs(dataset), figures, (WITH,))


CASES = (
    fleet_case(
        "epochs",
        f"4 daemons, files of 110 KB shuffled among them for each of {fleet.EPOCHS} epochs",
        fleet.shared_epochs(4, PARTS),
        from_nas(1.2),
        peer=True,
    ),
    fleet_case(
        "checkpoint",
        "8 daemons read one new file of 128 MiB at the same moment",
        fleet.simultaneous_reads(8, CHECKPOINT),
        from_nas(1.5),
        Figure("seconds", "seconds"),
        peer=True,
        rounds=3,
    ),
    fleet_case(
        "faults",
        "4 daemons in mid-epoch, while slots are moved and a node of Redis is killed",
        fleet.faults(4, PARTS),
        Figure("longest read, ms", "max_ms", under(1000), summary=max),
    ),
    fleet_case(
        "half",
        "the third epoch over files of 110 KB, with a Redis that has memory for half",
        fleet.half_capacity(IMAGES),
        Figure("hits, %", "hit_percent", at_least(40)),
    ),
    cost_case("files", "files of 110 KB", IMAGES),
    cost_case("shards", "shards of 143 MB", SHARDS),
)
