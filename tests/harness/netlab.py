"""A netlab of four links, with a folder and a log of its own."""

import os
import subprocess
import time
from pathlib import Path

TOP = Path(__file__).resolve().parents[3]
NETLAB = TOP / "scripts/lab/netlab"
LINKS = [1, 2, 3, 4]


class Lab:
    def __init__(self, folder: Path, log: Path) -> None:
        self.folder = folder
        self.export = folder / "lab/export"
        self.environment = {
            **os.environ,
            "LAB": f"soak-{os.getpid()}",
            "LAB_DIR": str(folder / "lab"),
        }
        log.write_bytes(b"")
        self.log = log.open("ab", buffering=0)
        self._start = time.monotonic()

    def note(self, text: str) -> None:
        self.log.write(f"=== {time.monotonic() - self._start:.1f} s: {text}\n".encode())

    def run(self, *command: object) -> None:
        words = [str(word) for word in command]
        subprocess.run(words, env=self.environment, stdout=self.log, stderr=self.log, check=True)

    def spawn(self, *arguments: object, stdout: int | None = None) -> subprocess.Popen[bytes]:
        """Takes netlab's arguments. "netlab down" ends the process."""
        words = [str(word) for word in (NETLAB, *arguments)]
        return subprocess.Popen(
            words, env=self.environment, stdout=stdout or self.log, stderr=self.log
        )

    def netlab(self, *arguments: object) -> None:
        self.run(NETLAB, *arguments)
