"""A User-Mode Linux guest on the lab's client host, whose kernel mounts the routes."""

import contextlib
import json
import os
from collections.abc import Iterator
from typing import Any

from harness.errors import Failure
from harness.guest import UML, Guest
from harness.process import with_log_tail

from .datasets import BenchLab

_DISK_SIZE = 1 << 30  # for FS-Cache


class ClientGuest:
    def __init__(self, guest: Guest) -> None:
        self._guest = guest
        self.cpu_seconds = guest.cpu_seconds

    def request(self, method: str, **arguments: object) -> Any:
        """Calls a method of mounted.__main__.Client in the guest."""
        reply = json.loads(self._guest.ask(json.dumps([method, arguments])))
        if "failure" in reply:
            raise Failure(f"in the guest: {reply['failure']}")
        return reply


@contextlib.contextmanager
def client_guest(lab: BenchLab, mebibytes: int) -> Iterator[ClientGuest]:
    script, disk, log = (lab.home / f"guest.{suffix}" for suffix in ("sh", "disk", "log"))
    script.write_text("cd tests/bench && exec /usr/bin/python3 -BS -m mounted\n")
    disk.touch()
    os.truncate(disk, _DISK_SIZE)
    with log.open("wb") as output:
        guest = Guest(lab, output, [UML, script], False, GUEST_MB=mebibytes, GUEST_DISK=disk)
    try:
        guest.read_line()
        yield ClientGuest(guest)
    except Failure as failure:
        raise with_log_tail(failure, log) from None
    finally:
        guest.cut_power()
        disk.unlink()
