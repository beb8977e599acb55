"""The trial in which every feature is on at once."""

import random
import secrets
import subprocess
import time
from typing import Any, Callable

from . import Failure
from .lab import LINKS, TOP
from .nas import Nas

ADDRESSES = [f"198.18.{link}.2" for link in LINKS]
ENGINE = "198.19.0.1"  # the client host, as the guest sees it

CONF = """
[proxy]
locks = nas
threads = 2
metrics = 127.0.0.1:9294
[cluster]
servers = {engine}
key_file = {folder}/key
timeout = 1s
[limit host]
rate = {rate}
[limit root]
uid = 0
iops = {iops}
[cache]
block_memory = {block_memory}
metadata_memory = 1M
dirs = /run/cache
disk_size = 4M
[export /data]
servers = {servers}
port = 22049
tls = yes
tls_ca = {folder}/ca.pem
cluster_name = soak
ttl = {ttl}
prefetch = yes
"""
TURNS = (
    {"rate": "4M", "iops": 2000, "block_memory": "2M", "ttl": "1h"},
    {"rate": "16M", "iops": 200, "block_memory": "3M", "ttl": "0"},
)


class Everything(Nas):
    """NFS-Ganesha behind a TLS gate, and Redis. After the opening, one daemon runs to the end, so
    that what it leaks can show."""

    daemon_faults = ["reload", "reload", "engine crash"]
    services = ["rpcbind", "mkdir -p /var/lib/nfs/sm /var/lib/nfs/sm.bak", "rpc.statd --no-notify"]

    def start(self) -> None:
        super().start()
        key = self._lab.folder / "key"
        key.touch(0o600)
        key.write_text(secrets.token_hex(32))
        gate = ["env", f"PYTHONPATH={TOP}/tests", "/usr/bin/python3", "-Bm", "harness.gate"]
        self._gate = self._lab.spawn(
            "nas", *gate, self._lab.folder, ADDRESSES[0], *ADDRESSES, stdout=subprocess.PIPE
        )
        if not (self._gate.stdout and self._gate.stdout.readline()):
            raise Failure("the TLS gate did not start")
        self._start_engine()

    def confs(self) -> list[str]:
        common = {"engine": ENGINE, "folder": self._lab.folder, "servers": "+".join(ADDRESSES)}
        return [CONF.format(**common, **turn) for turn in TURNS]

    def crashes(self) -> dict[str, Callable[[random.Random], None]]:
        return {**super().crashes(), "engine crash": self._crash_engine}

    def _crash_engine(self, dice: random.Random) -> None:
        self._engine.kill()
        self._engine.wait()
        time.sleep(dice.uniform(0, 2))
        self._start_engine()

    def uses(self, status: Any) -> dict[str, int]:
        cluster, blocks = status["cluster"], status["cache"]["blocks"]
        return {
            "locks taken": status["nas_locks"]["taken"],
            "block hits": blocks["hits"],
            "block misses": blocks["misses"],
            "tier hits": cluster["hits"],
            "ms under a limit": int(1000 * sum(limit["delayed_s"] for limit in status["limits"])),
        }

    def _start_engine(self) -> None:
        """Its namespace has no way in but the guest's."""
        options = "--protected-mode no --loglevel warning --maxmemory 64mb --save".split()
        self._engine = self._lab.spawn("run", "redis-server", *options, "")
