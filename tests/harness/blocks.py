"""What the scenarios of the block cache share: files to read, what that costs, and the status."""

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
from .relay import Bundle, Relay
from .rules import Message
from .wait import wait_until

KIB, MIB = 1 << 10, 1 << 20
INDEX_ENTRY = struct.Struct(">24xI36x")  # all but the size of its data is skipped
TRANSIENT_BUFFER_TTL = 2.0  # seconds for which data that found no room may still be served


def cache(*dirs: object, **settings: object) -> str:
    """A [cache] section that does not depend on how full this machine's disk is."""
    if dirs:
        settings = {"dirs": ", ".join(map(str, dirs)), "min_free": 0, **settings}
    return section("cache", **settings)


class Meter:
    """Counts the bytes of data that the NAS sends."""

    def __init__(self, link: Relay | Bundle) -> None:
        self._counts: list[int] = []
        self._taken = 0
        link.replies.touch(self._note, p.READ)

    @property
    def total(self) -> int:
        return sum(self._counts)

    def take(self) -> int:
        """Since the last time."""
        before, self._taken = self._taken, self.total
        return self._taken - before

    def _note(self, message: Message) -> None:
        self._counts.append(getattr(p.READ.result.unpack(rpc.reply_body(message.data)), "count", 0))


class Dataset:
    """Files of one size, in a directory of /data."""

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
        """Opens, reads and checks files: by default all, in a new order."""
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
        """Of one more epoch."""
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
    """The size of the data that the disk's index files list, without padding or checksums."""
    total = 0
    for index in disk.glob("blocks/*.index"):
        with contextlib.suppress(FileNotFoundError):
            entries = index.read_bytes()
            whole = len(entries) - len(entries) % INDEX_ENTRY.size
            total += sum(size for (size,) in INDEX_ENTRY.iter_unpack(entries[:whole]))
    return total


def wait_written(proxy: Daemon, count: int) -> None:
    """Until that many bytes of data are on the daemon's disks, and would outlast a kill."""
    disks = [Path(disk["path"]) for disk in stats(proxy)["disks"]]
    wait_until(lambda: sum(map(indexed_bytes, disks)) >= count, f"{count} bytes on disk")


def restart_and_mount(proxy: Daemon) -> Client:
    """Stops the daemon if it runs, and returns a new mount once the disks have been loaded."""
    proxy.restart()
    proxy.wait_all_up()
    wait_loaded(proxy)
    return proxy.mount()


def segments(disk: Path, suffix: str = ".data") -> list[Path]:
    """Those that hold anything."""
    return sorted(path for path in disk.glob(f"blocks/*{suffix}") if path.stat().st_size)


def allocated(disk: Path) -> int:
    """As du counts it."""
    total = 0
    for path in disk.rglob("*"):
        try:
            total += path.stat().st_blocks * 512
        except FileNotFoundError:
            continue
    return total
