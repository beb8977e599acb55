"""The cases of the shared tier on memcached."""

from dataclasses import replace

from harness.memcached import MemcachedNode

from .. import memcached, tier_hosts, tier_speed
from ..datasets import Dataset, Links
from ..drivers import Driver
from ..figures import Figure, Target, at_least, at_most, under
from ..routes import Route, no_server
from ..tier_hosts import HOSTS, NO_REPLICAS
from .common import FOUR, UNSHAPED, Case
from .fleet import WITH, from_nas

# The nodes get a tenth of these as memory: 32 MiB each for PARTS, and 16 MiB for the others.
PARTS = [Dataset(f"part{n}", "110000", files=764, parent="tiered", digits=n + 3) for n in range(16)]
FAULT_PARTS = [replace(part, files=382, parent="faults") for part in PARTS]
FILES = Dataset("files", "110000", files=6112, parent="tiered", digits=19)
SHARD = Dataset("shard", "640M", parent="tiered")

FLEET_NODES = 32
EPOCH_FILES = 49_000
CHECKPOINT_MIB = 4

NOT_KEPT = (
    Figure("chunks not admitted", "not_admitted"),
    Figure("values that nodes dropped", "dropped"),
)


def tier_case(
    name: str,
    title: str,
    drive: Driver,
    *figures: Figure,
    links: Links = FOUR,
    routes: tuple[Route, ...] = (WITH,),
    rounds: int = 1,
) -> Case:
    return Case(f"tier-{name}", title, links, None, drive, figures, routes, rounds=rounds)


def fault_case(name: str, what: str, fault: memcached.Fault, longest: Target | None) -> Case:
    return tier_case(
        name,
        f"4 daemons in mid-epoch, while one of 4 memcached nodes is {what}",
        memcached.node_fault(4, FAULT_PARTS, fault),
        Figure("longest read, ms", "max_ms", longest, summary=max),
        Figure("  in the epoch before", "calm_max_ms", summary=max),
        Figure("the node's share, %", "lost_percent"),
        Figure("fetched again, x that", "refetched_times", at_most(1.1), summary=max),
        Figure("other values moved or lost", "moved", at_most(0), summary=max),
        *NOT_KEPT,
    )


def reads(source: str, key: str, target: Target | None) -> tuple[Figure, ...]:
    return (
        Figure(f"from {source}, MB/s", f"{key}.mb_per_s"),
        Figure("  the bare client's", f"{key}.bare.mb_per_s"),
        Figure("  % of that", f"{key}.percent_of_bare", target),
        Figure("  read from disk, %", f"{key}.disk_percent"),
        Figure("  daemon's CPU-s per GB", f"{key}.cpu_s_per_gb"),
        Figure("  the bare client's", f"{key}.bare.cpu_s_per_gb"),
        Figure("  the nodes'", f"{key}.nodes_s_per_gb"),
    )


def links_case(name: str, what: str, dataset: Dataset) -> Case:
    return tier_case(
        f"links-{name}",
        f"one daemon and a bare client read {what} from 4 memcached nodes, one on each link",
        tier_speed.against_bare_client(dataset, remote=True),
        *reads("disk", "disk", at_least(70)),
    )


def speed_case(name: str, what: str, dataset: Dataset) -> Case:
    return tier_case(
        name,
        f"one daemon and a bare client read {what} from 4 memcached nodes",
        tier_speed.against_bare_client(dataset),
        *reads("disk", "disk", at_least(70)),
        *reads("the page cache", "cached", None),
        Figure("warm --cluster, MB/s", "fill.mb_per_s"),
        Figure("  daemon's CPU-s per GB", "fill.cpu_s_per_gb"),
        Figure("  the nodes'", "fill.nodes_s_per_gb"),
        Figure("disk, x the data", "disk_times"),
        links=UNSHAPED,
        rounds=3,
    )


def busiest_node(most: Target) -> tuple[Figure, ...]:
    return (
        Figure("busiest node's MB", "mb.most"),
        Figure("  x the mean", "mb.ratio", most),
        Figure("its commands", "commands.most"),
        Figure("  x the mean", "commands.ratio"),
        Figure("its CPU-s", "cpu_s.most"),
        Figure("  x the mean", "cpu_s.ratio"),
        Figure("its connections", "connections.most"),
        Figure("  x the mean", "connections.ratio"),
        Figure("nodes' CPU-s per GB", "nodes_s_per_gb"),
        Figure("seconds", "seconds"),
    )


CASES = (
    tier_case(
        "epochs",
        "8 daemons on 4 memcached nodes, files of 110 KB shuffled among them for 3 epochs",
        memcached.shared_epochs(8, PARTS, room=2),
        from_nas(1.1),
        Figure("second epoch's hits, %", "epoch2.hit_percent"),
        *NOT_KEPT,
    ),
    tier_case(
        "half",
        "the same, with disks for half of the dataset",
        memcached.shared_epochs(8, PARTS, room=0.5),
        Figure("second epoch's hits, %", "epoch2.hit_percent"),
        Figure("third epoch's", "epoch3.hit_percent", at_least(40)),
        *NOT_KEPT,
    ),
    fault_case("kill", "killed", memcached.killed, at_most(300)),
    fault_case("stall", "stopped", MemcachedNode.stopped, None),
    speed_case("files", "shuffled files of 110 KB", FILES),
    speed_case("shard", "a file of 640 MiB", SHARD),
    links_case("files", "shuffled files of 110 KB", FILES),
    links_case("shard", "a file of 640 MiB", SHARD),
    tier_case(
        "hosts-epoch",
        f"{HOSTS} simulated hosts on {FLEET_NODES} memcached nodes, a second epoch of 110 KB files",
        tier_hosts.epochs(FLEET_NODES, EPOCH_FILES, 110_000),
        *busiest_node(at_most(1.15)),
        Figure("hits, %", "hit_percent", at_least(99)),
        Figure("first epoch, x the mean", "fill.mb.ratio"),
        Figure("  nodes' CPU-s per GB", "fill.nodes_s_per_gb"),
        Figure("bytes of memory a value", "value_bytes"),
        links=(),
    ),
    tier_case(
        "hosts-checkpoint",
        f"{HOSTS} simulated hosts on {FLEET_NODES} memcached nodes "
        f"read the same {CHECKPOINT_MIB} MiB at once",
        tier_hosts.checkpoint(FLEET_NODES, CHECKPOINT_MIB),
        *busiest_node(at_most(4)),
        Figure("the mean node's MB", "mb.mean"),
        from_nas(1.1),
        links=(),
        routes=(Route(NO_REPLICAS, no_server), WITH),
    ),
    tier_case(
        "hosts-probes",
        f"{HOSTS} simulated hosts only probe 2 memcached nodes",
        tier_hosts.probes(2, 15),
        Figure("a node's probes a second", "probes_per_s", at_most(300)),
        Figure("  its CPU, % of a core", "cpu_percent", under(5)),
        Figure("  its MB/s", "mb_per_s"),
        Figure("  its connections", "connections.most"),
        Figure("  bytes of memory for each", "connection_bytes"),
        Figure("a probe's CPU-us, node", "node_us"),
        Figure("  host", "host_us"),
        links=(),
    ),
)
