"""Lengthens the round trip to the NAS, with a relay at its end of each link. See relay/main.c."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from harness.netlab import server_address
from harness.process import Command
from harness.protocol import NFS_PORT

from .datasets import BenchLab

_PORT = 22049


@contextlib.contextmanager
def delayed_nas(
    lab: BenchLab, link_count: int, round_trip_ms: float, directory: Path
) -> Iterator[int]:
    """Yields the NFS port on which calls take that much longer."""
    with contextlib.ExitStack() as stack:
        for link in range(1, link_count + 1):
            numbers = map(str, (_PORT, NFS_PORT, round(1000 * round_trip_ms)))
            command: Command = [lab.build / "tests/bench/delay", server_address(link), *numbers]
            stack.enter_context(lab.service(command, directory / f"delay{link}.log", on_nas=True))
        yield _PORT
