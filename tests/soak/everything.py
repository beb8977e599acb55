"""The run in which every feature is on at once."""

import itertools
import random
import subprocess
from collections import Counter
from pathlib import Path
from typing import Any, Callable

from harness.errors import Failure
from harness.netlab import TOP, Netlab, server_address
from harness.wait import wait_until

from . import contents
from .cluster import Cluster
from .commands import METRICS, commands_for
from .features import KERNEL, FeatureCounts, damaged_values, used_features
from .log import Log
from .nas import LINKS, Outage, TwoNodes
from .tree import Tree
from .usage import UsageHistory

NODES = {"nas": LINKS[:2], "nas2": LINKS[2:]}
# With fewer faults, a feature may go unused by chance.
FAULTS_TO_USE_FEATURES = 80
# A daemon's tables, and what malloc keeps of its bursts, grow for some 100 faults after its start.
FAULTS_TO_LEVEL_OFF = 300

CONF = """
[limit host]
rate = {rate}
[limit root]
uid = 0
iops = {iops}
[limit user]
gid = {user}
weight = 2
[cache]
block_memory = {block_memory}
metadata_memory = 1M
dirs = /run/cache/{daemon}1, /run/cache/{daemon}2
disk_size = 16M
keep_written = {keep_written}
[rule dataset]
path = /data/dataset
ttl = forever
quota = 2M
servers = {owner}
[rule pinned]
path = /data/pinned
ttl = forever
tier = disk
[rule shared]
path = /data/shared
ttl = forever
dir_ttl = forever
quota = 1M
[rule without-ttl]
path = /data/without-ttl
ttl = 0
quota = 1M
[export /data]
servers = {servers}
port = 22049
routing = {routing}
tls = yes
tls_ca = {home}/ca.pem
cluster_name = soak
cluster_leases = yes
ttl = {ttl}
prefetch = yes
"""
# Each reload takes the next value of each of these.
VARIANTS: dict[str, list[object]] = {
    "rate": ["4M", "16M"],
    "iops": [2000, 200],
    "block_memory": ["4M", "6M"],
    "ttl": ["1h", "0"],
    "keep_written": ["fetch", "trust", "trust", "fetch"],
    "routing": ["adaptive", "round-robin", "affinity"],
}


class Everything(TwoNodes):
    """Two NFS-Ganeshas behind TLS terminators, and a second daemon, the peer, which shares Redis
    and memcached with the main one."""

    daemon_faults = ["reload", "reload", "memcached restarted"]
    daemon_faults += ["kill -9", "kill -9", "SIGTERM", "peer kill -9", "peer SIGTERM"]
    # After that, both daemons run to the end, so that a leak can show.
    restarts_until = 1 / 3
    settings = {
        "main": {"locks": "nas", "threads": 2, "metrics": METRICS["main"]},
        "peer": {"locks": "local", "rpcbind": "no", "threads": 3, "metrics": METRICS["peer"]},
    }
    services = ["rpcbind", "mkdir -p /var/lib/nfs/sm /var/lib/nfs/sm.bak", "rpc.statd --no-notify"]

    def __init__(self, lab: Netlab, log: Log) -> None:
        super().__init__(lab, log)
        self._cluster = Cluster(lab, log)
        self._commands = {name: itertools.cycle(commands_for(name)) for name in self.settings}
        self._features = {name: FeatureCounts() for name in self.settings}
        self._usage = {name: UsageHistory() for name in self.settings}
        self._disk_reads = 0

    def start(self) -> Tree:
        self._lab.export.mkdir(parents=True)
        fixed = contents.populate(self._lab.export)
        super().start()
        authorities = [self._start_terminator(node, links) for node, links in NODES.items()]
        (self._lab.home / "ca.pem").write_text("".join(path.read_text() for path in authorities))
        self._cluster.start()
        # A kernel finds the lock service of a daemon beside it through this one.
        Path("/run/rpcbind").mkdir(exist_ok=True)
        self._lab.netlab("run", "rpcbind")
        return fixed

    def stop(self) -> None:
        self._cluster.close()

    def confs(self, daemon: str) -> list[str]:
        common = {"home": self._lab.home, "daemon": daemon, "user": contents.USER}
        common |= {"servers": self.servers, "owner": self.servers.split(", ")[0]}
        variants = [{key: of[n % len(of)] for key, of in VARIANTS.items()} for n in range(12)]
        return [self._cluster.conf() + CONF.format(**common, **variant) for variant in variants]

    def crashes(self) -> dict[str, Callable[[random.Random], None]]:
        return {**super().crashes(), "memcached restarted": self._cluster.restart_memcached}

    def outages(self) -> dict[str, Outage]:
        return {**super().outages(), **self._cluster.outages()}

    def next_command(self, daemon: str) -> tuple[str, str]:
        return next(self._commands[daemon])

    def observe(self, daemon: str, report: dict[str, Any], during_fault: bool) -> None:
        if damaged_values(report["status"]):
            raise Failure(f"the {daemon} daemon has read a damaged value from the cluster")
        self._features[daemon].add(report["pid"], used_features(report["status"]))
        if not during_fault:
            self._usage[daemon].add(report["pid"], *report["usage"])
            self._disk_reads = max(self._disk_reads, self._cluster.disk_reads())

    def summary(self) -> list[str]:
        main, peer = (counts.totals() for counts in self._features.values())
        if not peer:
            return []
        return [
            *(f"{name:15} {usage.describe()}" for name, usage in self._usage.items()),
            f"{'':32}{'main':>14}{'peer':>14}",
            *(f"{name:32}{main[name]:14,}{peer[name]:14,}" for name in main),
            f"{'most values read from extstore':32}{self._disk_reads:14,}",
        ]

    def check(self, faults: Counter[str], is_daemon_in_guest: bool) -> None:
        if faults.total() < FAULTS_TO_USE_FEATURES:
            return
        counts = self._features["main"].totals() | {"extstore": self._disk_reads}
        if not is_daemon_in_guest:
            del counts[KERNEL]
        if unused := [name for name, count in counts.items() if not count]:
            raise Failure(f"these went unused: {', '.join(unused)}")
        if faults.total() >= FAULTS_TO_LEVEL_OFF:
            for usage in self._usage.values():
                usage.check()

    def _start_terminator(self, node: str, links: list[int]) -> Path:
        """Returns its CA's certificate."""
        home = self._lab.home / node
        home.mkdir()
        addresses = [server_address(link) for link in links]
        python = ["env", f"PYTHONPATH={TOP}/tests", "/usr/bin/python3", "-B"]
        command = [*python, "-m", "harness.tls_terminator", str(home), addresses[0], *addresses]
        with self._lab.network(node), (home / "log").open("wb") as log:
            subprocess.Popen(command, stdout=log, stderr=log)
        wait_until(lambda: "listening" in (home / "log").read_text(), "a TLS terminator to listen")
        return home / "ca.pem"
