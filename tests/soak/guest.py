"""A guest on one side of the lab, and the serial line to the script that it runs."""

import contextlib
import os
import signal
import socket
import subprocess
from pathlib import Path

from . import Failure
from .lab import NETLAB, TOP, Lab

GUEST = TOP / "scripts/lab/guest"
PATIENCE = 180


class Guest:
    def __init__(self, lab: Lab, side: str, script: Path, **settings: str) -> None:
        """Begins to boot. The side is netlab's "run" or "nas"."""
        self._pid_file = lab.folder / f"{side}.pid"
        address = lab.folder / f"{side}.socket"
        address.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(address))
            listener.listen()
            listener.settimeout(PATIENCE)
            settings.update(GUEST_SOCKET=str(address), GUEST_PIDFILE=str(self._pid_file))
            self._process = subprocess.Popen(
                [NETLAB, side, GUEST, script],
                env={**lab.environment, **settings, "GUEST_TIMEOUT": "0"},
                cwd=TOP,
                stdout=lab.log,
                stderr=lab.log,
            )
            self._line, _ = listener.accept()
        self._line.settimeout(PATIENCE)
        self._answers = self._line.makefile()

    def listen(self) -> str:
        try:
            answer = self._answers.readline()
        except TimeoutError:
            raise Failure(f"a guest has been silent for {PATIENCE} s") from None
        if not answer:
            raise Failure("a guest has ended")
        return answer

    def ask(self, question: str) -> str:
        self._line.sendall(f"{question}\n".encode())
        return self.listen()

    def send_signal(self, number: signal.Signals) -> None:
        """Sends it to QEMU."""
        os.kill(int(self._pid_file.read_text()), number)

    def cut_power(self) -> None:
        if self._process.poll() is None:
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                self.send_signal(signal.SIGKILL)
        self._process.wait()
        self._answers.close()
        self._line.close()
