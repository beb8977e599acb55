"""Draws saved results as SVG: a bar for each ratio, scaled so that all targets lie on one line."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from harness.errors import Failure

from .cases import CASES

_WIDTH, _TOP, _ROW, _MARGIN = 900, 84, 22, 16
_LABEL_X, _BAR_X, _VALUE_X, _TARGET_X, _VERDICT_X = 150, 340, 720, 740, 830
_TARGET_LENGTH, _LONGEST = 200, 1.5  # a bar that would be longer ends in a point

# It has a background of its own, as a page's theme need not be the one that a browser reports.
_BACKGROUND, _TEXT, _FAINT, _STRIPE = "#ffffff", "#1f2328", "#59636e", "#f2f4f7"
_COLORS = {"met": "#2a72b5", "missed": "#c8500a"}


@dataclass(frozen=True)
class Bar:
    case: str
    label: str
    value: float
    target: str
    verdict: str
    score: float  # 1 is on target, and more is better


def bars(saved: Sequence[dict[str, Any]]) -> list[Bar]:
    """Returns the bars in the order of the cases, with the targets that held when measured."""
    order = {case.name: index for index, case in enumerate(CASES)}
    found = []
    for case in sorted(saved, key=lambda case: order.get(case["name"], len(order))):
        above = ""
        for figure in case["figures"]:
            label, value, target = (
                figure["label"],
                figure["values"].get("nfsplus"),
                figure["target"],
            )
            if label.startswith(" "):
                label = f"{above}, {label.strip()}"
            else:
                above = label.split(",")[0]
            if not figure.get("charted") or value is None:
                continue
            more, less = value, figure["bound"]
            if target.startswith("<"):
                more, less = less, more
            score = more / less if less else float("inf")
            found.append(Bar(case["name"], label, value, target, figure["verdict"], score))
    return found


def _text(x: float, y: float, words: str, color: str = _TEXT, more: str = "") -> str:
    return f'<text x="{x}" y="{y}" fill="{color}"{more}>{escape(words)}</text>'


def _row(bar: Bar, index: int) -> Iterator[str]:
    top, color = _TOP + index * _ROW, _COLORS[bar.verdict]
    length, line = _TARGET_LENGTH * min(bar.score, _LONGEST), top + 15
    point = 10 if bar.score > _LONGEST else 0
    if index % 2 == 0:
        yield f'<rect x="8" y="{top}" width="{_WIDTH - 16}" height="{_ROW}" fill="{_STRIPE}"/>'
    yield _text(_MARGIN, line, bar.case)
    yield _text(_LABEL_X, line, bar.label, _FAINT)
    outline = f"M{_BAR_X} {top + 5}h{length:.1f}l{point} 6l{-point} 6H{_BAR_X}z"
    yield f'<path d="{outline}" fill="{color}"/>'
    value = f"{bar.value:.2f}" if bar.value < 10 else f"{bar.value:.1f}"
    yield _text(_VALUE_X, line, value, more=' text-anchor="end" font-weight="bold"')
    yield _text(_TARGET_X, line, bar.target.replace(">=", "≥").replace("<=", "≤"), _FAINT)
    yield _text(_VERDICT_X, line, bar.verdict, color)


def draw(saved: Sequence[dict[str, Any]]) -> str:
    rows = bars(saved)
    if not rows:
        raise Failure("there is nothing to chart: no ratio with a target has been measured")
    bottom, target_x = _TOP + len(rows) * _ROW, _BAR_X + _TARGET_LENGTH
    height, title = bottom + 36, "NFS+ against its speed targets"
    hardware = "; ".join(sorted({case["machine"]["cpu"] for case in saved}))
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
        f'viewBox="0 0 {_WIDTH} {height}" font-family="sans-serif" font-size="12" role="img">',
        f"<title>{title}</title>",
        f'<rect width="{_WIDTH}" height="{height}" rx="8" fill="{_BACKGROUND}"/>',
        _text(_MARGIN, 28, title, more=' font-size="16" font-weight="bold"'),
        _text(_MARGIN, 48, f"Longer is better. A pointed bar is cut at {_LONGEST}x.", _FAINT),
        _text(target_x, _TOP - 10, "target", more=' text-anchor="middle"'),
        _text(_VALUE_X, _TOP - 10, "measured", more=' text-anchor="end"'),
        _text(_TARGET_X, _TOP - 10, "target"),
        *(part for index, bar in enumerate(rows) for part in _row(bar, index)),
        f'<path d="M{target_x} {_TOP - 5}V{bottom + 4}" stroke="{_TEXT}" stroke-width="1.5"/>',
        _text(_MARGIN, bottom + 24, f"scripts/bench on {hardware}", _FAINT),
        "</svg>\n",
    ]
    return "\n".join(parts)
