#!/usr/bin/python3
"""job.py FILE COPY DATA INPUT...: reads, writes and holds a lock until SIGTERM.

It locks FILE, and appends the same bytes to FILE and COPY, with some pages dirty nearly all the
time. Each INPUT must have the bytes of DATA. Any error ends it with a status other than 0.
"""

import fcntl
import os
import random
import signal
import sys
from pathlib import Path

READ_SIZE = 65536


def run(file: str, copy: str, data_file: str, *inputs: str) -> None:
    source = random.Random(1)
    data = Path(data_file).read_bytes()
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    # With O_DIRECT, each read reaches the daemon.
    readers = [os.open(name, os.O_RDONLY | os.O_DIRECT) for name in inputs]
    writer = os.open(file, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o644)
    fcntl.flock(writer, fcntl.LOCK_EX | fcntl.LOCK_NB)
    with open(copy, "wb", buffering=0) as local:
        while not signal.sigtimedwait([signal.SIGTERM], 0.1):
            for reader in readers:
                offset = source.randrange(len(data) - READ_SIZE)
                assert os.pread(reader, READ_SIZE, offset) == data[offset : offset + READ_SIZE]
            record = source.randbytes(10_000)
            assert os.write(writer, record) == local.write(record)
            if source.random() < 0.2:
                os.fsync(writer)
    os.close(writer)


if __name__ == "__main__":
    run(*sys.argv[1:])
