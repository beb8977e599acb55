"""Under a real kernel, four processes change files and verify them against a model, while links
are cut or paused, the NAS stops or crashes, and the daemon is killed. Any error or wrong byte fails
the run."""

import argparse
import random
import signal
import sys
from pathlib import Path

from .lab import TOP
from .stats import Tally
from .run import KINDS, run_trial


def duration(text: str) -> float:
    unit = {"s": 1, "m": 60, "h": 3600}.get(text[-1:])
    return float(text[:-1]) * unit if unit else float(text)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def folder(text: str) -> Path:
    return Path(text).resolve()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    length = parser.add_mutually_exclusive_group().add_argument
    length("--time", type=duration, default="3m", help="shared among the NASes: 90, 20m, 8h (3m)")
    length("--faults", type=positive, metavar="N", help="this many faults, shared likewise")
    add("--seed", type=int, default=random.randrange(10**6), help="for work and faults (random)")
    add("--nas", choices=[*KINDS, "all"], default="all", help="all takes them in turn (all)")
    add("--build", type=folder, default=TOP / "build/soak", metavar="DIR", help="use this build")
    add(
        "--conf",
        action="append",
        default=[],
        metavar="LINE",
        help="one more line for the conf file, which ends in the export's section; repeatable",
    )
    add("--pace", type=duration, default="7s", help="time for each fault; the rest is idle (7s)")
    add("--logs", type=folder, metavar="DIR", help="where soak-NAS.log goes (the build's folder)")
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
    print(f"Seed {options.seed}; logs in {options.logs}", flush=True)
    total = Tally()
    for index, kind in enumerate(kinds):
        count = options.faults and len(range(index, options.faults, len(kinds)))
        tally = run_trial(kind, options.time / len(kinds), count, options)
        print(tally.describe(kind), flush=True)
        total.add(tally)
    if len(kinds) > 1:
        print(total.describe("all"))
    return 1 if total.errors else 0


if __name__ == "__main__":
    sys.exit(main())
