"""Running, stopping and measuring child processes."""

import ctypes
import shlex
import signal
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from .errors import Failure

Command = Sequence[str | Path]

STOP_TIMEOUT = 60  # seconds; nfsplusd may take half a minute to save a large cache


def output_of(command: Command, stdin: str | None = None) -> str:
    """Runs a command and returns its standard output. Raises Failure unless it exits with 0."""
    done = subprocess.run(command, input=stdin, capture_output=True, text=True)
    if done.returncode != 0:
        words, output = shlex.join(map(str, command)), done.stderr or done.stdout
        raise Failure(f"{words} exited with {done.returncode}:\n{output.strip()}")
    return done.stdout


def stop(process: subprocess.Popen[bytes], how: signal.Signals = signal.SIGTERM) -> None:
    """Sends a signal and waits for the exit. After STOP_TIMEOUT it kills the process."""
    process.send_signal(how)
    try:
        process.wait(STOP_TIMEOUT)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def with_log_tail(failure: Failure, log: Path) -> Failure:
    """Returns the failure with the last lines of a log added to its message."""
    tail = "\n".join(log.read_text(errors="replace").splitlines()[-20:])
    return Failure(f"{failure}\nThe end of {log.name}:\n{tail}")


def cpu_seconds(pid: int) -> float:
    """Returns the user and system time of all threads. /proc has it only in steps of 10 ms."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) != 0:
        raise Failure(f"process {pid} has ended")
    return time.clock_gettime(clock.value)


def memory_mb(pid: int, field: str) -> float:
    """`field` is VmRSS for the resident memory now, or VmHWM for its peak."""
    for line in Path(f"/proc/{pid}/status").read_text().splitlines():
        if line.startswith(f"{field}:"):
            return int(line.split()[1]) * 1024 / 1e6
    raise Failure(f"process {pid} has ended")


def disk_bytes(pid: int, field: str) -> int:
    """Returns the process's I/O to block devices. `field` is read_bytes or write_bytes."""
    counters = dict(line.split(": ") for line in Path(f"/proc/{pid}/io").read_text().splitlines())
    return int(counters[field])
