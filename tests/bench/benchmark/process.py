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


def stop(process: subprocess.Popen[bytes], how: signal.Signals = signal.SIGTERM) -> None:
    process.send_signal(how)
    try:
        process.wait(PATIENCE)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


@contextlib.contextmanager
def service(lab: Lab, command: Command, log: Path, ready: Callable[[], bool]) -> Iterator[int]:
    """Runs a server on the client host, and yields its process id. A failure quotes its log."""
    process = lab.spawn(command, log)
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


@contextlib.contextmanager
def profiled(pid: int, output: Path) -> Iterator[None]:
    perf = subprocess.Popen(["perf", "record", "--quiet", "-g", "-p", str(pid), "-o", output])
    try:
        yield
        if perf.poll() is not None:
            raise Failure(f"perf ended early, with status {perf.returncode}")
    finally:
        stop(perf, signal.SIGINT)
