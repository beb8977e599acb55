"""Drives scripts/lab/netlab: a client host and a NAS in network namespaces, joined by links.

The soak and the benchmark use this lab, as they need real links that can be shaped. The scenarios
use lab.py, in which a link is a relay that can hold or change single calls.
"""

import contextlib
import os
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from .errors import Failure
from .namespaces import in_named_network
from .process import Command, output_of, stop, with_log_tail
from .wait import wait_until

TOP = Path(__file__).resolve().parents[2]
NETLAB = TOP / "scripts/lab/netlab"
CLIENT_HOST = "198.19.0.1"  # the address at which a guest reaches the namespace that it runs in
CLIENT_LOOPBACK = "198.19.1.1"  # the same for that namespace's 127.0.0.1


def server_address(link: int) -> str:
    return f"198.18.{link}.2"


def local_address(link: int) -> str:
    return f"198.18.{link}.1"


class Netlab:
    """A lab whose files are in the directory `home`. Leaving its `with` block takes it down."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.export = home / "lab/export"  # the NAS's /data
        self._name = f"test{os.getpid()}"
        self._netlab: Command = ["env", f"LAB={self._name}", f"LAB_DIR={home}/lab", NETLAB]

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        # A session of its own keeps Ctrl-C from leaving half a lab.
        subprocess.Popen(self.command("down"), start_new_session=True).wait()

    def command(self, *arguments: object) -> Command:
        return [*self._netlab, *map(str, arguments)]

    def netlab(self, *arguments: object) -> str:
        """Runs the script with these arguments, and returns its output."""
        return output_of(self.command(*arguments))

    def network(self, side: str) -> contextlib.AbstractContextManager[None]:
        """Moves this thread to the network of "client", "nas", "nas2" and so on during a block."""
        return in_named_network(f"{self._name}-{side}")

    def spawn(
        self, command: Command, log: Path | IO[bytes], on_nas: bool = False
    ) -> subprocess.Popen[bytes]:
        """Starts a program on the client host or the NAS. The process id is the program's own."""
        if isinstance(log, Path):
            with log.open("wb") as file:
                return self.spawn(command, file, on_nas)
        in_lab = self.command("nas" if on_nas else "run", *command)
        return subprocess.Popen(in_lab, stdout=log, stderr=log)

    @contextlib.contextmanager
    def service(
        self,
        command: Command,
        log: Path,
        on_nas: bool = False,
        is_ready: Callable[[], bool] | None = None,
    ) -> Iterator[int]:
        """Runs a server during the block, and yields its process id once it is ready.

        By default it is ready when it has logged "listening". A Failure gets the end of its log.
        """
        process = self.spawn(command, log, on_nas)

        def check_running() -> None:
            if process.poll() is not None:
                raise Failure(f"{command[0]} ended early, with status {process.returncode}")

        def has_started() -> bool:
            check_running()
            return is_ready() if is_ready else "listening" in log.read_text()

        try:
            wait_until(has_started, f"{command[0]} to start")
            yield process.pid
            check_running()
        except Failure as failure:
            raise with_log_tail(failure, log) from None
        finally:
            stop(process)

    @contextlib.contextmanager
    def link_cut(self, link: int) -> Iterator[None]:
        """Drops all packets of the link during the block."""
        try:
            self.netlab("cut", link)
            yield
        finally:
            self.netlab("mend", link)

    def traffic(self) -> dict[int, int]:
        """Returns the bytes that each link has carried so far, both ways, by the link's number."""
        return {link: received + sent for link, received, sent in self._link_bytes()}

    def bytes_sent(self) -> int:
        """Returns the bytes that the client host has sent so far, over all links."""
        return sum(sent for _, _, sent in self._link_bytes())

    def _link_bytes(self) -> list[list[int]]:
        return [list(map(int, line.split())) for line in self.netlab("bytes").splitlines()]
