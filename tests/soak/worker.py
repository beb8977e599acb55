"""One process's work on the files of its own directory, and its model of them."""

import abc
import fcntl
import hashlib
import os
import random
import time
from pathlib import Path
from typing import Callable

from harness.errors import Failure

from .tree import Tree, fingerprint

NAMES = [f"file{number}" for number in range(6)]
SAMPLE = "sample"
LOCK = "../lock"
LARGEST_WRITE = 3 << 19
LARGEST_OFFSET = 2 << 20


def describe_difference(expected: bytes, found: bytes) -> str:
    wrong = [at for at, (one, other) in enumerate(zip(expected, found)) if one != other]
    text = f"{len(found)} bytes where {len(expected)} are expected"
    if wrong:
        zeros = sum(found[at] == 0 for at in wrong)
        text += f"; {len(wrong)} differ, from {wrong[0]} to {wrong[-1]}, and {zeros} of those are 0"
    return text


class BaseWorker(abc.ABC):
    """What the pool runs in a process. Nothing else writes in its `directory` of the export."""

    def __init__(self, seed: str, directory: str) -> None:
        self.directory = directory
        self._random = random.Random(f"{seed} {directory}")
        self.history: list[str] = []
        self.bytes_verified = 0
        self.keeps_synced = False

    @abc.abstractmethod
    def start(self) -> None:
        ...

    @abc.abstractmethod
    def step(self) -> None:
        ...

    @abc.abstractmethod
    def finish(self) -> Tree:
        """Closes and verifies everything, and returns what the NAS must hold."""

    def keep_synced(self, wanted: bool) -> None:
        self.keeps_synced = wanted

    def _run_one_of(self, weights: dict[Callable[[str], None], int], name: str) -> None:
        (action,) = self._random.choices(list(weights), list(weights.values()))
        del self.history[:-60]
        self.history.append(f"{action.__name__[1:]} {name}")
        action(name)

    def _compare(self, name: object, expected: bytes, found: bytes) -> None:
        if found != expected:
            raise Failure(f"wrong bytes in {name}: {describe_difference(expected, found)}")
        self.bytes_verified += len(found)


class Worker(BaseWorker):
    """Works in the current directory. Files stay open, with dirty pages, from step to step."""

    def __init__(self, seed: str, directory: str, mount: Path, polls_for_locks: bool) -> None:
        """A daemon beside the guest cannot wake a waiter, which would sleep for 30 s."""
        super().__init__(seed, directory)
        self._mount = mount
        self._lock_flags = fcntl.LOCK_NB if polls_for_locks else 0
        self._model: dict[str, bytearray] = {}
        self._open: dict[str, int] = {}

    def start(self) -> None:
        self._random_bytes = hashlib.shake_128(self._random.randbytes(8)).digest(2 * LARGEST_WRITE)
        os.mkdir(self._mount / self.directory)
        os.chdir(self._mount / self.directory)

    def keep_synced(self, wanted: bool) -> None:
        """When the write verifier changes, Linux 6.1 makes the uncommitted pages dirty again. It
        then writes them on top of a direct write, or whole and past the end of a truncated file.
        Only fsync goes on until they are committed. So while the verifier may change, the worker
        syncs before those calls, and afterwards it syncs what was written under the old one."""
        self.history.append(f"keep_synced {wanted}")
        if not wanted:
            for descriptor in self._open.values():
                os.fsync(descriptor)
        self.keeps_synced = wanted

    def step(self) -> None:
        weights: dict[Callable[[str], None], int] = {
            self._append: 3,
            self._overwrite: 5,
            self._overwrite_directly: 2,
            self._truncate: 2,
            self._fsync: 3,
            self._close: 1,
            self._rename: 2,
            self._remove: 1,
            self._checkpoint: 2,
            self._make_names: 2,
            self._verify: 3,
            self._read_sample: 4,
            self._verify_under_lock: 2,
        }
        name = self._random.choice(NAMES)
        self._run_one_of(weights if name in self._model else {self._checkpoint: 1}, name)

    def finish(self) -> Tree:
        for name in self._model:
            self.history.append(f"finish {name}")
            self._close(name)
            self._verify(name)
        return {name: fingerprint(content) for name, content in self._model.items()}

    def _bytes(self) -> bytes:
        size = self._random.randint(1, self._random.choice([5000, 200_000, LARGEST_WRITE]))
        start = self._random.randrange(LARGEST_WRITE)
        return self._random_bytes[start : start + size]

    def _offset(self, name: str) -> int:
        """Returns an offset that is sometimes beyond the end, which leaves a hole."""
        return self._random.randint(0, min(len(self._model[name]) + 20_000, LARGEST_OFFSET))

    def _descriptor(self, name: str) -> int:
        if name not in self._open:
            self._open[name] = os.open(name, os.O_RDWR)
        return self._open[name]

    def _open_directly(self, name: str, mode: int) -> int:
        descriptor = os.open(name, mode | os.O_DIRECT)
        if self.keeps_synced:
            os.fsync(descriptor)
        return descriptor

    def _write(self, descriptor: int, content: bytearray, offset: int) -> None:
        data = self._bytes()
        self.history[-1] += f" {offset}+{len(data)}"
        written = os.pwrite(descriptor, data, offset)
        # Linux 6.1 counts only the rewritten part of a direct write whose verifier has changed.
        may_be_short = self.keeps_synced and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_DIRECT
        while 0 < written < len(data) and may_be_short:
            self.history[-1] += f" (short: {written})"
            written += os.pwrite(descriptor, data[written:], offset + written)
        if written != len(data):
            raise Failure(f"a write of {len(data)} bytes returned {written}")
        content.extend(bytes(max(0, offset - len(content))))
        content[offset : offset + len(data)] = data

    def _append(self, name: str) -> None:
        content = self._model[name]
        self._write(self._descriptor(name), content, min(len(content), LARGEST_OFFSET))

    def _overwrite(self, name: str) -> None:
        self._write(self._descriptor(name), self._model[name], self._offset(name))

    def _overwrite_directly(self, name: str) -> None:
        """Writes twice to one place, so that a late copy of the first write shows."""
        offset = self._offset(name)
        descriptor = self._open_directly(name, os.O_WRONLY)
        self._write(descriptor, self._model[name], offset)
        self._write(descriptor, self._model[name], offset)
        os.close(descriptor)

    def _truncate(self, name: str) -> None:
        content, size = self._model[name], self._offset(name)
        self.history[-1] += f" {size}"
        if self.keeps_synced:
            os.fsync(self._descriptor(name))
        os.ftruncate(self._descriptor(name), size)
        content[size:] = bytes(max(0, size - len(content)))

    def _fsync(self, name: str) -> None:
        os.fsync(self._descriptor(name))

    def _close(self, name: str) -> None:
        if name in self._open:
            os.close(self._open.pop(name))

    def _verify_and_forget(self, name: str) -> None:
        """Verifies a file that is about to be removed or replaced, and drops its model."""
        if name in self._model:
            self._close(name)
            self._verify(name)
            del self._model[name]

    def _rename(self, name: str) -> None:
        target = self._random.choice([other for other in NAMES if other != name])
        self.history[-1] += f" {target}"
        self._verify_and_forget(target)
        os.rename(name, target)
        self._model[target] = self._model.pop(name)
        if name in self._open:
            self._open[target] = self._open.pop(name)

    def _remove(self, name: str) -> None:
        self._verify_and_forget(name)
        os.unlink(name)

    def _checkpoint(self, name: str) -> None:
        content = bytearray()
        descriptor = os.open("partial", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644)
        self._write(descriptor, content, 0)
        self._write(descriptor, content, len(content))
        os.fsync(descriptor)
        os.close(descriptor)
        self._verify_and_forget(name)
        os.rename("partial", name)
        self._model[name] = content

    def _make_names(self, name: str) -> None:
        """Each of these calls gives an error if it is carried out twice, or not at all."""
        os.mkdir("directory")
        os.link(name, "directory/hard")
        os.symlink(name, "directory/soft")
        os.mkfifo("directory/fifo")
        os.rename("directory", "moved")
        for entry in ("hard", "soft", "fifo"):
            os.unlink(f"moved/{entry}")
        os.rmdir("moved")
        # The kernel renames a file that is removed while a call still refers to it.
        listed = sorted(entry for entry in os.listdir() if not entry.startswith(".nfs"))
        if listed != sorted(self._model):
            raise Failure(f"the directory lists {listed}, not {sorted(self._model)}")

    def _read_sample(self, _: str) -> None:
        """The other files change too often to get into the daemon's block cache."""
        self.history[-1] = "read_sample"
        if SAMPLE not in self._model:
            self._checkpoint(SAMPLE)
        elif self._random.random() < 0.1:
            self._overwrite(SAMPLE)
        self._verify(SAMPLE)

    def _verify_under_lock(self, name: str) -> None:
        """All workers take the one lock."""
        with open(LOCK, "a+b") as file:
            how = self._random.choice([fcntl.LOCK_SH, fcntl.LOCK_EX]) | self._lock_flags
            while True:
                try:
                    fcntl.flock(file, how)
                    break
                except BlockingIOError:
                    if not self._lock_flags:
                        raise
                    time.sleep(0.05)
            self._verify(name)

    def _verify(self, name: str) -> None:
        expected = self._model[name]
        descriptor = self._open_directly(name, os.O_RDONLY)
        found = os.pread(descriptor, len(expected) + 4096, 0)
        os.close(descriptor)
        self._compare(name, expected, found)
