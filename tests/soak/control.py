"""The daemon, in the client's guest."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path
from typing import Any

from . import Failure

CONF = Path("/run/nfsplus.conf")


class Daemon:
    """Runs the programs in `folder`. Each reload takes the next of the conf files there."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._confs = itertools.cycle(sorted(folder.glob("*.conf")))
        shutil.copy(next(self._confs), CONF)

    def command(self, *words: str) -> bytes:
        done = subprocess.run([self._folder / "nfsplus", "-c", CONF, *words], capture_output=True)
        if done.returncode != 0:
            raise Failure(f"nfsplus {words[0]} says: {(done.stdout + done.stderr).decode()}")
        return done.stdout

    def start(self) -> None:
        """Until it listens it may not handle SIGTERM, and mount would pause before a retry."""
        self._process = subprocess.Popen([self._folder / "nfsplusd", "-c", CONF])
        while " 0100007F:0126 00000000:0000 0A " not in Path("/proc/net/tcp").read_text():
            self.check()
            time.sleep(0.05)

    def check(self) -> None:
        if self._process.poll() is not None:
            raise Failure(f"the daemon ended by itself, with status {self._process.returncode}")

    def stop(self, how: signal.Signals) -> None:
        self.check()
        self._process.send_signal(how)
        status = self._process.wait()
        if status != (-how if how == signal.SIGKILL else 0):
            raise Failure(f"after {how.name}, the daemon ended with status {status}")

    def reload(self) -> None:
        shutil.copy(next(self._confs), CONF)
        self.command("reload")

    def status(self) -> Any:
        command = [str(self._folder / "nfsplus-status"), "-c", str(CONF), "--json"]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)

    def footprint(self) -> tuple[int, int]:
        """Its resident bytes and its file descriptors."""
        home = Path(f"/proc/{self._process.pid}")
        pages = int((home / "statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGESIZE"), len(os.listdir(home / "fd"))
