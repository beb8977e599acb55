"""The kinds of NAS."""

import contextlib
import random
import signal
from pathlib import Path
from typing import Any, Callable, Iterator, Optional

from .guest import Guest
from .lab import TOP, Lab

# The caches are smaller than what the workers read. Their folder is the guest's own.
CONF = """
[proxy]
locks = local
[cache]
block_memory = 4M
dirs = /run/cache
disk_size = 16M
[export /data]
servers = {servers}
"""


class Nas:
    """One NFS-Ganesha. What it has not committed outlives a crash, in the host's page cache."""

    nodes = 1
    servers = "198.18.1.2, 198.18.2.2, 198.18.3.2, 198.18.4.2"
    daemon_faults = ["kill -9", "kill -9", "SIGTERM"]
    services: list[str] = []  # commands for the client's guest

    def __init__(self, lab: Lab) -> None:
        self._lab = lab

    def start(self) -> None:
        self._lab.netlab("up", 4, self.nodes)

    def confs(self) -> list[str]:
        """For the daemon, in turn. Each ends in the export's section."""
        return [CONF.format(servers=self.servers)]

    def await_ready(self) -> None:
        pass

    def crashes(self) -> dict[str, Callable[[random.Random], None]]:
        return {"NAS crash": self.crash}

    def uses(self, status: Any) -> dict[str, int]:
        """From the daemon's last status, counts that a long run must have moved."""
        return {}

    def crash(self, dice: random.Random) -> None:
        self._lab.netlab("crash", dice.randint(1, self.nodes))

    @contextlib.contextmanager
    def stopped(self, dice: random.Random) -> Iterator[None]:
        """One node gets SIGSTOP meanwhile. Its TCP goes on taking calls."""
        node = dice.randint(1, self.nodes)
        self._lab.note(f"stop {node}")
        self._lab.netlab("stop", node)
        yield
        self._lab.netlab("cont", node)

    def stop(self) -> None:
        pass

    def disk(self) -> Path:
        """The export's files, reached without NFS."""
        return self._lab.export


class TwoNodes(Nas):
    nodes = 2
    servers = "198.18.1.2+198.18.2.2, 198.18.3.2+198.18.4.2"


class Nfsd(Nas):
    """Linux's nfsd in a guest of its own. A crash is a power cut, and loses uncommitted data."""

    nodes = 0
    _guest: Optional[Guest] = None

    def start(self) -> None:
        super().start()
        forward = """table ip nas { chain arrive {
            type nat hook prerouting priority -100; iifname "link*" dnat to 198.19.0.2; }; }"""
        self._lab.netlab("nas", "nft", forward)
        self._lab.run("mkfs.ext4", "-q", "-b", 4096, "-I", 256, self._image(), "512M")
        self._boot()

    def await_ready(self) -> None:
        assert self._guest
        self._guest.listen()

    def crash(self, dice: random.Random) -> None:
        self.stop()
        self._boot()
        self.await_ready()

    @contextlib.contextmanager
    def stopped(self, dice: random.Random) -> Iterator[None]:
        """The whole guest stops, with its TCP, and packets wait in its network device."""
        assert self._guest
        self._guest.send_signal(signal.SIGSTOP)
        yield
        self._guest.send_signal(signal.SIGCONT)

    def stop(self) -> None:
        if self._guest:
            self._guest.cut_power()
            self._guest = None

    def disk(self) -> Path:
        """What survives one more power cut."""
        self.stop()
        self._lab.run("e2fsck", "-p", "-E", "journal_only", self._image())
        self._lab.run("debugfs", "-R", f"rdump / {self._lab.export}", self._image())
        return self._lab.export

    def _image(self) -> Path:
        return self._lab.folder / "disk"

    def _boot(self) -> None:
        script = TOP / "tests/soak/nfsd.sh"
        self._guest = Guest(self._lab, "nas", script, GUEST_DISK=str(self._image()), GUEST_MB="512")
