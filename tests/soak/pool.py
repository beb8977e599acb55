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
from .worker import Worker

WORKERS = 4
STEPS, BYTES_VERIFIED, LONGEST_MS, KEEPS_SYNCED = range(4)
WORK, REST, FINISH = range(3)
RESULTS = Path("/run/soak")


def shared_numbers(count: int) -> memoryview:
    return memoryview(mmap.mmap(-1, 8 * count)).cast("q")


class WorkerPool:
    def __init__(self, mount: Path, seed: str) -> None:
        RESULTS.mkdir()
        self._mode = shared_numbers(1)
        self._keep_synced = shared_numbers(1)
        self._counts = [shared_numbers(4) for _ in range(WORKERS)]
        self._running: dict[str, int] = {}
        self.tree: Tree = {}
        for number, counts in enumerate(self._counts):
            name = f"worker{number}"
            self._running[name] = os.fork()
            if self._running[name] == 0:
                self._run_worker(mount / name, Worker(f"{seed} {name}"), counts)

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
        result = RESULTS / name
        if status != 0:
            raise Failure(f"{name}: {result.read_text() if result.exists() else 'killed'}")
        for file, fingerprint in json.loads(result.read_text()).items():
            self.tree[f"{name}/{file}"] = fingerprint

    def _run_worker(self, directory: Path, worker: Worker, counts: memoryview) -> None:
        status = 1
        try:
            directory.mkdir()
            os.chdir(directory)
            self._work(worker, counts)
            (RESULTS / directory.name).write_text(json.dumps(worker.finish()))
            counts[BYTES_VERIFIED] = worker.bytes_verified
            status = 0
        except Exception as error:
            print(f"The last steps of {directory.name}:", *worker.history, sep="\n  ", flush=True)
            traceback.print_exc()
            (RESULTS / directory.name).write_text(f"{error}, in {worker.history[-1:]}")
        finally:
            os._exit(status)

    def _work(self, worker: Worker, counts: memoryview) -> None:
        while self._mode[0] != FINISH:
            if worker.keeps_synced != self._keep_synced[0]:
                worker.keep_synced(not worker.keeps_synced)
                counts[KEEPS_SYNCED] = worker.keeps_synced
            if self._mode[0] == REST:
                time.sleep(0.1)
                continue
            start = time.monotonic()
            worker.step()
            counts[LONGEST_MS] = max(counts[LONGEST_MS], int((time.monotonic() - start) * 1000))
            counts[BYTES_VERIFIED] = worker.bytes_verified
            counts[STEPS] += 1
