"""Carries out the soak's orders to one daemon, in the client's guest or beside it."""

import itertools
import json
import os
import re
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from harness.daemon import Daemon
from harness.errors import Failure
from harness.process import Command, memory_mb
from harness.programs import check_for_reports

# Only a failing run waits this long for the daemon, a guest or a worker. It is in seconds.
TIMEOUT = 180


class RunningCommand:
    def __init__(self, words: Command, pattern: str) -> None:
        self._words, self._pattern = words, pattern
        self._file = tempfile.TemporaryFile("w+", dir="/run")
        self._process = subprocess.Popen(words, stdout=self._file, stderr=self._file)

    def failure(self) -> str | None:
        """Waits for its end, and returns the end of its output if it has failed. Raises if it hangs
        or crashes."""
        with self._file:
            try:
                status = self._process.wait(TIMEOUT)
            except subprocess.TimeoutExpired:
                self._process.kill()
                status = self._process.wait()
            self._file.seek(0)
            output = self._file.read()
        check_for_reports("a command", output)
        if status < 0:
            raise Failure(f"{self._words} hung or crashed:\n{output}")
        return None if status == 0 and re.search(self._pattern, output) else output[-300:]


class DaemonControl:
    """Reads `spec`, a JSON file with the daemon's `port`, the `settings` of [proxy], and a list of
    `confs` with the other sections. Each reload takes the next of those."""

    def __init__(self, spec: Path, wrapper: Command = ()) -> None:
        given = json.loads(spec.read_text())
        self._confs = itertools.cycle(given["confs"])
        self.daemon = Daemon(
            next(self._confs),
            given["settings"],
            port=given["port"],
            wrapper=wrapper,
            timeout=TIMEOUT,
        )
        self._wrapper = wrapper
        self._log_length = 0

    def handle(self, order: str, *arguments: str) -> dict[str, Any]:
        """Returns the result, if any, with what the daemon has logged."""
        daemon, result = self.daemon, {}
        if order == "stop":
            daemon.stop()
            return {"log": self.new_log()}
        if order in ("SIGKILL", "SIGTERM"):
            daemon.stop(signal.Signals[order])
            daemon.start()
        elif order == "reload":
            daemon.configure(next(self._confs))
            daemon.nfsplus("reload")
        elif order == "observe":
            result = self._observe()
        elif order == "start command":
            self._start_command(*arguments)
        elif order == "end command":
            result = {"failed": self._command.failure()}
        daemon.check_running()
        return result | {"log": self.new_log()}

    def new_log(self) -> str:
        """Returns what the daemon has logged since the last call."""
        with self.daemon.log_file.open("rb") as file:
            file.seek(self._log_length)
            added = file.read()
        self._log_length += len(added)
        return added.decode(errors="replace")

    def _observe(self) -> dict[str, Any]:
        """The memory leaves out mapped files, whose pages come and go with the host's load."""
        pid = self.daemon.pid
        return {
            "pid": pid,
            "status": self.daemon.status(),
            "usage": (memory_mb(pid, "RssAnon"), len(os.listdir(f"/proc/{pid}/fd"))),
        }

    def _start_command(self, line: str, pattern: str) -> None:
        program, *rest = line.split()
        words = self.daemon.command(program, *rest) if program == "nfsplus" else line.split()
        self._command = RunningCommand([*self._wrapper, *words], pattern)
