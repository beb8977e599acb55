"""A thousand simulated hosts on real memcached nodes, and the load on each. See hosts/main.c."""

import contextlib
import json
import random
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from harness.errors import Failure
from harness.memcached import Memcached, MemcachedNode
from harness.process import cpu_seconds, memory_mb, stop

from .datasets import BenchLab
from .drivers import Driver, Run, Sample, sample_of
from .epochs import prefixed
from .memcached import MIB, memcached_nodes, nodes_for, wait_on_disk

HOSTS = 1000
NO_REPLICAS = "no-replicas"  # the route on which the hosts read only from a block's owner

# One process could not open a connection from every host to every node.
_PROCESSES = 10
_HOSTS_EACH = HOSTS // _PROCESSES

# A node holds a value in memory for each read in flight, and all hosts may read from one node.
_CHECKPOINT_MEMORY = 2 * HOSTS * MIB

_PROBE = "stats slabs\r\nstats\r\n"  # as memcached_probe.c sends it
_COMMANDS = "cmd_get cmd_set incr_hits incr_misses delete_hits delete_misses".split()


@dataclass(frozen=True)
class _Hosts:
    processes: list[subprocess.Popen[bytes]]

    def answers(self) -> Sample:
        """Waits for a line from each process, and returns the sums."""
        lines = [process.stdout and process.stdout.readline() for process in self.processes]
        samples = [sample_of(line.decode()) for line in lines if line]
        if len(samples) < len(lines):
            raise Failure("tierhosts has ended early")
        return {key: sum(sample[key] for sample in samples) for key in samples[0]}

    def read(self, files: Sequence[list[int]], file_size: int, replicas: bool = True) -> Sample:
        """`files` has a list of file ids for each host."""
        for number, process in enumerate(self.processes):
            job = {"file_size": file_size, "replicas": replicas, "files": files[number::_PROCESSES]}
            assert process.stdin
            process.stdin.write(json.dumps(job).encode() + b"\n")
            process.stdin.flush()
        return self.answers()

    def cpu_seconds(self) -> float:
        return sum(cpu_seconds(process.pid) for process in self.processes)


@contextlib.contextmanager
def _connected_hosts(lab: BenchLab, tier: Memcached, monitors_each: int = 1) -> Iterator[_Hosts]:
    numbers = (_HOSTS_EACH, monitors_each, *(node.port for node in tier.nodes))
    command = [str(lab.build / "tests/bench/tierhosts"), *map(str, numbers)]
    hosts = _Hosts([])
    with contextlib.ExitStack() as stack:
        for _ in range(_PROCESSES):
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            hosts.processes.append(stack.enter_context(process))
            stack.callback(stop, process)
        hosts.answers()
        yield hosts


def _totals(node: MemcachedNode) -> Sample:
    stats = node.stats()
    return {
        "mb": (stats["bytes_read"] + stats["bytes_written"]) / 1e6,
        "commands": sum(stats[name] for name in _COMMANDS),
        "cpu_s": cpu_seconds(node.pid),
    }


def _load(tier: Memcached, hosts: _Hosts, work: Callable[[], Sample]) -> Sample:
    """Returns each kind of load on the mean node, on the node with most of it, and their ratio."""
    before = [_totals(node) for node in tier.nodes]
    start, cpu = time.monotonic(), hosts.cpu_seconds()
    sample = work()
    sample |= {"seconds": time.monotonic() - start, "hosts.cpu_s": hosts.cpu_seconds() - cpu}
    loads = [
        {key: total - earlier[key] for key, total in _totals(node).items()}
        | {"connections": node.stats()["curr_connections"]}
        for node, earlier in zip(tier.nodes, before)
    ]
    for key in loads[0]:
        most, mean = max(load[key] for load in loads), statistics.mean(load[key] for load in loads)
        sample |= prefixed(key, {"most": most, "mean": mean, "ratio": most / mean if mean else 1})
    return sample | {"nodes_s_per_gb": 1000 * sample["cpu_s.mean"] / sample["mb.mean"]}


def _memory_per_value(node: MemcachedNode) -> float:
    """Returns the bytes of the slab chunks in use, for each value."""
    used = sum(size * count for size, count in node.slab_chunks().items())
    return used / node.stats()["curr_items"]


def epochs(nodes: int, files: int, file_size: int) -> Driver:
    """The first epoch fills the tier. The second has its files dealt out anew."""

    def epoch(hosts: _Hosts, number: int) -> Sample:
        order = random.Random(number).sample(range(files), files)
        sample = hosts.read([order[host::HOSTS] for host in range(HOSTS)], file_size)
        return sample | {"hit_percent": 100 * sample["hit_bytes"] / (files * file_size)}

    def drive(run: Run) -> Sample:
        with nodes_for(run.lab, files * file_size, nodes) as tier:
            with _connected_hosts(run.lab, tier) as hosts:
                sample = prefixed("fill", _load(tier, hosts, lambda: epoch(hosts, 0)))
                wait_on_disk(tier)
                sample["value_bytes"] = statistics.mean(map(_memory_per_value, tier.nodes))
                for node in tier.nodes:
                    node.drop_page_cache()
                return sample | _load(tier, hosts, lambda: epoch(hosts, 1))

    return drive


def checkpoint(nodes: int, blocks: int) -> Driver:
    """No host has read the blocks before.

    A block's demand is counted for only a second or two, and this machine takes about as long to
    serve one block to all hosts. So that they do not drift apart, they start each block together.
    """

    def read(hosts: _Hosts, replicas: bool) -> Sample:
        jobs = [hosts.read([[block]] * HOSTS, MIB, replicas) for block in range(blocks)]
        return {"nas_times": sum(job["fetched_bytes"] for job in jobs) / (blocks * MIB)}

    def drive(run: Run) -> Sample:
        with memcached_nodes(run.lab, nodes, 640 * MIB, _CHECKPOINT_MEMORY) as tier:
            with _connected_hosts(run.lab, tier) as hosts:
                return _load(tier, hosts, lambda: read(hosts, run.route != NO_REPLICAS))

    return drive


def probes(nodes: int, seconds: float) -> Driver:
    """Each host has a monitor of its own, and reads nothing."""

    def wait() -> Sample:
        time.sleep(seconds)
        return {}

    def drive(run: Run) -> Sample:
        with memcached_nodes(run.lab, nodes, 640 * MIB) as tier:
            node = tier.nodes[0]
            empty = memory_mb(node.pid, "VmRSS")
            with _connected_hosts(run.lab, tier, _HOSTS_EACH) as hosts:
                time.sleep(1)  # by then each monitor is past its first probe, which asks for more
                before = node.stats()["bytes_read"]
                sample = _load(tier, hosts, wait)
                count = (node.stats()["bytes_read"] - before) / len(_PROBE)
                grown = memory_mb(node.pid, "VmRSS") - empty
        return sample | {
            "probes_per_s": count / sample["seconds"],
            "cpu_percent": 100 * sample["cpu_s.most"] / sample["seconds"],
            "mb_per_s": sample["mb.most"] / sample["seconds"],
            "node_us": 1e6 * sample["cpu_s.mean"] / count,
            "host_us": 1e6 * sample["hosts.cpu_s"] / (count * nodes),
            "connection_bytes": 1e6 * grown / sample["connections.mean"],
        }

    return drive
