"""Times changes on one mount until a program on another sees them.

Each mount has a daemon of its own, with ttl = forever. The daemons run in the guest, because a
daemon can reach only the kernel that it runs on.
"""

import contextlib
import json
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

PATIENCE = 20  # seconds
PORTS = 294, 394

_CONF = """
[proxy]
port = {port}
rpcbind = no
control = {home}/control
state_dir = {home}/state
[export /data]
servers = {nas}
ttl = forever
dir_ttl = forever
cluster_name = bench
[cluster]
servers = 127.0.0.1
key_file = {key}
"""


def _wait_until(is_true: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not is_true():
        if time.monotonic() > deadline:
            raise RuntimeError(f"{what} took more than {PATIENCE} s")
        time.sleep(0.01)


@contextlib.contextmanager
def _running(*command: str | Path) -> Iterator[None]:
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.terminate()


def _is_following(build: Path, conf: Path) -> bool:
    status = subprocess.run([build / "nfsplus-status", "-c", conf, "--json"], capture_output=True)
    if status.returncode != 0:
        return False
    return bool(json.loads(status.stdout)["cluster"]["invalidation"][0]["state"] == "following")


@contextlib.contextmanager
def _host(build: Path, key: Path, nas: str, port: int, options: str) -> Iterator[Path]:
    home = key.with_name(str(port))
    conf, point = home / "conf", home / "mount"
    point.mkdir(parents=True)
    conf.write_text(_CONF.format(port=port, home=home, nas=nas, key=key))
    options = f"vers=3,proto=tcp,mountproto=tcp,port={port},mountport={port},nolock,{options}"
    with _running(build / "nfsplusd", "-c", conf):
        _wait_until(lambda: _is_following(build, conf), "a daemon's start")
        subprocess.run(["mount.nfs", "127.0.0.1:/data", point, "-o", options], check=True)
        try:
            yield point
        finally:
            subprocess.run(["umount", point], check=True)


def _read(path: Path) -> str | None:
    try:
        return path.read_text()
    except OSError:
        return None


def _life_of_a_file(written: Path, read: Path) -> Iterator[float]:
    """Yields the milliseconds from the start of each change until the reader has its result."""

    def overwrite() -> None:
        with written.open("r+") as file:
            file.write("new")

    steps: list[tuple[Callable[[], object], str | None]] = [
        (lambda: written.write_text("old"), "old"),
        (overwrite, "new"),
        (written.unlink, None),
    ]
    for change, expected in steps:
        if _read(read) == expected:
            raise RuntimeError("the reader has a change before it was made")
        time.sleep(random.uniform(0, 0.4))
        start = time.monotonic()
        change()
        _wait_until(lambda: _read(read) == expected, "a change")
        yield 1000 * (time.monotonic() - start)


def delays(build: Path, nas: str, directory: str, options: str, changes: int) -> dict[str, float]:
    with contextlib.ExitStack() as stack:
        key = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/run")), "key")
        key.touch(0o600)
        key.write_text(os.urandom(32).hex())
        stack.enter_context(
            _running("redis-server", "--bind", "127.0.0.1", "--save", "", "--dir", key.parent)
        )
        writer, reader = (
            stack.enter_context(_host(build, key, nas, port, options)) / directory for port in PORTS
        )
        times: list[float] = []
        while len(times) < changes:
            times += _life_of_a_file(writer / str(len(times)), reader / str(len(times)))
    return {"p50_ms": statistics.median(times), "max_ms": max(times)}
