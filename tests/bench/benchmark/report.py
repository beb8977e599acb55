"""Results as a table for people, and as JSON with every sample."""

import collections
import itertools
import math
from collections.abc import Mapping, Sequence

from .cases import Case
from .datasets import Links
from .figures import Figure
from .routes import PROXY
from .runner import Result

_LABEL = 26
_COLUMN = 13


def _number(value: float | None) -> str:
    if value is None:
        return "-"
    if value == math.inf:
        return "not seen"
    decimals = 0 if value >= 1000 or value == 0 else 1 if value >= 10 else 2 if value >= 0.1 else 3
    return f"{value:,.{decimals}f}"


def _links(links: Links) -> str:
    return " + ".join(
        f"{len(list(equal))} x " + (f"{rate} Mbit/s" if rate else "unshaped")
        for rate, equal in itertools.groupby(links)
    )


def heading(case: Case) -> str:
    distance = f", {case.round_trip_ms:g} ms round trip" if case.round_trip_ms else ""
    slow = "; slow" if case.slow else ""
    return f"{case.name}: {case.title}; {_links(case.links) or 'no links'}{distance}{slow}"


def machine_text(machine: dict[str, str]) -> str:
    return "\n".join(f"{name:14}{value}" for name, value in machine.items())


def _line(label: str, cells: Sequence[str], spread: str, verdict: str) -> str:
    columns = "".join(f"{cell:>{_COLUMN}}" for cell in cells)
    return f"  {label:{_LABEL}}{columns}  {spread:18}{verdict}".rstrip()


def _figure_line(figure: Figure, result: Result) -> str:
    cells = [_number(figure.of(result.rounds, route)) for route in result.routes]
    values = figure.values(result.rounds, PROXY.name)
    spread = f"({_number(min(values))} to {_number(max(values))})" if len(values) > 1 else ""
    verdict = f"{figure.target.text}: {figure.verdict(result.rounds)}" if figure.target else ""
    return _line(figure.label, cells, spread, verdict)


def result_text(result: Result) -> str:
    if result.failure:
        return f"  FAILED {result.failure}"
    count = len(result.rounds)
    header = _line(f"{count} rounds" if count > 1 else "1 round", result.routes, "", "")
    return "\n".join([header, *(_figure_line(figure, result) for figure in result.case.figures)])


def verdicts(results: Sequence[Result]) -> collections.Counter[str]:
    every = (figure.verdict(result.rounds) for result in results for figure in result.case.figures)
    return collections.Counter(verdict for verdict in every if verdict)


def summary_text(results: Sequence[Result]) -> str:
    counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts(results).items())
    failed = ", ".join(result.case.name for result in results if result.failure)
    return f"Targets: {counts or 'none'}." + (f" Failed: {failed}." if failed else "")


def _finite(numbers: Mapping[str, float | None]) -> dict[str, float | None]:
    """JSON has no infinity."""
    return {key: None if value == math.inf else value for key, value in numbers.items()}


def result_json(result: Result) -> dict[str, object]:
    figures = [
        {
            "label": figure.label,
            "values": _finite({route: figure.of(result.rounds, route) for route in result.routes}),
            "target": figure.target.text if figure.target else None,
            "bound": figure.target.bound if figure.target else None,
            "charted": bool(figure.target) and (figure.relative or figure.charted),
            "verdict": figure.verdict(result.rounds),
        }
        for figure in result.case.figures
    ]
    return {
        "name": result.case.name,
        "title": result.case.title,
        "links_mbit": result.case.links,
        "failure": result.failure,
        "figures": figures,
        "rounds": [
            {route: _finite(sample) for route, sample in round_.items()} for round_ in result.rounds
        ],
    }
