"""Daemons around memcached nodes with extstore, and the drivers that measure that tier."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from harness.daemon import DEFAULT_PORT
from harness.errors import Failure
from harness.memcached import Memcached, MemcachedNode, wait_for_tier
from harness.netlab import server_address
from harness.wait import wait_until

from .datasets import BenchLab, Dataset
from .drivers import Driver, Run, Sample
from .epochs import daemon_of
from .fleet import EPOCHS, LINKS, from_nas, list_on_all, shared_epoch
from .routes import LOOPBACK, PROXY, RouteSetup

NODES = 4
MIB = 2**20

_MIN_MEMORY = 16 * MIB  # that nfsplus-memcached takes

WORKERS = 2

Fault = Callable[[MemcachedNode], contextlib.AbstractContextManager[None]]


class _Stack(contextlib.ExitStack):
    def __init__(self, lab: BenchLab) -> None:
        super().__init__()
        self._home = lab.home

    def disk(self) -> Path:
        return Path(self.enter_context(tempfile.TemporaryDirectory(dir=self._home)))


@contextlib.contextmanager
def memcached_nodes(
    lab: BenchLab, count: int, disk: int, memory: int = _MIN_MEMORY, remote: bool = False
) -> Iterator[Memcached]:
    """The sizes are those of one node. The block runs in the network of the client host.

    The nodes are on its loopback. If they are `remote`, each is at the far end of one link.
    """
    sizes = f"{memory // MIB}M", f"{disk // MIB}M"
    with lab.network("client"), _Stack(lab) as stack:
        tier = Memcached(stack, 0)
        with lab.network("nas" if remote else "client"):
            for link in range(1, count + 1):
                host = server_address(link) if remote else LOOPBACK
                tier.nodes.append(MemcachedNode(stack, *sizes, host))
                tier.nodes[-1].launch()
        for node in tier.nodes:
            node.start()
        yield tier


def nodes_for(
    lab: BenchLab, size: int, count: int = NODES, room: float = 2, remote: bool = False
) -> contextlib.AbstractContextManager[Memcached]:
    """Starts nodes with memory for a tenth of `size` bytes, and disks for `room` times `size`."""
    return memcached_nodes(lab, count, int(room * size / count), size // 10 // count, remote)


@contextlib.contextmanager
def daemons(run: Run, tier: Memcached, count: int) -> Iterator[list[Run]]:
    """Yields a Run for each daemon. They have next to no cache of their own."""
    export = {"cache": "yes", "ttl": "forever", "dir_ttl": "forever", "read_only": "yes"}
    nodes = ", ".join(map(str, tier.nodes))
    conf = {
        "proxy": {"threads": str(WORKERS)},
        "export /data": export | {"cluster_name": "bench"},
        "cache": {"block_memory": "1M"},
        "cluster": {"memcached": nodes, "key_file": str(tier.key_file)},
    }
    with _Stack(run.lab) as stack:
        hosts = []
        for port in range(DEFAULT_PORT, DEFAULT_PORT + count):
            setup = RouteSetup(run.lab, stack.disk(), LINKS, conf, proxy_port=port)
            hosts.append(replace(run, endpoint=stack.enter_context(PROXY.start(setup))))
            wait_for_tier(daemon_of(hosts[-1]))
        yield hosts


def wait_on_disk(tier: Memcached) -> None:
    wait_until(lambda: not any(node.backlog() for node in tier.nodes), "the nodes' disks")


def _not_kept(hosts: Sequence[Run], nodes: Sequence[MemcachedNode]) -> Sample:
    """Returns how many chunks the daemons did not store, and how many values `nodes` dropped."""
    stats = [node.stats() for node in nodes]
    return {
        "not_admitted": sum(daemon_of(host).status()["cluster"]["not_admitted"] for host in hosts),
        "dropped": sum(each["evictions"] + each["extstore_objects_evicted"] for each in stats),
    }


def _epochs(hosts: Sequence[Run], parts: Sequence[Dataset]) -> Sample:
    size = sum(part.size for part in parts)
    sample = {"nas_times": 0.0}
    list_on_all(hosts, *parts)
    for number in range(1, EPOCHS + 1):
        shared_epoch(hosts, parts, number)
        total = from_nas(hosts) / size
        sample[f"epoch{number}.hit_percent"] = 100 * (1 - total + sample["nas_times"])
        sample["nas_times"] = total
    return sample


def shared_epochs(count: int, parts: Sequence[Dataset], room: float) -> Driver:
    def drive(run: Run) -> Sample:
        size = sum(part.size for part in parts)
        with nodes_for(run.lab, size, room=room) as tier, daemons(run, tier, count) as hosts:
            return _epochs(hosts, parts) | _not_kept(hosts, tier.nodes)

    return drive


@contextlib.contextmanager
def killed(node: MemcachedNode) -> Iterator[None]:
    node.kill()
    yield


def _fill(tier: Memcached, hosts: Sequence[Run], parts: Sequence[Dataset]) -> None:
    """Reads until an epoch needs nothing from the NAS, as a busy node is not given every value."""
    for number in range(2 * EPOCHS):
        before = from_nas(hosts)
        shared_epoch(hosts, parts, number)
        if from_nas(hosts) == before:
            return wait_on_disk(tier)
    raise Failure("the tier does not come to hold the whole dataset")


def _placement(nodes: Sequence[MemcachedNode]) -> set[tuple[int, str]]:
    return {(node.port, key) for node in nodes for key in node.sizes()}


def node_fault(count: int, parts: Sequence[Dataset], fault: Fault) -> Driver:
    """The fault lasts for two more epochs. loadgen fails on an error or a wrong byte."""

    def drive(run: Run) -> Sample:
        size = sum(part.size for part in parts)
        with nodes_for(run.lab, size) as tier, daemons(run, tier, count) as hosts:
            list_on_all(hosts, *parts)
            _fill(tier, hosts, parts)
            victim, *others = tier.nodes
            not_kept = _not_kept(hosts, others)
            values, placed = dict(victim.values_by_age()), _placement(others)
            calm, before = shared_epoch(hosts, parts, 10), from_nas(hosts)
            middle = victim.stats()["get_hits"] + len(values) // 3
            with ThreadPoolExecutor() as pool:
                epoch = pool.submit(shared_epoch, hosts, parts, 11)
                wait_until(lambda: victim.stats()["get_hits"] > middle, "reads", interval=0.01)
                with fault(victim):
                    longest = epoch.result()
                    if from_nas(hosts) == before:
                        raise Failure("the epoch was over before the fault")
                    longest = max(longest, *(shared_epoch(hosts, parts, n) for n in (12, 13)))
            lost = sum(values.values())
            return {key: n - not_kept[key] for key, n in _not_kept(hosts, others).items()} | {
                "calm_max_ms": calm,
                "max_ms": longest,
                "moved": sum(key not in values for _, key in placed ^ _placement(others)),
                "lost_percent": 100 * lost / size,
                "refetched_times": (from_nas(hosts) - before) / lost,
            }

    return drive
