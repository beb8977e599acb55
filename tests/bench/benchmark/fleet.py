"""Several daemons around a three-node Redis Cluster, and the drivers that measure its tier."""

import contextlib
import random
import secrets
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from harness.daemon import DEFAULT_PORT, Daemon
from harness.errors import Failure
from harness.process import cpu_seconds, stop
from harness.wait import wait_until

from .datasets import BenchLab, Dataset
from .drivers import Driver, Run, Sample
from .epochs import daemon_of, epoch, list_and_settle, loadgen_on, prefixed
from .routes import LOOPBACK, PROXY, Conf, RouteSetup

REDIS_PORTS = (7001, 7002, 7003)
EPOCHS = 3
LINKS = 4
NO_TIER = "no-tier"  # the route on which the daemons have no [cluster]

_SLOTS_MOVED = 100


@dataclass(frozen=True)
class RedisCluster:
    lab: BenchLab
    nodes: list[subprocess.Popen[bytes]]

    def ask(self, port: int, *words: str) -> str:
        return self.lab.netlab("run", "redis-cli", "-p", str(port), *words).strip()

    def answers(self, port: int, text: str, *words: str) -> bool:
        with contextlib.suppress(Failure):
            return text in self.ask(port, *words)
        return False

    def wait_for_all(self, text: str, *words: str) -> None:
        wait_until(
            lambda: all(self.answers(p, text, *words) for p in REDIS_PORTS), f"Redis's {text}"
        )

    def cpu_seconds(self) -> float:
        return sum(cpu_seconds(node.pid) for node in self.nodes)

    def used_bytes(self) -> int:
        reports = (self.ask(port, "INFO", "memory") for port in REDIS_PORTS)
        return sum(int(report.split("used_memory:")[1].split()[0]) for report in reports)

    def move_slots(self) -> None:
        source, target = (self.ask(port, "CLUSTER", "MYID") for port in REDIS_PORTS[:2])
        options = f"--cluster-from {source} --cluster-to {target} --cluster-slots {_SLOTS_MOVED}"
        first = REDIS_PORTS[0]
        self.ask(first, *f"--cluster reshard {LOOPBACK}:{first} {options} --cluster-yes".split())


@contextlib.contextmanager
def _redis_cluster(lab: BenchLab, directory: Path, memory: int) -> Iterator[RedisCluster]:
    with contextlib.ExitStack() as stack:
        redis = RedisCluster(lab, [])
        for port in REDIS_PORTS:
            command = (
                f"redis-server --port {port} --bind {LOOPBACK} --dir {directory} "
                f"--cluster-enabled yes --cluster-config-file {port}.conf "
                "--cluster-require-full-coverage no "
                f"--maxmemory {memory // len(REDIS_PORTS)} --maxmemory-policy allkeys-lru --save"
            )
            redis.nodes.append(lab.spawn([*command.split(), ""], directory / f"{port}.log"))
            stack.callback(stop, redis.nodes[-1])
        redis.wait_for_all("PONG", "PING")
        nodes = [f"{LOOPBACK}:{port}" for port in REDIS_PORTS]
        redis.ask(REDIS_PORTS[0], "--cluster", "create", *nodes, "--cluster-yes")
        redis.wait_for_all("cluster_state:ok", "CLUSTER", "INFO")
        yield redis


def _conf(directory: Path, shared: bool, block_memory: str, read_only: bool) -> Conf:
    export = {"cache": "yes", "ttl": "forever", "dir_ttl": "forever"}
    export["read_only"] = "yes" if read_only else "no"
    conf = {"export /data": export, "cache": {"block_memory": block_memory}}
    if shared:
        key = directory / "key"
        key.touch(0o600)
        key.write_text(secrets.token_hex(32))
        export["cluster_name"] = "bench"
        servers = ", ".join(f"{LOOPBACK}:{port}" for port in REDIS_PORTS)
        conf["cluster"] = {"servers": servers, "key_file": str(key)}
    return conf


@contextlib.contextmanager
def fleet(
    run: Run,
    count: int,
    block_memory: str = "1G",
    redis_memory: int = 2**31,
    read_only: bool = True,
) -> Iterator[tuple[RedisCluster, list[Run]]]:
    """Starts Redis and `count` daemons. Yields Redis, and a Run for each daemon."""
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=run.lab.home)))
        redis = stack.enter_context(_redis_cluster(run.lab, directory, redis_memory))
        conf = _conf(directory, run.route != NO_TIER, block_memory, read_only)
        hosts = []
        for number in range(count):
            home = directory / f"host{number}"
            home.mkdir()
            setup = RouteSetup(run.lab, home, LINKS, conf, proxy_port=DEFAULT_PORT + number)
            hosts.append(replace(run, endpoint=stack.enter_context(PROXY.start(setup))))
        yield redis, hosts


def _daemons(hosts: Sequence[Run]) -> list[Daemon]:
    return [daemon_of(host) for host in hosts]


def from_nas(hosts: Sequence[Run]) -> int:
    return sum(daemon.nas_bytes() for daemon in _daemons(hosts))


def list_on_all(hosts: Sequence[Run], *datasets: Dataset) -> None:
    for dataset in datasets:
        hosts[0].lab.provide(dataset)
    with ThreadPoolExecutor(len(hosts)) as pool:
        list(pool.map(lambda host: list_and_settle(host, *datasets), hosts))


def shared_epoch(hosts: Sequence[Run], parts: Sequence[Dataset], number: int) -> float:
    """Shuffles the parts among the hosts and reads them. Returns the longest read, in ms."""
    order = random.Random(number).sample(list(parts), len(parts))

    def read_share(index: int) -> float:
        work = f"--work train --verify --seed {number} --depth 4"
        return max(
            loadgen_on(hosts[index], part, work)["max_ms"] for part in order[index :: len(hosts)]
        )

    with ThreadPoolExecutor(len(hosts)) as pool:
        return max(pool.map(read_share, range(len(hosts))))


def shared_epochs(count: int, parts: Sequence[Dataset]) -> Driver:
    def drive(run: Run) -> Sample:
        with fleet(run, count) as (_, hosts):
            list_on_all(hosts, *parts)
            for number in range(EPOCHS):
                shared_epoch(hosts, parts, number)
            return {"nas_times": from_nas(hosts) / sum(part.size for part in parts)}

    return drive


def simultaneous_reads(count: int, checkpoint: Dataset) -> Driver:
    """No daemon has seen the file before."""

    def drive(run: Run) -> Sample:
        run.lab.provide(checkpoint)
        work = (
            f"--work read --size 1M --depth 4 --verify --warm-up 0 --count {checkpoint.size >> 20}"
        )
        with fleet(run, count) as (_, hosts), ThreadPoolExecutor(count) as pool:
            samples = list(pool.map(lambda host: loadgen_on(host, checkpoint, work), hosts))
            return {
                "nas_times": from_nas(hosts) / checkpoint.size,
                "seconds": max(sample["seconds"] for sample in samples),
            }

    return drive


def faults(count: int, parts: Sequence[Dataset]) -> Driver:
    """Epochs go on until the faults are over. loadgen fails on an error or a wrong byte."""

    def inject_faults(redis: RedisCluster) -> None:
        redis.move_slots()
        redis.nodes[-1].kill()
        time.sleep(2)

    def drive(run: Run) -> Sample:
        with fleet(run, count, "1M") as (redis, hosts), ThreadPoolExecutor() as pool:
            list_on_all(hosts, *parts)
            shared_epoch(hosts, parts, 0)
            injection = pool.submit(inject_faults, redis)
            longest: list[float] = []
            while not injection.done():
                longest.append(shared_epoch(hosts, parts, len(longest) + 1))
            injection.result()
            return {"max_ms": max(longest)}

    return drive


def costs(dataset: Dataset) -> Driver:
    """One daemon, with next to no cache of its own, fills the tier and then reads from it."""

    def measured(redis: RedisCluster, host: Run, number: int) -> Sample:
        pid = daemon_of(host).pid
        before = cpu_seconds(pid), redis.cpu_seconds()
        sample = epoch(host, dataset, number)
        gigabytes = sample["bytes"] / 1e9
        sample["cpu_s_per_gb"] = (cpu_seconds(pid) - before[0]) / gigabytes
        sample["redis_s_per_gb"] = (redis.cpu_seconds() - before[1]) / gigabytes
        return sample

    def drive(run: Run) -> Sample:
        with fleet(run, 1, "1M") as (redis, (host,)):
            list_and_settle(host, dataset)
            empty = redis.used_bytes()
            sample = prefixed("fill", measured(redis, host, 0))
            sample["memory_times"] = (redis.used_bytes() - empty) / dataset.size
            return sample | prefixed("hit", measured(redis, host, 1))

    return drive


def half_capacity(dataset: Dataset) -> Driver:
    def drive(run: Run) -> Sample:
        with fleet(run, 1, "1M", dataset.size // 2) as (_, (host,)):
            list_and_settle(host, dataset)
            return [epoch(host, dataset, number) for number in range(EPOCHS)][-1]

    return drive
