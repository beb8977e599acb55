"""One nfsplusd over all its restarts, with its conf file, state, log and status.

The scenarios, the soak, the differential test and the benchmark all use this class. It runs the
programs of the build directory that the environment variable NFSPLUS_BUILD names.
"""

import contextlib
import json
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from . import client, programs, sockets
from .conf import section
from .connection import Connection
from .errors import Failure
from .process import Command, output_of
from .service import KILL_ON_PARENT_EXIT
from .wait import WAIT_TIMEOUT, becomes_true, wait_until

DEFAULT_PORT = 294


class Daemon:
    def __init__(
        self,
        exports: str,
        settings: Mapping[str, object] | None = None,
        *,
        port: int = DEFAULT_PORT,
        home: Path | None = None,
        wrapper: Command = (),
        timeout: float = WAIT_TIMEOUT,
    ) -> None:
        """Writes the conf file: `settings` are those of [proxy], and `exports` is all the rest.

        `home` gets the daemon's files, and is by default a new directory in /run. `wrapper` goes
        before the command at each start, and must end in an exec. `timeout` limits the waits for
        a start, an exit and a status.
        """
        self.port = port
        self.home = home or Path(tempfile.mkdtemp(dir="/run"))  # short enough for a socket's path
        self.home.chmod(0o755)
        self.conf_file = self.home / "nfsplus.conf"
        self.state_dir = self.home / "state"
        self.log_file = self.home / "nfsplusd.log"
        self.log_file.touch()
        self.connections: list[Connection] = []
        self._wrapper = wrapper
        self._timeout = timeout
        self._log_length_at_start = 0
        self._process: subprocess.Popen[bytes] | None = None
        self._settings: dict[str, object] = {
            "port": port,
            "control": self.home / "control.sock",
            "state_dir": self.state_dir,
            **(settings or {}),
        }
        self.configure(exports)

    def configure(self, exports: str, **settings: object) -> None:
        """Rewrites the conf file. Earlier settings of [proxy] stay unless they are given again."""
        self._settings.update(settings)
        self.conf_file.write_text(section("proxy", **self._settings) + exports)

    @property
    def log(self) -> str:
        """A thread writes the log, so a line may come after the reply. See wait_for_log()."""
        return self.log_file.read_text(errors="replace")

    @property
    def log_since_start(self) -> str:
        return self.log[self._log_length_at_start :]

    @property
    def is_started(self) -> bool:
        """Whether start() was called since the last stop. The process may have crashed since."""
        return self._process is not None

    @property
    def pid(self) -> int:
        assert self._process, "nfsplusd is not running"
        return self._process.pid

    def start(self, wrapper: Command = ()) -> None:
        """Returns once it listens. Its links may still be down. `wrapper` is for this start."""
        assert not self._process, "nfsplusd is running"
        self._log_length_at_start = len(self.log)
        command = [*self._wrapper, *wrapper, *KILL_ON_PARENT_EXIT, *self.command("nfsplusd")]
        with self.log_file.open("ab") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log)

        def is_listening() -> bool:
            self.check_running()
            return "listening on" in self.log_since_start

        wait_until(is_listening, "nfsplusd to listen", self._timeout, interval=0.03)

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        """Fails unless the daemon was still running, and exits as it should on that signal."""
        with self._exiting(how):
            pass

    def kill(self) -> None:
        self.stop(signal.SIGKILL)

    @contextlib.contextmanager
    def stopping(self) -> Iterator[None]:
        """Runs the block between SIGTERM and the exit."""
        earlier = self.log.count("stopping")
        with self._exiting(signal.SIGTERM):
            wait_until(lambda: self.log.count("stopping") > earlier, "nfsplusd to take SIGTERM")
            yield

    def restart(self, exports: str | None = None) -> None:
        """Stops the daemon if it runs, and starts it with the same state."""
        if self._process:
            self.stop()
        if exports is not None:
            self.configure(exports)
        self.start()

    def close(self) -> None:
        """Ends a scenario's daemon: stops it, prints its log for pytest, and removes its files."""
        try:
            for connection in self.connections:
                connection.close()
            if self._process:
                self.stop()
            assert not any(
                c.unexpected_replies for c in self.connections
            ), "nfsplusd sent a reply to no call"
        finally:
            print(f"--- log of nfsplusd on port {self.port}\n{self.log}")
            shutil.rmtree(self.home)

    def check_running(self) -> None:
        assert self._process, "nfsplusd is not running"
        if (status := self._process.poll()) is not None:
            raise Failure(f"nfsplusd has exited with status {status}:\n{self.log}")

    @contextlib.contextmanager
    def _exiting(self, how: signal.Signals) -> Iterator[None]:
        assert self._process, "nfsplusd is not running"
        process = self._process
        try:
            self.check_running()
        finally:
            self._process = None
        process.send_signal(how)
        try:
            yield
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(self._timeout)
        finally:
            status = process.poll()
            process.kill()
            process.wait()
        programs.check_for_reports("nfsplusd", self.log)
        if status is None:
            raise Failure(f"nfsplusd still ran {self._timeout:g} s after {how.name}:\n{self.log}")
        if status != (-how if how == signal.SIGKILL else 0):
            raise Failure(f"nfsplusd exited with {status} on {how.name}:\n{self.log}")

    def connect(
        self, address: str = "127.0.0.1", reserved: bool = True, udp: bool = False
    ) -> Connection:
        self.connections.append(Connection(sockets.connect(address, self.port, reserved, udp)))
        return self.connections[-1]

    def mount(self, path: str = "/data") -> client.Client:
        connection = self.connect()
        mounted = client.Client(connection, client.mount(connection, path))
        self._let_rules_be_checked()
        return mounted

    def resume(self, old: client.Client) -> client.Client:
        """Continues a mount over a new connection, as the kernel does after a restart."""
        self._let_rules_be_checked()
        return client.Client(self.connect(), old.root, old.who)

    def _let_rules_be_checked(self) -> None:
        """Keeps those calls out of what a test counts. The test may have made that impossible."""
        if b"[rule " in self.conf_file.read_bytes():
            becomes_true(self._are_rules_checked, timeout=2, interval=0.01)

    def _are_rules_checked(self) -> bool:
        rules = [rule for e in self.status()["exports"] for rule in e["staleness"]]
        return all(rule.get("state") != "unchecked" for rule in rules)

    def command(self, program: str, *arguments: str) -> Command:
        """Returns the command line for one of our programs, with this daemon's conf file."""
        return [programs.path_of(program), "-c", self.conf_file, *arguments]

    def run(self, program: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        """Runs one of our programs with this daemon's conf file, whatever its exit status."""
        return programs.run(program, "-c", self.conf_file, *arguments)

    def run_as_nobody(self, program: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        """Like run(), without root. It runs a copy, as the build may be closed to other users."""
        copy = shutil.copy(programs.path_of(program), self.home)
        become = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        command = [*become, copy, "-c", self.conf_file, *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=WAIT_TIMEOUT)

    def nfsplus(self, *arguments: str) -> str:
        """Runs `nfsplus`, which must succeed, with no time limit. Returns its output."""
        return output_of(self.command("nfsplus", *arguments))

    def status(self) -> Any:
        """Returns what `nfsplus-status --json` prints, without the cost of starting a program."""
        self.check_running()
        with socket.socket(socket.AF_UNIX) as control:
            control.settimeout(self._timeout)
            control.connect(str(self._settings["control"]))
            control.sendall(b'{"command": "status"}\n')
            return json.loads(control.makefile("rb").readline())

    def cache_stats(self, cache: str) -> Any:
        """Returns the status of the cache "blocks" or "metadata"."""
        return self.status()["cache"][cache]

    def nas_calls(self) -> int:
        """Returns how many calls it has sent to the NAS since it started, apart from probes."""
        return sum(link["calls"] for link in self.links())

    def nas_bytes(self) -> int:
        """Returns how many bytes it has read from the NAS since it started."""
        return sum(link["bytes_read"] for link in self.links())

    def view(self) -> Any:
        """Returns what `nfsplus-status --view` reports for the only export."""
        done = self.run("nfsplus-status", "--view", "--json")
        assert done.returncode == 0, done.stderr
        (export,) = json.loads(done.stdout)["exports"]
        return export

    def links(self, export: str | None = None) -> list[Any]:
        """Returns the status of one export's links, or of all."""
        exports = [e for e in self.status()["exports"] if export in (None, e["name"])]
        return [link for e in exports for link in e["links"]]

    def link(self, server: object, export: str | None = None) -> Any:
        (link,) = (link for link in self.links(export) if link["server"] == str(server))
        return link

    def wait_for(
        self, server: object, state: str, reason: str = "", export: str | None = None
    ) -> None:
        """Waits until the server's links are in a state, for a reason that matches a pattern."""

        def reached() -> bool:
            links = [link for link in self.links(export) if link["server"] == str(server)]
            return bool(links) and all(
                link["state"] == state and re.search(reason, link.get("reason") or "")
                for link in links
            )

        wait_until(reached, f"{server} to be {state} {reason}")

    def wait_for_log(self, pattern: str) -> None:
        wait_until(lambda: re.search(pattern, self.log), f"the log to say {pattern}")

    def wait_all_up(self) -> None:
        def reached() -> bool:
            states = [{link["state"] for link in e["links"]} for e in self.status()["exports"]]
            return all(state == {"up"} for state in states)

        wait_until(reached, "all links to be up", interval=0.03)
        self.wait_rules_checked()

    def wait_rules_checked(self) -> None:
        """Waits for the calls that look up the rules' paths after a start or a reload."""
        wait_until(self._are_rules_checked, "the rules to be checked", interval=0.01)
