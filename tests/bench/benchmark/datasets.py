"""The datasets that the cases read, and a lab that creates them on its NAS."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.netlab import Netlab
from harness.process import output_of

Links = tuple[int | None, ...]  # the rate of each in Mbit/s, or None if it is unshaped


@dataclass(frozen=True)
class Dataset:
    """One file, or a directory of `files`."""

    name: str
    file_size: str
    files: int = 0
    parent: str = ""  # a directory at the top of the export
    digits: int = 1  # of the files' names, on which their bytes depend

    @property
    def path(self) -> str:
        return str(Path("/data", self.parent, self.name))

    @property
    def size(self) -> int:
        """In bytes, of all files."""
        shift = {"K": 10, "M": 20, "G": 30}.get(self.file_size[-1], 0)
        return (int(self.file_size.rstrip("KMG")) << shift) * max(self.files, 1)

    def arguments(self) -> list[str]:
        directory = ["--files", str(self.files), "--digits", str(self.digits)] if self.files else []
        export = ["--export", str(Path(self.path).parent)]
        return [*export, "--file", self.name, "--file-size", self.file_size, *directory]


class BenchLab(Netlab):
    def __init__(self, build: Path, home: Path) -> None:
        super().__init__(home)
        self.build = build
        self.loadgen = build / "tests/bench/loadgen"
        self._provided: set[Dataset] = set()

    def shape(self, links: Links) -> None:
        for number, rate in enumerate(links, 1):
            self.netlab("rate", number, f"{rate}mbit" if rate else "off")

    @contextlib.contextmanager
    def transfers_limited(self, size: int) -> Iterator[None]:
        """Restarts the NAS for the block, with `size` as its largest READ and WRITE."""
        conf = self.home / "lab/ganesha.conf"
        usual = conf.read_text()
        keys = "MaxRead", "PrefRead", "MaxWrite", "PrefWrite"
        limits = "".join(f" {key} = {size};" for key in keys)
        assert usual.count("EXPORT {") == 1

        def restart_with(text: str) -> None:
            conf.write_text(text)
            self.netlab("kill")
            self.netlab("start")

        restart_with(usual.replace("EXPORT {", "EXPORT {" + limits))
        try:
            yield
        finally:
            restart_with(usual)

    def provide(self, dataset: Dataset) -> None:
        """Creates the dataset on the NAS's disk, unless it is there already."""
        if dataset in self._provided:
            return
        parent = self.export / dataset.parent
        output_of([self.loadgen, "--work", "make", "--into", parent, *dataset.arguments()])
        # Otherwise the kernel would write it out in the middle of a measurement.
        output_of(["sync", "--file-system", parent])
        self._provided.add(dataset)

    def recreate(self, dataset: Dataset) -> None:
        if dataset in self._provided:
            self._provided.remove(dataset)
            shutil.rmtree(self.export / dataset.parent / dataset.name)
        self.provide(dataset)


@contextlib.contextmanager
def lab_up(build: Path, link_count: int) -> Iterator[BenchLab]:
    # The NAS needs file handles and a real disk, and /tmp is often a tmpfs.
    parent = os.environ.get("TMPDIR", "/var/tmp")
    with tempfile.TemporaryDirectory(prefix="nfsplus-bench-", dir=parent) as home:
        lab = BenchLab(build, Path(home))
        with lab:
            lab.netlab("up", link_count)
            yield lab
