"""The files that the NAS has before a run of `everything`, for both daemons to read."""

import functools
import hashlib
import os
import random
from pathlib import Path

from .tree import Tree, fingerprint

USER = 1000  # who owns the files that change, and works on them
LARGEST = 500_000

# These never change. The dataset is larger than its quota, so most of it must come from the tier.
PARTS = [f"dataset/part{number}" for number in range(4)]
PINNED = "pinned"
SAMPLES = [f"sample{number}" for number in range(12)]

# Each of these is changed through one daemon and read through the other.
FROM_MAIN, FROM_PEER, WITHOUT_TTL = "shared/from-main", "shared/from-peer", "without-ttl"
CHANGING = [f"file{number}" for number in range(8)]


@functools.cache
def _random_bytes() -> bytes:
    return hashlib.shake_128(b"contents").digest(3 * LARGEST)


def some_bytes(rng: random.Random, size: int = 0) -> bytes:
    size = size or rng.randint(1, rng.choice([5000, LARGEST, LARGEST]))
    start = rng.randrange(2 * LARGEST)
    return _random_bytes()[start : start + size]


def first_content(path: str) -> bytes:
    return some_bytes(random.Random(path))


def populate(export: Path) -> Tree:
    """Creates the files, and returns those that never change."""
    fixed = [f"{directory}/{name}" for directory in (*PARTS, PINNED) for name in SAMPLES]
    shared = [f"{top}/{name}" for top in (FROM_MAIN, FROM_PEER, WITHOUT_TTL) for name in CHANGING]
    for path in fixed + shared:
        (export / path).parent.mkdir(parents=True, exist_ok=True)
        (export / path).write_bytes(first_content(path))
    for path in (*shared, FROM_MAIN, FROM_PEER, WITHOUT_TTL):
        os.chown(export / path, USER, USER)
    return {path: fingerprint(first_content(path)) for path in fixed}
