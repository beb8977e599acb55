"""agent HOME SEED

Runs in the client's guest. It mounts the export, starts the workers, and then answers each order
from the serial line with a line of JSON. HOME/agent.json says whether it is to run the main daemon
too, and where the others listen.
"""

import json
import os
import shutil
import subprocess
import sys
import tty
from pathlib import Path
from typing import Any

from . import contents
from .pool import FINISH, REST, WORK, WorkerPool
from .sharer import Sharer
from .worker import BaseWorker, Worker

MOUNT, PEER_MOUNT = Path("/mnt"), Path("/run/peer")
WORKER_MODES = {"work": WORK, "rest": REST, "finish": FINISH}


def mount(home: Path) -> None:
    drop_ins = Path("/etc/nfsmount.conf.d")
    drop_ins.mkdir(exist_ok=True)
    shutil.copy(home / "drop-in.conf", drop_ins / "nfsplus.conf")
    subprocess.run(["mount", "-t", "nfs", "localhost:/data", MOUNT], check=True)


def mount_peer(host: str, port: int) -> None:
    """To the kernel it is another server, so the two mounts share no cache."""
    PEER_MOUNT.mkdir()
    options = f"vers=3,nolock,port={port},mountport={port},proto=tcp,mountproto=tcp"
    subprocess.run(["mount", "-t", "nfs", "-o", options, f"{host}:/data", PEER_MOUNT], check=True)


def sharers(seed: str) -> list[BaseWorker]:
    return [
        Sharer(seed, contents.FROM_MAIN, MOUNT, PEER_MOUNT),
        Sharer(seed, contents.FROM_PEER, PEER_MOUNT, MOUNT),
        Sharer(seed, contents.WITHOUT_TTL, PEER_MOUNT, MOUNT, at_once=True),
    ]


def handle(order: str, pool: WorkerPool) -> dict[str, Any]:
    """Carries out an order to the workers, and returns their report."""
    if order == "unmount":
        subprocess.run(["umount", *filter(Path.exists, (MOUNT, PEER_MOUNT))], check=True)
    elif order in ("syncs on", "syncs off"):
        pool.keep_synced(order == "syncs on")
    elif order in WORKER_MODES:
        pool.set_mode(WORKER_MODES[order])
    return {**pool.report(), "tree": pool.tree}


def main(home: Path, seed: str) -> None:
    if " job=" not in Path("/proc/cmdline").read_text():
        sys.exit("Run this through scripts/soak.")
    line = os.open("/dev/ttyS2", os.O_RDWR | os.O_NOCTTY)
    tty.setraw(line)
    spec = json.loads((home / "agent.json").read_text())
    host, ports, control = spec["host"], spec["ports"], None
    if "main" in ports:
        # The drop-in's options apply to the server named localhost.
        Path("/etc/hosts").write_text(f"{host} localhost\n")
    else:
        from .control import DaemonControl  # Imports are slow in a guest.

        control = DaemonControl(home / "main.json")
        control.daemon.start()
    mount(home)
    workers: list[BaseWorker] = [
        Worker(seed, f"worker{number}", MOUNT, polls_for_locks=not control) for number in range(4)
    ]
    if "peer" in ports:
        mount_peer(host, ports["peer"])
        workers += sharers(seed)
    pool = WorkerPool(workers)
    with open(line, encoding="ascii") as orders, open(os.dup(line), "w") as replies:
        print("ready", file=replies, flush=True)
        for whom, *words in map(json.loads, orders):
            try:
                if control and whom == "main":
                    reply = control.handle(*words)
                else:
                    reply = handle(words[0], pool) | (control.handle("check") if control else {})
            except AssertionError as failure:
                reply = {"failure": str(failure), "log": control.new_log() if control else ""}
            print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
