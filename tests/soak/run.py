"""One run against one NAS."""

import argparse
import contextlib
import json
import math
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Optional

from . import Failure
from .everything import Everything
from .faults import OPENING, Faults
from .usage import LEAST_SECONDS, Footprints
from .guest import GUEST, PATIENCE, Guest
from .lab import TOP, Lab
from .nas import Nas, Nfsd, TwoNodes
from .stats import Tally
from .tree import check_tree

STEPS_BETWEEN_FAULTS = 5
# Slow enough that a fault finds calls on the wire.
LINK_RATE = "50mbit"
# ASan would keep 256 MB of what is freed, which looks like a leak for as long as that fills.
ASAN_OPTIONS = "quarantine_size_mb=16"

KINDS = {"ganesha": Nas, "two-nodes": TwoNodes, "nfsd": Nfsd, "everything": Everything}


class Trial:
    def __init__(self, kind: str, options: argparse.Namespace, lab: Lab, tally: Tally) -> None:
        self._options = options
        self._seed = f"{options.seed} {kind}"
        self._lab = lab
        self._nas = KINDS[kind](lab)
        self._tally = tally
        self._report: dict[str, Any] = {}
        self._footprints = Footprints()

    def run(self, seconds: float, count: Optional[int]) -> None:
        self._lab.run(GUEST, "--prepare")
        with contextlib.ExitStack() as stack:
            stack.callback(self._lab.netlab, "down")
            stack.callback(self._nas.stop)
            self._nas.start()
            self._lab.netlab("rate", "all", LINK_RATE)
            self._client = Guest(self._lab, "run", self._write_job(), GUEST_MB="1024")
            stack.callback(self._client.cut_power)
            self._nas.await_ready()
            self._client.listen()
            self._torment(seconds, count)
            self._tell("finish")
            self._await(lambda: not self._report["running"])
            self._tell("unmount")
            check_tree(self._nas.disk(), self._report["tree"])
            self._review()

    def _review(self) -> None:
        """What only a long run can show."""
        uses = self._nas.uses(self._report["status"])
        self._tally.remarks += [f"{name:15} {count:,}" for name, count in uses.items()]
        if uses and self._tally.seconds >= LEAST_SECONDS:
            self._tally.remarks += self._footprints.judge()
            if not all(uses.values()):
                raise Failure("a feature was never used")

    def _write_job(self) -> Path:
        """With copies of the programs, so that the build may change during a run."""
        folder = self._lab.folder
        for program in ("nfsplusd", "nfsplus", "nfsplus-status"):
            shutil.copy(self._options.build / program, folder)
        for turn, text in enumerate(self._nas.confs()):
            if "[cache]" in self._options.conf:
                text = re.sub(r"\[cache\][^[]*", "", text)
            conf = folder / f"{turn}.conf"
            conf.write_text(text + "".join(f"{line}\n" for line in self._options.conf))
            self._lab.run(folder / "nfsplusd", "--check", "-c", conf)
        agent = ["env", f"PYTHONPATH={TOP}/tests/soak", f"ASAN_OPTIONS={ASAN_OPTIONS}"]
        agent += ["/usr/bin/python3", "-BS", "-m", "soak.agent", str(folder), self._seed]
        (folder / "job").write_text("\n".join([*self._nas.services, shlex.join(agent)]))
        return folder / "job"

    def _torment(self, seconds: float, count: Optional[int]) -> None:
        """For `count` faults, or without one for `seconds`."""
        done = self._tally.faults
        faults = Faults(self._seed, self._lab, self._nas, self._tell, self._keep_synced, done)
        self._await_work()
        start = time.monotonic()
        least, end = (len(OPENING), start + seconds) if count is None else (count, start)
        while done.total() < least or time.monotonic() < end:
            faults.strike(math.inf if count is None else count - done.total())
            self._tally.seconds = time.monotonic() - start
            self._await_work()
            memory, descriptors = self._report["footprint"]
            self._lab.note(f"the daemon holds {memory / 1e6:.1f} MB and {descriptors} descriptors")
            ahead = start + done.total() * self._options.pace - time.monotonic()
            if ahead > 1:
                self._tell("rest")
                time.sleep(ahead)
                self._await_work(1)
            self._tally.seconds = time.monotonic() - start

    def _tell(self, command: str) -> None:
        self._report = json.loads(self._client.ask(command))
        if "failure" in self._report:
            raise Failure(self._report["failure"])
        self._tally.operations = sum(self._report["steps"])
        self._tally.bytes_verified = self._report["bytes_verified"]
        self._tally.longest_stall = self._report["longest_stall"]
        if "footprint" in self._report:
            self._footprints.add(time.monotonic(), *self._report["footprint"])

    def _keep_synced(self, wanted: bool) -> None:
        command = "syncs on" if wanted else "syncs off"
        self._lab.note(command)
        self._tell(command)
        self._await(lambda: set(self._report["keeps_synced"]) == {wanted})

    def _await_work(self, steps: int = STEPS_BETWEEN_FAULTS) -> None:
        """Until every worker has got on."""
        self._tell("work")
        goals = [done + steps for done in self._report["steps"]]
        self._await(lambda: all(done >= goal for done, goal in zip(self._report["steps"], goals)))

    def _await(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE
        while not condition():
            if time.monotonic() > deadline:
                raise Failure(f"a worker is stuck, {PATIENCE} s after the last fault was mended")
            time.sleep(0.2)
            self._tell("report")


def run_trial(
    kind: str, seconds: float, count: Optional[int], options: argparse.Namespace
) -> Tally:
    tally = Tally()
    log = options.logs / f"soak-{kind}.log"
    with tempfile.TemporaryDirectory(prefix="soak-", dir="/var/tmp") as folder:
        lab = Lab(Path(folder), log)
        try:
            Trial(kind, options, lab, tally).run(seconds, count)
        except (Failure, OSError, subprocess.CalledProcessError) as error:
            tally.errors.append(f"{error} (seed {options.seed}; see {log})")
        lab.log.close()
    return tally
