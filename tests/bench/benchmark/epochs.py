"""Shuffled epochs over a dataset, and what each costs the NAS and the cache's disks."""

import time
from dataclasses import dataclass

from harness.daemon import Daemon
from harness.errors import Failure
from harness.process import disk_bytes

from .datasets import Dataset
from .drivers import Run, Sample, loadgen

# These loaders wait for no accelerator. The connections are as many as the drop-in's nconnect.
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


def warm(daemon: Daemon, path: str, *options: str) -> None:
    daemon.nfsplus("warm", *options, f"localhost:{path}")


def daemon_of(run: Run) -> Daemon:
    if run.endpoint.daemon is None:
        raise Failure("this route has no cache")
    return run.endpoint.daemon


def prefixed(name: str, sample: Sample) -> Sample:
    return {f"{name}.{key}": value for key, value in sample.items()}


def loadgen_on(run: Run, dataset: Dataset, arguments: str) -> Sample:
    return loadgen(run, " ".join([*dataset.arguments(), arguments]))


def list_and_settle(run: Run, *datasets: Dataset) -> None:
    """Lists new datasets, so that the cache treats them as old ones. It reads no data."""
    for dataset in datasets:
        run.lab.provide(dataset)
        loadgen_on(run, dataset, "--work list" if dataset.files else "--work getattr --count 1")
    if run.endpoint.daemon:
        time.sleep(_SETTLE_SECONDS)


def _costs(daemon: Daemon) -> Sample:
    return {
        "nas": daemon.nas_bytes(),
        "disk_read": disk_bytes(daemon.pid, "read_bytes"),
        "disk_write": disk_bytes(daemon.pid, "write_bytes"),
    }


def epoch(run: Run, dataset: Dataset, number: int, loaders: str = LOADERS) -> Sample:
    """Costs are in percent of the bytes read. Hits are derived from the links' counters."""
    daemon = run.endpoint.daemon
    before = _costs(daemon) if daemon else {}
    sample = loadgen_on(run, dataset, f"--work train --verify --seed {number} {loaders}")
    if daemon:
        for key, total in _costs(daemon).items():
            sample[f"{key}_percent"] = 100 * (total - before[key]) / sample["bytes"]
        sample["hit_percent"] = 100 - sample["nas_percent"]
    return sample
