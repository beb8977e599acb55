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
from harness.wait import becomes_true

# Only a failing run waits this long for the daemon, a guest or a worker. It is in seconds.
TIMEOUT = 180


class RunningCommand:
    def __init__(self, words: Command, pattern: str) -> None:
        self.words, self.pattern = words, pattern
        self.output = ""
        self._file = tempfile.TemporaryFile("w+", dir="/run")
        self._process = subprocess.Popen(words, stdout=self._file, stderr=self._file)

    def succeeds(self) -> bool:
        """Waits for its end. Raises if it hangs or crashes."""
        with self._file:
            try:
                status = self._process.wait(TIMEOUT)
            except subprocess.TimeoutExpired:
                self._process.kill()
                status = self._process.wait()
            self._file.seek(0)
            self.output = self._file.read()
        check_for_reports("a command", self.output)
        if status < 0:
            raise Failure(f"{self.words} hung or crashed:\n{self.output}")
        return status == 0 and bool(re.search(self.pattern, self.output))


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
            result = {"failed": self._end_command()}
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

    def _end_command(self) -> str | None:
        """A fault may fail a command, which must then succeed when it is run again. Returns the
        end of the failed one's output."""
        first = self._command
        if first.succeeds():
            return None

        def succeeds_again() -> bool:
            self._command = RunningCommand(first.words, first.pattern)
            return self._command.succeeds()

        if not becomes_true(succeeds_again, TIMEOUT / 2, interval=1):
            raise Failure(f"{first.words} keeps failing:\n{self._command.output[-2000:]}")
        return first.output[-300:]
