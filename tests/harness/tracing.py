"""Runs `nfsplus trace` or `nfsplus profile` beside a test, and reads what it prints."""

import contextlib
import json
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from typing import IO, Any

from . import programs
from .daemon import Daemon
from .wait import WAIT_TIMEOUT


class Tracer:
    def __init__(self, proxy: Daemon, *arguments: str, out: int | IO[str]) -> None:
        words = [str(programs.path_of("nfsplus")), "-c", str(proxy.conf_file), *arguments]
        self.process = subprocess.Popen(words, stdout=out, stderr=subprocess.PIPE, text=True)
        self.text = self.errors = ""

    def end(self, code: int = 0) -> None:
        if code == 0:
            self.process.send_signal(signal.SIGINT)
        self.text, self.errors = self.process.communicate(timeout=WAIT_TIMEOUT)
        programs.check_for_reports("nfsplus", self.errors)
        assert self.process.returncode == code, self.errors

    def lines(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.text.splitlines()]

    def calls(self, *fields: str) -> list[tuple[Any, ...]]:
        return [tuple(line[field] for field in fields) for line in self.lines()]


@contextlib.contextmanager
def tracing(
    proxy: Daemon, *arguments: str, unread: bool = False, code: int = 0
) -> Iterator[Tracer]:
    """What it has printed is there after the block. If `unread`, nothing is read before."""
    with tempfile.TemporaryFile("w+") as file:
        tracer = Tracer(proxy, *arguments, out=subprocess.PIPE if unread else file)
        try:
            assert tracer.process.stderr is not None
            assert "Ctrl-C" in tracer.process.stderr.readline()
            yield tracer
            tracer.end(code)
        finally:
            tracer.process.kill()
            tracer.process.communicate()
        if not unread:
            file.seek(0)
            tracer.text = file.read()
