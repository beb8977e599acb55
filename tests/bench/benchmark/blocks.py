"""The drivers that measure the block cache: its hits, its speed, warm-ups and its memory."""

import math
import statistics
import time
from collections.abc import Sequence

from harness.daemon import Daemon
from harness.errors import Failure
from harness.process import disk_bytes, memory_mb, stop
from harness.wait import WAIT_TIMEOUT, becomes_true, wait_until

from .datasets import Dataset
from .drivers import Driver, Run, Sample, loadgen
from .epochs import LOADERS, Model, daemon_of, epoch, list_and_settle, loadgen_on, prefixed, warm
from .metadata import start_and_load
from .synthetic import TREE, Tree

EPOCHS = 3
MAX_EPOCHS = 6  # within which a new dataset must displace an old one

PAUSE = 3  # seconds between a restart and the epoch that is called settled

_LOAD_TIMEOUT = 300  # seconds


def training(model: Model) -> Driver:
    def drive(run: Run) -> Sample:
        list_and_settle(run, model.dataset)
        sample: Sample = {}
        for number in range(1, EPOCHS + 1):
            sample |= prefixed(
                f"epoch{number}", epoch(run, model.dataset, number, model.arguments())
            )
        return sample

    return drive


def _restart(daemon: Daemon) -> None:
    def is_loaded() -> bool:
        return all(disk["state"] != "loading" for disk in daemon.cache_stats("blocks")["disks"])

    daemon.stop()
    start_and_load(daemon)
    wait_until(is_loaded, "the disk's index to be loaded", _LOAD_TIMEOUT, interval=0.03)


def after_warm(dataset: Dataset) -> Driver:
    """A route with no cache has nothing to warm or restart, so one epoch stands for both."""

    def drive(run: Run) -> Sample:
        daemon = run.endpoint.daemon
        list_and_settle(run, dataset)
        if daemon:
            warm(daemon, dataset.path)
        warmed = restarted = settled = epoch(run, dataset, 1)
        if daemon:
            _restart(daemon)
            restarted = epoch(run, dataset, 2)
            _restart(daemon)
            time.sleep(PAUSE)
            settled = epoch(run, dataset, 3)
        return (
            prefixed("warmed", warmed)
            | prefixed("restarted", restarted)
            | prefixed("settled", settled)
        )

    return drive


def _wait_for_quiet_disk(daemon: Daemon) -> None:
    def is_quiet() -> bool:
        before = disk_bytes(daemon.pid, "write_bytes")
        time.sleep(0.3)
        return disk_bytes(daemon.pid, "write_bytes") == before

    wait_until(is_quiet, "the daemon to stop writing to its disk")


def steady_state(dataset: Dataset) -> Driver:
    """Measures the epochs after the one that fills the cache, with all their disk writes."""

    def drive(run: Run) -> Sample:
        daemon = daemon_of(run)
        list_and_settle(run, dataset)
        epoch(run, dataset, 0)
        _wait_for_quiet_disk(daemon)
        filled = disk_bytes(daemon.pid, "write_bytes")
        epochs = [epoch(run, dataset, number) for number in range(1, EPOCHS + 1)]
        _wait_for_quiet_disk(daemon)
        written = disk_bytes(daemon.pid, "write_bytes") - filled
        return {
            "hit_percent": statistics.mean(each["hit_percent"] for each in epochs),
            "mb_per_s": statistics.mean(each["mb_per_s"] for each in epochs),
            "disk_write_percent": 100 * written / (EPOCHS * dataset.size),
            "fill_write_percent": 100 * filled / dataset.size,
        }

    return drive


def _hits_until(run: Run, dataset: Dataset, percent: float, loaders: str = LOADERS) -> list[float]:
    """Runs epochs until the hit rate reaches `percent`, up to MAX_EPOCHS. Returns each rate."""
    hits: list[float] = []
    while len(hits) < MAX_EPOCHS and not (hits and hits[-1] >= percent):
        hits.append(epoch(run, dataset, len(hits), loaders)["hit_percent"])
    return hits


def replacement(old: Dataset, new: Dataset, percent: float) -> Driver:
    def drive(run: Run) -> Sample:
        list_and_settle(run, old, new)
        before = [epoch(run, old, number)["hit_percent"] for number in range(EPOCHS)]
        hits = _hits_until(run, new, percent)
        return {f"epoch{number}.hit_percent": hit for number, hit in enumerate(hits, 1)} | {
            "old.hit_percent": before[-1],
            "epochs": len(hits) if hits[-1] >= percent else math.inf,
        }

    return drive


def first_epoch(dataset: Dataset, loaders: int) -> Driver:
    def drive(run: Run) -> Sample:
        sample: Sample = {}
        list_and_settle(run, dataset)
        if run.endpoint.daemon is None:
            sample["round_trip_ms"] = loadgen(run, "--work getattr --depth 1 --count 50")["p50_ms"]
        return sample | epoch(run, dataset, 1, f"--depth {loaders}")

    return drive


def just_written(dataset: Dataset, seconds_ago: float) -> Driver:
    """The files are written on the NAS itself, and the daemon first meets them in an epoch."""

    def drive(run: Run) -> Sample:
        daemon = daemon_of(run)
        run.lab.recreate(dataset)
        time.sleep(seconds_ago)
        for number in range(1, EPOCHS + 1):
            epoch(run, dataset, number)
        return {"nas_ratio": daemon.nas_bytes() / dataset.size}

    return drive


def warming(dataset: Dataset, big: Dataset) -> Driver:
    """The whole command is timed. A route with no cache reads `big`, to measure its link."""

    def drive(run: Run) -> Sample:
        daemon = run.endpoint.daemon
        if daemon is None:
            run.lab.provide(big)
            return loadgen_on(run, big, "--work read --size 1M --depth 16 --verify")
        list_and_settle(run, dataset)
        start = time.monotonic()
        warm(daemon, dataset.path)
        rate = dataset.size / 1e6 / (time.monotonic() - start)
        return {"steady_mb_per_s": rate} | prefixed("after", epoch(run, dataset, 1))

    return drive


def beside_warm(alone: Dataset, beside: Dataset, warmed: Dataset) -> Driver:
    """Reads `alone` by itself, and the equal `beside` while `warmed` is being warmed up."""

    def drive(run: Run) -> Sample:
        daemon, log = daemon_of(run), run.lab.home / "warm.log"
        list_and_settle(run, alone, beside, warmed)
        sample = prefixed("alone", epoch(run, alone, 1))
        under_way = daemon.nas_bytes() + 2**22
        warm_up = run.lab.spawn(daemon.command("nfsplus", "warm", f"localhost:{warmed.path}"), log)
        try:
            if not becomes_true(lambda: daemon.nas_bytes() > under_way, WAIT_TIMEOUT):
                raise Failure(f"the warm-up did not begin\n{log.read_text()}")
            sample |= prefixed("beside", epoch(run, beside, 1))
            if warm_up.poll() is not None:
                raise Failure(f"the warm-up ended before the live reads\n{log.read_text()}")
        finally:
            stop(warm_up)
        return sample | {"kept_percent": 100 * sample["beside.mb_per_s"] / sample["alone.mb_per_s"]}

    return drive


def churn(datasets: Sequence[Dataset], capacity: int) -> Driver:
    """Reads each dataset until it has most of the cache. Its hits prove how much it displaced."""

    def drive(run: Run) -> Sample:
        daemon, taken = daemon_of(run), 0.0
        list_and_settle(run, *datasets)
        for dataset in datasets:
            most = 75 * min(1, capacity / dataset.size)
            hits = _hits_until(run, dataset, most, "--depth 64 --connections 8")
            taken += max(0, hits[-1]) / 100 * dataset.size
        return {"peak_rss_mb": memory_mb(daemon.pid, "VmHWM"), "turnover": taken / capacity}

    return drive


def _measure_memory(daemon: Daemon, tree: Tree, name: str) -> Sample:
    counters = daemon.cache_stats("blocks")
    if counters["files"] < tree.files:
        raise Failure(f"once {name}, the cache holds {counters['files']} of {tree.files} files")
    return {
        f"{name}.peak_rss_mb": memory_mb(daemon.pid, "VmHWM"),
        f"{name}.index_per_file": counters["index_bytes"] / tree.files,
        f"{name}.disk_per_file": counters["disk_bytes"] / tree.files,
    }


def large_index(tree: Tree) -> Driver:
    def drive(run: Run) -> Sample:
        daemon, start = daemon_of(run), time.monotonic()
        warm(daemon, TREE)
        warmed = time.monotonic()
        sample = _measure_memory(daemon, tree, "filled")
        _restart(daemon)
        sample |= {"warm_s": warmed - start, "restart_s": time.monotonic() - warmed}
        return sample | _measure_memory(daemon, tree, "reloaded")

    return drive
