"""The drivers that cut a busy link under load."""

import math
import signal
import subprocess
import time
from collections.abc import Callable

from harness.errors import Failure
from harness.process import stop
from harness.wait import becomes_true, wait_until

from .datasets import BenchLab
from .drivers import Driver, Run, Sample, loadgen_command, sample_of

CUT_SECONDS = 4  # longer than any wait that a target allows, or the end of the cut would meet it
WATCH_SECONDS = 6  # likewise longer than the target for a link's return

_OBSERVE_SECONDS = 0.4
_BUSY_BYTES = 2**20  # bytes; probes, checks and TCP's retransmissions stay far below it
_LOADGEN_SECONDS = 120  # only a bound: a signal ends the load


def _carried(lab: BenchLab, before: dict[int, int]) -> dict[int, int]:
    """Returns the links that have carried data since `before`, and how much."""
    moved = {link: total - before[link] for link, total in lab.traffic().items()}
    return {link: amount for link, amount in moved.items() if amount >= _BUSY_BYTES}


def _busy_links(lab: BenchLab) -> dict[int, int]:
    """Waits for the load to begin, and then sees where it goes."""
    at_start = lab.traffic()
    wait_until(lambda: _carried(lab, at_start), "the load to begin", interval=0.03)
    before = lab.traffic()
    time.sleep(_OBSERVE_SECONDS)
    if not (busy := _carried(lab, before)):
        raise Failure("no link is busy, so a cut would show nothing")
    return busy


def _cut_and_restore(lab: BenchLab, wait_for_return: bool) -> Sample:
    busy = _busy_links(lab)
    link = max(busy, key=lambda number: busy[number])
    with lab.link_cut(link):
        time.sleep(CUT_SECONDS)
        # The clock starts before the cut ends, so the figure errs on the long side.
        before, restored = lab.traffic(), time.monotonic()
    sample: Sample = {"cut_link": link, "busy_links": len(busy)}
    if wait_for_return:
        returned = becomes_true(lambda: link in _carried(lab, before), WATCH_SECONDS, interval=0.03)
        sample["return_s"] = time.monotonic() - restored if returned else math.inf
    return sample


def _finish(loadgen: subprocess.Popen[bytes]) -> None:
    try:
        status = loadgen.wait(_LOADGEN_SECONDS)
    except subprocess.TimeoutExpired:
        raise Failure("loadgen did not finish") from None
    if status != 0:
        raise Failure(f"loadgen exited with {status}")


def _beside_load(
    run: Run, arguments: str, act: Callable[[subprocess.Popen[bytes]], Sample]
) -> Sample:
    log = run.lab.home / "loadgen.log"
    timing = f"--reconnect --warm-up 0 --time {_LOADGEN_SECONDS}"
    loadgen = run.lab.spawn(loadgen_command(run, f"{timing} {arguments}"), log)
    try:
        sample = act(loadgen)
    except Failure as failure:
        raise Failure(f"{failure}\n{log.read_text(errors='replace').strip()}") from None
    finally:
        stop(loadgen)
    return sample_of(log.read_text()) | sample


def outage(arguments: str, wait_for_return: bool = False) -> Driver:
    """The load goes on until the cut ends, or with `wait_for_return` until the link is used."""

    def drive(run: Run) -> Sample:
        def act(loadgen: subprocess.Popen[bytes]) -> Sample:
            sample = _cut_and_restore(run.lab, wait_for_return)
            loadgen.send_signal(signal.SIGUSR1)
            _finish(loadgen)
            return sample

        return _beside_load(run, arguments, act)

    return drive


def cut_checkpoint(file_mib: int, cut_mib: int, arguments: str) -> Driver:
    """Writes of 1 MiB. The link stays silent until the file is committed."""

    def drive(run: Run) -> Sample:
        before = run.lab.bytes_sent()

        def act(loadgen: subprocess.Popen[bytes]) -> Sample:
            goal = before + cut_mib * 2**20
            wait_until(lambda: run.lab.bytes_sent() >= goal, "the point of the cut", interval=0.03)
            with run.lab.link_cut(1):
                cut_at = run.lab.bytes_sent() - before
                if loadgen.poll() is not None:
                    raise Failure("the file was written before the cut")
                _finish(loadgen)
                sent = run.lab.bytes_sent() - before
            return {"cut_at_mib": cut_at / 2**20, "sent_per_byte": sent / (file_mib * 2**20)}

        return _beside_load(run, f"--count {file_mib} {arguments}", act)

    return drive
