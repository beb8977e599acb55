"""A NAS that is further away, by a relay at its end of each link. See relay/main.c."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from .lab import NFS_PORT, Command, Lab, server_address
from .process import service

_PORT = 22049


def _relay(
    lab: Lab, link: int, round_trip_ms: float, log: Path
) -> contextlib.AbstractContextManager[int]:
    numbers = map(str, (_PORT, NFS_PORT, round(1000 * round_trip_ms)))
    command: Command = [lab.build / "tests/bench/delay", server_address(link), *numbers]
    return service(lab, command, log, lambda: "listening" in log.read_text(), on_nas=True)


@contextlib.contextmanager
def distant_nas(lab: Lab, link_count: int, round_trip_ms: float, folder: Path) -> Iterator[int]:
    """Yields the NFS port on which calls take that much longer."""
    with contextlib.ExitStack() as stack:
        for link in range(1, link_count + 1):
            stack.enter_context(_relay(lab, link, round_trip_ms, folder / f"delay{link}.log"))
        yield _PORT
