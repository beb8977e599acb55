"""Measures how long a change takes to show at another host, and what many writers cost."""

import functools
import secrets
import sys
import tempfile
from pathlib import Path

from harness.conf import section
from harness.netlab import TOP, server_address
from harness.redis import PROGRAM, private_file

from .drivers import Driver, Run, Sample, sample_of
from .fleet import REDIS_PORTS, RedisCluster, fleet
from .routes import LOOPBACK

EXPORT_SETTINGS = {"cluster_name": "bench", "cluster_leases": "yes"}


def delays(changes: int) -> Driver:
    def drive(run: Run) -> Sample:
        python = "env", f"PYTHONPATH={TOP}/tests", sys.executable, "-B", TOP / "tests/bench/lag.py"
        with fleet(run, 2, read_only=False) as (_, hosts):
            ports = (host.endpoint.port for host in hosts)
            return sample_of(run.lab.netlab("run", *python, *ports, changes))

    return drive


def writers(hosts: int, work: str, seconds: int) -> Driver:
    """Runs tests/bench/writers, which describes each `work`, against one Redis."""

    def drive(run: Run) -> Sample:
        lab, port = run.lab, REDIS_PORTS[0]
        with tempfile.TemporaryDirectory(dir=lab.home) as name:
            home = Path(name)
            key = private_file(home / "key", secrets.token_hex(32))
            conf = home / "conf"
            conf.write_text(
                section("cluster", servers=f"{LOOPBACK}:{port}", key_file=key)
                + section("export /data", servers=server_address(1), **EXPORT_SETTINGS)
            )
            server = [*f"{PROGRAM} --port {port} --bind {LOOPBACK} --dir {home} --save".split(), ""]
            is_ready = functools.partial(RedisCluster(lab, []).answers, port, "PONG", "PING")
            with lab.service(server, home / "log", is_ready=is_ready):
                program = lab.loadgen.parent / "writers/writers"
                return sample_of(lab.netlab("run", program, conf, hosts, seconds, work))

    return drive
