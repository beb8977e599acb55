"""flush.py DIRECTORY MEBIBYTES READY ACTION...

Writes one file of that size for each ACTION, into the page cache only, and makes the file READY.
Then it does the actions side by side, each of which makes the kernel flush its file. It prints
what the NAS must hold, as lab_server.py lists it.
"""

import os
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

MIB = 1 << 20
ODD_SIZE = 5 * MIB + 1001


def truncate(path: Path, descriptor: int, content: bytearray) -> None:
    os.ftruncate(descriptor, ODD_SIZE)
    del content[ODD_SIZE:]


def overwrite(path: Path, descriptor: int, content: bytearray) -> None:
    new = b"new!" * 16384
    direct = os.open(path, os.O_WRONLY | os.O_DIRECT)
    assert os.pwrite(direct, new, 0) == len(new), "the direct write was short"
    os.close(direct)
    content[: len(new)] = new


def fsync(path: Path, descriptor: int, content: bytearray) -> None:
    os.fsync(descriptor)


def main(directory: Path, mebibytes: int, ready: Path, names: list[str]) -> None:
    actions = {action.__name__: action for action in (truncate, overwrite, fsync)}
    random_data = os.urandom(MIB)
    files = {}
    for name in names:
        # No two mebibytes are alike.
        content = bytearray().join(random_data[n:] + random_data[:n] for n in range(mebibytes))
        descriptor = os.open(directory / name, os.O_WRONLY | os.O_CREAT, 0o644)
        assert os.write(descriptor, content) == len(content)
        files[name] = (directory / name, descriptor, content)
    ready.touch()
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(lambda name: actions[name](*files[name]), names))
    for name, (_, descriptor, content) in files.items():
        os.fsync(descriptor)
        os.close(descriptor)
        print(name, len(content), zlib.crc32(content))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]), sys.argv[4:])
