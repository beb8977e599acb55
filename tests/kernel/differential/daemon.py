"""The first host's nfsplusd, and the counts of its caches over all its runs."""

import collections
import json
import shutil
import signal
import subprocess
from pathlib import Path

from . import system

EXPORT = "/data"
_CONF, _LOG = Path("/srv/nfsplus.conf"), Path("/srv/nfsplusd.log")


class Daemon:
    def __init__(self, network: system.Network, servers: str, path: Path) -> None:
        self.counts: collections.Counter[str] = collections.Counter()
        self._network = network
        self._process: subprocess.Popen[bytes] | None = None
        _CONF.write_text(f"[export {EXPORT}]\nservers = {servers}\npath = {path}\n")

    def begin_round(self) -> None:
        shutil.rmtree("/var/lib/nfsplus", ignore_errors=True)
        _LOG.write_text("")
        self.start()

    def log(self) -> str:
        return _LOG.read_text()

    def start(self) -> None:
        starts = self.log().count("listening on")
        self._network.enter()
        with _LOG.open("a") as log:
            self._process = subprocess.Popen(["nfsplusd", "-c", _CONF], stderr=log)
        if not system.wait_until(lambda: self.log().count("listening on") > starts, 60):
            raise RuntimeError(f"nfsplusd has not started:\n{self.log()}")

    def stop(self, how: signal.Signals) -> str | None:
        """Says what was wrong with its end, if anything."""
        process, self._process = self._process, None
        if process is None:
            return None
        if process.poll() is not None:
            return f"nfsplusd has ended by itself with status {process.returncode}"
        # Its exit status is not 0 while a link is down.
        status = subprocess.run(["nfsplus-status", "-c", _CONF, "--json"], capture_output=True)
        if status.stdout:
            caches = json.loads(status.stdout)["cache"]
            for cache in "blocks", "metadata":
                self.counts.update({f"{cache} {n}": caches[cache][n] for n in ("hits", "misses")})
        process.send_signal(how)
        try:
            process.wait(60)
        except subprocess.TimeoutExpired:
            process.kill()
        if process.wait() != (0 if how == signal.SIGTERM else -how):
            return f"nfsplusd has ended with status {process.returncode} after {how.name}"
        return None
