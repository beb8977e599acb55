"""Waiting for a condition. No test sleeps for a fixed time."""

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
