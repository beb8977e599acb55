"""The drivers that measure how long other calls wait while something very large is forgotten."""

import os
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from .daemon import Daemon
from .drivers import Run, Sample, loadgen
from .lab import Dataset, Failure
from .metadata import STEADY_RATE, steady_stream
from .process import STOP_PATIENCE, happens
from .synthetic import STEADY, TREE

# Reading these reaches every shard of both caches.
BYSTANDERS = Dataset("bystanders", "4K", files=2000)

HUGE_FOLDER = "huge"
HUGE_BLOCKS = 100_000
RESIDENT_BLOCKS = 2048  # these are cached whole, and of the others a few bytes each

_READ_BYSTANDERS = (
    f"--work files --rate {STEADY_RATE} --depth 1024 --connections 8 "
    "--until-closed --warm-up 0 --time 100000"
)
_HUGE = f"--export /data/{HUGE_FOLDER} --file 0 --warm-up 0"
_SETTLING = 2.5  # seconds, after which a new file is cached
_AFTERMATH = 1  # seconds, in which the daemon gives the memory back


def _daemon_of(run: Run) -> Daemon:
    if run.endpoint.daemon is None:
        raise Failure("this route has no cache to fill")
    return run.endpoint.daemon


def _cache_huge_file(run: Run, daemon: Daemon, path: Path) -> None:
    """The file is sparse, so that it takes no disk, and its index is that of 100 GB."""
    with path.open("wb") as file:
        file.truncate(HUGE_BLOCKS << 20)
    loadgen(run, f"{_HUGE} --work read --count 1")
    time.sleep(_SETTLING)
    # The second pass lends the pages to the socket, which makes them dearer to free.
    for _ in range(2):
        loadgen(run, f"{_HUGE} --work read --count {RESIDENT_BLOCKS}")
    loadgen(run, f"{_HUGE} --work random-read --size 512 --depth 64 --count {3 * HUGE_BLOCKS}")
    counters = daemon.blocks()
    index, memory = counters["index_bytes"], counters["memory_bytes"]
    if index < 112 * HUGE_BLOCKS or memory < RESIDENT_BLOCKS << 20:
        raise Failure(f"too little of the file is cached: {counters}")


def huge_file(run: Run) -> Sample:
    daemon = _daemon_of(run)
    path = run.lab.home / "lab/export" / HUGE_FOLDER / "0"
    path.parent.mkdir(exist_ok=True)
    bare = replace(run, arguments=[])

    def change_elsewhere() -> None:
        os.truncate(path, 1 << 20)
        for _ in range(2):  # the first may still be a hit
            loadgen(bare, f"{_HUGE} --work read --count 1")
            time.sleep(_SETTLING)

    changes: dict[str, Callable[[], object]] = {
        "replaced": lambda: loadgen(bare, f"{_HUGE} --work make --file-size 1M"),
        "removed": lambda: loadgen(bare, f"--work remove --file {HUGE_FOLDER} --files 1"),
        "elsewhere": change_elsewhere,
        "dropped": lambda: daemon.run("drop", f"/data/{HUGE_FOLDER}"),
    }
    sample: Sample = {}
    daemon.warm(BYSTANDERS.path)
    with steady_stream(run, daemon, "quiet", sample, _READ_BYSTANDERS):
        time.sleep(2 * _AFTERMATH)
    for name, change in changes.items():
        _cache_huge_file(bare, daemon, path)
        with steady_stream(run, daemon, name, sample, _READ_BYSTANDERS):
            change()
            if not happens(lambda: int(daemon.blocks()["memory_bytes"]) < 1e8, STOP_PATIENCE):
                raise Failure(f"the file is {name}, but still cached")
            time.sleep(_AFTERMATH)
    return sample


def huge_tree(run: Run) -> Sample:
    daemon = _daemon_of(run)
    sample: Sample = {}
    daemon.warm(STEADY, "--metadata-only")
    daemon.warm(TREE, "--metadata-only")
    with steady_stream(run, daemon, "quiet", sample):
        time.sleep(2 * _AFTERMATH)
    for command in ("refresh", "drop"):
        with steady_stream(run, daemon, command, sample):
            daemon.run(command, TREE)
            time.sleep(_AFTERMATH)
    return sample
