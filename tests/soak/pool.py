"""The workers' processes, and their counts."""

import json
import mmap
import os
import time
import traceback
from pathlib import Path
from typing import Any

from . import Failure
from .tree import Tree
from .worker import Worker

WORKERS = 4
STEPS, BYTES_VERIFIED, LONGEST_MS, KEEPS_SYNCED = range(4)
WORK, REST, FINISH = range(3)
OUTCOMES = Path("/run/soak")


def shared_numbers(count: int) -> memoryview:
    return memoryview(mmap.mmap(-1, 8 * count)).cast("q")


class Crew:
    def __init__(self, mount: Path, seed: str) -> None:
        OUTCOMES.mkdir()
        self._order = shared_numbers(1)
        self._keep_synced = shared_numbers(1)
        self._counts = [shared_numbers(4) for _ in range(WORKERS)]
        self._running: dict[str, int] = {}
        self.tree: Tree = {}
        for number, counts in enumerate(self._counts):
            name = f"worker{number}"
            self._running[name] = os.fork()
            if self._running[name] == 0:
                self._live(mount / name, Worker(f"{seed} {name}"), counts)

    def order(self, order: int) -> None:
        self._order[0] = order

    def keep_synced(self, wanted: bool) -> None:
        """Each worker follows before its next step."""
        self._keep_synced[0] = wanted

    def report(self) -> dict[str, Any]:
        """Fails if a worker has."""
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
        outcome = OUTCOMES / name
        if status != 0:
            raise Failure(f"{name}: {outcome.read_text() if outcome.exists() else 'killed'}")
        for file, fingerprint in json.loads(outcome.read_text()).items():
            self.tree[f"{name}/{file}"] = fingerprint

    def _live(self, folder: Path, worker: Worker, counts: memoryview) -> None:
        status = 1
        try:
            folder.mkdir()
            os.chdir(folder)
            self._work(worker, counts)
            (OUTCOMES / folder.name).write_text(json.dumps(worker.finish()))
            counts[BYTES_VERIFIED] = worker.bytes_verified
            status = 0
        except Exception as error:
            print(f"The last steps of {folder.name}:", *worker.history, sep="\n  ", flush=True)
            traceback.print_exc()
            (OUTCOMES / folder.name).write_text(f"{error}, in {worker.history[-1:]}")
        finally:
            os._exit(status)

    def _work(self, worker: Worker, counts: memoryview) -> None:
        while self._order[0] != FINISH:
            if worker.keeps_synced != self._keep_synced[0]:
                worker.keep_synced(not worker.keeps_synced)
                counts[KEEPS_SYNCED] = worker.keeps_synced
            if self._order[0] == REST:
                time.sleep(0.1)
                continue
            start = time.monotonic()
            worker.step()
            counts[LONGEST_MS] = max(counts[LONGEST_MS], int((time.monotonic() - start) * 1000))
            counts[BYTES_VERIFIED] = worker.bytes_verified
            counts[STEPS] += 1
