"""The system calls that Python lacks. A program for each would cost more than all else together."""

import contextlib
import ctypes
import os
import struct
import subprocess
import time
from collections.abc import Callable, Iterator

_libc = ctypes.CDLL(None, use_errno=True)
_CLONE_NEWNS, _CLONE_NEWNET = 0x20000, 0x40000000
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _AT_STATX_FORCE_SYNC = -100, 0x100, 0x2000
_STATX_BASIC_STATS = 0x7FF
_CLOCK_REALTIME_COARSE = 5
MNT_FORCE, MNT_DETACH = 1, 2


def _check(result: int) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def run(*command: str, text: str | None = None) -> str:
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)}: status {done.returncode}: {done.stderr}")
    return done.stdout


def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


def mount(source: str, target: str, kind: str, options: str = "") -> None:
    flags = ctypes.c_ulong(0)
    _check(_libc.mount(source.encode(), target.encode(), kind.encode(), flags, options.encode()))


def unmount(target: str, flags: int = 0) -> None:
    _check(_libc.umount2(target.encode(), flags))


def make_mounts_private() -> None:
    _check(_libc.unshare(_CLONE_NEWNS))
    run("mount", "--make-rprivate", "/")


def revalidate(path: str) -> None:
    """Makes the NFS client send a GETATTR, as it would on open or once its timeout has passed."""
    flags, result = _AT_SYMLINK_NOFOLLOW | _AT_STATX_FORCE_SYNC, ctypes.create_string_buffer(256)
    _check(_libc.statx(_AT_FDCWD, path.encode(), flags, _STATX_BASIC_STATS, result))


def is_removed_but_open(ext4_directory: str, inode: int) -> bool:
    handle = struct.pack("4I", 8, 1, inode, 0)  # FILEID_INO32_GEN, of any generation
    file_system = os.open(ext4_directory, os.O_RDONLY)
    descriptor = _libc.open_by_handle_at(file_system, handle, os.O_PATH)
    os.close(file_system)
    if descriptor < 0:
        return False
    links = os.fstat(descriptor).st_nlink
    os.close(descriptor)
    return links == 0


def file_clock() -> int:
    """The time that a file would get if it changed now. It moves in ticks of up to 10 ms."""
    return time.clock_gettime_ns(_CLOCK_REALTIME_COARSE)


@contextlib.contextmanager
def as_user(uid: int) -> Iterator[None]:
    """Sets this thread's uid and gid for file access."""
    _libc.setfsgid(uid)
    previous = _libc.setfsuid(uid)
    try:
        yield
    finally:
        _libc.setfsuid(previous)
        _libc.setfsgid(previous)


class Network:
    """A new network namespace. The thread stays in the one that it entered last."""

    def __init__(self) -> None:
        _check(_libc.unshare(_CLONE_NEWNET))
        self._descriptor = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        self.path = f"/proc/{os.getpid()}/fd/{self._descriptor}"

    def enter(self) -> None:
        _check(_libc.setns(self._descriptor, _CLONE_NEWNET))

    def configure(self, *ip_commands: str) -> None:
        self.enter()
        run("ip", "-batch", "-", text="\n".join(["link set lo up", *ip_commands, ""]))
