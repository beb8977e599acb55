"""Measures how long a change through one daemon takes to show at another, with ttl = forever."""

import contextlib
import secrets
import sys
import tempfile
from pathlib import Path

from harness.daemon import DEFAULT_PORT

from .drivers import Driver, Run, Sample, sample_of
from .fleet import LINKS, REDIS_PORTS, fleet
from .routes import LOOPBACK, PROXY, Conf, RouteSetup

_TESTS = Path(__file__).parents[2]
_PORTS = (DEFAULT_PORT, DEFAULT_PORT + 1)


def _conf(directory: Path) -> Conf:
    key = directory / "key"
    key.touch(0o600)
    key.write_text(secrets.token_hex(32))
    servers = ", ".join(f"{LOOPBACK}:{port}" for port in REDIS_PORTS)
    export = {"cache": "yes", "ttl": "forever", "dir_ttl": "forever", "cluster_name": "bench"}
    return {"export /data": export, "cluster": {"servers": servers, "key_file": str(key)}}


def delays(changes: int) -> Driver:
    def drive(run: Run) -> Sample:
        with contextlib.ExitStack() as stack:
            stack.enter_context(fleet(run, 0))
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=run.lab.home)))
            conf = _conf(directory)
            for port in _PORTS:
                home = directory / str(port)
                home.mkdir()
                setup = RouteSetup(run.lab, home, LINKS, conf, proxy_port=port)
                stack.enter_context(PROXY.start(setup))
            python = ("env", f"PYTHONPATH={_TESTS}", sys.executable, "-B", _TESTS / "bench/lag.py")
            report = run.lab.netlab("run", *python, *map(str, (*_PORTS, changes)))
        return sample_of(report)

    return drive
