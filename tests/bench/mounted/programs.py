"""The programs that are timed on a mount.

Each works on the directory that it is given. One that reads returns a checksum of all that it has
read, which must be the same as when it runs on the NAS's own disk.
"""

import functools
import mmap
import os
import random
import subprocess
import sys
import time
import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

MIB = 1 << 20
PAGE = 4096
RUN = 3 * MIB  # a tensor of a model
FILE = "file"  # the name of the only file in a directory


class Outcome(NamedTuple):
    seconds: float
    checksum: int = 0


def _timed(work: Callable[[], int]) -> Outcome:
    start = time.monotonic()
    checksum = work()
    return Outcome(time.monotonic() - start, checksum)


def _in_threads(count: int, work: Callable[[int], int]) -> Outcome:
    with ThreadPoolExecutor(count) as pool:
        return _timed(lambda: sum(pool.map(work, range(count))))


def _shuffled(numbers: Iterable[int], seed: int) -> list[int]:
    order = list(numbers)
    random.Random(seed).shuffle(order)
    return order


def _checksum_of(path: Path, buffer: memoryview, checksum: int = 0) -> int:
    with open(path, "rb", buffering=0) as file:
        while size := file.readinto(buffer):
            checksum = zlib.crc32(buffer[:size], checksum)
    return checksum


def _command(*words: str | Path) -> bytes:
    return subprocess.run(words, check=True, capture_output=True).stdout


def read(directory: Path, size: int = MIB) -> Outcome:
    buffer = memoryview(bytearray(size))
    return _timed(lambda: _checksum_of(directory / FILE, buffer))


def load_model(directory: Path, shares: int, ranks: int) -> Outcome:
    """Each run has `shares` parts. Each rank maps the file, and touches its part of every run."""

    def load(rank: int) -> int:
        checksum, size = 0, RUN // shares
        with open(directory / FILE, "rb") as file:
            pages = memoryview(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
        for start in _shuffled(range(rank * size, len(pages), RUN), seed=1):
            checksum = zlib.crc32(pages[start : start + size], checksum)
        return checksum

    return _in_threads(ranks, load)


def sample_pages(directory: Path, count: int, mapped: bool) -> Outcome:
    """Reads pages at random, as from LMDB or an Arrow table."""

    def sample() -> int:
        checksum, choose = 0, random.Random(1).randrange
        with open(directory / FILE, "rb") as file:
            pages = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
            for start in (choose(0, len(pages), PAGE) for _ in range(count)):
                page = (
                    pages[start : start + PAGE] if mapped else os.pread(file.fileno(), PAGE, start)
                )
                checksum = zlib.crc32(page, checksum)
        return checksum

    return _timed(sample)


def epoch(directory: Path, files: int, loaders: int, seed: int) -> Outcome:
    """Reads numbered files in a shuffled order. It lists nothing, as if it had an index."""
    order = iter(_shuffled(range(files), seed))

    def load(loader: int) -> int:
        buffer = memoryview(bytearray(256 << 10))
        return sum(_checksum_of(directory / str(number), buffer, number) for number in order)

    return _in_threads(loaders, load)


def write_checkpoint(directory: Path, mebibytes: int) -> Outcome:
    """Returns the checksum that `read` must then give."""
    block = random.Random(1).randbytes(MIB + mebibytes)
    parts = [memoryview(block)[number : number + MIB] for number in range(mebibytes)]

    def write() -> int:
        with open(directory / FILE, "wb") as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        return 0

    checksum = functools.reduce(lambda so_far, part: zlib.crc32(part, so_far), parts, 0)
    return Outcome(_timed(write).seconds, checksum)


def remove_files(directory: Path, files: int) -> Outcome:
    start = time.monotonic()
    for number in range(files):
        os.unlink(directory / str(number))
    return Outcome(time.monotonic() - start)


def list_tree(directory: Path) -> Outcome:
    def list_files() -> int:
        listing = _command("env", "LC_ALL=C", "ls", "-lR", "--time-style=+%s", directory)
        # The size of a directory depends on its file system.
        files = [line.split() for line in listing.splitlines() if line.startswith(b"-")]
        return zlib.crc32(b" ".join(word for line in files for word in line))

    return _timed(list_files)


_IMPORT = """
import argparse, asyncio, csv, dataclasses, decimal, email.parser, http.client, json, logging
import multiprocessing.pool, numpy, sqlite3, sys, tarfile, unittest, urllib.request, xml.dom.minidom
for module in list(sys.modules.values()):
    print(getattr(module, "__cached__", None) or getattr(module, "__file__", ""))
"""


def import_modules(directory: Path) -> Outcome:
    """Starts Python with its library and NumPy in the directory."""
    python = "env", f"PYTHONHOME={directory}", f"PYTHONPATH={directory}/site", sys.executable
    start = time.monotonic()
    paths = _command(*python, "-BS", "-c", _IMPORT).decode().splitlines()
    seconds, buffer = time.monotonic() - start, memoryview(bytearray(MIB))
    loaded = {Path(path) for path in paths if Path(path).is_relative_to(directory)}
    if not loaded:
        raise RuntimeError(f"Python has loaded nothing from {directory}")
    return Outcome(seconds, sum(_checksum_of(path, buffer) for path in loaded if path.exists()))


def unpack(directory: Path, archive: str) -> Outcome:
    return _timed(lambda: len(_command("tar", "-xf", archive, "-C", directory)))


def remove_tree(directory: Path) -> Outcome:
    return _timed(lambda: len(_command("rm", "-r", directory)))
