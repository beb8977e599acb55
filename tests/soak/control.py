"""Carries out the soak's commands to the daemon, in the client's guest or beside it."""

import itertools
import json
import os
import signal
from pathlib import Path
from typing import Any

from harness.daemon import Daemon
from harness.process import Command, memory_mb

# Only a failing run waits this long for the daemon, a guest or a worker. It is in seconds.
TIMEOUT = 180


class DaemonControl:
    """Reads `home`/daemon.json, which has the `settings` of [proxy] and a list of `confs` with the
    other sections. Each reload takes the next of those."""

    def __init__(self, home: Path, wrapper: Command = ()) -> None:
        spec = json.loads((home / "daemon.json").read_text())
        self._confs = itertools.cycle(spec["confs"])
        self.daemon = Daemon(next(self._confs), spec["settings"], wrapper=wrapper, timeout=TIMEOUT)
        self._log_length = 0

    def handle(self, command: str) -> dict[str, Any]:
        """Returns the daemon's part of the report. A command for the workers only gets that."""
        daemon = self.daemon
        if command == "stop":
            status = daemon.status()
            daemon.stop()
            return {"status": status, "log": self.new_log()}
        if command in ("SIGKILL", "SIGTERM"):
            daemon.stop(signal.Signals[command])
            daemon.start()
        elif command == "reload":
            daemon.configure(next(self._confs))
            daemon.nfsplus("reload")
        daemon.check_running()
        usage = memory_mb(daemon.pid, "VmRSS"), len(os.listdir(f"/proc/{daemon.pid}/fd"))
        return {"usage": usage, "log": self.new_log()}

    def new_log(self) -> str:
        """Returns what the daemon has logged since the last call."""
        with self.daemon.log_file.open("rb") as file:
            file.seek(self._log_length)
            added = file.read()
        self._log_length += len(added)
        return added.decode(errors="replace")
