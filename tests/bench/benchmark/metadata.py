"""The drivers that measure the metadata cache: what it saves the NAS, its speed and its size."""

import contextlib
import time
from collections.abc import Iterator

from harness.daemon import Daemon
from harness.errors import Failure
from harness.process import memory_mb
from harness.wait import wait_until

from .drivers import Driver, Run, Sample, background_load, loadgen, loadgen_command
from .epochs import daemon_of, prefixed, warm
from .synthetic import STEADY, STEADY_ARGUMENTS, STEADY_FILES, TREE, Tree

STEADY_RATE = 1000  # calls a second

# The files reach every shard of the cache, and the connections every worker of the daemon.
_STREAM = (
    f"--work lookup {STEADY_ARGUMENTS} --rate {STEADY_RATE} --depth 4096 --connections 8 "
    "--until-closed --warm-up 0 --time 100000"
)
_QUIET_SECONDS = 2
_LOAD_TIMEOUT = 300  # seconds


def first_listing(run: Run) -> Sample:
    daemon = run.endpoint.daemon
    sample = loadgen(run, "--work list")
    nas_calls = daemon.nas_calls() if daemon else sample["calls"]
    return sample | {"nas_calls_per_file": nas_calls / sample["operations"]}


def cached(work: str) -> Driver:
    """Makes the same calls on every route, after a listing that warms whatever caches it has."""

    def drive(run: Run) -> Sample:
        daemon = run.endpoint.daemon
        loadgen(run, "--work list")
        before = daemon.nas_calls() if daemon else 0
        sample = loadgen(run, f"--work {work} --depth 64")
        if daemon:
            sample["nas_calls"] = daemon.nas_calls() - before
        return sample

    return drive


@contextlib.contextmanager
def steady_stream(
    run: Run, daemon: Daemon, name: str, sample: Sample, work: str = _STREAM
) -> Iterator[None]:
    """Keeps cached calls going through the block, and adds their numbers under `name`."""
    goal = daemon.cache_stats("metadata")["hits"] + STEADY_RATE // 20
    command = loadgen_command(run, work)
    with background_load(
        run, command, lambda: daemon.cache_stats("metadata")["hits"] >= goal
    ) as load:
        yield
    sample |= prefixed(name, load)


@contextlib.contextmanager
def _timed(key: str, sample: Sample) -> Iterator[None]:
    start = time.monotonic()
    yield
    sample[key] = time.monotonic() - start


def _measure_memory(daemon: Daemon, tree: Tree, name: str) -> Sample:
    """All of the daemon's memory counts. A cache that had dropped files would look small."""
    counters = daemon.cache_stats("metadata")
    if counters["files"] < tree.files + STEADY_FILES:
        raise Failure(f"once {name}, the cache holds {counters['files']} of {tree.files} files")
    return {
        f"{name}.rss_per_file": memory_mb(daemon.pid, "VmRSS") * 1e6 / tree.files,
        f"{name}.peak_per_file": memory_mb(daemon.pid, "VmHWM") * 1e6 / tree.files,
        f"{name}.counted_per_file": counters["bytes"] / tree.files,
    }


def start_and_load(daemon: Daemon) -> None:
    """Starts the daemon, and waits for it to load the metadata that it saved."""

    def has_finished_loading() -> bool:
        log = daemon.log_since_start
        return "cache is loaded" in log or "cache starts cold" in log

    daemon.start()
    daemon.wait_all_up()
    wait_until(has_finished_loading, "the saved cache to be loaded", _LOAD_TIMEOUT, interval=0.03)


def life_cycle(tree: Tree) -> Driver:
    """Fills the cache with the synthetic NAS's tree, stops the daemon and starts it again."""

    def drive(run: Run) -> Sample:
        daemon = daemon_of(run)
        sample: Sample = {}
        warm(daemon, STEADY, "--metadata-only")

        # This measures the pauses that the machine itself causes, for comparison.
        before = daemon.nas_calls()
        with steady_stream(run, daemon, "quiet", sample):
            time.sleep(_QUIET_SECONDS)
        sample["quiet.nas_calls"] = daemon.nas_calls() - before

        with steady_stream(run, daemon, "growing", sample), _timed("warm_s", sample):
            warm(daemon, TREE, "--metadata-only")
        sample |= _measure_memory(daemon, tree, "filled")

        with steady_stream(run, daemon, "saving", sample), _timed("stop_s", sample):
            daemon.stop()
        with _timed("reload_s", sample):
            start_and_load(daemon)
        return sample | _measure_memory(daemon, tree, "reloaded")

    return drive
