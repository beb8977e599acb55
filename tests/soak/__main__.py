"""Under a real kernel, processes change files and verify them against a model, while links
are cut or paused, the NAS stops or crashes, and the daemon is killed. Any error or wrong byte fails
the run."""

import argparse
import random
import signal
import subprocess
import sys
from pathlib import Path

from harness import namespaces
from harness.guest import DEFAULT_GUEST, QEMU
from harness.netlab import NETLAB, TOP

from .run import KINDS, run_against
from .stats import Stats


def duration(text: str) -> float:
    unit = {"s": 1, "m": 60, "h": 3600}.get(text[-1:])
    return float(text[:-1]) * unit if unit else float(text)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def directory(text: str) -> Path:
    return Path(text).resolve()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    length = parser.add_mutually_exclusive_group().add_argument
    length("--time", type=duration, default="3m", help="shared among the NASes: 90, 20m, 8h (3m)")
    length("--faults", type=positive, metavar="N", help="this many faults, shared likewise")
    add("--seed", type=int, default=random.randrange(10**6), help="for work and faults (random)")
    add("--nas", choices=[*KINDS, "all"], default="all", help="all takes them in turn (all)")
    add("--build", type=directory, default=TOP / "build/soak", metavar="DIR", help="use this build")
    add(
        "--conf",
        action="append",
        default=[],
        metavar="LINE",
        help="one more line for the conf file, which ends in the export's section; repeatable",
    )
    add("--pace", type=duration, default="7s", help="time for each fault; the rest is idle (7s)")
    add(
        "--logs",
        type=directory,
        metavar="DIR",
        help="where soak-NAS.log goes (the build directory)",
    )
    options = parser.parse_args()
    if not (options.build / "nfsplusd").is_file():
        parser.error(f"there is no nfsplusd in {options.build}")
    options.logs = options.logs or options.build
    return options


def main() -> int:
    options = parse_options()
    options.logs.mkdir(parents=True, exist_ok=True)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    kinds = list(KINDS) if options.nas == "all" else [options.nas]
    # Downloads come first, as isolate() leaves the machine's network.
    for command in ([NETLAB, "prepare"], [QEMU, "--prepare"], [DEFAULT_GUEST, "--prepare"]):
        if subprocess.call(list(map(str, command))) != 0:
            return 2
    namespaces.isolate()
    print(f"Seed {options.seed}; logs in {options.logs}", flush=True)
    total = Stats()
    for index, kind in enumerate(kinds):
        count = options.faults and len(range(index, options.faults, len(kinds)))
        stats = run_against(kind, options.time / len(kinds), count, options)
        print(stats.describe(kind), flush=True)
        total.add(stats)
    if len(kinds) > 1:
        print(total.describe("all"))
    return 1 if total.errors else 0


if __name__ == "__main__":
    sys.exit(main())
