"""An nfsplusd on the client host, and the commands that talk to it."""

import contextlib
import json
import subprocess
from pathlib import Path
from typing import Any

from .lab import Command, Lab, output_of
from .process import service


class Daemon:
    def __init__(self, lab: Lab, conf: Path) -> None:
        self.log = conf.with_name("nfsplusd.log")  # of the latest start
        self.pid = 0
        self.running = contextlib.ExitStack()  # closing it stops the daemon
        self._lab = lab
        self._conf = conf

    def _command(self, program: str, *arguments: str) -> Command:
        return [self._lab.build / program, *arguments, "-c", self._conf]

    def _all_links_up(self) -> bool:
        return subprocess.run(self._command("nfsplus-status"), capture_output=True).returncode == 0

    def start(self) -> None:
        started = service(self._lab, self._command("nfsplusd"), self.log, self._all_links_up)
        self.pid = self.running.enter_context(started)

    def stop(self) -> None:
        self.running.close()

    def warm_command(self, path: str, *options: str) -> Command:
        return self._command("nfsplus", "warm", *options, f"localhost:{path}")

    def warm(self, path: str, *options: str) -> None:
        output_of(self.warm_command(path, *options))

    def run(self, command: str, path: str) -> None:
        output_of(self._command("nfsplus", command, f"localhost:{path}"))

    def _status(self) -> Any:
        return json.loads(output_of(self._command("nfsplus-status", "--json")))

    def _over_links(self, counter: str) -> int:
        exports = self._status()["exports"]
        return sum(link[counter] for export in exports for link in export["links"])

    def nas_calls(self) -> int:
        """How many it has sent so far, probes aside."""
        return self._over_links("calls")

    def nas_bytes(self) -> int:
        """How many it has read from the NAS since it started."""
        return self._over_links("bytes_read")

    def blocks(self) -> dict[str, Any]:
        """The block cache's counters and disks."""
        return dict(self._status()["cache"]["blocks"])

    def metadata(self) -> dict[str, int]:
        """The metadata cache's counters."""
        return dict(self._status()["cache"]["metadata"])
