"""Limits on the descriptors and threads of a running daemon."""

import contextlib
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


def cpu_seconds(daemon: Daemon) -> float:
    fields = Path(f"/proc/{daemon.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
