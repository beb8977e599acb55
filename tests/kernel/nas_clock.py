"""Sets the guest's clock while it changes the NAS's disk, so that the NAS seems to have another.

    nas_clock.py step SECONDS                           moves the clock, and leaves it there
    nas_clock.py at SECOND CODE                         runs Python; all it changes gets that time
    nas_clock.py write_twice AHEAD FILE MOUNTED-FILE... see write_twice
"""

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def step(seconds: float) -> None:
    time.clock_settime(time.CLOCK_REALTIME, time.time() + seconds)


@contextlib.contextmanager
def ahead_by(seconds: float) -> Iterator[None]:
    step(seconds)
    try:
        yield
    finally:
        step(-seconds)


def run_at(second: int, code: str) -> None:
    """Sets the clock again before each line of the code, which could take more than a second."""
    offset = time.time() - time.monotonic()

    def hold(*_: object) -> Any:
        time.clock_settime(time.CLOCK_REALTIME, second + 0.1)
        return hold

    sys.settrace(lambda frame, *_: hold() if frame.f_code.co_filename == "<string>" else None)
    try:
        exec(code, {"os": os, "Path": Path})
    finally:
        sys.settrace(None)
        time.clock_settime(time.CLOCK_REALTIME, time.monotonic() + offset)


def write_twice(ahead: int, file: Path, mounted: list[str]) -> None:
    """Writes "old" and "new" within one of the NAS's seconds, and reads the mounts in between."""
    for _ in range(20):
        time.sleep(1.02 - time.time() % 1)
        with ahead_by(ahead):
            file.write_text("old")
        version = file.stat().st_ctime_ns
        for path in mounted:
            descriptor = os.open(path, os.O_RDONLY | os.O_DIRECT)
            assert os.read(descriptor, 100) == b"old", path
            os.close(descriptor)
        with ahead_by(ahead):
            file.write_text("new")
        if file.stat().st_ctime_ns == version:
            return
    raise SystemExit("The machine is too slow for two writes within a second.")


if __name__ == "__main__":
    if " job=" not in Path("/proc/cmdline").read_text():
        raise SystemExit("It sets the clock. Run it through tests/kernel/run.")
    command, number, *rest = sys.argv[1:]
    if command == "step":
        step(int(number))
    elif command == "at":
        run_at(int(number), rest[0])
    else:
        write_twice(int(number), Path(rest[0]), rest[1:])
