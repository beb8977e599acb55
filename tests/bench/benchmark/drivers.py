"""What happens during one run of a case over one route, and the numbers that it yields."""

import contextlib
import json
import signal
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from harness.errors import Failure
from harness.process import STOP_TIMEOUT, Command, cpu_seconds, memory_mb, output_of, stop
from harness.wait import becomes_true

from .client_guest import ClientGuest
from .cluster import Cluster
from .datasets import BenchLab, Dataset
from .routes import Endpoint, MountStyle

WARM_UP = 0.2  # seconds; lets TCP windows open, and the proxy learn its links' speeds

# The numbers of loadgen's report, nested ones as "beside.p99_ms", and those that a driver adds.
Sample = dict[str, float]


@dataclass(frozen=True)
class Run:
    lab: BenchLab
    route: str
    endpoint: Endpoint
    connections: int
    seconds: float
    arguments: list[str]  # for loadgen: the dataset, and whether to verify
    cluster: Cluster | None = None
    guest: ClientGuest | None = None
    mount: MountStyle = MountStyle()


Driver = Callable[[Run], Sample]


def _flatten(report: dict[str, Any], prefix: str = "") -> Sample:
    sample: Sample = {}
    for key, value in report.items():
        if isinstance(value, dict):
            sample |= _flatten(value, f"{prefix}{key}.")
        elif not isinstance(value, str):
            sample[prefix + key] = value
    return sample


def sample_of(report: str) -> Sample:
    return _flatten(json.loads(report))


def loadgen_command(run: Run, arguments: str) -> Command:
    """`arguments` come last, and so override all others."""
    endpoint = run.endpoint
    usual = (
        f"--server {endpoint.server} --port {endpoint.port} --mount-port {endpoint.mount_port} "
        f"--connections {run.connections} --time {run.seconds} --warm-up {WARM_UP} --json"
    )
    return [run.lab.loadgen, *usual.split(), *run.arguments, *arguments.split()]


def loadgen(run: Run, arguments: str) -> Sample:
    sample = sample_of(run.lab.netlab("run", *loadgen_command(run, arguments)))
    return sample | {"us_per_operation": 1e6 / sample["operations_per_s"]}


@contextlib.contextmanager
def background_load(
    run: Run, command: Command, is_running: Callable[[], object]
) -> Iterator[Sample]:
    """Runs loadgen during the block, which begins once `is_running` sees its calls.

    The sample that it yields is filled in when the block ends.
    """
    log = run.lab.home / "loadgen.log"
    sample: Sample = {}
    process = run.lab.spawn(command, log)
    try:
        if not becomes_true(is_running, STOP_TIMEOUT, interval=0.03):
            raise Failure(f"loadgen's calls do not arrive\n{log.read_text()}")
        yield sample
    finally:
        stop(process, signal.SIGUSR1)
    if process.returncode != 0:
        raise Failure(f"loadgen exited with {process.returncode}:\n{log.read_text()}")
    sample |= sample_of(log.read_text())


def bytes_moved(sample: Sample) -> float:
    return sample["bytes"] + sample.get("warm_up.bytes", 0)


def load(arguments: str) -> Driver:
    """Runs loadgen once, and measures the CPU time and memory of the proxy, if there is one."""

    def drive(run: Run) -> Sample:
        pid = run.endpoint.pid
        if pid is None:
            return loadgen(run, arguments)
        cpu_before = cpu_seconds(pid)
        sample = loadgen(run, arguments)
        sample["cpu_s"] = cpu_seconds(pid) - cpu_before
        sample["peak_rss_mb"] = memory_mb(pid, "VmHWM")
        # The CPU time covers the warm-up, so its calls and bytes count too.
        calls = sample["calls"] + sample.get("warm_up.calls", 0)
        sample["cpu_us_per_call"] = 1e6 * sample["cpu_s"] / calls
        if moved := bytes_moved(sample):
            sample["cpu_s_per_gb"] = sample["cpu_s"] / (moved / 1e9)
        return sample

    return drive


def load_over_limit(arguments: str, depth: int, max_transfer: int) -> Driver:
    """Keeps `depth` MiB in flight, in the largest calls that a mount of the route would send."""

    def drive(run: Run) -> Sample:
        size = 1 << 20 if run.endpoint.daemon else max_transfer
        return load(f"{arguments} --size {size} --depth {(depth << 20) // size}")(run)

    return drive


def removals(files: int) -> Driver:
    """Each run empties a directory of its own, of which the NAS has cached nothing."""

    def drive(run: Run) -> Sample:
        directory = Dataset(f"remove-{uuid.uuid4().hex}", "1", files)
        run.lab.provide(directory)
        return loadgen(run, " ".join(["--work remove --depth 1", *directory.arguments()]))

    return drive


def checkpoint(ranks: int, file_size: str) -> Driver:
    """Its rate is that of writing and reading together."""

    def drive(run: Run) -> Sample:
        files = f"--file checkpoint-{uuid.uuid4().hex} --ranks {ranks} --file-size {file_size}"
        sample = loadgen(run, f"--work write {files} --size 1M --depth 4 --verify")
        moved = sample["bytes"] + sample["read_back.bytes"]
        seconds = sample["seconds"] + sample["read_back.seconds"]
        return sample | {"both_mb_per_s": moved / 1e6 / seconds}

    return drive


def two_workers(run: Run) -> Sample:
    with tempfile.TemporaryDirectory(dir=run.lab.home) as directory:
        program = run.lab.build / "tests/bench/workers"
        return sample_of(output_of([program, directory, "2", str(round(1000 * run.seconds))]))


def idle(run: Run) -> Sample:
    if run.endpoint.pid is None:
        raise Failure("this route has no process to measure")
    time.sleep(run.seconds)
    return {"rss_mb": memory_mb(run.endpoint.pid, "VmRSS")}
