"""Carries out operations on the mounts of one tree, so that each has only one right result.

The mounts have the kernel's default timeouts. With noac it would send a GETATTR before each read,
which would tell the daemon of every change and hide a stale cache. Instead, a mount revalidates
just those files and directories that another mount has changed, when a path next leads through
them. Even that is left to the kernel for a file that is being opened, and a file that is open
already is never revalidated.

Close-to-open consistency leaves some more results undefined:
- A buffered read of an open file that another host has changed is left out. Reads with O_DIRECT
  are compared.
- A second change waits for the next tick of the NAS's clock, unless the other host has only read
  with O_DIRECT.
- After a change of the exports, only O_DIRECT, GETATTR and FSSTAT are compared on the old mount.
- After a removal, the test waits until the NAS has closed the file.
"""

import contextlib
import dataclasses
import errno
import os
import stat
import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from harness import namespaces
from harness.namespaces import NetworkNamespace
from harness.wait import becomes_true

from . import system, tree

CHANGING_VERBS = set(
    "write truncate utime chmod chown setacl unlink rename link symlink mkdir rmdir pwrite"
    " close open mount".split()  # The last three may close a file that was removed while open.
)
_OPEN_FLAGS = {
    "buffered": 0,
    "direct": os.O_DIRECT,
    "create": os.O_CREAT | os.O_TRUNC,
    "append": os.O_CREAT | os.O_APPEND,
    "exclusive": os.O_CREAT | os.O_EXCL,
}
_ACL = "system.posix_acl_access"
_MAX_SYMLINKS = 8
_buffer = memoryview(bytearray(256 << 10))


class Undefined(Exception):
    """The operation has no single right result, and is left out."""


class Server(NamedTuple):
    """Where a host finds the tree."""

    network: NetworkNamespace
    address: str
    path: str
    options: str
    disk: str


@dataclasses.dataclass
class _OpenFile:
    descriptor: int
    inode: int
    direct: bool
    # Another mount may have changed it, so a buffered read may correctly return old pages.
    outdated: bool = False


class _Found(NamedTuple):
    path: str
    inodes: set[int]  # It is empty if there is no such file.
    parent: set[int]


def error_name(error: OSError) -> str:
    return errno.errorcode.get(error.errno, f"E{error.errno}")  # an aborted call gives 512


def _read(descriptor: int, offset: int, length: int) -> str:
    done = checksum = 0
    while done < length:
        part = _buffer[: length - done]
        count = os.preadv(descriptor, [part], offset + done)
        done, checksum = done + count, zlib.crc32(part[:count], checksum)
        if count < len(part):
            break
    return f"{done} bytes, crc={checksum:08x}"


def _write(descriptor: int, offset: str, length: str, salt: str) -> str:
    return f"{os.pwrite(descriptor, tree.random_data(int(salt), int(length)), int(offset))} bytes"


class Mount:
    """Each do_ method is a verb. It returns the result as text, None for "ok", or raises."""

    def __init__(self, point: str, server: Server, all_mounts: list["Mount"]) -> None:
        os.makedirs(point)
        self.point, self.server, self.path = point, server, "."
        self.mounted = False
        self.files: dict[str, _OpenFile] = {}
        self._all = all_mounts
        self._stale: set[int] = set()
        self._directories: set[int] = set()
        self._root = 0
        all_mounts.append(self)

    def _mark_changed(self, inodes: set[int], permissions: bool = False) -> None:
        for mount in self._all:
            if mount is not self:
                mount._stale |= inodes
            if mount is not self or permissions:
                for file in mount.files.values():
                    file.outdated |= file.inode in inodes

    def _refresh(self, path: str, inode: int) -> None:
        if inode in self._stale:
            system.revalidate(path)
            self._stale.remove(inode)

    def _find(self, path: str, follow: bool = True, opening: bool = False) -> _Found:
        """Walks the path as the kernel is about to, and revalidates what is stale on the way."""
        remaining = [name for name in path.split("/") if name != "."]
        walked, links = [(self.point, self._root)], 0
        if remaining or not opening:
            self._refresh(*walked[0])
        while remaining:
            name = remaining.pop(0)
            if name == "..":
                walked.pop()
                if not walked:
                    raise Undefined  # A symbolic link leads out of the mount.
                continue
            here = f"{walked[-1][0]}/{name}"
            try:
                found = os.lstat(here)
            except FileNotFoundError:
                if remaining:
                    raise
                return _Found(f"{self.point}/{path}", set(), {walked[-1][1]})
            if stat.S_ISLNK(found.st_mode) and (remaining or follow):
                links += 1
                if links > _MAX_SYMLINKS:
                    break
                remaining[:0] = os.readlink(here).split("/")
                continue
            if stat.S_ISDIR(found.st_mode):
                self._directories.add(found.st_ino)
            if remaining or not opening:
                self._refresh(here, found.st_ino)
            walked.append((here, found.st_ino))
        return _Found(
            f"{self.point}/{path}", {walked[-1][1]}, {inode for _, inode in walked[-2:-1]}
        )

    def _to_change(self, path: str, permissions: bool = False) -> str:
        found = self._find(path)
        self._mark_changed(found.inodes, permissions)
        return found.path

    def _name_to_change(self, path: str) -> str:
        found = self._find(path, follow=False)
        self._mark_changed(found.inodes | found.parent)
        return found.path

    @contextlib.contextmanager
    def _opened(self, path: str, flags: int) -> Iterator[int]:
        found = self._find(path, follow=not flags & os.O_EXCL, opening=True)
        if flags & os.O_WRONLY:
            self._mark_changed(found.inodes or found.parent)
        descriptor = os.open(found.path, flags, 0o666)
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    def unmount(self) -> None:
        for key in list(self.files):
            with contextlib.suppress(OSError):
                self.do_close(key)
        if self.mounted:
            self.mounted = False
            namespaces.unmount(self.point, namespaces.MNT_DETACH)

    def do_mount(self, path: str) -> None:
        self.unmount()
        self.path = path
        self._stale.clear()
        network, address, top, options, _ = self.server
        network.enter()
        source = f"{address}:{top}" if path == "." else f"{address}:{top}/{path}"
        common = f"addr={address},vers=3,proto=tcp,mountproto=tcp,nolock,nosharecache"
        namespaces.mount("nfs", self.point, f"{common},{options}", source)
        try:
            self._root = os.lstat(self.point).st_ino
        except OSError:
            namespaces.unmount(self.point, namespaces.MNT_DETACH)
            raise
        self._directories = {self._root}
        self.mounted = True

    def do_probe(self) -> None:
        system.revalidate(self.point)
        os.statvfs(self.point)

    def do_stat(self, path: str) -> str:
        return tree.describe_attributes(os.lstat(self._find(path, follow=False).path))

    def do_access(self, path: str) -> str:
        path = self._find(path).path
        modes = {"r": os.R_OK, "w": os.W_OK, "x": os.X_OK}
        return "".join(c if os.access(path, modes[c], effective_ids=True) else "-" for c in modes)

    def do_readlink(self, path: str) -> str:
        return os.readlink(self._find(path, follow=False).path)

    def do_getacl(self, path: str) -> str:
        return os.getxattr(self._find(path).path, _ACL).hex()

    def do_list(self, path: str) -> str:
        names = os.listdir(self._find(path, opening=True).path)
        return " ".join(sorted(map(tree.without_silly_name, names)))

    def do_list_long(self, path: str) -> str:
        path, lines = self._find(path, opening=True).path, []
        for name in os.listdir(path):
            if name == "child":  # A look at it would have the kernel mount it.
                continue
            found = os.lstat(f"{path}/{name}")
            if found.st_ino in self._stale:
                self._refresh(f"{path}/{name}", found.st_ino)
                found = os.lstat(f"{path}/{name}")
            lines.append(f"{tree.without_silly_name(name)} {tree.describe_attributes(found)}")
        return "; ".join(sorted(lines))

    def do_read(self, path: str, how: str, offset: str, length: str) -> str:
        with self._opened(path, _OPEN_FLAGS[how]) as descriptor:
            return _read(descriptor, int(offset), int(length))

    def do_write(self, path: str, how: str, offset: str, length: str, salt: str) -> str:
        with self._opened(path, os.O_WRONLY | _OPEN_FLAGS[how]) as descriptor:
            return _write(descriptor, offset, length, salt)

    def do_truncate(self, path: str, size: str) -> None:
        os.truncate(self._to_change(path), int(size))

    def do_utime(self, path: str, seconds: str) -> None:
        os.utime(self._to_change(path), (int(seconds), int(seconds)))

    def do_chmod(self, path: str, mode: str) -> None:
        os.chmod(self._to_change(path, permissions=True), int(mode, 8))

    def do_chown(self, path: str, uid: str, gid: str) -> None:
        os.chown(self._to_change(path, permissions=True), int(uid), int(gid))

    def do_setacl(self, path: str, uid: str, rights: str) -> None:
        """Gives that user those rights, and everybody else all rights."""
        entries = [(1, 7, -1), (2, int(rights), int(uid)), (4, 7, -1), (16, 7, -1), (32, 7, -1)]
        value = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
        os.setxattr(self._to_change(path, permissions=True), _ACL, value)

    def do_unlink(self, path: str) -> None:
        os.unlink(self._name_to_change(path))

    def do_rename(self, old: str, new: str) -> None:
        os.rename(self._name_to_change(old), self._name_to_change(new))

    def do_link(self, old: str, new: str) -> None:
        os.link(self._name_to_change(old), self._name_to_change(new))

    def do_symlink(self, path: str, target: str) -> None:
        os.symlink(target, self._name_to_change(path))

    def do_mkdir(self, path: str) -> None:
        os.mkdir(self._name_to_change(path))

    def do_rmdir(self, path: str) -> None:
        os.rmdir(self._name_to_change(path))

    def do_open(self, key: str, path: str, how: str, access: str) -> None:
        if key in self.files:
            self.do_close(key)
        found = self._find(path, opening=True)
        descriptor = os.open(found.path, _OPEN_FLAGS[how] | (os.O_RDWR if access == "rw" else 0))
        self.files[key] = _OpenFile(descriptor, found.inodes.pop(), how == "direct")

    def _open_file(self, key: str) -> _OpenFile:
        """The NAS serves a file that another host has removed until it has closed that itself."""
        file, disks = self.files[key], (self.server.disk, f"{self.server.disk}/child")
        if file.direct and file.outdated:
            file.outdated = False
            with system.as_user(0):
                becomes_true(
                    lambda: not any(system.is_removed_but_open(d, file.inode) for d in disks), 5
                )
        return file

    def do_pread(self, key: str, offset: str, length: str) -> str:
        return _read(self._open_file(key).descriptor, int(offset), int(length))

    def do_pwrite(self, key: str, offset: str, length: str, salt: str) -> str:
        file = self._open_file(key)
        self._mark_changed({file.inode})
        result = _write(file.descriptor, offset, length, salt)
        os.fsync(file.descriptor)
        return result

    def _removals(self) -> str:
        with system.as_user(0), open("/proc/self/mountstats") as file:
            ours = file.read().partition(f" mounted on {self.point} ")[2]
        return ours.partition("REMOVE: ")[2].split()[0]

    def do_close(self, key: str) -> None:
        """The last close of a file that was removed while open sends a REMOVE, without waiting."""

        def name(file: _OpenFile) -> str:
            return os.readlink(f"/proc/self/fd/{file.descriptor}")

        file = self.files.pop(key)
        if "/.nfs" not in name(file) or name(file) in map(name, self.files.values()):
            os.close(file.descriptor)
            return
        self._mark_changed({file.inode} | self._directories)
        before = self._removals()
        os.close(file.descriptor)
        # It sends none if it knows that the file is gone.
        becomes_true(lambda: self._removals() != before, 3)
