"""The daemon's sd_notify messages, received on a socket that stands in for systemd."""

import contextlib
import socket

import pytest

from harness.conf import export
from harness.resources import descriptor_limit, one_worker_frozen
from harness.wait import WAIT_TIMEOUT, wait_until


class Systemd:
    def __init__(self, daemon, listener):
        self.daemon, self.listener = daemon, listener
        listener.bind(str(daemon.home / "notify"))

    def start(self, *environment):
        self.daemon.start(["env", f"NOTIFY_SOCKET={self.listener.getsockname()}", *environment])

    def receive(self, timeout=WAIT_TIMEOUT):
        self.listener.settimeout(timeout)
        with contextlib.suppress(TimeoutError):
            return self.listener.recv(4096).decode()

    def wait_for(self, text):
        """Waits for a message that contains `text`, and returns the earlier messages."""
        messages = []
        wait_until(lambda: messages.append(self.receive()) or text in (messages[-1] or ""), text)
        return messages[:-1]


@pytest.fixture
def systemd(lab, links):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        yield Systemd(lab.daemon(export("/data", links), threads=2), listener)


def test_it_says_when_it_serves_and_when_it_stops(systemd):
    systemd.start()
    systemd.wait_for("READY=1")
    systemd.daemon.wait_all_up()
    systemd.daemon.mount().create("file")
    systemd.daemon.stop()
    assert "WATCHDOG=1" not in systemd.wait_for("STOPPING=1")


@pytest.mark.threaded
def test_a_nas_that_is_away_keeps_it_neither_from_being_ready_nor_alive(systemd, links):
    for link in links.links:
        link.refuse()
    systemd.start("WATCHDOG_USEC=1000000")
    assert systemd.wait_for("READY=1")[-1].endswith("exports with a link up: 0 of 1")
    for _ in range(3):
        systemd.wait_for("WATCHDOG=1")
    for link in links.links:
        link.listen()
    systemd.wait_for("exports with a link up: 1 of 1")


def test_the_watchdog_is_pinged_without_descriptors(systemd):
    systemd.start("WATCHDOG_USEC=1000000")
    systemd.wait_for("READY=1")
    with descriptor_limit(systemd.daemon, 0):
        while systemd.receive(timeout=0.01):
            continue
        for _ in range(3):
            systemd.wait_for("WATCHDOG=1")


@pytest.mark.slow
def test_the_watchdog_is_not_pinged_while_a_worker_is_stuck(systemd):
    systemd.start("WATCHDOG_USEC=1000000")
    systemd.wait_for("WATCHDOG=1")
    with one_worker_frozen(systemd.daemon):
        wait_until(lambda: systemd.receive(timeout=1.5) is None, "the pings to end")
        assert systemd.daemon.status()["exports"], "the main thread still runs"
    systemd.wait_for("WATCHDOG=1")
