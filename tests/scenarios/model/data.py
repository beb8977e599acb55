"""A run on the data of a few large files, checked against the NAS's own disk.

In each round, reads race with changes to one file. They may get old or new bytes, and serve to
tempt the cache to keep old ones. Reads that start after the changes' replies must get new bytes.
"""

import random
from collections import Counter, deque
from pathlib import Path

from harness import protocol as p
from harness import rpc
from harness.blocks import KIB, MIB, stats
from harness.client import Client, succeeded
from harness.connection import Pending
from harness.daemon import Daemon

DIRECTORIES = ["memory", "disk", "any"]
SIZES = [3000, 110 * KIB, MIB, 3 * MIB + 777]
USERS = [rpc.ROOT, rpc.user(1001, 1001)]
CONNECTIONS = 3

Span = tuple[int, int]


def make_files(top: Path, rng: random.Random) -> None:
    for directory in DIRECTORIES:
        (top / directory).mkdir(parents=True)
        for size in SIZES:
            (top / directory / str(size)).write_bytes(rng.randbytes(size))
            (top / directory / str(size)).chmod(0o666)


class DataRun:
    def __init__(self, proxy: Daemon, top: Path, seed: int) -> None:
        """`top` is a directory of /data that make_files() has filled."""
        self.history: deque[str] = deque(maxlen=120)
        self.counts: Counter[str] = Counter()
        self._proxy = proxy
        self._top = top
        self._rng = random.Random(seed)
        self.connect()

    def connect(self) -> None:
        self._mounts = [self._proxy.mount() for _ in range(CONNECTIONS)]
        self._files = {
            path: self._mounts[0].find(str(path.relative_to(self._top.parent)))
            for path in sorted(self._top.glob("*/*"))
        }
        self._last_stats = self._read_stats()

    def round(self) -> None:
        rng = self._rng
        path = rng.choice(list(self._files))
        spans = self._spans(path)
        self._check(path, spans)
        self._count_hits()
        if rng.random() < 0.5:
            return
        racing = [self._read(path, span) for span in self._spans(path)]
        changes = [self._change(path, rng.choice(spans)) for _ in range(rng.choice([1, 1, 3]))]
        racing += [self._read(path, span) for span in spans]
        for change in changes:
            succeeded(change)
        self._check(path, spans)
        for read in racing:
            succeeded(read)
        self._check(path, spans + self._spans(path))
        self._last_stats = self._read_stats()

    def check_all(self) -> None:
        for path in self._files:
            self._check(path, [(offset, MIB) for offset in range(0, path.stat().st_size + 1, MIB)])
            self._count_hits()

    def _random_client(self) -> Client:
        return self._rng.choice(self._mounts).acting_as(self._rng.choice(USERS))

    def _offset(self, path: Path) -> int:
        """Returns a random offset, often at the edge of a page, a block or the file."""
        rng, size = self._rng, path.stat().st_size
        anywhere = rng.randint(0, size)
        edge = rng.choice([0, anywhere, anywhere // 4096 * 4096, anywhere // MIB * MIB, size])
        return max(0, edge + rng.choice([0, 0, -1, 1, -5000]))

    def _spans(self, path: Path) -> list[Span]:
        rng = self._rng
        if rng.random() < 0.4:
            first, step = rng.choice([0, self._offset(path)]), rng.choice([50_000, 128 * KIB])
            return [(first + number * step, step) for number in range(rng.randint(3, 10))]
        counts = [1, 4096, rng.randint(1, 200_000), rng.randint(1, MIB)]
        return [(self._offset(path), count) for count in counts]

    def _read(self, path: Path, span: Span) -> Pending:
        return self._random_client().start(
            p.READ, handle=self._files[path], offset=span[0], count=span[1]
        )

    def _change(self, path: Path, near: Span) -> Pending:
        rng, file, usual = self._rng, self._files[path], int(path.name)
        if rng.random() < 0.3:
            size = rng.choice([self._offset(path), usual, rng.randint(usual // 2, usual + 9000)])
            self.history.append(f"truncate {path} to {size}")
            self.counts["truncates"] += 1
            return self._random_client().start(p.SETATTR, handle=file, attrs={"size": size})
        offset = min(near[0] + rng.randrange(near[1]), usual + 9000)
        data = rng.randbytes(rng.choice([1, 5000, 70_000]))
        self.history.append(f"write {path} {offset}+{len(data)}")
        self.counts["writes"] += 1
        return self._random_client().start_write(file, offset, data)

    def _check(self, path: Path, spans: list[Span]) -> None:
        content = path.read_bytes()
        for offset, count in spans:
            what = f"read {path} {offset}+{count} of {len(content)}"
            self.history.append(f"  {what}")
            result = succeeded(self._read(path, (offset, count)))
            right = result.data == content[offset : offset + count]
            assert right, f"{what}: {len(result.data)} bytes, which are not the NAS's"
            assert result.eof == (offset + count >= len(content)), f"{what}: eof is {result.eof}"
            assert not result.attrs or result.attrs.size == len(content), f"{what}: another size"

    def _read_stats(self) -> tuple[int, int]:
        counted = stats(self._proxy)
        return counted["hit_bytes"], sum(disk["read_bytes"] for disk in counted["disks"])

    def _count_hits(self) -> None:
        """Counts the hits since the last call as disk hits if a disk was read, or else memory."""
        (hit_before, read_before), self._last_stats = self._last_stats, self._read_stats()
        tier = "disk" if self._last_stats[1] > read_before else "memory"
        self.counts[f"bytes from {tier}"] += self._last_stats[0] - hit_before
