"""Counts the daemon's connections to the NAS while many clients read, and afterwards."""

import contextlib

from harness.errors import Failure
from harness.protocol import NFS_PORT
from harness.wait import becomes_true, sleep_past

from .drivers import Run, Sample, loadgen_command

CLIENTS = 50
IDLE_SECONDS = 12

# Small calls have connections of their own, so each client sends both kinds.
WORK = "--work read --size 128K --depth 16 --beside random-read --beside-rate 20 --time 5 --verify"


def _count(run: Run) -> int:
    listing = run.lab.netlab("run", "ss", "-Htn", "state", "established", f"dport = :{NFS_PORT}")
    return len(listing.splitlines())


def busy_then_idle(run: Run) -> Sample:
    """Deals the clients out over all exports that the daemon has."""
    daemon = run.endpoint.daemon
    assert daemon
    names = [export["name"] for export in daemon.status()["exports"]]
    links = len(daemon.links(names[0]))
    with contextlib.ExitStack() as stack:
        clients = []
        for number in range(CLIENTS):
            work = f"{WORK} --export {names[number % len(names)]}"
            log = run.lab.home / f"client{number}.log"
            clients.append(run.lab.spawn(loadgen_command(run, work), log))
            stack.callback(clients[-1].kill)
        counts = []

        def have_finished() -> bool:
            counts.append(_count(run))
            return all(client.poll() is not None for client in clients)

        if not becomes_true(have_finished, 120) or any(client.returncode for client in clients):
            raise Failure(f"a client has failed; see {run.lab.home}/client*.log")
    sleep_past(IDLE_SECONDS)
    return {"busy": max(counts) / links, "idle": _count(run) / links}
