"""A guest on one side of the lab, and the serial line to the script that it runs."""

import contextlib
import os
import signal
import socket
from pathlib import Path
from typing import IO

from .errors import Failure
from .netlab import TOP, Netlab

TIMEOUT = 180  # seconds

QEMU = TOP / "scripts/lab/guest"
UML = TOP / "scripts/lab/uml-guest"
# User-Mode Linux takes a fraction of QEMU's CPU time, but the daemon then runs outside the guest.
DEFAULT_GUEST = UML if os.environ.get("KERNEL_GUEST") == "uml" else QEMU


class Guest:
    def __init__(
        self, lab: Netlab, log: IO[bytes], command: list[Path], on_nas: bool, **settings: object
    ) -> None:
        """Begins to boot. `command` is QEMU or UML, and then the script to run in it.
        `settings` are environment variables for that command."""
        side = "nas" if on_nas else "client"
        self._pid_file = lab.home / f"{side}.pid"
        address = lab.home / f"{side}.socket"
        address.unlink(missing_ok=True)
        settings.update(GUEST_SOCKET=address, GUEST_PIDFILE=self._pid_file, GUEST_TIMEOUT=0)
        variables = (f"{name}={value}" for name, value in settings.items())
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(address))
            listener.listen()
            listener.settimeout(TIMEOUT)
            self._process = lab.spawn(["env", "-C", TOP, *variables, *command], log, on_nas)
            self._line, _ = listener.accept()
        self._line.settimeout(TIMEOUT)
        self._replies = self._line.makefile()

    def read_line(self) -> str:
        try:
            reply = self._replies.readline()
        except TimeoutError:
            raise Failure(f"a guest has been silent for {TIMEOUT} s") from None
        if not reply:
            raise Failure("a guest has ended")
        return reply

    def ask(self, command: str) -> str:
        self._line.sendall(f"{command}\n".encode())
        return self.read_line()

    def send_signal(self, number: signal.Signals) -> None:
        """Signals QEMU, or the kernel of User-Mode Linux."""
        os.kill(int(self._pid_file.read_text()), number)

    def cpu_seconds(self) -> float:
        """Returns this machine's CPU time for User-Mode Linux, whose processes form a group."""
        group, ticks = self._pid_file.read_text().strip(), 0
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                fields = stat.read_text().rpartition(")")[2].split()
                ticks += sum(map(int, fields[11:15])) if fields[2] == group else 0
        return ticks / os.sysconf("SC_CLK_TCK")

    def cut_power(self) -> None:
        if self._process.poll() is None:
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                pid = int(self._pid_file.read_text())
                # User-Mode Linux leads a group of processes, all of which must end.
                os.kill(-pid if os.getpgid(pid) == pid else pid, signal.SIGKILL)
        self._process.wait()
        self._replies.close()
        self._line.close()
