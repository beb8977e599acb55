"""System calls that Python lacks. Starting a program for each would be far too slow."""

import contextlib
import ctypes
import os
import struct
import time
from collections.abc import Iterator

from harness.namespaces import check_errno, libc

_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _AT_STATX_FORCE_SYNC = -100, 0x100, 0x2000
_STATX_BASIC_STATS = 0x7FF
_CLOCK_REALTIME_COARSE = 5


def revalidate(path: str) -> None:
    """Makes the NFS client send a GETATTR, as it would on open or once its timeout has passed."""
    flags, result = _AT_SYMLINK_NOFOLLOW | _AT_STATX_FORCE_SYNC, ctypes.create_string_buffer(256)
    check_errno(libc.statx(_AT_FDCWD, path.encode(), flags, _STATX_BASIC_STATS, result), "statx")


def is_removed_but_open(ext4_directory: str, inode: int) -> bool:
    handle = struct.pack("4I", 8, 1, inode, 0)  # FILEID_INO32_GEN, of any generation
    file_system = os.open(ext4_directory, os.O_RDONLY)
    descriptor = libc.open_by_handle_at(file_system, handle, os.O_PATH)
    os.close(file_system)
    if descriptor < 0:
        return False
    links = os.fstat(descriptor).st_nlink
    os.close(descriptor)
    return links == 0


def file_clock() -> int:
    """Returns the time that a file would get if it changed now. A tick is up to 10 ms."""
    return time.clock_gettime_ns(_CLOCK_REALTIME_COARSE)


@contextlib.contextmanager
def as_user(uid: int) -> Iterator[None]:
    """Sets this thread's uid and gid for file access."""
    libc.setfsgid(uid)
    previous = libc.setfsuid(uid)
    try:
        yield
    finally:
        libc.setfsuid(previous)
        libc.setfsgid(previous)
