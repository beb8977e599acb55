"""The log of one run, to which the guests and Redis write too."""

import time
from pathlib import Path


class Log:
    def __init__(self, path: Path) -> None:
        path.write_bytes(b"")
        self.file = path.open("ab", buffering=0)
        self._start = time.monotonic()

    def write(self, text: str) -> None:
        self.file.write(text.encode())

    def note(self, text: str) -> None:
        """Writes a line with the time since the start of the run."""
        self.write(f"=== {time.monotonic() - self._start:.1f} s: {text}\n")
