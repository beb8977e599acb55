"""Adds to the number in a file, under a lock, until a file appears. Prints how often it did.

    counter.py flock|fcntl FILE STOP-FILE
"""

import fcntl
import os
import sys
import time


def add_one(kind: str, path: str) -> None:
    fd = os.open(path, os.O_RDWR)
    try:
        if kind == "flock":
            fcntl.flock(fd, fcntl.LOCK_EX)
        else:
            fcntl.lockf(fd, fcntl.LOCK_EX, 8, 0)
        os.pwrite(fd, b"%8d" % (int(os.pread(fd, 8, 0)) + 1), 0)
    finally:
        os.close(fd)


def main(kind: str, path: str, stop: str) -> None:
    count = 0
    while not os.path.exists(stop):
        add_one(kind, path)
        count += 1
        print(count, flush=True)
        time.sleep(0.05)  # the guest's CPU is slow, and the other host needs some


main(*sys.argv[1:])
