"""How long a change through one daemon takes to show at another, which trusts all forever."""

import contextlib
import secrets
import sys
import tempfile
from pathlib import Path

from .drivers import Driver, Run, Sample, sample_of
from .fleet import ENGINE_PORTS, LINKS, fleet
from .routes import LOOPBACK, PROXY, PROXY_PORT, Conf, Setting

_TESTS = Path(__file__).parents[2]
_PORTS = (PROXY_PORT, PROXY_PORT + 1)


def _conf(folder: Path) -> Conf:
    key = folder / "key"
    key.touch(0o600)
    key.write_text(secrets.token_hex(32))
    servers = ", ".join(f"{LOOPBACK}:{port}" for port in ENGINE_PORTS)
    export = {"cache": "yes", "ttl": "forever", "dir_ttl": "forever", "cluster_name": "bench"}
    return {"export /data": export, "cluster": {"servers": servers, "key_file": str(key)}}


def delays(changes: int) -> Driver:
    def drive(run: Run) -> Sample:
        with contextlib.ExitStack() as stack:
            stack.enter_context(fleet(run, 0))
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=run.lab.home)))
            conf = _conf(folder)
            for port in _PORTS:
                home = folder / str(port)
                home.mkdir()
                setting = Setting(run.lab, home, LINKS, conf, proxy_port=port)
                stack.enter_context(PROXY.start(setting))
            python = ("env", f"PYTHONPATH={_TESTS}", sys.executable, "-B", _TESTS / "bench/lag.py")
            report = run.lab.netlab("run", *python, *map(str, (*_PORTS, changes)))
        return sample_of(report)

    return drive
