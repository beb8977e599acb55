"""The drivers that measure hits, and the limits that they are compared with."""

import json
import math

from harness.daemon import Daemon
from harness.errors import Failure
from harness.process import disk_bytes, output_of

from .datasets import Dataset
from .drivers import WARM_UP, Driver, Run, Sample, bytes_moved, load, loadgen
from .epochs import list_and_settle, warm
from .routes import FIO

_PAGE = 4096


def _fill(run: Run, daemon: Daemon, dataset: Dataset) -> None:
    """Checks the cache's bytes here, as that would slow the client in the measurement."""
    list_and_settle(run, dataset)
    warm(daemon, dataset.path)
    once = f"files --count {dataset.files}" if dataset.files else "read --count 256"
    loadgen(run, f"--work {once} --warm-up 0 --verify")


def data_hits(dataset: Dataset, arguments: str) -> Driver:
    """Fails unless all data comes from the cache."""

    def drive(run: Run) -> Sample:
        daemon = run.endpoint.daemon
        if daemon is None:
            return load(arguments)(run)
        _fill(run, daemon, dataset)
        nas, disk = daemon.nas_bytes(), disk_bytes(daemon.pid, "read_bytes")
        calls = daemon.nas_calls()
        sample = load(arguments)(run)
        if missed := daemon.nas_bytes() - nas:
            raise Failure(f"these were not all hits: {missed:,} bytes came from the NAS")
        from_disk = disk_bytes(daemon.pid, "read_bytes") - disk
        return sample | {
            "disk_read_percent": 100 * from_disk / bytes_moved(sample),
            "nas_calls_per_mib": (daemon.nas_calls() - calls) / (bytes_moved(sample) / 2**20),
        }

    return drive


def attribute_hits(arguments: str) -> Driver:
    def drive(run: Run) -> Sample:
        daemon = run.endpoint.daemon
        if daemon is None:
            return load(arguments)(run)
        loadgen(run, "--work list")
        start = daemon.nas_calls()
        loadgen(run, f"{arguments} --count 1 --warm-up 0")
        before = daemon.nas_calls()
        for_mounting = before - start
        sample = load(arguments)(run)
        if missed := daemon.nas_calls() - before - for_mounting:
            raise Failure(f"these were not all hits: {missed:,} calls went to the NAS")
        return sample

    return drive


def _fio(run: Run, dataset: Dataset, depth: int) -> Sample:
    """Has fio make random direct reads of a dataset file's size, on the cache's file system."""
    block = _PAGE * math.ceil(dataset.size / dataset.files / _PAGE)
    options = (
        f"--name=hits --rw=randread --bs={block} --size={block * dataset.files} --direct=1 "
        f"--ioengine=libaio --iodepth={depth} --time_based --output-format=json "
        f"--ramp_time={round(1000 * WARM_UP)}ms --runtime={round(1000 * run.seconds)}ms"
    )
    report = output_of(["fio", *options.split(), f"--filename={run.lab.home / 'fio'}"])
    return {"operations_per_s": json.loads(report)["jobs"][0]["read"]["iops"]}


def disk_hits(dataset: Dataset, depth: int) -> Driver:
    hits = data_hits(dataset, f"--work files --depth {depth}")
    return lambda run: _fio(run, dataset, depth) if run.route == FIO.name else hits(run)
