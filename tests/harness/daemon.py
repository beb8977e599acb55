"""One nfsplusd, over all its restarts: its conf file, state, log and status."""

import contextlib
import json
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from . import client, programs, sockets
from .conf import section
from .connection import Connection
from .service import DIES_WITH_US
from .wait import PATIENCE, wait_until


class Daemon:
    def __init__(self, port: int, exports: str, **settings: object) -> None:
        """`settings` are those of [proxy]."""
        self.port = port
        self.home = Path(tempfile.mkdtemp(dir="/run"))  # short enough for a socket's path
        self.home.chmod(0o755)
        self.conf_file = self.home / "nfsplus.conf"
        self.state_dir = self.home / "state"
        self.connections: list[Connection] = []
        self._log_file = self.home / "log"
        self._log_file.touch()
        self._process: subprocess.Popen[bytes] | None = None
        self._settings: dict[str, object] = {
            "port": port,
            "control": self.home / "control.sock",
            "state_dir": self.state_dir,
        }
        self.configure(exports, **settings)

    def configure(self, exports: str, **settings: object) -> None:
        self._settings.update(settings)
        self.conf_file.write_text(section("proxy", **self._settings) + exports)

    @property
    def log(self) -> str:
        return self._log_file.read_text(errors="replace")

    @property
    def pid(self) -> int:
        assert self._process, "nfsplusd is not running"
        return self._process.pid

    def start(self, wrapper: Sequence[str] = ()) -> None:
        """Returns once it serves. Its links may still be down. A `wrapper` must end in an exec."""
        assert not self._process, "nfsplusd is running"
        earlier = self.log.count("listening on")
        command = [*DIES_WITH_US, str(programs.path_of("nfsplusd")), "-c", str(self.conf_file)]
        with self._log_file.open("ab") as log:
            self._process = subprocess.Popen([*wrapper, *command], stdout=log, stderr=log)
        wait_until(
            lambda: self._is_alive() and self.log.count("listening on") > earlier,
            "nfsplusd to listen",
        )

    def stop(self) -> None:
        with self._ending(signal.SIGTERM, expected=0):
            pass

    @contextlib.contextmanager
    def stopping(self) -> Iterator[None]:
        """The block runs between SIGTERM and the exit."""
        earlier = self.log.count("stopping")
        with self._ending(signal.SIGTERM, expected=0):
            wait_until(lambda: self.log.count("stopping") > earlier, "nfsplusd to take SIGTERM")
            yield

    def kill(self) -> None:
        with self._ending(signal.SIGKILL, expected=-signal.SIGKILL):
            pass

    def restart(self, exports: str | None = None) -> None:
        """Stops it if it runs, and starts it with the same state."""
        if self._process:
            self.stop()
        if exports is not None:
            self.configure(exports)
        self.start()

    def close(self) -> None:
        try:
            for connection in self.connections:
                connection.close()
            if self._process:
                self.stop()
            assert not any(c.strays for c in self.connections), "nfsplusd sent a reply to no call"
        finally:
            print(f"--- log of nfsplusd on port {self.port}\n{self.log}")
            shutil.rmtree(self.home)

    def _is_alive(self) -> bool:
        assert self._process, "nfsplusd is not running"
        status = self._process.poll()
        assert status is None, f"nfsplusd has exited with status {status}:\n{self.log}"
        return True

    @contextlib.contextmanager
    def _ending(self, how: signal.Signals, expected: int) -> Iterator[None]:
        assert self._process and self._is_alive()
        process, self._process = self._process, None
        process.send_signal(how)
        try:
            yield
            status = process.wait(PATIENCE)
        finally:
            process.kill()
            process.wait()
        programs.check_for_reports("nfsplusd", self.log)
        assert status == expected, f"nfsplusd exited with {status} on {how.name}:\n{self.log}"

    def connect(
        self, address: str = "127.0.0.1", reserved: bool = True, udp: bool = False
    ) -> Connection:
        self.connections.append(Connection(sockets.connect(address, self.port, reserved, udp)))
        return self.connections[-1]

    def mount(self, path: str = "/data") -> client.Client:
        connection = self.connect()
        return client.Client(connection, client.mount(connection, path))

    def resume(self, old: client.Client) -> client.Client:
        """The same mount over a new connection, as the kernel goes on after a restart."""
        return client.Client(self.connect(), old.root, old.who)

    def run(self, program: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        """Runs one of our programs with this daemon's conf file."""
        return programs.run(program, "-c", self.conf_file, *arguments)

    def run_as_nobody(self, program: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        """The same without root. It runs a copy, as the build may be closed to other users."""
        copy = shutil.copy(programs.path_of(program), self.home)
        become = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        command = [*become, copy, "-c", self.conf_file, *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)

    def status(self) -> Any:
        """What `nfsplus-status --json` prints. Waits ask too often to start that each time."""
        self._is_alive()
        with socket.socket(socket.AF_UNIX) as control:
            control.settimeout(PATIENCE)
            control.connect(str(self._settings["control"]))
            control.sendall(b'{"command": "status"}\n')
            return json.loads(control.makefile("rb").readline())

    def view(self) -> Any:
        """That of the only export."""
        done = self.run("nfsplus-status", "--view", "--json")
        assert done.returncode == 0, done.stderr
        (export,) = json.loads(done.stdout)["exports"]
        return export

    def links(self, export: str | None = None) -> list[Any]:
        """The status of one export's links, or of all."""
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

        wait_until(reached, "all links to be up")
