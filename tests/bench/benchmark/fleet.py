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

from .daemon import Daemon
from .drivers import Driver, Run, Sample
from .epochs import daemon_of, epoch, introduce, named, over
from .lab import Dataset, Failure, Lab
from .process import PATIENCE, cpu_seconds, happens, stop
from .routes import LOOPBACK, PROXY, PROXY_PORT, Conf, Setting

ENGINE_PORTS = (7001, 7002, 7003)
EPOCHS = 3
LINKS = 4
ALONE = "no-tier"  # the route on which the daemons have no [cluster]

_SLOTS_MOVED = 100


@dataclass(frozen=True)
class Engine:
    lab: Lab
    nodes: list[subprocess.Popen[bytes]]

    def ask(self, port: int, *words: str) -> str:
        return self.lab.netlab("run", "redis-cli", "-p", str(port), *words).strip()

    def answers(self, port: int, text: str, *words: str) -> bool:
        with contextlib.suppress(Failure):
            return text in self.ask(port, *words)
        return False

    def await_all(self, text: str, *words: str) -> None:
        if not happens(lambda: all(self.answers(p, text, *words) for p in ENGINE_PORTS), PATIENCE):
            raise Failure(f"the engine does not say {text}")

    def cpu_seconds(self) -> float:
        return sum(cpu_seconds(node.pid) for node in self.nodes)

    def used_bytes(self) -> int:
        reports = (self.ask(port, "INFO", "memory") for port in ENGINE_PORTS)
        return sum(int(report.split("used_memory:")[1].split()[0]) for report in reports)

    def move_slots(self) -> None:
        source, target = (self.ask(port, "CLUSTER", "MYID") for port in ENGINE_PORTS[:2])
        options = f"--cluster-from {source} --cluster-to {target} --cluster-slots {_SLOTS_MOVED}"
        first = ENGINE_PORTS[0]
        self.ask(first, *f"--cluster reshard {LOOPBACK}:{first} {options} --cluster-yes".split())


@contextlib.contextmanager
def _engine(lab: Lab, folder: Path, memory: int) -> Iterator[Engine]:
    with contextlib.ExitStack() as stack:
        engine = Engine(lab, [])
        for port in ENGINE_PORTS:
            command = (
                f"redis-server --port {port} --bind {LOOPBACK} --dir {folder} "
                f"--cluster-enabled yes --cluster-config-file {port}.conf "
                "--cluster-require-full-coverage no "
                f"--maxmemory {memory // len(ENGINE_PORTS)} --maxmemory-policy allkeys-lru --save"
            )
            engine.nodes.append(lab.spawn([*command.split(), ""], folder / f"{port}.log"))
            stack.callback(stop, engine.nodes[-1])
        engine.await_all("PONG", "PING")
        nodes = [f"{LOOPBACK}:{port}" for port in ENGINE_PORTS]
        engine.ask(ENGINE_PORTS[0], "--cluster", "create", *nodes, "--cluster-yes")
        engine.await_all("cluster_state:ok", "CLUSTER", "INFO")
        yield engine


def _conf(folder: Path, shared: bool, block_memory: str) -> Conf:
    export = {"cache": "yes", "read_only": "yes", "ttl": "forever", "dir_ttl": "forever"}
    conf = {"export /data": export, "cache": {"block_memory": block_memory}}
    if shared:
        key = folder / "key"
        key.touch(0o600)
        key.write_text(secrets.token_hex(32))
        export["cluster_name"] = "bench"
        servers = ", ".join(f"{LOOPBACK}:{port}" for port in ENGINE_PORTS)
        conf["cluster"] = {"servers": servers, "key_file": str(key)}
    return conf


@contextlib.contextmanager
def fleet(
    run: Run, count: int, block_memory: str = "1G", engine_memory: int = 2**31
) -> Iterator[tuple[Engine, list[Run]]]:
    """Gives a run for each daemon."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=run.lab.home)))
        engine = stack.enter_context(_engine(run.lab, folder, engine_memory))
        conf = _conf(folder, run.route != ALONE, block_memory)
        hosts = []
        for number in range(count):
            home = folder / f"host{number}"
            home.mkdir()
            setting = Setting(run.lab, home, LINKS, conf, proxy_port=PROXY_PORT + number)
            hosts.append(replace(run, endpoint=stack.enter_context(PROXY.start(setting))))
        yield engine, hosts


def _daemons(hosts: Sequence[Run]) -> list[Daemon]:
    return [daemon_of(host) for host in hosts]


def _from_nas(hosts: Sequence[Run]) -> int:
    return sum(daemon.nas_bytes() for daemon in _daemons(hosts))


def _introduce(hosts: Sequence[Run], *datasets: Dataset) -> None:
    for dataset in datasets:
        hosts[0].lab.provide(dataset)
    with ThreadPoolExecutor(len(hosts)) as pool:
        list(pool.map(lambda host: introduce(host, *datasets), hosts))


def _deal(hosts: Sequence[Run], parts: Sequence[Dataset], number: int) -> float:
    """One epoch. Returns its longest read, in ms."""
    order = random.Random(number).sample(list(parts), len(parts))

    def read_share(index: int) -> float:
        work = f"--work train --verify --seed {number} --depth 4"
        return max(over(hosts[index], part, work)["max_ms"] for part in order[index :: len(hosts)])

    with ThreadPoolExecutor(len(hosts)) as pool:
        return max(pool.map(read_share, range(len(hosts))))


def dealt_epochs(count: int, parts: Sequence[Dataset]) -> Driver:
    def drive(run: Run) -> Sample:
        with fleet(run, count) as (_, hosts):
            _introduce(hosts, *parts)
            for number in range(EPOCHS):
                _deal(hosts, parts, number)
            return {"nas_times": _from_nas(hosts) / sum(part.size for part in parts)}

    return drive


def herd(count: int, checkpoint: Dataset) -> Driver:
    """No daemon has seen the file before."""

    def drive(run: Run) -> Sample:
        run.lab.provide(checkpoint)
        work = (
            f"--work read --size 1M --depth 4 --verify --warm-up 0 --count {checkpoint.size >> 20}"
        )
        with fleet(run, count) as (_, hosts), ThreadPoolExecutor(count) as pool:
            samples = list(pool.map(lambda host: over(host, checkpoint, work), hosts))
            return {
                "nas_times": _from_nas(hosts) / checkpoint.size,
                "seconds": max(sample["seconds"] for sample in samples),
            }

    return drive


def faults(count: int, parts: Sequence[Dataset]) -> Driver:
    """Epochs go on until the faults are over. loadgen fails on an error or a wrong byte."""

    def break_things(engine: Engine) -> None:
        engine.move_slots()
        engine.nodes[-1].kill()
        time.sleep(2)

    def drive(run: Run) -> Sample:
        with fleet(run, count, "1M") as (engine, hosts), ThreadPoolExecutor() as pool:
            _introduce(hosts, *parts)
            _deal(hosts, parts, 0)
            trouble = pool.submit(break_things, engine)
            longest: list[float] = []
            while not trouble.done():
                longest.append(_deal(hosts, parts, len(longest) + 1))
            trouble.result()
            return {"max_ms": max(longest)}

    return drive


def costs(dataset: Dataset) -> Driver:
    """One daemon, with next to no cache of its own, fills the tier and then reads from it."""

    def measured(engine: Engine, host: Run, number: int) -> Sample:
        pid = daemon_of(host).pid
        before = cpu_seconds(pid), engine.cpu_seconds()
        sample = epoch(host, dataset, number)
        gigabytes = sample["bytes"] / 1e9
        sample["cpu_s_per_gb"] = (cpu_seconds(pid) - before[0]) / gigabytes
        sample["engine_s_per_gb"] = (engine.cpu_seconds() - before[1]) / gigabytes
        return sample

    def drive(run: Run) -> Sample:
        with fleet(run, 1, "1M") as (engine, (host,)):
            introduce(host, dataset)
            empty = engine.used_bytes()
            sample = named("fill", measured(engine, host, 0))
            sample["memory_times"] = (engine.used_bytes() - empty) / dataset.size
            return sample | named("hit", measured(engine, host, 1))

    return drive


def half(dataset: Dataset) -> Driver:
    def drive(run: Run) -> Sample:
        with fleet(run, 1, "1M", dataset.size // 2) as (_, (host,)):
            introduce(host, dataset)
            return [epoch(host, dataset, number) for number in range(EPOCHS)][-1]

    return drive
