"""A process that changes files through one daemon, and verifies them through both."""

import errno
import os
import time
from pathlib import Path
from typing import Callable

from harness.errors import Failure

from . import contents
from .tree import Tree, fingerprint
from .worker import BaseWorker

PAGE = 4096
# How long a change may stay unseen, in seconds. Invalidations wait while Redis is away.
LONGEST_DELAY = 120


def read_file(path: Path, flags: int) -> bytes:
    descriptor = os.open(path, os.O_RDONLY | flags)
    try:
        return os.pread(descriptor, contents.LARGEST + PAGE, 0)
    finally:
        os.close(descriptor)


def is_made_of(found: bytes, versions: list[bytes]) -> bool:
    """Whether each page is that of some version. A read takes several calls, which an
    invalidation can come between."""
    return all(
        any(version.startswith(found[at : at + PAGE], at) for version in versions)
        for at in range(0, len(found), PAGE)
    )


class Sharer(BaseWorker):
    """Changes the files of `directory` under the mount `own`, and waits for each change to show
    under `other`. That directory has `ttl = forever`, so only an invalidation can show it. With
    `at_once`, it has `ttl = 0`, and the first read must show it."""

    def __init__(
        self, seed: str, directory: str, own: Path, other: Path, at_once: bool = False
    ) -> None:
        super().__init__(seed, directory)
        self._own, self._other, self._at_once = own, other, at_once
        self._model = {n: contents.first_content(f"{directory}/{n}") for n in contents.CHANGING}
        # What each file held before, and until when a read may still return that.
        self._earlier: dict[str, list[tuple[bytes, float]]] = {name: [] for name in self._model}

    def start(self) -> None:
        os.setgroups([])
        os.setgid(contents.USER)
        os.setuid(contents.USER)
        os.chdir(self._own / self.directory)

    def step(self) -> None:
        weights: dict[Callable[[str], None], int] = {
            self._overwrite: 2,
            # The kernel may keep a name for a minute, whatever the ttl.
            self._replace: 0 if self._at_once else 1,
            self._verify: 4,
            self._read_sample: 6,
            self._list_part: 1,
        }
        # The last files change seldom enough to outlast a lease.
        (name,) = self._random.choices(contents.CHANGING, [32, 16, 8, 4, 2, 1, 1, 1])
        self._run_one_of(weights, name)

    def finish(self) -> Tree:
        for name in self._model:
            self.history.append(f"finish {name}")
            self._verify(name)
        return {name: fingerprint(content) for name, content in self._model.items()}

    def _overwrite(self, name: str) -> None:
        """The size stays the same, so that only the times tell the versions apart."""
        old = self._model[name]
        offset = self._random.randrange(len(old))
        data = contents.some_bytes(self._random, self._random.randint(1, len(old) - offset))
        self.history[-1] += f" {offset}+{len(data)}"
        with open(name, "r+b") as file:
            file.seek(offset)
            file.write(data)
            file.flush()
            os.fsync(file)
        self._has_changed(name, old[:offset] + data + old[offset + len(data) :])

    def _replace(self, name: str) -> None:
        content = contents.some_bytes(self._random)
        with open("partial", "xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file)
        os.rename("partial", name)
        self._has_changed(name, content)

    def _has_changed(self, name: str, content: bytes) -> None:
        if not self._at_once:
            now = time.monotonic()
            earlier = [(old, until) for old, until in self._earlier[name] if until > now]
            self._earlier[name] = [*earlier, (self._model[name], now + LONGEST_DELAY)]
        self._model[name] = content
        self._verify_through_other(name)

    def _verify(self, name: str) -> None:
        self._compare(name, self._model[name], read_file(Path(name), os.O_DIRECT))
        self._verify_through_other(name)

    def _verify_through_other(self, name: str) -> None:
        expected, path = self._model[name], self._other / self.directory / name
        flags = self._random.choice([0, os.O_DIRECT])
        self.history[-1] += " directly" if flags else " buffered"
        while True:
            now = time.monotonic()
            allowed = [old for old, until in self._earlier[name] if until > now]
            try:
                found = read_file(path, flags)
            except OSError as error:
                # That is a file that has been replaced.
                if error.errno != errno.ESTALE or not allowed:
                    raise
            else:
                if found == expected or not allowed or not is_made_of(found, [expected, *allowed]):
                    return self._compare(path, expected, found)
            time.sleep(0.1)

    def _read_sample(self, _: str) -> None:
        directory = self._random.choice([*contents.PARTS, contents.PINNED])
        path = f"{directory}/{self._random.choice(contents.SAMPLES)}"
        mount = self._random.choice([self._own, self._other])
        self.history[-1] = f"read_sample {mount / path}"
        self._compare(path, contents.first_content(path), read_file(mount / path, os.O_DIRECT))

    def _list_part(self, _: str) -> None:
        part = self._random.choice(contents.PARTS)
        directory = self._random.choice([self._own, self._other]) / part
        self.history[-1] = f"list_part {directory}"
        found = sorted((entry.name, entry.stat().st_size) for entry in os.scandir(directory))
        sizes = [(name, len(contents.first_content(f"{part}/{name}"))) for name in contents.SAMPLES]
        if found != sorted(sizes):
            raise Failure(f"{directory} lists {found}, not {sorted(sizes)}")
