"""The drivers that measure how long other calls wait while a very large file or tree is evicted."""

import os
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from harness.daemon import Daemon
from harness.errors import Failure
from harness.process import STOP_TIMEOUT
from harness.wait import becomes_true

from .datasets import Dataset
from .drivers import Run, Sample, loadgen
from .epochs import daemon_of, warm
from .metadata import STEADY_RATE, steady_stream
from .synthetic import STEADY, TREE

# Reading these reaches every shard of both caches.
OTHER_FILES = Dataset("bystanders", "4K", files=2000)

HUGE_DIRECTORY = "huge"
HUGE_BLOCKS = 100_000
RESIDENT_BLOCKS = 2048  # these are cached whole, and of the others a few bytes each

_READ_OTHER_FILES = (
    f"--work files --rate {STEADY_RATE} --depth 1024 --connections 8 "
    "--until-closed --warm-up 0 --time 100000"
)
_HUGE = f"--export /data/{HUGE_DIRECTORY} --file 0 --warm-up 0"
_SETTLE_SECONDS = 2.5  # seconds, after which a new file is cached
_RELEASE_SECONDS = 1  # seconds, in which the daemon gives the memory back


def _cache_huge_file(run: Run, daemon: Daemon, path: Path) -> None:
    """The file is sparse, so that it takes no disk, and its index is that of 100 GB."""
    with path.open("wb") as file:
        file.truncate(HUGE_BLOCKS << 20)
    loadgen(run, f"{_HUGE} --work read --count 1")
    time.sleep(_SETTLE_SECONDS)
    # The second pass lends the pages to the socket, which makes them slower to free.
    for _ in range(2):
        loadgen(run, f"{_HUGE} --work read --count {RESIDENT_BLOCKS}")
    loadgen(run, f"{_HUGE} --work random-read --size 512 --depth 64 --count {3 * HUGE_BLOCKS}")
    counters = daemon.cache_stats("blocks")
    index, memory = counters["index_bytes"], counters["memory_bytes"]
    if index < 112 * HUGE_BLOCKS or memory < RESIDENT_BLOCKS << 20:
        raise Failure(f"too little of the file is cached: {counters}")


def huge_file(run: Run) -> Sample:
    daemon = daemon_of(run)
    path = run.lab.export / HUGE_DIRECTORY / "0"
    path.parent.mkdir(exist_ok=True)
    bare = replace(run, arguments=[])

    def change_elsewhere() -> None:
        os.truncate(path, 1 << 20)
        for _ in range(2):  # the first may still be a hit
            loadgen(bare, f"{_HUGE} --work read --count 1")
            time.sleep(_SETTLE_SECONDS)

    changes: dict[str, Callable[[], object]] = {
        "replaced": lambda: loadgen(bare, f"{_HUGE} --work make --file-size 1M"),
        "removed": lambda: loadgen(bare, f"--work remove --file {HUGE_DIRECTORY} --files 1"),
        "elsewhere": change_elsewhere,
        "dropped": lambda: daemon.nfsplus("drop", f"localhost:/data/{HUGE_DIRECTORY}"),
    }
    sample: Sample = {}
    warm(daemon, OTHER_FILES.path)
    with steady_stream(run, daemon, "quiet", sample, _READ_OTHER_FILES):
        time.sleep(2 * _RELEASE_SECONDS)
    for name, change in changes.items():
        _cache_huge_file(bare, daemon, path)
        with steady_stream(run, daemon, name, sample, _READ_OTHER_FILES):
            change()
            if not becomes_true(
                lambda: int(daemon.cache_stats("blocks")["memory_bytes"]) < 1e8, STOP_TIMEOUT
            ):
                raise Failure(f"the file is {name}, but still cached")
            time.sleep(_RELEASE_SECONDS)
    return sample


def huge_tree(run: Run) -> Sample:
    daemon = daemon_of(run)
    sample: Sample = {}
    warm(daemon, STEADY, "--metadata-only")
    warm(daemon, TREE, "--metadata-only")
    with steady_stream(run, daemon, "quiet", sample):
        time.sleep(2 * _RELEASE_SECONDS)
    for command in ("refresh", "drop"):
        with steady_stream(run, daemon, command, sample):
            daemon.nfsplus(command, f"localhost:{TREE}")
            time.sleep(_RELEASE_SECONDS)
    return sample
