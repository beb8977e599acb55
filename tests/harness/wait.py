"""Waiting for a condition. A test waits for a fixed time only to see that nothing happens."""

import time
from collections.abc import Callable

PATIENCE = 30.0  # seconds; only a failing test ever waits this long


def wait_until(condition: Callable[[], object], what: str, patience: float = PATIENCE) -> None:
    deadline = time.monotonic() + patience
    pause = 0.002
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {patience:g} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)


def outlast(seconds: float) -> None:
    """Gives a timer of the daemon the time to go off, for a test that it then does no harm."""
    time.sleep(seconds)
