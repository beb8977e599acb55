"""Waiting for, weighing, profiling and ending a process that the benchmark has started."""

import contextlib
import ctypes
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from .lab import Command, Failure, Lab

PATIENCE = 15  # seconds
STOP_PATIENCE = 60  # nfsplusd may take half a minute to save its cache


def happens(condition: Callable[[], bool], within: float) -> bool:
    deadline = time.monotonic() + within
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.03)
    return True


def stop(process: subprocess.Popen[bytes], how: signal.Signals = signal.SIGTERM) -> None:
    process.send_signal(how)
    try:
        process.wait(STOP_PATIENCE)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


@contextlib.contextmanager
def service(
    lab: Lab, command: Command, log: Path, ready: Callable[[], bool], on_nas: bool = False
) -> Iterator[int]:
    """Runs a server in the lab, and yields its process id. A failure quotes its log."""
    process = lab.spawn(command, log, on_nas)
    try:
        deadline = time.monotonic() + PATIENCE
        while not ready():
            if process.poll() is not None or time.monotonic() > deadline:
                raise Failure(f"{command[0]} did not become ready")
            time.sleep(0.02)
        yield process.pid
        if process.poll() is not None:
            raise Failure(f"{command[0]} ended early, with status {process.returncode}")
    except Failure as failure:
        tail = "\n".join(log.read_text(errors="replace").splitlines()[-20:])
        raise Failure(f"{failure}\nThe end of {log.name}:\n{tail}") from None
    finally:
        stop(process)


def cpu_seconds(pid: int) -> float:
    """User and system time of all threads. /proc has it too, but only in steps of 10 ms."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) != 0:
        raise Failure(f"process {pid} has ended")
    return time.clock_gettime(clock.value)


def memory_mb(pid: int, field: str) -> float:
    """`field` is VmRSS for now, or VmHWM for the kernel's record of the peak."""
    for line in Path(f"/proc/{pid}/status").read_text().splitlines():
        if line.startswith(f"{field}:"):
            return int(line.split()[1]) * 1024 / 1e6
    raise Failure(f"process {pid} has ended")


def disk_bytes(pid: int, field: str) -> int:
    """`field` is read_bytes or write_bytes: what the process has had block devices move."""
    counters = dict(line.split(": ") for line in Path(f"/proc/{pid}/io").read_text().splitlines())
    return int(counters[field])


@contextlib.contextmanager
def profiled(pid: int, output: Path) -> Iterator[None]:
    perf = subprocess.Popen(["perf", "record", "--quiet", "-g", "-p", str(pid), "-o", output])
    try:
        yield
        # It ends well when the process does.
        if perf.poll():
            raise Failure(f"perf ended early, with status {perf.returncode}")
    finally:
        stop(perf, signal.SIGINT)
