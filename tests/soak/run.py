"""One run against one NAS.

scripts/test runs the guests in User-Mode Linux, and the daemon under ASan, which does not fit in
that address space. So the daemon runs beside such a guest, on the lab's client host, where it also
has this machine's full speed. A run that needs the daemon and the kernel on one host takes QEMU.
"""

import argparse
import contextlib
import json
import math
import os
import re
import shlex
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any, Callable

from harness.daemon import DEFAULT_PORT
from harness.errors import Failure
from harness.guest import DEFAULT_GUEST, QEMU, Guest
from harness.netlab import CLIENT_HOST, TOP, Netlab
from harness.process import output_of
from harness.wait import wait_until

from .control import TIMEOUT, DaemonControl
from .everything import Everything
from .faults import FIRST_FAULTS, Faults
from .log import Log
from .nas import Nas, Nfsd, TwoNodes
from .stats import Stats
from .tree import check_tree
from .usage import MIN_SECONDS, UsageHistory

STEPS_BETWEEN_FAULTS = 5
# The links are slow enough that a fault finds calls on the wire.
LINK_RATE = "50mbit"
# ASan would keep 256 MB of freed memory, which looks like a leak for as long as that fills.
ASAN_OPTIONS = "ASAN_OPTIONS=quarantine_size_mb=16"

KINDS = {"ganesha": Nas, "two-nodes": TwoNodes, "nfsd": Nfsd, "everything": Everything}

# The daemon serves only loopback. In the client host's namespace, these rules make the guest's
# connections to it loopback connections, with their source ports unchanged.
GUEST_AS_LOOPBACK = f"""table ip daemon {{
    chain arrive {{
        type nat hook prerouting priority -100
        iifname tap0 tcp dport {DEFAULT_PORT} dnat to 127.0.0.1
    }}
    chain deliver {{
        type nat hook input priority 100
        iifname tap0 tcp dport {DEFAULT_PORT} snat to 127.0.0.1
    }}
}}"""


class Run:
    def __init__(
        self, kind: str, options: argparse.Namespace, lab: Netlab, log: Log, stats: Stats
    ) -> None:
        self._options = options
        self._seed = f"{options.seed} {kind}"
        self._lab = lab
        self._log = log
        self._nas = KINDS[kind](lab, log)
        self._stats = stats
        self._control: DaemonControl | None = None  # None if the agent runs the daemon
        self._report: dict[str, Any] = {}
        self._usage = UsageHistory()

    def run(self, seconds: float, count: int | None) -> None:
        with self._lab, contextlib.ExitStack() as stack:
            stack.callback(self._nas.stop)
            self._nas.start()
            self._lab.netlab("rate", "all", LINK_RATE)
            self._start_client(stack)
            self._nas.wait_ready()
            self._client.read_line()
            self._inject_faults(seconds, count)
            self._send("finish")
            self._wait_for_workers(lambda: not self._report["running"])
            self._send("unmount")
            self._send("stop")
            check_tree(self._nas.disk(), self._report["tree"])
            self._check_long_run()

    def _check_long_run(self) -> None:
        counts = self._nas.feature_counts(self._report["status"])
        self._stats.extra_lines += [f"{name:15} {count:,}" for name, count in counts.items()]
        if counts and self._stats.seconds >= MIN_SECONDS:
            self._stats.extra_lines += self._usage.check()
            if not all(counts.values()):
                raise Failure("a feature was never used")

    def _prepare_daemon(self) -> DaemonControl:
        """Puts copies of the programs in the lab, so that the build may change during a run."""
        home, extra = self._lab.home, self._options.conf
        for program in ("nfsplusd", "nfsplus"):
            shutil.copy(self._options.build / program, home)
        os.environ["NFSPLUS_BUILD"] = str(home)
        confs = self._nas.confs()
        if "[cache]" in extra:
            confs = [re.sub(r"\[cache\][^[]*", "", text) for text in confs]
        confs = [text + "".join(f"{line}\n" for line in extra) for text in confs]
        spec = {"settings": self._nas.settings, "confs": confs}
        (home / "daemon.json").write_text(json.dumps(spec))

        control = DaemonControl(home, self._lab.command("run", "env", ASAN_OPTIONS))
        for text in reversed(confs):  # This leaves the first one in the conf file.
            control.daemon.configure(text)
            output_of(control.daemon.command("nfsplusd", "--check"))
        (home / "drop-in.conf").write_text(control.daemon.nfsplus("mount-config"))
        return control

    def _start_client(self, stack: contextlib.ExitStack) -> None:
        lab, control = self._lab, self._prepare_daemon()
        guest = QEMU if self._nas.needs_daemon_in_guest else DEFAULT_GUEST
        agent = ["env", f"PYTHONPATH={TOP}/tests", f"NFSPLUS_BUILD={lab.home}", ASAN_OPTIONS]
        agent += ["/usr/bin/python3", "-BSm", "soak.agent", str(lab.home), self._seed]
        if guest != QEMU:
            agent.append(CLIENT_HOST)
            lab.netlab("run", "nft", GUEST_AS_LOOPBACK)
            lab.netlab("run", "sh", "-c", "echo 1 >/proc/sys/net/ipv4/conf/all/route_localnet")
            # The next NAS must start with an empty cache.
            stack.callback(shutil.rmtree, "/run/cache", ignore_errors=True)
            stack.callback(lambda: self._log.write(control.new_log()))
            self._control = control
            control.daemon.start()
        job = lab.home / "job"
        job.write_text("\n".join([*self._nas.services, shlex.join(agent)]))
        self._client = Guest(lab, self._log.file, [guest, job], on_nas=False, GUEST_MB=1024)
        stack.callback(self._client.cut_power)

    def _inject_faults(self, seconds: float, count: int | None) -> None:
        """Goes on for `count` faults, or for `seconds` if there is no count."""
        lab, log, done = self._lab, self._log, self._stats.faults
        faults = Faults(self._seed, lab, log, self._nas, self._send, self._keep_synced, done)
        self._wait_for_steps()
        start = time.monotonic()
        least, end = (len(FIRST_FAULTS), start + seconds) if count is None else (count, start)
        while done.total() < least or time.monotonic() < end:
            faults.inject_next(math.inf if count is None else count - done.total())
            self._stats.seconds = time.monotonic() - start
            self._wait_for_steps()
            memory, descriptors = self._report["usage"]
            log.note(f"the daemon holds {memory:.1f} MB and {descriptors} descriptors")
            ahead = start + done.total() * self._options.pace - time.monotonic()
            if ahead > 1:
                self._send("rest")
                time.sleep(ahead)
                self._wait_for_steps(1)
            self._stats.seconds = time.monotonic() - start

    def _send(self, command: str) -> None:
        """Gives a command to the workers and the daemon, and keeps their report."""
        of_daemon = self._control.handle(command) if self._control else {}
        self._report = json.loads(self._client.ask(command)) | of_daemon
        self._log.write(self._report["log"])
        if "failure" in self._report:
            raise Failure(self._report["failure"])
        self._stats.operations = sum(self._report["steps"])
        self._stats.bytes_verified = self._report["bytes_verified"]
        self._stats.longest_stall = self._report["longest_stall"]
        if "usage" in self._report:
            self._usage.add(time.monotonic(), *self._report["usage"])

    def _keep_synced(self, wanted: bool) -> None:
        command = "syncs on" if wanted else "syncs off"
        self._log.note(command)
        self._send(command)
        self._wait_for_workers(lambda: set(self._report["keeps_synced"]) == {wanted})

    def _wait_for_steps(self, steps: int = STEPS_BETWEEN_FAULTS) -> None:
        """Waits until every worker has finished that many more operations."""
        self._send("work")
        goals = [done + steps for done in self._report["steps"]]
        self._wait_for_workers(
            lambda: all(done >= goal for done, goal in zip(self._report["steps"], goals))
        )

    def _wait_for_workers(self, condition: Callable[[], bool]) -> None:
        def holds_in_new_report() -> bool:
            self._send("report")
            return condition()

        wait_until(holds_in_new_report, "a stuck worker", TIMEOUT, interval=0.2)


def run_against(kind: str, seconds: float, count: int | None, options: argparse.Namespace) -> Stats:
    stats = Stats()
    path = options.logs / f"soak-{kind}.log"
    log = Log(path)
    with log.file, tempfile.TemporaryDirectory(prefix="soak-", dir="/var/tmp") as home:
        try:
            Run(kind, options, Netlab(Path(home)), log, stats).run(seconds, count)
        except (AssertionError, OSError) as error:
            log.note(f"FAILED: {error}")
            first_line = str(error).partition("\n")[0]
            stats.errors.append(f"{first_line} (seed {options.seed}; see {path})")
    return stats
