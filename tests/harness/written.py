"""A file that a scenario writes through the daemon."""

import os
import random
from typing import Any

from . import protocol as p
from .blocks import MIB, Meter
from .client import Client, succeeded
from .ganesha import Ganesha


class Written:
    """A new file that is written through the daemon, and that the NAS's own host can overwrite."""

    def __init__(
        self, nfs: Client, nas: Ganesha, name: str = "file", directory: str = "", mode: int = 0o644
    ) -> None:
        self.nfs = nfs.inside(directory) if directory else nfs
        self.name = name
        self.handle = self.nfs.create(name, mode)
        self.path = nas.path(f"/data/{directory}/{name}")
        self.size = 0
        self._rng = random.Random(name)

    def start_write(self, offset: int, size: int) -> Any:
        self.size = max(self.size, offset + size)
        return self.nfs.start_write(self.handle, offset, self._rng.randbytes(size))

    def append(self, size: int = MIB) -> "Written":
        """Sends all WRITEs at once, as the kernel does."""
        end = self.size + size
        for write in [
            self.start_write(at, min(MIB, end - at)) for at in range(self.size, end, MIB)
        ]:
            succeeded(write)
        return self

    def commit(self) -> "Written":
        self.nfs.commit(self.handle)
        return self

    def rename(self) -> None:
        old, root = self.name, self.nfs.root
        self.name += "+"
        self.nfs.ok(p.RENAME, dir=root, name=old, to_dir=root, to_name=self.name)
        self.path = self.path.with_name(self.name)

    def link(self) -> None:
        name = f"link{self.path.stat().st_nlink}-{self.name}"
        self.nfs.ok(p.LINK, handle=self.handle, dir=self.nfs.root, name=name)

    def chmod(self) -> None:
        self.nfs.ok(p.SETATTR, handle=self.handle, attrs={"mode": 0o640})

    def set_mtime(self) -> None:
        mtime = {"how": p.CLIENT_TIME, "time": {"seconds": 1234567, "nanoseconds": 0}}
        self.nfs.ok(p.SETATTR, handle=self.handle, attrs={"mtime": mtime})

    def overwrite_on_nas(self, offset: int = 100, keep_mtime: bool = False) -> None:
        before = self.path.stat()
        with self.path.open("r+b") as file:
            file.seek(offset)
            file.write(self._rng.randbytes(16))
        if keep_mtime:
            os.utime(self.path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def check(self) -> None:
        right = self.nfs.read(self.handle) == self.path.read_bytes()
        assert right, f"{self.name} has other bytes than on the NAS"

    def fetched(self, meter: Meter) -> int:
        """Reads and verifies the file, and returns how much of it came from the NAS."""
        meter.take()
        self.check()
        return meter.take()
