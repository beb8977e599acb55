#!/usr/bin/python3
"""writer.py open|mapped FILE OTHER: ways to have a file open or its pages dirty."""

import ctypes
import mmap
import os
import signal
import sys
from pathlib import Path


def keep_open(fd: int, source: Path) -> None:
    os.write(fd, source.read_bytes())
    signal.pause()


def mapped(fd: int, source: Path) -> None:
    """Writes after the last close, which Python's own mmap would put off until the end."""
    data = source.read_bytes()
    os.ftruncate(fd, len(data))
    libc = ctypes.CDLL(None)
    libc.mmap.restype = ctypes.c_void_p
    size, offset = ctypes.c_size_t(len(data)), ctypes.c_long(0)
    address = libc.mmap(None, size, mmap.PROT_WRITE, mmap.MAP_SHARED, fd, offset)
    os.close(fd)
    ctypes.memmove(address, data, len(data))


if __name__ == "__main__":
    way = {"open": keep_open, "mapped": mapped}[sys.argv[1]]
    way(os.open(sys.argv[2], os.O_RDWR | os.O_CREAT, 0o644), Path(sys.argv[3]))
