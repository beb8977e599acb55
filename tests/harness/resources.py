"""Takes resources away from a running daemon: descriptors, new threads, or a worker."""

import contextlib
import ctypes
import itertools
import os
import resource
import subprocess
from collections.abc import Iterator
from pathlib import Path

from .daemon import Daemon

# The limit on threads does not apply to root. This wrapper runs a daemon as another user.
_AS_OTHER_USER = ["setpriv", "--reuid=61234", "--regid=61234", "--clear-groups"]
_CAPABILITIES = "+net_bind_service,+dac_override"
UNPRIVILEGED = [*_AS_OTHER_USER, f"--inh-caps={_CAPABILITIES}", f"--ambient-caps={_CAPABILITIES}"]

_PTRACE_DETACH, _PTRACE_SEIZE, _PTRACE_INTERRUPT = 17, 0x4206, 0x4207
_WALL = 0x40000000  # waitpid() also waits for threads


def lowest_free_descriptor(daemon: Daemon) -> int:
    taken = {int(name) for name in os.listdir(f"/proc/{daemon.pid}/fd")}
    return next(number for number in itertools.count() if number not in taken)


@contextlib.contextmanager
def descriptor_limit(daemon: Daemon, limit: int) -> Iterator[None]:
    pid = daemon.pid
    soft, hard = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (limit, hard))
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            resource.prlimit(pid, resource.RLIMIT_NOFILE, (soft, hard))


@contextlib.contextmanager
def no_more_threads(daemon: Daemon) -> Iterator[None]:
    """For a daemon that was started with UNPRIVILEGED."""
    command = [*_AS_OTHER_USER, "prlimit", f"--pid={daemon.pid}"]
    soft, _ = resource.getrlimit(resource.RLIMIT_NPROC)
    subprocess.run([*command, "--nproc=1:"], check=True)
    try:
        yield
    finally:
        subprocess.run([*command, f"--nproc={soft}:"], capture_output=True)


@contextlib.contextmanager
def one_worker_frozen(daemon: Daemon) -> Iterator[None]:
    """Stops one worker thread with ptrace during the block."""
    threads = Path(f"/proc/{daemon.pid}/task").iterdir()
    worker = next(int(path.name) for path in threads if "worker" in (path / "comm").read_text())
    ptrace = ctypes.CDLL(None).ptrace
    assert ptrace(_PTRACE_SEIZE, worker, None, None) == 0
    try:
        assert ptrace(_PTRACE_INTERRUPT, worker, None, None) == 0
        os.waitpid(worker, _WALL)
        yield
    finally:
        ptrace(_PTRACE_DETACH, worker, None, None)
