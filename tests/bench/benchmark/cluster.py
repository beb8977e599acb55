"""A scale-out NAS with a node on each link, which counts the calls. See synth/cluster.c."""

import contextlib
import os
import signal
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .lab import Command, Failure, Lab, server_address
from .process import PATIENCE, happens, service
from .synthetic import PORT, Tree


@dataclass(frozen=True)
class Cluster:
    pid: int
    log: Path

    def counts(self) -> tuple[int, int]:
        """How many calls have reached their owner so far, and how many another node."""
        lines = self.log.read_text().count("\n")
        os.kill(self.pid, signal.SIGUSR1)
        if not happens(lambda: self.log.read_text().count("\n") > lines, PATIENCE):
            raise Failure("the NAS does not tell its counts")
        at_owner, elsewhere = self.log.read_text().splitlines()[-1].split()
        return int(at_owner), int(elsewhere)

    def move_owners(self) -> None:
        os.kill(self.pid, signal.SIGUSR2)


@contextlib.contextmanager
def cluster_nas(
    lab: Lab, tree: Tree, nodes: int, detour_ms: float, folder: Path
) -> Iterator[Cluster]:
    numbers = (PORT, tree.folders, tree.files_each, tree.file_size, round(1000 * detour_ms))
    addresses = map(server_address, range(1, nodes + 1))
    command: Command = [lab.build / "tests/bench/clusternas", *map(str, numbers), *addresses]
    log = folder / "clusternas.log"
    with service(lab, command, log, lambda: "listening" in log.read_text(), on_nas=True) as pid:
        yield Cluster(pid, log)
