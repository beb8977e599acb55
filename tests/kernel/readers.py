"""readers.py mmap|loader

Makes data in the current directory, and reads it as training jobs do. Any wrong byte is an error.
"""

import hashlib
import mmap
import multiprocessing
import os
import random
import sys
from pathlib import Path

SAMPLES = 120
EPOCHS = 3
WORKERS = 4


def content(name: str, size: int) -> bytes:
    return hashlib.shake_128(name.encode()).digest(size)


def drop_caches() -> None:
    os.sync()
    Path("/proc/sys/vm/drop_caches").write_text("3")


def read_mapped() -> None:
    """Reads random parts of a mapped file, and changes it through the mapping between passes."""
    rng = random.Random(1)
    expected = bytearray(content("tokens", 6_000_003))
    Path("tokens").write_bytes(expected)
    for round_ in range(4):
        drop_caches()
        with open("tokens", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
            for _ in range(200):
                start = rng.randrange(len(expected))
                end = start + rng.randrange(70_000)
                assert mapping[start:end] == expected[start:end], f"wrong bytes from {start}"
            if round_ % 2:
                start = rng.randrange(len(expected) - 9000)
                mapping[start : start + 9000] = expected[start : start + 9000] = bytes(9000)
                mapping.flush()
    print(hashlib.sha1(expected).hexdigest())


def sample(path: str) -> bytes:
    return content(path, random.Random(path).randrange(110_000))


def load(path: str) -> int:
    data = Path(path).read_bytes()
    assert data == sample(path), f"wrong bytes in {path}"
    return len(data)


def run_loader() -> None:
    """Reads a directory for each class, and lists and shuffles the files again for each epoch."""
    for number in range(SAMPLES):
        path = Path(f"class{number % 5}/{number}.jpg")
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(sample(str(path)))
    for epoch in range(EPOCHS):
        drop_caches()
        paths = sorted(map(str, Path().glob("*/*.jpg")))
        assert len(paths) == SAMPLES
        random.Random(epoch).shuffle(paths)
        with multiprocessing.Pool(WORKERS) as pool:
            print(epoch, sum(pool.imap_unordered(load, paths, chunksize=4)))


if __name__ == "__main__":
    {"mmap": read_mapped, "loader": run_loader}[sys.argv[1]]()
