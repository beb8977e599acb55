"""The users, and the files with which the NAS begins each round."""

import os
import random
import re
import shutil
import stat
import zlib
from pathlib import Path

USERS = {"root": 0, "ann": 1001, "bob": 1002}
TEAM = 3000

# Every directory down to DEPTH has these, so that a path is as good on a mount of a subdirectory.
FILES = ["f0", "f1", "f2"]
DIRECTORIES = ["d0", "d1"]
DEPTH = 2

# These are read often and changed seldom, so that they get old enough to be cached.
DATASET = {
    "set/s0": 5,
    "set/s1": 3000,
    "set/s2": 70_000,
    "set/s3": 300_000,
    "set/s4": 1 << 20,
    "set/s5": 3_300_000,
    "set/team": 9000,
    "set/secret": 9000,
}
LONG_LISTING = [f"set/many/a-name-that-fills-a-listing-sooner-{number}" for number in range(250)]

# "child" is another file system, and "frozen" is a directory. Each can be an export of its own.
MOUNT_PATHS = (
    ". d0 d1/d0 set child child/d0 frozen frozen/d1 private/inner d0/../d1 d0//d1/"
    " to_d0 to_d0/d1 to_d1_absolute to_child to_frozen/d0 to_outside to_itself absent f0"
).split()

UNUSED = "unused"  # No operation names this directory.

MAX_WRITE = 4 << 20
_RANDOM_DATA = memoryview(random.Random(0).randbytes(MAX_WRITE + 65536))


def random_data(salt: int, length: int) -> memoryview:
    return _RANDOM_DATA[salt : salt + length]


def without_silly_name(name: str) -> str:
    """The client renames an open file instead of removing it, to a name with a serial number."""
    return re.sub(r"\.nfs[0-9a-f]+", ".nfs", name)


def _make(path: Path, mode: int, owner: str = "ann", size: int | None = None) -> None:
    if size is None:
        path.mkdir(exist_ok=True)
    else:
        path.write_bytes(random_data(size % 65536, size))
    os.chown(path, USERS[owner], TEAM)
    path.chmod(mode)


def _fill(directory: Path, depth: int) -> None:
    _make(directory, 0o777)
    for number, name in enumerate(FILES):
        _make(directory / name, 0o666, ("ann", "bob")[number % 2], 10 + 5000 * number + depth)
    (directory / "l0").symlink_to("f0")
    for name in DIRECTORIES if depth else []:
        _fill(directory / name, depth - 1)


def _empty(directory: Path) -> None:
    for path in directory.iterdir():
        if path.is_symlink() or not path.is_dir():
            path.unlink()
        elif path.is_mount():
            _empty(path)
        else:
            shutil.rmtree(path)


def populate(top: Path) -> None:
    _empty(top)
    _fill(top, DEPTH)
    _make(top / "private", 0o700, "root")
    for name in "child", "frozen", "private/inner":
        _fill(top / name, DEPTH - 1)
    for name in "set", "set/many", UNUSED, f"child/{UNUSED}":
        _make(top / name, 0o777)
    for name, size in DATASET.items():
        _make(top / name, {"set/team": 0o660, "set/secret": 0o600}.get(name, 0o666), size=size)
    for name in LONG_LISTING:
        os.mknod(top / name)
    for name in "d0", "child", "frozen":
        (top / f"to_{name}").symlink_to(name)
    (top / "to_d1_absolute").symlink_to(top / "d1")
    (top / "to_outside").symlink_to("..")
    (top / "to_itself").symlink_to("to_itself")


def describe_attributes(found: os.stat_result) -> str:
    words = [stat.filemode(found.st_mode), f"{found.st_uid}:{found.st_gid}"]
    words.append(f"links={found.st_nlink}")
    if stat.S_ISREG(found.st_mode):
        words.append(f"size={found.st_size}")
    if found.st_mtime < 1e9:  # Only a time that an operation has set is the same in both trees.
        words.append(f"mtime={found.st_mtime:.0f}")
    return " ".join(words)


def describe(top: Path) -> set[str]:
    """Returns a line for each name that is on the NAS's disk, read without NFS."""
    lines = set()
    for path in top.rglob("*"):
        found = path.lstat()
        line = f"{without_silly_name(str(path.relative_to(top)))} {describe_attributes(found)}"
        if stat.S_ISLNK(found.st_mode):
            line += " " + os.readlink(path).removeprefix(str(top))
        elif stat.S_ISREG(found.st_mode) and found.st_size:
            line += f" crc={zlib.crc32(path.read_bytes()):08x}"
        lines.add(line)
    return lines
