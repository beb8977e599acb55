"""A scale-out NAS with a node on each link, which counts the calls. See synth/cluster.c."""

import contextlib
import os
import signal
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.netlab import server_address
from harness.process import Command
from harness.wait import wait_until

from .datasets import BenchLab
from .synthetic import PORT, Tree


@dataclass(frozen=True)
class Cluster:
    pid: int
    log: Path

    def counts(self) -> tuple[int, int]:
        """Returns how many calls have reached their file's owner, and how many another node."""
        lines = self.log.read_text().count("\n")
        os.kill(self.pid, signal.SIGUSR1)
        wait_until(lambda: self.log.read_text().count("\n") > lines, "the NAS's counts")
        at_owner, elsewhere = self.log.read_text().splitlines()[-1].split()
        return int(at_owner), int(elsewhere)

    def move_owners(self) -> None:
        os.kill(self.pid, signal.SIGUSR2)


@contextlib.contextmanager
def cluster_nas(
    lab: BenchLab, tree: Tree, nodes: int, detour_ms: float, directory: Path
) -> Iterator[Cluster]:
    numbers = (PORT, tree.directories, tree.files_each, tree.file_size, round(1000 * detour_ms))
    addresses = map(server_address, range(1, nodes + 1))
    command: Command = [lab.build / "tests/bench/clusternas", *map(str, numbers), *addresses]
    log = directory / "clusternas.log"
    with lab.service(command, log, on_nas=True) as pid:
        yield Cluster(pid, log)
