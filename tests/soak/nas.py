"""The kinds of NAS, with the conf file and the faults of each."""

import contextlib
import random
import signal
from collections import Counter
from pathlib import Path
from typing import Any, Callable, ContextManager, Iterator

from harness.guest import DEFAULT_GUEST, Guest
from harness.netlab import TOP, Netlab
from harness.process import output_of

from .log import Log
from .tree import Tree

LINKS = [1, 2, 3, 4]

Outage = Callable[[random.Random], ContextManager[None]]

# The caches are smaller than what the workers read. /run is private to the run.
CONF = """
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
    restarts_until = 1.0  # the share of the run in which daemons are ended
    # The daemons by name, each with the settings of its [proxy].
    settings: dict[str, dict[str, object]] = {"main": {"locks": "local"}}
    services: list[str] = []  # commands for the client's guest

    def __init__(self, lab: Netlab, log: Log) -> None:
        self._lab = lab
        self._log = log

    def start(self) -> Tree:
        """Returns the files that the export has from the start, and must keep."""
        self._lab.netlab("up", len(LINKS), self.nodes)
        return {}

    def confs(self, daemon: str) -> list[str]:
        """Returns the sections after [proxy], once for each reload. The export's is the last."""
        return [CONF.format(servers=self.servers)]

    def wait_ready(self) -> None:
        pass

    def crashes(self) -> dict[str, Callable[[random.Random], None]]:
        return {"NAS crash": self.crash}

    def outages(self) -> dict[str, Outage]:
        return {"node stopped": self.stopped}

    def next_command(self, daemon: str) -> tuple[str, str] | None:
        """Returns a command line to run during the next fault, and a pattern for its output."""
        return None

    def observe(self, daemon: str, report: dict[str, Any], during_fault: bool) -> None:
        """Takes note of a daemon's `pid`, `status` and `usage`."""

    def summary(self) -> list[str]:
        return []

    def check(self, faults: Counter[str], is_daemon_in_guest: bool) -> None:
        """Raises Failure if what was observed over the whole run is wrong."""

    def crash(self, rng: random.Random) -> None:
        self._lab.netlab("crash", rng.randint(1, self.nodes))

    @contextlib.contextmanager
    def stopped(self, rng: random.Random) -> Iterator[None]:
        """Stops one node with SIGSTOP during the block. Its TCP goes on taking calls."""
        node = rng.randint(1, self.nodes)
        self._log.note(f"stop {node}")
        self._lab.netlab("stop", node)
        yield
        self._lab.netlab("cont", node)

    def stop(self) -> None:
        pass

    def disk(self) -> Path:
        """Returns the export's files, reached without NFS."""
        return self._lab.export


class TwoNodes(Nas):
    nodes = 2
    servers = "198.18.1.2+198.18.2.2, 198.18.3.2+198.18.4.2"


class Nfsd(Nas):
    """Linux's nfsd in a guest of its own. A crash is a power cut, and loses uncommitted data."""

    nodes = 0
    _guest: Guest | None = None

    def start(self) -> Tree:
        super().start()
        forward = """table ip nas { chain arrive {
            type nat hook prerouting priority -100; iifname "link*" dnat to 198.19.0.2; }; }"""
        self._lab.netlab("nas", "nft", forward)
        output_of(["mkfs.ext4", "-q", "-b", "4096", "-I", "256", self._image(), "512M"])
        self._boot()
        return {}

    def wait_ready(self) -> None:
        assert self._guest
        self._guest.read_line()

    def crash(self, rng: random.Random) -> None:
        self.stop()
        self._boot()
        self.wait_ready()

    @contextlib.contextmanager
    def stopped(self, rng: random.Random) -> Iterator[None]:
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
        """Cuts the power once more, and returns the files that survive."""
        self.stop()
        output_of(["e2fsck", "-p", "-E", "journal_only", self._image()])
        output_of(["debugfs", "-R", f"rdump / {self._lab.export}", self._image()])
        return self._lab.export

    def _image(self) -> Path:
        return self._lab.home / "disk"

    def _boot(self) -> None:
        command = [DEFAULT_GUEST, TOP / "tests/soak/nfsd.sh"]
        self._guest = Guest(
            self._lab, self._log.file, command, on_nas=True, GUEST_DISK=self._image(), GUEST_MB=512
        )
