"""writers.py DIRECTORY CONTROL KIND:COUNT...

Runs COUNT processes of each KIND. Each saves one version after another in a directory of its own
below DIRECTORY, until the file CONTROL/stop appears. For each version that the kernel has
acknowledged, it appends a byte to CONTROL/NAME.saved. In the end it writes to CONTROL/NAME.tree
what the NAS must hold, as lab_server.py lists it.
"""

import itertools
import os
import sys
import time
import zlib
from pathlib import Path


class Writer:
    """Works in the current directory. A method's name is a KIND, and it saves one version."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.tree: dict[str, str] = {}

    def _save(self, path: str, version: int, size: int, unstable: bool = False) -> None:
        line = f"{self._name} {path} {version}\n".encode()
        content = (line * (size // len(line) + 1))[:size]
        with open(path, "wb") as file:
            file.write(content)
            file.flush()
            if unstable:
                # This starts writeback. By itself, fsync sends a small file as FILE_SYNC.
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            os.fsync(file.fileno())
        self.tree[path] = f"{size} {zlib.crc32(content)}"

    def _rename(self, old: str, new: str) -> None:
        os.rename(old, new)
        for path in [path for path in self.tree if path.partition("/")[0] == old]:
            self.tree[new + path.removeprefix(old)] = self.tree.pop(path)

    def in_place(self, version: int) -> None:
        """The WRITE fits one packet, so that a paused link can hold all of it."""
        self._save("f", version, 1000)

    def recreate(self, version: int) -> None:
        if version > 0:
            os.unlink("f")
        self._save("f", version, 1000)

    def replace(self, version: int) -> None:
        """Leaves the next version half written, which a late RENAME would publish."""
        self._save("f.tmp", version, 1000)
        self._rename("f.tmp", "f")
        self._save("f.tmp", version + 1, 500)

    def exclusive(self, version: int) -> None:
        """Fails if a late CREATE has made its temporary name again."""
        os.close(os.open("f.tmp", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644))
        self._save("f.tmp", version, 1000)
        self._rename("f.tmp", "f")

    def new_file(self, version: int) -> None:
        self._save(f"step{version}.tmp", version, 40_000, unstable=version % 2 == 1)
        self._rename(f"step{version}.tmp", f"step{version}")
        time.sleep(version / 500)  # A stall of minutes must not fill the disk.

    def new_directory(self, version: int) -> None:
        directory = f"step{version}.tmp"
        os.mkdir(directory)
        self.tree[directory] = "directory"
        self._save(f"{directory}/weights", version, 40_000, unstable=True)
        self._save(f"{directory}/index", version, 1000)
        self._rename(directory, f"step{version}")
        time.sleep(version / 500)


def work(directory: Path, control: Path, kind: str) -> None:
    name = directory.name
    writer = Writer(name)
    directory.mkdir()
    os.chdir(directory)
    with open(control / f"{name}.saved", "ab", buffering=0) as saved:
        for version in itertools.count():
            getattr(writer, kind)(version)
            saved.write(b".")
            if (control / "stop").exists():
                break
    lines = [f"{name} directory\n"]
    lines += [f"{name}/{path} {description}\n" for path, description in writer.tree.items()]
    (control / f"{name}.tree").write_text("".join(lines))


def main(directory: Path, control: Path, groups: list[str]) -> int:
    children = 0
    for kind, count in (group.split(":") for group in groups):
        for number in range(int(count)):
            if os.fork() == 0:
                work(directory / f"{kind}{number}", control, kind)
                os._exit(0)
            children += 1
    return int(any([os.wait()[1] for _ in range(children)]))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
