"""Polling for a condition. A test sleeps for a fixed time only to see that nothing happens."""

import time
from collections.abc import Callable

from .errors import WaitTimeout

WAIT_TIMEOUT = 30.0  # seconds; only a failing test ever waits this long


def becomes_true(condition: Callable[[], object], timeout: float, interval: float = 0.1) -> bool:
    """Polls for up to `timeout` seconds. The pauses start short and grow to `interval`."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause)
        pause = min(pause * 1.5, interval)
    return True


def wait_until(
    condition: Callable[[], object], what: str, timeout: float = WAIT_TIMEOUT, interval: float = 0.1
) -> None:
    """Like becomes_true(), but raises WaitTimeout. `what` completes the words "waited for"."""
    if not becomes_true(condition, timeout, interval):
        raise WaitTimeout(f"waited {timeout:g} s for {what}")


def sleep_past(seconds: float) -> None:
    """Sleeps until a timer of the daemon has expired, for a test that the timer does no harm."""
    time.sleep(seconds)
