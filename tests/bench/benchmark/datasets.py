"""The client host, the NAS and the links between them, as scripts/lab/netlab makes them."""

import contextlib
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

TOP = Path(__file__).resolve().parents[3]
NFS_PORT = 2049
MOUNT_PORT = 20048

Command = Sequence[str | Path]
Links = tuple[int | None, ...]  # the rate of each in Mbit/s, or None if it is unshaped


class Failure(Exception):
    """A measurement could not be made."""


def output_of(command: Command, env: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    if done.returncode != 0:
        words = shlex.join(map(str, command))
        raise Failure(f"{words} exited with {done.returncode}:\n{done.stderr.strip()}")
    return done.stdout


def server_address(link: int) -> str:
    return f"198.18.{link}.2"


def local_address(link: int) -> str:
    return f"198.18.{link}.1"


@dataclass(frozen=True)
class Dataset:
    """One file, or a folder of `files`."""

    name: str
    file_size: str
    files: int = 0
    parent: str = ""  # a folder at the top of the export
    digits: int = 1  # of the files' names, on which their bytes depend

    @property
    def path(self) -> str:
        return str(Path("/data", self.parent, self.name))

    @property
    def size(self) -> int:
        """In bytes, of all files."""
        shift = {"K": 10, "M": 20, "G": 30}.get(self.file_size[-1], 0)
        return (int(self.file_size.rstrip("KMG")) << shift) * max(self.files, 1)

    def arguments(self) -> list[str]:
        folder = ["--files", str(self.files), "--digits", str(self.digits)] if self.files else []
        export = ["--export", str(Path(self.path).parent)]
        return [*export, "--file", self.name, "--file-size", self.file_size, *folder]


class Lab:
    def __init__(self, build: Path, home: Path) -> None:
        self.build = build
        self.home = home
        self.loadgen = build / "tests/bench/loadgen"
        self._netlab = TOP / "scripts/lab/netlab"
        self._env = os.environ | {"LAB": f"bench{os.getpid()}", "LAB_DIR": str(home / "lab")}
        self._provided: set[Dataset] = set()

    def netlab(self, *arguments: str | Path) -> str:
        return output_of([self._netlab, *arguments], self._env)

    def shape(self, links: Links) -> None:
        for number, rate in enumerate(links, 1):
            self.netlab("rate", str(number), f"{rate}mbit" if rate else "off")

    def _link_bytes(self) -> list[list[int]]:
        return [list(map(int, line.split())) for line in self.netlab("bytes").splitlines()]

    def traffic(self) -> dict[int, int]:
        """The bytes sent over each link so far, both ways, by its number."""
        return {link: received + sent for link, received, sent in self._link_bytes()}

    def sent(self) -> int:
        """The bytes that the client has sent so far, over all links."""
        return sum(sent for _, _, sent in self._link_bytes())

    @contextlib.contextmanager
    def silenced(self, link: int) -> Iterator[None]:
        try:
            self.netlab("cut", str(link))
            yield
        finally:
            self.netlab("mend", str(link))

    def provide(self, dataset: Dataset) -> None:
        if dataset in self._provided:
            return
        export = self.home / "lab/export" / dataset.parent
        output_of([self.loadgen, "--work", "make", "--into", export, *dataset.arguments()])
        # Or the kernel would write it out in the middle of a measurement.
        output_of(["sync", "--file-system", export])
        self._provided.add(dataset)

    def write_anew(self, dataset: Dataset) -> None:
        if dataset in self._provided:
            self._provided.remove(dataset)
            shutil.rmtree(self.home / "lab/export" / dataset.parent / dataset.name)
        self.provide(dataset)

    def spawn(self, command: Command, log: Path, on_nas: bool = False) -> subprocess.Popen[bytes]:
        """Starts a program on the client host or the NAS. The process id is the program's own."""
        with log.open("wb") as file:
            command = [self._netlab, "nas" if on_nas else "run", *command]
            return subprocess.Popen(command, env=self._env, stdout=file, stderr=file)

    def take_down(self) -> None:
        # In a session of its own, so that Ctrl-C does not leave half a lab.
        command: Command = [self._netlab, "down"]
        with subprocess.Popen(command, env=self._env, start_new_session=True) as down:
            down.wait()


@contextlib.contextmanager
def lab_up(build: Path, link_count: int) -> Iterator[Lab]:
    # The NAS needs file handles and a real disk, and /tmp is often a tmpfs.
    parent = os.environ.get("TMPDIR", "/var/tmp")
    with tempfile.TemporaryDirectory(prefix="nfsplus-bench-", dir=parent) as home:
        lab = Lab(build, Path(home))
        try:
            lab.netlab("up", str(link_count))
            yield lab
        finally:
            lab.take_down()
