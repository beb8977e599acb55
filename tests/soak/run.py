"""One run against one NAS.

With QEMU, the main daemon runs in the client's guest. ASan does not fit in the address space of
User-Mode Linux, so the daemon runs beside such a guest, on the lab's client host, where it also has
this machine's full speed. The peer always runs there.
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
from typing import Any, Callable, Iterator

from harness.daemon import DEFAULT_PORT
from harness.errors import Failure
from harness.guest import DEFAULT_GUEST, QEMU, Guest
from harness.netlab import CLIENT_LOOPBACK, TOP, Netlab
from harness.process import output_of
from harness.wait import wait_until

from .control import TIMEOUT, DaemonControl
from .everything import Everything
from .faults import FIRST_FAULTS, Faults
from .log import Log
from .nas import Nas, Nfsd, TwoNodes
from .stats import Stats
from .tree import check_tree

STEPS_BETWEEN_FAULTS = 5
# `nfsplus drain` is refused while all other links are held out, which lasts for up to 256 s.
COMMAND_REPEAT_TIMEOUT = 300
# The links are slow enough that a fault finds calls on the wire.
LINK_RATE = "50mbit"
# ASan would keep 256 MB of freed memory, which looks like a leak for as long as that fills.
ASAN_OPTIONS = "ASAN_OPTIONS=quarantine_size_mb=16"
TSAN_OPTIONS = f"TSAN_OPTIONS=halt_on_error=1:suppressions={TOP}/tests/soak/tsan.supp"

KINDS = {"ganesha": Nas, "two-nodes": TwoNodes, "nfsd": Nfsd, "everything": Everything}
PORTS = {"main": DEFAULT_PORT, "peer": 296}
IS_DAEMON_IN_GUEST = DEFAULT_GUEST == QEMU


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
        self._beside: dict[str, DaemonControl] = {}  # the daemons that the agent does not run
        self._report: dict[str, Any] = {}

    def run(self, seconds: float, count: int | None) -> None:
        with self._lab, contextlib.ExitStack() as stack:
            stack.callback(self._nas.stop)
            fixed_files = self._nas.start()
            self._lab.netlab("rate", "all", LINK_RATE)
            self._start_daemons(stack)
            self._start_client(stack)
            self._nas.wait_ready()
            self._client.read_line()
            try:
                self._inject_faults(seconds, count)
            finally:
                self._stats.extra_lines += self._nas.summary()
            self._send("finish")
            self._wait_for_workers(lambda: not self._report["running"])
            self._send("unmount")
            for daemon in self._nas.settings:
                self.order(daemon, "stop")
            check_tree(self._nas.disk(), fixed_files | self._report["tree"])
            self._nas.check(self._stats.faults, IS_DAEMON_IN_GUEST)

    def order(self, daemon: str, *words: str) -> dict[str, Any]:
        """Gives an order to one daemon's DaemonControl, and returns the result."""
        if daemon not in self._beside:
            return self._ask_agent(daemon, *words)
        result = self._beside[daemon].handle(*words)
        self._log_for(daemon, result["log"])
        return result

    def keep_synced(self, wanted: bool) -> None:
        order = "syncs on" if wanted else "syncs off"
        self._log.note(order)
        self._send(order)
        self._wait_for_workers(lambda: set(self._report["keeps_synced"]) == {wanted})

    def observe(self, during_fault: bool) -> None:
        for daemon in self._nas.settings:
            report = self.order(daemon, "observe")
            self._nas.observe(daemon, report, during_fault)
            if not during_fault:
                memory, descriptors = report["usage"]
                self._log.note(f"{daemon} holds {memory:.1f} MB and {descriptors} descriptors")

    def _prepare_daemon(self, daemon: str) -> DaemonControl:
        extra, confs = self._options.conf, self._nas.confs(daemon)
        if "[cache]" in extra:
            confs = [re.sub(r"\[cache\][^[]*", "", text) for text in confs]
        confs = [text + "".join(f"{line}\n" for line in extra) for text in confs]
        spec = self._lab.home / f"{daemon}.json"
        settings = self._nas.settings[daemon]
        spec.write_text(json.dumps({"port": PORTS[daemon], "settings": settings, "confs": confs}))
        control = DaemonControl(spec, self._lab.command("run", "env", ASAN_OPTIONS, TSAN_OPTIONS))
        output_of(control.daemon.command("nfsplusd", "--check"))
        return control

    def _start_daemons(self, stack: contextlib.ExitStack) -> None:
        """Puts copies of the programs in the lab, so that the build may change during a run."""
        home = self._lab.home
        for program in ("nfsplusd", "nfsplus"):
            shutil.copy(self._options.build / program, home)
        os.environ["NFSPLUS_BUILD"] = str(home)
        # The next NAS must start with an empty cache.
        stack.callback(shutil.rmtree, "/run/cache", ignore_errors=True)
        stack.callback(self._copy_logs)
        for daemon in self._nas.settings:
            control = self._prepare_daemon(daemon)
            if daemon == "main":
                (home / "drop-in.conf").write_text(control.daemon.nfsplus("mount-config"))
            if daemon != "main" or not IS_DAEMON_IN_GUEST:
                self._beside[daemon] = control
                control.daemon.start()

    def _start_client(self, stack: contextlib.ExitStack) -> None:
        lab = self._lab
        ports = {daemon: PORTS[daemon] for daemon in self._beside}
        (lab.home / "agent.json").write_text(json.dumps({"host": CLIENT_LOOPBACK, "ports": ports}))
        agent = ["env", f"PYTHONPATH={TOP}/tests", f"NFSPLUS_BUILD={lab.home}", ASAN_OPTIONS]
        agent += ["/usr/bin/python3", "-BSm", "soak.agent", str(lab.home), self._seed]
        job = lab.home / "job"
        job.write_text("\n".join([*self._nas.services, shlex.join(agent)]))
        self._client = Guest(lab, self._log.file, [DEFAULT_GUEST, job], on_nas=False, GUEST_MB=1024)
        stack.callback(self._client.cut_power)

    def _inject_faults(self, seconds: float, count: int | None) -> None:
        """Goes on for `count` faults, or for `seconds` if there is no count."""
        done = self._stats.faults
        faults = Faults(self._seed, self._lab, self._log, self._nas, self, done)
        self._wait_for_steps()
        start = time.monotonic()
        least, end = (len(FIRST_FAULTS), start + seconds) if count is None else (count, start)
        while done.total() < least or time.monotonic() < end:
            with self._commands_running():
                if count is None:
                    faults.inject_next(math.inf, self._stats.seconds / max(seconds, 1))
                else:
                    faults.inject_next(count - done.total(), done.total() / count)
                self._stats.seconds = time.monotonic() - start
                self._wait_for_steps()
            self.observe(during_fault=False)
            ahead = start + done.total() * self._options.pace - time.monotonic()
            if ahead > 1:
                self._send("rest")
                time.sleep(ahead)
                self._wait_for_steps(1)
            self._stats.seconds = time.monotonic() - start

    @contextlib.contextmanager
    def _commands_running(self) -> Iterator[None]:
        """Runs each daemon's next command during the block. The shortest run has none in the guest,
        where programs are slow to start."""
        is_first = self._stats.faults.total() < len(FIRST_FAULTS)
        commands = {
            daemon: command
            for daemon in self._nas.settings
            if daemon in self._beside or not is_first
            if (command := self._nas.next_command(daemon))
        }
        for daemon, (line, pattern) in commands.items():
            self._log.note(f"on {daemon}: {line}")
            self.order(daemon, "start command", line, pattern)
        yield
        for daemon, (line, pattern) in commands.items():
            self._stats.commands += 1
            if self._command_has_failed(daemon):
                self._stats.repeated_commands += 1
                self._repeat_command(daemon, line, pattern)

    def _command_has_failed(self, daemon: str) -> bool:
        output = self.order(daemon, "end command")["failed"]
        if output is not None:
            self._log.note(f"the command on {daemon} has failed: {output}")
        return output is not None

    def _repeat_command(self, daemon: str, line: str, pattern: str) -> None:
        """A fault may fail a command, which must then succeed when it is run again."""

        def succeeds() -> bool:
            self.order(daemon, "start command", line, pattern)
            return not self._command_has_failed(daemon)

        wait_until(succeeds, f"`{line}` to succeed", COMMAND_REPEAT_TIMEOUT, interval=2)

    def _log_for(self, daemon: str, text: str) -> None:
        prefix = "" if daemon == "main" else f"{daemon}: "
        self._log.write("".join(prefix + line for line in text.splitlines(keepends=True)))

    def _copy_logs(self) -> None:
        for daemon, control in self._beside.items():
            self._log_for(daemon, control.new_log())

    def _ask_agent(self, *words: str) -> dict[str, Any]:
        reply: dict[str, Any] = json.loads(self._client.ask(json.dumps(words)))
        self._log.write(reply.get("log", ""))
        if "failure" in reply:
            raise Failure(reply["failure"])
        return reply

    def _send(self, order: str) -> None:
        """Gives an order to the workers, and keeps their report."""
        self._copy_logs()
        for control in self._beside.values():
            control.daemon.check_running()
        self._report = self._ask_agent("workers", order)
        self._stats.operations = sum(self._report["steps"])
        self._stats.bytes_verified = self._report["bytes_verified"]
        self._stats.longest_stall = self._report["longest_stall"]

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
        except SystemExit:
            stats.errors.append("interrupted")
            print(stats.describe(kind), flush=True)
            raise
    return stats
