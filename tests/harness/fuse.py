"""A disk that stalls or fails on demand: a FUSE passthrough file system with no page cache.

It implements as much of version 7.31 of <linux/fuse.h> as a cache directory needs.
"""

import contextlib
import errno
import os
import struct
import threading
from collections.abc import Callable
from pathlib import Path

from . import namespaces

_MAX_WRITE = 1 << 20
_REQUEST = struct.Struct("<IIQQ16x")  # length, opcode, unique, node
_FORGET, _READ, _WRITE, _FSYNC, _INTERRUPT, _BATCH_FORGET = 2, 15, 16, 20, 36, 42
_BIG_WRITES, _MAX_PAGES = 1 << 5, 1 << 22
_SET_MODE, _SET_SIZE = 1 << 0, 1 << 3
_DIRECT_IO = 1
_ROOT = 1


def _name(body: bytes, offset: int = 0) -> str:
    return os.fsdecode(body[offset:].split(b"\0")[0])


class _Passthrough:
    """Serves a directory. Each FUSE node is an O_PATH descriptor, so it survives an unlink."""

    def __init__(self, directory: Path) -> None:
        self._nodes = {_ROOT: os.open(directory, os.O_PATH)}
        self.operations: dict[int, Callable[[int, bytes], bytes]] = {
            1: lambda node, body: self._entry(self.path(node, _name(body))),
            3: self._getattr,
            4: self._setattr,
            9: self._mkdir,
            10: self._unlink,
            12: self._rename,
            14: self._open,
            _READ: self._read,
            _WRITE: self._write,
            17: self._statfs,
            18: lambda node, body: b"",  # RELEASE
            _FSYNC: lambda node, body: b"",
            26: self._init,
            27: self._open,  # OPENDIR
            28: self._readdir,
            29: lambda node, body: b"",  # RELEASEDIR
            35: self._create,
        }

    def close(self) -> None:
        for descriptor in self._nodes.values():
            os.close(descriptor)

    def path(self, node: int, name: str = "") -> Path:
        return Path(f"/proc/self/fd/{self._nodes[node]}", name)

    def _init(self, node: int, body: bytes) -> bytes:
        flags, pages = _BIG_WRITES | _MAX_PAGES, _MAX_WRITE // 4096
        return struct.pack("<4I2H2IH34x", 7, 31, 0, flags, 64, 48, _MAX_WRITE, 1, pages)

    def _attributes(self, node: int) -> bytes:
        s = self.path(node).stat()
        sizes = s.st_ino, s.st_size, s.st_blocks
        return struct.pack("<3Q36x6I4x", *sizes, s.st_mode, s.st_nlink, s.st_uid, s.st_gid, 0, 4096)

    def _entry(self, path: Path) -> bytes:
        node = path.stat().st_ino
        if node not in self._nodes:
            self._nodes[node] = os.open(path, os.O_PATH)
        return struct.pack("<Q32x", node) + self._attributes(node)

    def _getattr(self, node: int, body: bytes) -> bytes:
        return bytes(16) + self._attributes(node)

    def _setattr(self, node: int, body: bytes) -> bytes:
        valid, size, mode = struct.unpack_from("<I12xQ44xI", body)
        if valid & _SET_MODE:
            self.path(node).chmod(mode)
        if valid & _SET_SIZE:
            os.truncate(self.path(node), size)
        return self._getattr(node, body)

    def _mkdir(self, node: int, body: bytes) -> bytes:
        path = self.path(node, _name(body, 8))
        path.mkdir(*struct.unpack_from("<I", body))
        return self._entry(path)

    def _create(self, node: int, body: bytes) -> bytes:
        path = self.path(node, _name(body, 16))
        path.touch(*struct.unpack_from("<4xI", body))
        return self._entry(path) + self._open(node, body)

    def _unlink(self, node: int, body: bytes) -> bytes:
        self.path(node, _name(body)).unlink()
        return b""

    def _rename(self, node: int, body: bytes) -> bytes:
        (to_node,) = struct.unpack_from("<Q", body)
        old, new, _ = map(os.fsdecode, body[8:].split(b"\0"))
        self.path(node, old).rename(self.path(to_node, new))
        return b""

    def _open(self, node: int, body: bytes) -> bytes:
        return struct.pack("<8xI4x", _DIRECT_IO)

    def _read(self, node: int, body: bytes) -> bytes:
        offset, size = struct.unpack_from("<8xQI", body)
        with self.path(node).open("rb") as file:
            return os.pread(file.fileno(), size, offset)

    def _write(self, node: int, body: bytes) -> bytes:
        (offset,) = struct.unpack_from("<8xQ", body)
        with self.path(node).open("r+b") as file:
            return struct.pack("<I4x", os.pwrite(file.fileno(), body[40:], offset))

    def _statfs(self, node: int, body: bytes) -> bytes:
        s = os.statvfs(self.path(node))
        counts = s.f_blocks, s.f_bfree, s.f_bavail, s.f_files, s.f_ffree
        return struct.pack("<5Q3I28x", *counts, s.f_bsize, s.f_namemax, s.f_frsize)

    def _readdir(self, node: int, body: bytes) -> bytes:
        """Inode numbers are the cookies, so that a listing goes on after a removal."""
        cookie, size = struct.unpack_from("<8xQI", body)
        page = b""
        for inode, name in sorted((e.inode(), e.name) for e in os.scandir(self.path(node))):
            entry = struct.pack("<2QI4x", inode, inode, len(os.fsencode(name))) + os.fsencode(name)
            entry += bytes(-len(entry) % 8)
            if len(page) + len(entry) > size:
                break
            page += entry if inode > cookie else b""
        return page


class FaultyDisk:
    """stall() and fail() affect reads, writes and syncs. `faulted_requests` counts those.

    With O_DIRECT, an offset or size that is not a multiple of `direct_alignment` is refused.
    """

    def __init__(self, home: Path) -> None:
        self.path, backing = home / "mount", home / "backing"
        self.path.mkdir()
        backing.mkdir()
        self.faulted_requests = 0
        self.direct_alignment = 1
        self._files = _Passthrough(backing)
        self._lock = threading.Lock()
        self._held: dict[int, tuple[int, int, bytes]] = {}
        self._fault: tuple[tuple[int, ...], str, int | None] = (), "", None
        self._device = os.open("/dev/fuse", os.O_RDWR)
        options = f"fd={self._device},rootmode=40000,user_id=0,group_id=0"
        namespaces.mount("fuse", self.path, options)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def __str__(self) -> str:
        return str(self.path)

    def stall(self, suffix: str = "") -> None:
        self._fault = (_READ, _WRITE, _FSYNC), suffix, None

    def fail(self, error: int, reads: bool = True) -> None:
        self._fault = (_READ, _WRITE, _FSYNC) if reads else (_WRITE,), "", error

    def repair(self) -> None:
        """Ends the fault, and carries out the requests that have stalled."""
        with self._lock:
            self._fault = (), "", None
            for unique, request in self._held.items():
                self._answer(unique, *request)
            self._held.clear()

    def close(self) -> None:
        namespaces.unmount(self.path)
        self._thread.join()
        os.close(self._device)
        self._files.close()

    def _serve(self) -> None:
        while True:
            try:
                request = os.read(self._device, _MAX_WRITE + 4096)
            except OSError as error:
                if error.errno in (errno.ENODEV, errno.ECONNABORTED):
                    return
                raise
            _, opcode, unique, node = _REQUEST.unpack_from(request)
            with self._lock:
                self._dispatch(unique, opcode, node, request[_REQUEST.size :])

    def _dispatch(self, unique: int, opcode: int, node: int, body: bytes) -> None:
        opcodes, suffix, error = self._fault
        if opcode == _INTERRUPT:
            # Without this, a process could not exit while one of its threads is stalled here.
            (victim,) = struct.unpack_from("<Q", body)
            if self._held.pop(victim, None):
                self._reply(victim, errno.EINTR)
        elif opcode in (_READ, _WRITE) and self._is_misaligned(body):
            self._reply(unique, errno.EINVAL)
        elif opcode in opcodes and os.readlink(self._files.path(node)).endswith(suffix):
            self.faulted_requests += 1
            if error:
                self._reply(unique, error)
            else:
                self._held[unique] = opcode, node, body
        elif opcode not in (_FORGET, _BATCH_FORGET):
            self._answer(unique, opcode, node, body)

    def _is_misaligned(self, body: bytes) -> bool:
        offset, size, flags = struct.unpack_from("<8xQI12xI", body)
        return bool(flags & os.O_DIRECT and (offset | size) % self.direct_alignment)

    def _answer(self, unique: int, opcode: int, node: int, body: bytes) -> None:
        if opcode not in self._files.operations:
            return self._reply(unique, errno.ENOSYS)
        try:
            self._reply(unique, 0, self._files.operations[opcode](node, body))
        except OSError as error:
            self._reply(unique, error.errno)

    def _reply(self, unique: int, error: int, body: bytes = b"") -> None:
        with contextlib.suppress(FileNotFoundError):  # the caller has gone
            os.write(self._device, struct.pack("<IiQ", 16 + len(body), -error, unique) + body)
