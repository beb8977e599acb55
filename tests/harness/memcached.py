"""Real memcached nodes with extstore for [cluster], in the lab's network namespace.

They are started with the product's own nfsplus-memcached, so they have its tuning.
"""

import contextlib
import itertools
import os
import secrets
import socket
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote

from .conf import section
from .engine import EngineNode, Owner
from .lab import Lab
from .redis import Redis, private_file
from .wait import WAIT_TIMEOUT, wait_until

LAUNCHER = Path(__file__).resolve().parents[2] / "scripts" / "nfsplus-memcached"
DATA_PREFIX = "nfsplus:data:"

_ports = itertools.cycle(range(11301, 12300))


class MemcachedNode(EngineNode):
    """One memcached. A restart loses its data. `options` replace the launcher and its tuning."""

    def __init__(
        self,
        lab: Owner,
        memory: str = "16M",
        disk: str = "64M",
        host: str = "127.0.0.1",
        port: int = 0,
        options: Sequence[str] | None = None,
    ) -> None:
        port, home = port or next(_ports), lab.disk()
        command = [str(LAUNCHER), "--user", "root", "--listen", f"{host}:{port}"]
        command += ["--memory", memory, f"{home}:{disk}"]
        if options is not None:
            command = ["memcached", "-u", "root", "-l", f"{host}:{port}", *options]
        super().__init__(host, port, home, command)
        self.file = home / "nfsplus.extstore"
        lab.callback(self.kill)

    def answers(self) -> bool:
        with contextlib.suppress(ConnectionError):
            return bool(self.run("version"))
        return False

    @contextlib.contextmanager
    def _request(self, request: bytes) -> Iterator[BinaryIO]:
        with socket.create_connection((self.host, self.port), WAIT_TIMEOUT) as connection:
            connection.sendall(request + b"\r\n")
            with connection.makefile("rb") as stream:
                yield stream

    def run(self, command: str) -> str:
        """Runs a command that has one line as its reply."""
        with self._request(command.encode()) as stream:
            return stream.readline().decode().rstrip()

    def get(self, key: str) -> bytes | None:
        with self._request(f"mg {key} v".encode()) as stream:
            words = stream.readline().split()
            return stream.read(int(words[1])) if words[0] == b"VA" else None

    def set(self, key: str, value: bytes, ttl: int = 0) -> None:
        with self._request(f"ms {key} {len(value)} T{ttl}\r\n".encode() + value) as stream:
            assert stream.readline().split() == [b"HD"]

    def _lines(self, command: str) -> list[list[str]] | None:
        """Returns the words of each line up to END, or None if the node is busy."""
        lines = []
        with self._request(command.encode()) as stream:
            while (words := stream.readline().decode().split()) != ["END"]:
                if words[0] == "BUSY":
                    return None
                lines.append(words)
        return lines

    def stats(self, group: str = "") -> dict[str, int]:
        lines = self._lines(f"stats {group}") or []
        return {name: int(value) for _, name, value in lines if value.isdigit()}

    def sizes(self, prefix: str = DATA_PREFIX) -> dict[str, int]:
        """Returns the keys that start with `prefix`, each with the size of its whole item."""
        found: list[list[str]] = []

        def is_listed() -> bool:
            lines = self._lines("lru_crawler metadump hash")
            found.extend(lines or [])
            return lines is not None

        wait_until(is_listed, f"{self} to list its keys")
        items = [dict(word.split("=") for word in words) for words in found]
        sizes = {unquote(item["key"]): int(item["size"]) for item in items}
        return {key: size for key, size in sizes.items() if key.startswith(prefix)}

    def values_by_age(self) -> list[tuple[str, int]]:
        """Returns the key and the size of each chunk, in the order in which they were stored."""
        keys = list(self.sizes())
        with self._request("\r\n".join(f"mg {key} c s" for key in keys).encode()) as stream:
            replies = [(key, stream.readline().split()) for key in keys]
        values = sorted((int(cas[1:]), key, int(size[1:])) for key, (_, cas, size) in replies)
        return [(key, size) for _, key, size in values]

    def slab_chunks(self) -> dict[int, int]:
        """Returns how many chunks of its memory are in use, by their size."""
        slabs = self.stats("slabs")
        classes = [name.split(":")[0] for name in slabs if name.endswith(":chunk_size")]
        return {slabs[f"{n}:chunk_size"]: slabs[f"{n}:used_chunks"] for n in classes}

    def backlog(self) -> int:
        """Returns how many values wait in memory for the disk. Small ones never go there."""
        return sum(count for size, count in self.slab_chunks().items() if size > 2048)

    def drop_page_cache(self) -> None:
        """Makes the next read of each value go to the disk."""
        with self.file.open("rb") as file:
            os.fdatasync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Memcached:
    """Nodes that hold one tier. With `redis`, the daemons also exchange invalidations."""

    def __init__(
        self, lab: Owner, count: int = 3, redis: Redis | None = None, **settings: Any
    ) -> None:
        self.redis = redis
        self.key_file = private_file(lab.disk() / "key", secrets.token_hex(32) + "\n")
        self.nodes = [MemcachedNode(lab, **settings) for _ in range(count)]
        for node in self.nodes:
            node.launch()
        for node in self.nodes:
            node.start()

    def conf(self, **settings: object) -> str:
        """Returns the [cluster] section for any daemon. A value of None leaves its key out."""
        settings = {"memcached": ", ".join(map(str, self.nodes))} | settings
        if self.redis:
            return self.redis.conf(**settings)
        settings = {"key_file": self.key_file} | settings
        return section("cluster", **{k: v for k, v in settings.items() if v is not None})

    def keys(self, prefix: str = DATA_PREFIX) -> list[str]:
        return [key for node in self.nodes if node.running for key in node.sizes(prefix)]

    def stat(self, name: str) -> int:
        """Returns the sum of one number of `stats` over the running nodes."""
        return sum(node.stats()[name] for node in self.nodes if node.running)

    def start_hosts(
        self, lab: Lab, count: int, *sections: str, timeout: str = "10s", **settings: object
    ) -> list[Any]:
        """Starts daemons on this tier, by default with a timeout that a busy machine keeps to."""
        conf = self.conf(timeout=timeout)
        daemons = [lab.proxy(conf, *sections, **settings) for _ in range(count)]
        for daemon in daemons:
            wait_for_tier(daemon)
        return daemons


def wait_for_tier(daemon: Any, state: str = "up") -> None:
    """Waits for the tier's state, and until the daemon follows the invalidations, if any."""

    def is_ready() -> bool:
        cluster = daemon.status()["cluster"]
        streams = cluster.get("invalidation") or []
        return cluster["state"] == state and all(s["state"] == "following" for s in streams)

    wait_until(is_ready, f"the tier to be {state}")
