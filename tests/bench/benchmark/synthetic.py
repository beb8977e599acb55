"""The synthetic NAS, for more files than a real one could be given in time. See synth/tree.h."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from harness.netlab import server_address
from harness.process import Command

from .datasets import BenchLab

PORT = 12049  # for NFS and MOUNT, beside the real NAS
TREE = "/data/tree"
STEADY = "/data/steady"
STEADY_FILES = 1000
STEADY_ARGUMENTS = f"--file steady --files {STEADY_FILES} --digits 20"  # for loadgen


@dataclass(frozen=True)
class Tree:
    directories: int
    files_each: int
    file_size: int = 110000

    @property
    def files(self) -> int:
        return self.directories * self.files_each


def synthnas_command(lab: BenchLab, address: str, tree: Tree) -> Command:
    numbers = map(str, (PORT, tree.directories, tree.files_each, tree.file_size))
    return [lab.build / "tests/bench/synthnas", address, *numbers]


def synthetic_nas(
    lab: BenchLab, tree: Tree, directory: Path
) -> contextlib.AbstractContextManager[int]:
    """It listens on the first link only."""
    command = synthnas_command(lab, server_address(1), tree)
    log = directory / "synthnas.log"
    return lab.service(command, log, on_nas=True)
