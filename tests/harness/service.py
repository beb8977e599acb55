"""A server process that ends, with all its children, when told to or when the test process does."""

import contextlib
import ctypes
import os
import signal
import subprocess

_PR_SET_CHILD_SUBREAPER = 36

# Put before a command that neither forks nor changes its user.
DIES_WITH_US = ["setpriv", "--pdeathsig", "KILL"]


class Service:
    """The command is the first process of a PID namespace, and has its own view of the mounts."""

    def __init__(self, *command: str) -> None:
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # so that kill() can wait
        wrapper = [*DIES_WITH_US, "unshare", "--mount", "--pid", "--kill-child"]
        self._process = subprocess.Popen([*wrapper, *command], start_new_session=True)

    def is_running(self) -> bool:
        return self._process.poll() is None

    def kill(self) -> None:
        """Returns once nothing of it is left."""
        group = self._process.pid
        with contextlib.suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)
        self._process.wait()
        with contextlib.suppress(ChildProcessError):
            os.waitpid(-group, 0)
