"""Keeps clients busy in background threads while a scenario does something else."""

import concurrent.futures
import contextlib
import threading
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def repeating(*jobs: Callable[[], object]) -> Iterator[None]:
    """Runs each job in a loop during the block, and once more after it. Raises their errors."""
    done = threading.Event()

    def repeat(job: Callable[[], object]) -> None:
        while not done.is_set():
            job()
        job()

    with concurrent.futures.ThreadPoolExecutor(len(jobs)) as pool:
        running = [pool.submit(repeat, job) for job in jobs]
        try:
            yield
        finally:
            done.set()
        for job in running:
            job.result()
