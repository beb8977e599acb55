"""What the nodes of Redis and of memcached have in common: a process that a test can disturb."""

import contextlib
import signal
import subprocess
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

from .service import KILL_ON_PARENT_EXIT
from .wait import wait_until


class Owner(Protocol):
    """What gives the nodes their directories, and ends them. A Lab is one."""

    def disk(self) -> Path:
        ...

    def callback(self, function: Callable[[], None], /) -> object:
        ...


class EngineNode:
    """Runs `command` in the directory `home`, which also gets its log."""

    def __init__(self, host: str, port: int, home: Path, command: Sequence[str]) -> None:
        self.host, self.port, self.home = host, port, home
        self._command = command
        self._process: subprocess.Popen[bytes] | None = None

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    @property
    def pid(self) -> int:
        assert self._process
        return self._process.pid

    @property
    def running(self) -> bool:
        return self._process is not None

    def launch(self) -> None:
        assert not self._process, f"{self} is running"
        with (self.home / "log").open("ab") as log:
            command = [*KILL_ON_PARENT_EXIT, *self._command]
            self._process = subprocess.Popen(command, cwd=self.home, stdout=log, stderr=log)

    def start(self) -> None:
        """Starts the server if needed, and waits until it answers."""

        def is_ready() -> bool:
            assert self._process and self._process.poll() is None, (self.home / "log").read_text()
            return self.answers()

        if not self._process:
            self.launch()
        wait_until(is_ready, f"{self} to answer")

    def answers(self) -> bool:
        raise NotImplementedError

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    def restart(self) -> None:
        self.kill()
        self.start()

    @contextlib.contextmanager
    def stopped(self) -> Iterator[None]:
        """Stops the server with SIGSTOP during the block, so its connections stay open."""
        assert self._process
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            if self._process:
                self._process.send_signal(signal.SIGCONT)
