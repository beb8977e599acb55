"""A server process that is killed, with all its children, on request or when the tests exit."""

import contextlib
import ctypes
import os
import signal
import subprocess

_PR_SET_CHILD_SUBREAPER = 36

# A prefix for a command that neither forks nor changes its user.
KILL_ON_PARENT_EXIT = ["setpriv", "--pdeathsig", "KILL"]


class Service:
    """Runs a command as PID 1 of a new PID namespace, in a new mount namespace."""

    def __init__(self, *command: str) -> None:
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # so that kill() can wait
        wrapper = [*KILL_ON_PARENT_EXIT, "unshare", "--mount", "--pid", "--kill-child"]
        self._process = subprocess.Popen([*wrapper, *command], start_new_session=True)

    def is_running(self) -> bool:
        return self._process.poll() is None

    def kill(self) -> None:
        """Kills the process and its children, and waits for them."""
        group = self._process.pid
        with contextlib.suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)
        self._process.wait()
        with contextlib.suppress(ChildProcessError):
            os.waitpid(-group, 0)
