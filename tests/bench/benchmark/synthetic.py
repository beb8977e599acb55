"""The synthetic NAS, for more files than a real one could be given in time. See synth/tree.h."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from .lab import Command, Lab, server_address
from .process import service

PORT = 12049  # for NFS and MOUNT, beside the real NAS
TREE = "/data/tree"
STEADY = "/data/steady"
STEADY_FILES = 1000
STEADY_ARGUMENTS = f"--file steady --files {STEADY_FILES} --digits 20"  # for loadgen


@dataclass(frozen=True)
class Tree:
    folders: int
    files_each: int
    file_size: int = 110000

    @property
    def files(self) -> int:
        return self.folders * self.files_each


def synthnas_command(lab: Lab, address: str, tree: Tree) -> Command:
    numbers = map(str, (PORT, tree.folders, tree.files_each, tree.file_size))
    return [lab.build / "tests/bench/synthnas", address, *numbers]


def synthetic_nas(lab: Lab, tree: Tree, folder: Path) -> contextlib.AbstractContextManager[int]:
    """It listens on the first link only."""
    command = synthnas_command(lab, server_address(1), tree)
    log = folder / "synthnas.log"
    return service(lab, command, log, lambda: "listening" in log.read_text(), on_nas=True)
