"""The directories on the NAS that programs on a mount work on."""

import random
import shutil
import sysconfig
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness.netlab import TOP
from harness.process import output_of
from mounted.programs import FILE, MIB

from .datasets import BenchLab

_NUMPY = Path("/usr/lib/python3/dist-packages/numpy")
_AGE = 2  # seconds after which the daemon no longer counts a file as just changed


@dataclass(frozen=True)
class Content:
    name: str
    fill: Callable[[Path], object]
    size: int = 0  # of all files, in bytes, if a rate is wanted

    def provide(self, lab: BenchLab) -> Path:
        """Makes the directory on the NAS's disk, unless it is there already."""
        directory = lab.export / self.name
        if not directory.exists():
            directory.mkdir()
            self.fill(directory)
            output_of(["sync", "--file-system", directory])
            time.sleep(_AGE if any(directory.iterdir()) else 0)
        return directory

    def pack(self, lab: BenchLab) -> str:
        """Returns the name of a SquashFS image of the directory, at the top of the export."""
        image = lab.export / f"{self.name}.squashfs"
        if not image.exists():
            # Files that share a block suit only a reader that wants them all together.
            layout = ["-no-fragments"] if self.size else []
            output_of(["mksquashfs", self.provide(lab), image, "-comp", "zstd", "-quiet", *layout])
            output_of(["sync", image])
        return image.name


def one_file(name: str, mebibytes: int) -> Content:
    def fill(directory: Path) -> None:
        generator = random.Random(name)
        with open(directory / FILE, "wb") as file:
            file.writelines(generator.randbytes(MIB) for _ in range(mebibytes))

    return Content(name, fill, mebibytes * MIB)


def _write_files(directory: Path, count: int, size: int) -> None:
    generator = random.Random(directory.name)
    for number in range(count):
        (directory / str(number)).write_bytes(generator.randbytes(size))


def numbered_files(name: str, count: int, size: int) -> Content:
    return Content(name, lambda directory: _write_files(directory, count, size), count * size)


def tree(name: str, directories: int, files_in_each: int) -> Content:
    def fill(top: Path) -> None:
        for number in range(directories):
            (top / f"class{number}").mkdir()
            _write_files(top / f"class{number}", files_in_each, number)

    return Content(name, fill)


def python_environment(name: str) -> Content:
    def fill(directory: Path) -> None:
        library = Path(sysconfig.get_path("stdlib"))
        shutil.copytree(library, directory / "lib" / library.name, ignore_dangling_symlinks=True)
        shutil.copytree(_NUMPY, directory / "site/numpy")

    return Content(name, fill)


def empty(name: str) -> Content:
    return Content(name, lambda directory: None)


def source_archive(lab: BenchLab) -> Path:
    """Returns a tar file of the daemon's own source, on a local disk."""
    archive = lab.home / "source.tar"
    if not archive.exists():
        output_of(["tar", "-cf", archive, "-C", TOP, "nfs", "metacache", "proxy", "doc"])
    return archive
