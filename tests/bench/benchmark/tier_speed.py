"""One daemon's reads from memcached, against those of a bare client. See bare/main.c."""

import itertools
import random
import time
from collections.abc import Callable

from harness.errors import Failure
from harness.memcached import Memcached
from harness.process import cpu_seconds, disk_bytes, output_of

from .datasets import Dataset
from .drivers import Driver, Run, Sample, sample_of
from .epochs import daemon_of, list_and_settle, loadgen_on, prefixed, warm
from .memcached import MIB, WORKERS, daemons, nodes_for, wait_on_disk

# A worker has at most the window of tier_window.c in flight, and one block more.
_IN_FLIGHT = WORKERS * 4 * MIB


def _node_totals(tier: Memcached) -> tuple[float, int]:
    pids = [node.pid for node in tier.nodes]
    return sum(map(cpu_seconds, pids)), sum(disk_bytes(pid, "read_bytes") for pid in pids)


def _measured(tier: Memcached, work: Callable[[], Sample]) -> Sample:
    """`work` returns its bytes and seconds, and the CPU time of the nodes' client."""
    cpu_before, disk_before = _node_totals(tier)
    sample = work()
    cpu, disk = _node_totals(tier)
    gigabytes = sample["bytes"] / 1e9
    return {
        "mb_per_s": 1000 * gigabytes / sample["seconds"],
        "cpu_s_per_gb": sample["cpu_s"] / gigabytes,
        "nodes_s_per_gb": (cpu - cpu_before) / gigabytes,
        "disk_percent": 100 * (disk - disk_before) / sample["bytes"],
    }


def _fill(tier: Memcached, host: Run, dataset: Dataset) -> Sample:
    daemon = daemon_of(host)
    start, cpu = time.monotonic(), cpu_seconds(daemon.pid)
    warm(daemon, dataset.path, "--cluster")
    wait_on_disk(tier)
    seconds = time.monotonic() - start
    return {"bytes": dataset.size, "seconds": seconds, "cpu_s": cpu_seconds(daemon.pid) - cpu}


def _daemon_read(host: Run, dataset: Dataset) -> Sample:
    daemon = daemon_of(host)
    work = f"--work read --size 1M --depth {_IN_FLIGHT // MIB} --count {dataset.size // MIB}"
    if dataset.files:
        work = f"--work train --depth {_IN_FLIGHT * dataset.files // dataset.size}"
    cpu, hits = cpu_seconds(daemon.pid), daemon.status()["cluster"]["hit_bytes"]
    sample = loadgen_on(host, dataset, f"{work} --connections {WORKERS} --warm-up 0")
    sample["cpu_s"] = cpu_seconds(daemon.pid) - cpu
    if daemon.status()["cluster"]["hit_bytes"] - hits < 0.99 * dataset.size:
        raise Failure(f"the tier has not served the reads: {daemon.status()['cluster']}")
    return sample


def _in_reading_order(tier: Memcached, dataset: Dataset) -> str:
    """Small files are shuffled. A large one is read block by block, as it lies on the disks."""
    blocks = []
    for node in tier.nodes:
        values = node.values_by_age()
        by_block = itertools.groupby(enumerate(values), lambda item: item[1][0].split("}")[0])
        for _, group in by_block:
            chunks = list(group)
            lines = "".join(f"{node.host} {node.port} {key} {size}\n" for _, (key, size) in chunks)
            blocks.append((chunks[0][0] / len(values), lines))
    blocks.sort()
    if dataset.files:
        random.Random(0).shuffle(blocks)
    return "".join(lines for _, lines in blocks)


def _compare(tier: Memcached, host: Run, dataset: Dataset, from_disk: bool) -> Sample:
    command = [str(host.lab.build / "tests/bench/bareclient"), str(_IN_FLIGHT)]
    values = _in_reading_order(tier, dataset)

    def measured(read: Callable[[], Sample]) -> Sample:
        for node in tier.nodes if from_disk else ():
            node.drop_page_cache()
        return _measured(tier, read)

    # The daemon reads between two passes of the bare client, so that drift cancels out.
    first = measured(lambda: sample_of(output_of(command, values)))
    sample = measured(lambda: _daemon_read(host, dataset))
    second = measured(lambda: sample_of(output_of(command, values)))
    bare = {key: (first[key] + second[key]) / 2 for key in first}
    sample["percent_of_bare"] = 100 * sample["mb_per_s"] / bare["mb_per_s"]
    return sample | prefixed("bare", bare)


def against_bare_client(dataset: Dataset, remote: bool = False) -> Driver:
    """The daemon reads as in a later epoch, when it knows the files and who may read them."""

    def drive(run: Run) -> Sample:
        with nodes_for(run.lab, dataset.size, remote=remote) as tier:
            with daemons(run, tier, 1) as (host,):
                list_and_settle(host, dataset)
                sample = prefixed("fill", _measured(tier, lambda: _fill(tier, host, dataset)))
                _daemon_read(host, dataset)
                sample |= prefixed("disk", _compare(tier, host, dataset, from_disk=True))
                if not remote:
                    sample |= prefixed("cached", _compare(tier, host, dataset, from_disk=False))
            on_disk = sum(node.file.stat().st_size for node in tier.nodes)
            return sample | {"disk_times": on_disk / dataset.size}

    return drive
