"""agent FOLDER SEED

In the client's guest: runs the programs and the conf file in FOLDER, mounts, starts the crew, and
then answers each line from the host with a line of JSON.
"""

import json
import os
import signal
import subprocess
import sys
import time
import tty
from pathlib import Path
from typing import Any

from . import Failure
from .crew import FINISH, REST, WORK, Crew

MOUNT = Path("/mnt")


class Daemon:
    def __init__(self, folder: Path) -> None:
        self._command = [f"{folder}/nfsplusd", "-c", f"{folder}/nfsplus.conf"]
        self.start()

    def start(self) -> None:
        self._process = subprocess.Popen(self._command)

    def check(self) -> None:
        if self._process.poll() is not None:
            raise Failure(f"the daemon ended by itself, with status {self._process.returncode}")

    def stop(self, how: signal.Signals) -> None:
        self.check()
        self._process.send_signal(how)
        status = self._process.wait()
        if status != (-how if how == signal.SIGKILL else 0):
            raise Failure(f"after {how.name}, the daemon ended with status {status}")

    def await_listening(self) -> None:
        """Until then it may not handle SIGTERM, and mount would pause before it tried again."""
        while " 0100007F:0126 00000000:0000 0A " not in Path("/proc/net/tcp").read_text():
            self.check()
            time.sleep(0.05)


def mount(folder: Path) -> None:
    drop_in = Path("/etc/nfsmount.conf.d/nfsplus.conf")
    drop_in.parent.mkdir(exist_ok=True)
    command = [f"{folder}/nfsplus", "mount-config", "-c", f"{folder}/nfsplus.conf"]
    drop_in.write_bytes(subprocess.check_output(command))
    subprocess.run(["mount", "-t", "nfs", "localhost:/data", MOUNT], check=True)


def obey(command: str, daemon: Daemon, crew: Crew) -> dict[str, Any]:
    if command == "unmount":
        subprocess.run(["umount", MOUNT], check=True)
        daemon.stop(signal.SIGTERM)
        return {**crew.report(), "tree": crew.tree}
    if command in ("SIGKILL", "SIGTERM"):
        daemon.stop(signal.Signals[command])
        daemon.start()
        daemon.await_listening()
    elif command != "report":
        crew.order({"work": WORK, "rest": REST, "finish": FINISH}[command])
    daemon.check()
    return crew.report()


def main(folder: Path, seed: str) -> None:
    if " job=" not in Path("/proc/cmdline").read_text():
        sys.exit("Run this through scripts/soak.")
    host = os.open("/dev/ttyS2", os.O_RDWR | os.O_NOCTTY)
    tty.setraw(host)
    daemon = Daemon(folder)
    daemon.await_listening()
    mount(folder)
    crew = Crew(MOUNT, seed)
    os.write(host, b"ready\n")
    for line in open(host, encoding="ascii"):
        try:
            answer = obey(line.strip(), daemon, crew)
        except Failure as failure:
            answer = {"failure": str(failure)}
        os.write(host, json.dumps(answer).encode() + b"\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
