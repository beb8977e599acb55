"""The benchmark's command line."""

import argparse
import json
import math
import os
import signal
import sys
import time
from pathlib import Path

from harness.errors import Failure
from harness.netlab import TOP

from . import chart, machine, report, saved
from .cases import CASES, ROUTE_NAMES, Case
from .datasets import lab_up
from .routes import PROXY
from .runner import DEFAULT_ROUNDS, DEFAULT_SECONDS, Plan, Result, run_case

_DESCRIPTION = """
Measures a direct connection, HAProxy and nfsplusd against one NAS, over one client connection
(haproxy-16: over 16). Hits are compared with the ceiling, one thread that answers in batches with
fixed bytes, and with fio. A figure is the median of its rounds, but memory and the waits around
a cut are their maximum, as are pauses. A ratio is taken within each round. The cases that cut a
link or fill a cache, remove, listing, checkpoint and owners ignore --time. The block cache takes a
new file only once it has seen it unchanged for 2 s, so "listed" datasets are listed that long
before the clock starts, which reads none of their data. Exits 1 if a target is missed, and 2 if a
case could not be measured.
"""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("scripts/bench", description=_DESCRIPTION, allow_abbrev=False)
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help="cases to run (all but the slow ones)")
    add("--list", action="store_true", help="list the cases")
    add("--rounds", type=int, metavar="N", help=f"rounds of each case ({DEFAULT_ROUNDS})")
    add("--time", type=float, default=DEFAULT_SECONDS, help="seconds of each run (%(default)s)")
    every_route = ",".join(ROUTE_NAMES)
    add("--routes", default=every_route, metavar="LIST", help="routes to measure (%(default)s)")
    add("--build", type=Path, metavar="DIR", help="measure this build directory, as it is")
    add("--verify", action="store_true", help="check the bytes in all cases, at a cost in CPU")
    add("--perf", type=Path, metavar="FILE", help="perf-record nfsplusd in one round of one case")
    add("--json", action="store_true", help="print JSON, and the table on standard error")
    add("--results", type=Path, metavar="FILE", help="merge the results into this JSON file")
    add("--chart", type=Path, metavar="FILE", help="draw ratios as SVG, those in --results too")
    add("--no-run", action="store_true", help="only draw the --chart of --results")
    return parser


def _select(args: argparse.Namespace) -> tuple[Plan, list[Case]]:
    routes, cases = args.routes.split(","), {case.name: case for case in CASES}
    if unknown := set(args.cases) - cases.keys():
        raise Failure(f"no case is called {min(unknown)}; there are {', '.join(cases)}")
    if unknown := set(routes) - set(ROUTE_NAMES):
        raise Failure(f"no route is called {min(unknown)}; --help lists them")
    if not 0 < args.time < math.inf or (args.rounds is not None and args.rounds < 1):
        raise Failure("--time and --rounds must be above zero")
    if args.perf and (len(args.cases) != 1 or PROXY.name not in routes):
        raise Failure(f"--perf needs exactly one case, and the route {PROXY.name}")

    plan = Plan(routes, 1 if args.perf else args.rounds, args.time, args.verify, args.perf)
    names = args.cases or [case.name for case in CASES if not case.slow]
    chosen = [cases[name] for name in names if plan.routes_of(cases[name])]
    if not chosen:
        raise Failure("none of these cases uses one of these routes")
    return plan, chosen


def _check_ready(build: Path, plan: Plan) -> None:
    if os.geteuid() != 0:
        raise Failure("the lab needs root, to make network namespaces")
    daemon = ["nfsplusd", "nfsplus"] if PROXY.name in plan.routes else []
    tools = ["loadgen", "synthnas", "clusternas", "delay", "workers"]
    for program in [*(f"tests/bench/{tool}" for tool in tools), *daemon]:
        if not (build / program).is_file():
            raise Failure(f"{build / program} does not exist; run make there")


def _draw(args: argparse.Namespace, gathered: saved.Saved) -> None:
    saved.write(args.chart, chart.draw(list(gathered.values())))


def _benchmark(args: argparse.Namespace) -> int:
    gathered = saved.load(args.results) if args.results else {}
    if args.no_run:
        if args.cases or not (args.results and args.chart):
            raise Failure("--no-run needs --results and --chart, and takes no case")
        _draw(args, gathered)
        return 0
    plan, cases = _select(args)
    build = (args.build or TOP / "build/bench").resolve()
    _check_ready(build, plan)
    os.environ["NFSPLUS_BUILD"] = str(build)

    def say(text: str) -> None:
        print(text, file=sys.stderr if args.json else sys.stdout, flush=True)

    start, description = time.monotonic(), machine.describe(build)
    say(report.machine_text(description))
    results: list[Result] = []
    with lab_up(build, max(1, *(len(case.links) for case in cases))) as lab:
        for case in cases:
            say("\n" + report.heading(case))
            results.append(run_case(lab, plan, case))
            say(report.result_text(results[-1]))
            # Neither a failure nor a profiled run takes the place of an earlier result.
            if results[-1].failure or plan.perf:
                continue
            conditions = {"machine": description, "seconds": plan.seconds}
            gathered[case.name] = report.result_json(results[-1]) | conditions
            if args.results:
                saved.store(args.results, gathered)
    say(f"\n{report.summary_text(results)} Took {time.monotonic() - start:.0f} s.")

    if args.json:
        measured = [report.result_json(result) for result in results]
        print(json.dumps({"machine": description, "seconds": plan.seconds, "cases": measured}))
    if args.chart:
        _draw(args, gathered)
    if any(result.failure for result in results):
        return 2
    return 1 if report.verdicts(results)["missed"] else 0


def _exit_on_signals() -> None:
    """The first signal unwinds the stack, which cleans up. Later ones must not interrupt that."""
    endings = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

    def unwind(number: int, frame: object) -> None:
        for ending in endings:
            signal.signal(ending, signal.SIG_IGN)
        sys.exit(128 + number)

    for ending in endings:
        signal.signal(ending, unwind)


def main() -> int:
    args = _parser().parse_intermixed_args()
    if args.list:
        print("\n".join(map(report.heading, CASES)))
        return 0
    _exit_on_signals()
    try:
        return _benchmark(args)
    except Failure as failure:
        print(f"scripts/bench: {failure}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
