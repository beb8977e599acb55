"""Shuffled epochs over a data set, and what each costs the NAS and the cache's disks."""

import time
from dataclasses import dataclass

from .daemon import Daemon
from .drivers import Run, Sample, loadgen
from .lab import Dataset, Failure
from .process import disk_bytes

# With no accelerator to wait for, and as many connections as the drop-in's nconnect.
LOADERS = "--depth 16 --connections 4"

_SETTLE_SECONDS = 2.1  # by then every version that the cache has seen has settled


@dataclass(frozen=True)
class Model:
    """A workload of MLPerf Storage, for one accelerator."""

    dataset: Dataset
    sample_size: int
    samples_per_s: float  # that keep the accelerator busy
    batch: int
    loaders: int = 8

    def arguments(self) -> str:
        return (
            f"--depth {self.loaders} --connections 4 --sample-size {self.sample_size} "
            f"--batch {self.batch} --step {self.batch / self.samples_per_s} --queue 4"
        )


def daemon_of(run: Run) -> Daemon:
    if run.endpoint.daemon is None:
        raise Failure("this route has no cache")
    return run.endpoint.daemon


def named(name: str, sample: Sample) -> Sample:
    return {f"{name}.{key}": value for key, value in sample.items()}


def over(run: Run, dataset: Dataset, arguments: str) -> Sample:
    return loadgen(run, " ".join([*dataset.arguments(), arguments]))


def introduce(run: Run, *datasets: Dataset) -> None:
    """Lists new data sets, so that the cache treats them as old ones. It reads no data."""
    for dataset in datasets:
        run.lab.provide(dataset)
        over(run, dataset, "--work list" if dataset.files else "--work getattr --count 1")
    if run.endpoint.daemon:
        time.sleep(_SETTLE_SECONDS)


def _costs(daemon: Daemon) -> Sample:
    return {
        "nas": daemon.nas_bytes(),
        "disk_read": disk_bytes(daemon.pid, "read_bytes"),
        "disk_write": disk_bytes(daemon.pid, "write_bytes"),
    }


def epoch(run: Run, dataset: Dataset, number: int, loaders: str = LOADERS) -> Sample:
    """Costs are in percent of the bytes read. Hits go by the links, not by the cache's word."""
    daemon = run.endpoint.daemon
    before = _costs(daemon) if daemon else {}
    sample = over(run, dataset, f"--work train --verify --seed {number} {loaders}")
    if daemon:
        for key, total in _costs(daemon).items():
            sample[f"{key}_percent"] = 100 * (total - before[key]) / sample["bytes"]
        sample["hit_percent"] = 100 - sample["nas_percent"]
    return sample
