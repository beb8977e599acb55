"""Runs each worker in a process of its own, and collects their counters and results."""

import json
import mmap
import os
import time
import traceback
from pathlib import Path
from typing import Any

from harness.errors import Failure

from .tree import Tree
from .worker import BaseWorker

STEPS, BYTES_VERIFIED, LONGEST_MS, KEEPS_SYNCED = range(4)
WORK, REST, FINISH = range(3)
RESULTS = Path("/run/soak")
SLOW_STEP = 10  # seconds; longer steps are logged


def shared_numbers(count: int) -> memoryview:
    return memoryview(mmap.mmap(-1, 8 * count)).cast("q")


def result_file(directory: str) -> Path:
    return RESULTS / Path(directory).name


class WorkerPool:
    def __init__(self, workers: list[BaseWorker]) -> None:
        RESULTS.mkdir()
        RESULTS.chmod(0o777)  # Some workers give up root.
        self._mode = shared_numbers(1)
        self._keep_synced = shared_numbers(1)
        self._counts = [shared_numbers(4) for _ in workers]
        self._running: dict[str, int] = {}
        self.tree: Tree = {}
        for worker, counts in zip(workers, self._counts):
            self._running[worker.directory] = os.fork()
            if self._running[worker.directory] == 0:
                self._run_worker(worker, counts)

    def set_mode(self, mode: int) -> None:
        self._mode[0] = mode

    def keep_synced(self, wanted: bool) -> None:
        """Each worker applies this before its next step."""
        self._keep_synced[0] = wanted

    def report(self) -> dict[str, Any]:
        """Returns the counters. Raises Failure if a worker has failed."""
        for name, process in list(self._running.items()):
            ended, status = os.waitpid(process, os.WNOHANG)
            if ended:
                del self._running[name]
                self._collect(name, status)
        return {
            "running": len(self._running),
            "steps": [counts[STEPS] for counts in self._counts],
            "keeps_synced": [bool(counts[KEEPS_SYNCED]) for counts in self._counts],
            "bytes_verified": sum(counts[BYTES_VERIFIED] for counts in self._counts),
            "longest_stall": max(counts[LONGEST_MS] for counts in self._counts) / 1000,
        }

    def _collect(self, name: str, status: int) -> None:
        result = result_file(name)
        if status != 0:
            raise Failure(f"{name}: {result.read_text() if result.exists() else 'killed'}")
        for file, fingerprint in json.loads(result.read_text()).items():
            self.tree[f"{name}/{file}"] = fingerprint

    def _run_worker(self, worker: BaseWorker, counts: memoryview) -> None:
        status, result = 1, result_file(worker.directory)
        try:
            worker.start()
            self._work(worker, counts)
            result.write_text(json.dumps(worker.finish()))
            counts[BYTES_VERIFIED] = worker.bytes_verified
            status = 0
        except Exception as error:
            print(f"The last steps of {worker.directory}:", *worker.history, sep="\n  ", flush=True)
            traceback.print_exc()
            result.write_text(f"{error}, in {worker.history[-1:]}")
        finally:
            os._exit(status)

    def _work(self, worker: BaseWorker, counts: memoryview) -> None:
        while self._mode[0] != FINISH:
            if worker.keeps_synced != self._keep_synced[0]:
                worker.keep_synced(not worker.keeps_synced)
                counts[KEEPS_SYNCED] = worker.keeps_synced
            if self._mode[0] == REST:
                time.sleep(0.1)
                continue
            start = time.monotonic()
            worker.step()
            took = time.monotonic() - start
            if took > SLOW_STEP:
                print(f"{worker.directory}: {worker.history[-1]} took {took:.0f} s", flush=True)
            counts[LONGEST_MS] = max(counts[LONGEST_MS], int(took * 1000))
            counts[BYTES_VERIFIED] = worker.bytes_verified
            counts[STEPS] += 1
