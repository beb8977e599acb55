"""nfsplus-status --watch, in a pipe and on a terminal. Its rates and layout have a unit test."""

import contextlib
import json
import os
import re
import signal
import subprocess
import termios

import pytest

from harness import programs
from harness import protocol as p
from harness.conf import export
from harness.terminal import Terminal
from harness.wait import WAIT_TIMEOUT

ENTER, LEAVE = "\033[?1049h", "\033[?1049l"
COLOUR = re.compile(r"\033\[\d+m")


@contextlib.contextmanager
def watching(proxy, *arguments, **how):
    command = [programs.path_of("nfsplus-status"), "-c", proxy.conf_file, "--watch", *arguments]
    with subprocess.Popen(command, text=True, **{"stdout": subprocess.PIPE, **how}) as process:
        try:
            yield process
        finally:
            process.kill()


class Watch(Terminal):
    def __init__(self, lab, proxy, rows=24, **variables):
        super().__init__(lab)
        termios.tcsetwinsize(self.line, (rows, 80))
        self.modes = termios.tcgetattr(self.line)
        env = os.environ | {"TERM": "xterm", "NO_COLOR": "", "LC_ALL": "C.UTF-8"} | variables
        how = {"stdin": self.line, "stdout": self.line, "env": env, "process_group": 0}
        self.process = lab.enter_context(watching(proxy, **how))

    def is_as_it_was(self):
        return termios.tcgetattr(self.line) == self.modes


def test_json_frames_follow_the_load_and_outlast_a_restart(lab, link):
    proxy = lab.proxy(export("/data", link, cache="no"))
    nfs = proxy.mount()
    file = nfs.create("file")
    nfs.write(file, 0, bytes(100_000))
    with watching(proxy, "--json") as process:
        frames = map(json.loads, process.stdout)
        assert next(frames)["recent"]["seconds"] is None
        nfs.ok(p.READ, handle=file, count=100_000)
        frame = next(f for f in frames if f["exports"][0]["bytes_read"] > 0 and f["users"])
        recent = frame["exports"][0]["latency"]["nas"]["recent"]
        assert 0 < recent["p50_s"] <= recent["p99_s"]
        read = sum(user["recent"]["read_bytes_per_s"] for user in frame["users"])
        assert read * frame["recent"]["seconds"] == pytest.approx(100_000, rel=0.02)

        proxy.stop()
        next(frame for frame in frames if "error" in frame)
        proxy.start()
        assert next(frame for frame in frames if "error" not in frame)["users"] == []


def test_a_pipe_gets_plain_frames_and_its_closing_ends_them(proxy, link):
    with watching(proxy) as process:
        frame = "".join(iter(process.stdout.readline, "--\n"))
        assert re.search(rf"^{link.address} +up ", frame, re.M) and "\033" not in frame
        process.stdout.close()
        assert process.wait(WAIT_TIMEOUT) == -signal.SIGPIPE


@pytest.mark.parametrize("end", ["q", signal.SIGINT, signal.SIGTERM])
def test_the_terminal_is_given_back(lab, proxy, end):
    terminal = Watch(lab, proxy, NO_COLOR="1" if end == "q" else "")
    frame = terminal.until("block cache")
    assert ENTER in frame and bool(COLOUR.search(frame)) == (end != "q")
    assert not terminal.is_as_it_was()
    if end == "q":
        os.write(terminal.keys, b"q")
    else:
        terminal.process.send_signal(end)
    terminal.until(LEAVE)
    assert terminal.process.wait(WAIT_TIMEOUT) == (0 if end == "q" else -end)
    assert terminal.is_as_it_was()


def test_scrolling_resizing_and_suspending(lab, link):
    proxy = lab.daemon(export("/data", link, "127.0.1.1-127.0.1.30"))
    proxy.start()
    proxy.wait_for(link, "up")
    terminal = Watch(lab, proxy)
    assert link.address not in terminal.until("-- 0 lines above")
    os.write(terminal.keys, b"  ")
    terminal.until(link.address)
    terminal.until(" 0 below")

    termios.tcsetwinsize(terminal.line, (3, 20))
    terminal.process.send_signal(signal.SIGWINCH)
    terminal.until("\033[3;1H\033[K\033[36m-- ")

    terminal.process.send_signal(signal.SIGTSTP)
    terminal.until(LEAVE)
    os.waitpid(terminal.process.pid, os.WUNTRACED)
    assert terminal.is_as_it_was()
    terminal.process.send_signal(signal.SIGCONT)
    terminal.until(ENTER)
    assert not terminal.is_as_it_was()
