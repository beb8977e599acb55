"""The differential test against one NAS. It runs in a guest, which scripts/differential boots."""

import argparse
import sys
import time
from pathlib import Path

from harness.nas_profiles import PROFILES

from . import nas
from .comparison import Comparison, Difference, Outcome
from .operations import Operation, generate, parse


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="differential")
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("--nas", choices=nas.KINDS)
    target.add_argument("--imitate", choices=PROFILES)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--operations", type=int, required=True)
    parser.add_argument("--round", type=int, default=2000)
    parser.add_argument("--direct", action="store_true")
    parser.add_argument("--without", type=lambda text: text.split(","), default=[])
    parser.add_argument("--replay", type=Path)
    parser.add_argument("--shorten", type=float, default=0)
    parser.add_argument("--keep-going", action="store_true")
    parser.add_argument("--patience", dest="timeout", type=float, default=90)
    return parser.parse_args()


def _kind(difference: Difference | None) -> tuple[str, ...] | None:
    """Tells one fault from another, by the verb and by the errors."""
    if difference is None:
        return None
    results = difference.direct, difference.tested
    return difference.what.split()[1], *(text if text.isupper() else "" for text in results)


def _shorten(comparison: Comparison, failed: Outcome, seconds: float) -> Outcome:
    """Leaves out ever smaller runs of operations, for as long as the same difference remains."""
    deadline = time.monotonic() + seconds

    def attempt(operations: list[Operation]) -> bool:
        nonlocal failed
        if time.monotonic() > deadline:
            return False
        outcome = comparison.run(operations)
        if _kind(outcome.difference) != _kind(failed.difference):
            return False
        failed = outcome
        return True

    # Most faults lie in the last few operations, on files that have had the time to get old.
    aging = [parse("ann@host1 list_long set"), parse("admin wait 2.2")]
    for length in 12, 60:
        if len(failed.history) > 2 * length:
            attempt(aging + [operation for operation, _ in failed.history[-length:]])
    step = len(failed.history)
    while step > 1:
        step, start = (step + 1) // 2, 0
        while start < len(failed.history) - 1:
            operations = [operation for operation, _ in failed.history]
            if not attempt(
                operations[:start] + operations[min(start + step, len(operations) - 1) :]
            ):
                start += step
    return failed


def _report(title: str, outcome: Outcome, log: str, tested: str) -> None:
    """All but the operations are comments, so that the report can be given to --replay."""
    difference = outcome.difference
    assert difference
    lines = [f"# {title}: these operations led to a difference."]
    lines += [f"{operation}  # {result[:60]}" for operation, result in outcome.history]
    # The daemon warns of nolock on every mount.
    lines += [f"# log: {line}" for line in log.splitlines() if "locks" not in line][-10:]
    lines += [f"# FAILED {title}, at operation {len(outcome.history)}: {difference.what}"]
    results = [text.split("; ") for text in (difference.direct, difference.tested)]
    for label, ours, theirs in ("direct", *results), (tested, *reversed(results)):
        lines.append(f"#   {label}: {'; '.join(part for part in ours if part not in theirs)}")
    print("\n".join(lines), flush=True)


def main() -> int:
    options = _parse_arguments()
    if " job=" not in Path("/proc/cmdline").read_text():
        sys.exit("It mounts and loads modules at will. Run it through scripts/differential.")
    if options.replay:
        lines = options.replay.read_text().splitlines()
        rounds = {str(options.replay): [parse(line) for line in lines if line and line[0] != "#"]}
    else:
        rounds = {
            f"seed {seed}": generate(seed, min(options.round, left), options.without)
            for seed, left in enumerate(range(options.operations, 0, -options.round), options.seed)
        }

    start, done, failures = time.monotonic(), 0, 0
    profile = PROFILES.get(options.imitate)
    title = f"imitated {options.imitate}" if profile else options.nas
    kind = profile.server if profile else options.nas
    comparison = Comparison(kind, profile, not options.direct, options.timeout)
    try:
        for name, operations in rounds.items():
            outcome = comparison.run(operations)
            done += len(outcome.history)
            if outcome.difference:
                failures += 1
                log = comparison.daemon.log if comparison.daemon else ""
                before = comparison.counts.copy(), comparison.cache_counts.copy()
                outcome = _shorten(comparison, outcome, options.shorten)
                comparison.counts, comparison.cache_counts = before
                tested = "direct too" if options.direct else "NFS+"
                _report(f"{title}, {name}", outcome, log, tested)
                if not options.keep_going:
                    break
    finally:
        comparison.nas.stop()

    print(
        f"# {title}: {done} operations in {time.monotonic() - start:.0f} s,"
        f" {failures} differences"
    )
    for counts in comparison.counts, comparison.cache_counts:
        if counts:
            print("#   " + ", ".join(f"{name} {count}" for name, count in sorted(counts.items())))
    if not (failures or options.direct or options.replay or comparison.cache_counts["blocks hits"]):
        print("# FAILED: the block cache had no hit, so this run shows nothing about it")
        return 1
    return 1 if failures else 0


sys.exit(main())
