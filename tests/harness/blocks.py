"""Helpers for the block cache's scenarios: datasets, a counter of NAS reads, and cache status."""

import contextlib
import random
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from . import protocol as p
from . import rpc
from .client import Client, succeeded
from .conf import section
from .daemon import Daemon
from .ganesha import Ganesha
from .relay import RelayGroup, Relay
from .rules import Message
from .wait import wait_until

KIB, MIB = 1 << 10, 1 << 20
INDEX_ENTRY = struct.Struct(">24xI36x")  # unpacks only the size of the entry's data
TRANSIENT_BUFFER_TTL = 2.0  # seconds for which data that was not admitted may still be served


def cache(*dirs: object, **settings: object) -> str:
    """Returns a [cache] section that does not depend on how full this machine's disk is."""
    if dirs:
        settings = {"dirs": ", ".join(map(str, dirs)), "min_free": 0, **settings}
    return section("cache", **settings)


class Meter:
    """Counts the bytes of file data in the READ replies on a link."""

    def __init__(self, link: Relay | RelayGroup) -> None:
        self._counts: list[int] = []
        self._taken = 0
        link.replies.touch(self._note, p.READ)

    @property
    def total(self) -> int:
        return sum(self._counts)

    def take(self) -> int:
        """Returns the bytes counted since the previous take()."""
        before, self._taken = self._taken, self.total
        return self._taken - before

    def _note(self, message: Message) -> None:
        self._counts.append(getattr(p.READ.result.unpack(rpc.reply_body(message.data)), "count", 0))


class Dataset:
    """Creates `count` files of random bytes in a directory of /data."""

    def __init__(self, nas: Ganesha, directory: str, count: int, size: int = 64 * KIB) -> None:
        self._directory = directory
        self._rng = random.Random(directory)
        self.files = {f"{number:05}": self._rng.randbytes(size) for number in range(count)}
        self.bytes = count * size
        for name, content in self.files.items():
            nas.put(f"/data/{directory}/{name}", content)

    def shuffled(self) -> list[str]:
        return self._rng.sample(list(self.files), len(self.files))

    def read(self, nfs: Client, names: Iterable[str] | None = None, at_once: int = 4) -> None:
        """Looks up, reads and verifies the files in `names`, or else all in a new random order."""
        directory = nfs.find(self._directory)
        queue = self.shuffled() if names is None else list(names)
        for first in range(0, len(queue), at_once):
            batch = queue[first : first + at_once]
            lookups = [nfs.start(p.LOOKUP, dir=directory, name=name) for name in batch]
            reads = [
                nfs.start(p.READ, handle=succeeded(lookup).handle, count=len(self.files[name]))
                for name, lookup in zip(batch, lookups)
            ]
            for name, read in zip(batch, reads):
                right = succeeded(read).data == self.files[name]
                assert right, f"wrong bytes in {self._directory}/{name}"

    def hit_rate(self, nfs: Client, meter: Meter) -> float:
        """Reads all files once, and returns the share of bytes that did not come from the NAS."""
        meter.take()
        self.read(nfs)
        return 1 - meter.take() / self.bytes


def stats(proxy: Daemon) -> Any:
    return proxy.status()["cache"]["blocks"]


def disk_stats(proxy: Daemon, disk: object) -> Any:
    (found,) = (entry for entry in stats(proxy)["disks"] if entry["path"] == str(disk))
    return found


def disk_total(proxy: Daemon, counter: str) -> int:
    return sum(disk[counter] for disk in stats(proxy)["disks"])


def wait_for_disk(proxy: Daemon, disk: object, state: str) -> None:
    wait_until(lambda: disk_stats(proxy, disk)["state"] == state, f"{disk} to be {state}")


def wait_loaded(proxy: Daemon) -> None:
    wait_until(lambda: all(d["state"] != "loading" for d in stats(proxy)["disks"]), "the indexes")


def indexed_bytes(disk: Path) -> int:
    """Returns the bytes of data that the index files list, without padding or checksums."""
    total = 0
    for index in disk.glob("blocks/*.index"):
        with contextlib.suppress(FileNotFoundError):
            entries = index.read_bytes()
            whole = len(entries) - len(entries) % INDEX_ENTRY.size
            total += sum(size for (size,) in INDEX_ENTRY.iter_unpack(entries[:whole]))
    return total


def wait_written(proxy: Daemon, count: int) -> None:
    """Waits until `count` bytes are indexed on the cache disks, and so would survive a kill."""
    disks = [Path(disk["path"]) for disk in stats(proxy)["disks"]]
    wait_until(lambda: sum(map(indexed_bytes, disks)) >= count, f"{count} bytes on disk")


def restart_and_mount(proxy: Daemon) -> Client:
    """Restarts the daemon, waits until its cache disks are loaded, and returns a new mount."""
    proxy.restart()
    proxy.wait_all_up()
    wait_loaded(proxy)
    return proxy.mount()


def segments(disk: Path, suffix: str = ".data") -> list[Path]:
    """Returns the segment files that are not empty."""
    return sorted(path for path in disk.glob(f"blocks/*{suffix}") if path.stat().st_size)


def allocated(disk: Path) -> int:
    """Returns the space that the files below `disk` take, as du counts it."""
    total = 0
    for path in disk.rglob("*"):
        try:
            total += path.stat().st_blocks * 512
        except FileNotFoundError:
            continue
    return total
