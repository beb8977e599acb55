"""Redis and the memcached nodes, which run on the lab's client host, and their faults."""

import contextlib
import random
import tempfile
from pathlib import Path
from typing import Callable, ContextManager, Iterator

from harness.engine import EngineNode
from harness.memcached import MemcachedNode
from harness.netlab import Netlab, local_address
from harness.redis import Redis

from .log import Log

# These addresses stay in reach while their links are cut.
MEMCACHED_HOSTS = [local_address(link) for link in (1, 2, 3)]
REDIS_HOST = local_address(4)


class Cluster(contextlib.ExitStack):
    def __init__(self, lab: Netlab, log: Log) -> None:
        super().__init__()
        self._lab = lab
        self._log = log

    def disk(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._lab.home))

    def start(self) -> None:
        with self._lab.network("client"):
            self._memcached = [MemcachedNode(self, host=host) for host in MEMCACHED_HOSTS]
            for node in self._memcached:
                node.launch()
            self._redis = Redis(
                self,
                user="soak",
                password="secret",
                tls=f"IP:{REDIS_HOST}",
                bind=f"127.0.0.1 {REDIS_HOST}",
                hz=10,
            )
            for node in self._memcached:
                node.start()

    def conf(self) -> str:
        return self._redis.conf(
            servers=f"{REDIS_HOST}:{self._redis.nodes[0].port}",
            memcached=", ".join(map(str, self._memcached)),
            timeout="1s",
            keep="1m",
        )

    def disk_reads(self) -> int:
        """Returns how many values the nodes have read from their disks since their last start."""
        with self._lab.network("client"):
            return sum(node.stats()["get_extstore"] for node in self._memcached)

    def outages(self) -> dict[str, Callable[[random.Random], ContextManager[None]]]:
        return {
            "memcached killed": lambda rng: self._killed(rng.choice(self._memcached)),
            "memcached stopped": lambda rng: self._stopped(rng.choice(self._memcached)),
            "Redis killed": lambda _: self._killed(self._redis.nodes[0]),
            "Redis stopped": lambda _: self._stopped(self._redis.nodes[0]),
        }

    def restart_memcached(self, rng: random.Random) -> None:
        """The node is back, and empty, before a probe is likely to miss it."""
        node = rng.choice(self._memcached)
        self._log.note(f"restart {node}")
        with self._lab.network("client"):
            node.restart()

    @contextlib.contextmanager
    def _killed(self, node: EngineNode) -> Iterator[None]:
        self._log.note(f"kill {node}")
        node.kill()
        yield
        with self._lab.network("client"):
            node.start()

    def _stopped(self, node: EngineNode) -> ContextManager[None]:
        self._log.note(f"stop {node}")
        return node.stopped()
