"""agent HOME SEED [HOST]

Runs in the client's guest. It mounts the export, starts the workers, and then answers each command
from the serial line with a line of JSON. With HOST, the daemon runs at that address. Without it,
the agent runs the daemon too.
"""

import json
import os
import shutil
import subprocess
import sys
import tty
from pathlib import Path
from typing import Any

from .pool import FINISH, REST, WORK, WorkerPool

MOUNT = Path("/mnt")
WORKER_MODES = {"work": WORK, "rest": REST, "finish": FINISH}


def mount(home: Path) -> None:
    drop_ins = Path("/etc/nfsmount.conf.d")
    drop_ins.mkdir(exist_ok=True)
    shutil.copy(home / "drop-in.conf", drop_ins / "nfsplus.conf")
    subprocess.run(["mount", "-t", "nfs", "localhost:/data", MOUNT], check=True)


def handle(command: str, pool: WorkerPool) -> dict[str, Any]:
    """Returns the workers' part of the report. A command for the daemon only gets that."""
    if command == "unmount":
        subprocess.run(["umount", MOUNT], check=True)
    elif command in ("syncs on", "syncs off"):
        pool.keep_synced(command == "syncs on")
    elif command in WORKER_MODES:
        pool.set_mode(WORKER_MODES[command])
    return {**pool.report(), "tree": pool.tree}


def main(home: Path, seed: str, host: str | None = None) -> None:
    if " job=" not in Path("/proc/cmdline").read_text():
        sys.exit("Run this through scripts/soak.")
    line = os.open("/dev/ttyS2", os.O_RDWR | os.O_NOCTTY)
    tty.setraw(line)
    control = None
    if host:
        # The drop-in's options apply to the server named localhost.
        Path("/etc/hosts").write_text(f"{host} localhost\n")
    else:
        from .control import DaemonControl  # Imports are slow in a guest.

        control = DaemonControl(home)
        control.daemon.start()
    mount(home)
    pool = WorkerPool(MOUNT, seed)
    with open(line, encoding="ascii") as commands, open(os.dup(line), "w") as replies:
        print("ready", file=replies, flush=True)
        for command in map(str.strip, commands):
            try:
                reply = handle(command, pool) | (control.handle(command) if control else {})
            except AssertionError as failure:
                reply = {"failure": str(failure), "log": control.new_log() if control else ""}
            print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
