"""agent FOLDER SEED

In the client's guest: runs the programs and the conf files in FOLDER, mounts, starts the crew, and
then answers each line from the host with a line of JSON.
"""

import json
import os
import signal
import subprocess
import sys
import tty
from pathlib import Path
from typing import Any

from . import Failure
from .pool import FINISH, REST, WORK, Crew
from .control import Daemon

MOUNT = Path("/mnt")


def mount(daemon: Daemon) -> None:
    drop_in = Path("/etc/nfsmount.conf.d/nfsplus.conf")
    drop_in.parent.mkdir(exist_ok=True)
    drop_in.write_bytes(daemon.command("mount-config"))
    subprocess.run(["mount", "-t", "nfs", "localhost:/data", MOUNT], check=True)


def obey(command: str, daemon: Daemon, crew: Crew) -> dict[str, Any]:
    if command == "unmount":
        status = daemon.status()
        subprocess.run(["umount", MOUNT], check=True)
        daemon.stop(signal.SIGTERM)
        return {**crew.report(), "tree": crew.tree, "status": status}
    if command in ("SIGKILL", "SIGTERM"):
        daemon.stop(signal.Signals[command])
        daemon.start()
    elif command == "reload":
        daemon.reload()
    elif command in ("syncs on", "syncs off"):
        crew.keep_synced(command == "syncs on")
    elif command != "report":
        crew.order({"work": WORK, "rest": REST, "finish": FINISH}[command])
    daemon.check()
    return {**crew.report(), "footprint": daemon.footprint()}


def main(folder: Path, seed: str) -> None:
    if " job=" not in Path("/proc/cmdline").read_text():
        sys.exit("Run this through scripts/soak.")
    host = os.open("/dev/ttyS2", os.O_RDWR | os.O_NOCTTY)
    tty.setraw(host)
    daemon = Daemon(folder)
    daemon.start()
    mount(daemon)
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
