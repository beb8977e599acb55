"""The run in which every feature is on at once."""

import random
import secrets
import time
from typing import Any, Callable

from harness.netlab import CLIENT_HOST, TOP, server_address
from harness.wait import wait_until

from .nas import LINKS, Nas

ADDRESSES = [server_address(link) for link in LINKS]

CONF = """
[cluster]
servers = {redis}
key_file = {home}/key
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
tls_ca = {home}/ca.pem
cluster_name = soak
ttl = {ttl}
prefetch = yes
"""
# Reloads alternate between these.
VARIANTS = (
    {"rate": "4M", "iops": 2000, "block_memory": "2M", "ttl": "1h"},
    {"rate": "16M", "iops": 200, "block_memory": "3M", "ttl": "0"},
)


class Everything(Nas):
    """NFS-Ganesha behind a TLS terminator, and Redis. After FIRST_FAULTS, one daemon runs to
    the end, so that a leak can show."""

    daemon_faults = ["reload", "reload", "Redis crash"]
    settings = {"locks": "nas", "threads": 2, "metrics": "127.0.0.1:9294"}
    needs_daemon_in_guest = True  # The kernel finds the daemon's lock service by its own rpcbind.
    services = ["rpcbind", "mkdir -p /var/lib/nfs/sm /var/lib/nfs/sm.bak", "rpc.statd --no-notify"]

    def start(self) -> None:
        super().start()
        key = self._lab.home / "key"
        key.touch(0o600)
        key.write_text(secrets.token_hex(32))
        python = [
            "env",
            f"PYTHONPATH={TOP}/tests",
            "/usr/bin/python3",
            "-Bm",
            "harness.tls_terminator",
        ]
        log = self._lab.home / "tls.log"
        self._lab.spawn([*python, self._lab.home, ADDRESSES[0], *ADDRESSES], log, on_nas=True)
        wait_until(lambda: "listening" in log.read_text(), "the TLS terminator to listen")
        self._start_redis()

    def confs(self) -> list[str]:
        common = {"redis": CLIENT_HOST, "home": self._lab.home, "servers": "+".join(ADDRESSES)}
        return [CONF.format(**common, **variant) for variant in VARIANTS]

    def crashes(self) -> dict[str, Callable[[random.Random], None]]:
        return {**super().crashes(), "Redis crash": self._crash_redis}

    def _crash_redis(self, rng: random.Random) -> None:
        self._redis.kill()
        self._redis.wait()
        time.sleep(rng.uniform(0, 2))
        self._start_redis()

    def feature_counts(self, status: Any) -> dict[str, int]:
        cluster, blocks = status["cluster"], status["cache"]["blocks"]
        return {
            "locks taken": status["nas_locks"]["taken"],
            "block hits": blocks["hits"],
            "block misses": blocks["misses"],
            "tier hits": cluster["hits"],
            "ms under a limit": int(1000 * sum(limit["delayed_s"] for limit in status["limits"])),
        }

    def _start_redis(self) -> None:
        """It needs no protected mode, as only the guest can reach its namespace."""
        options = "--protected-mode no --loglevel warning --maxmemory 64mb --save".split()
        self._redis = self._lab.spawn(["redis-server", *options, ""], self._log.file)
