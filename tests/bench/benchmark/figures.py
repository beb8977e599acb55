"""Computes figures from samples, and compares them with their targets. Nothing here does I/O."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .drivers import Sample
from .routes import DIRECT, PROXY

Round = dict[str, Sample]  # by the name of the route


@dataclass(frozen=True)
class Target:
    """What the proxy has to reach."""

    text: str
    is_met: Callable[[float], bool]
    bound: float


def at_least(bound: float) -> Target:
    return Target(f">= {bound:g}", lambda value: value >= bound, bound)


def at_most(bound: float) -> Target:
    return Target(f"<= {bound:g}", lambda value: value <= bound, bound)


def under(bound: float) -> Target:
    return Target(f"< {bound:.4g}", lambda value: value < bound, bound)


def within(aim: float, percent: float) -> Target:
    return Target(
        f"{aim:g} +-{percent:g}%", lambda value: abs(value / aim - 1) <= percent / 100, aim
    )


@dataclass(frozen=True)
class Figure:
    """A number from each route's sample, one line of the report."""

    label: str
    key: str
    target: Target | None = None
    relative: bool = False  # to the least of `bases` in the same round, so that drift cancels out
    scale: float = 1
    summary: Callable[[Sequence[float]], float] = statistics.median
    bases: tuple[str, ...] = (DIRECT.name,)
    added: bool = False  # as `relative`, but a difference
    charted: bool = False  # though it is not relative; it still needs a target

    def _value(self, round_: Round, route: str) -> float | None:
        value = round_.get(route, {}).get(self.key)
        if value is None:
            return None
        if not (self.relative or self.added):
            return self.scale * value
        base = min(round_.get(name, {}).get(self.key, 0) for name in self.bases)
        if not base:
            return None
        return self.scale * (value - base if self.added else value / base)

    def values(self, rounds: Sequence[Round], route: str) -> list[float]:
        values = (self._value(round_, route) for round_ in rounds)
        return [value for value in values if value is not None]

    def of(self, rounds: Sequence[Round], route: str) -> float | None:
        values = self.values(rounds, route)
        return self.summary(values) if values else None

    def verdict(self, rounds: Sequence[Round]) -> str | None:
        if self.target is None:
            return None
        value = self.of(rounds, PROXY.name)
        if value is None:
            return "not measured"
        return "met" if self.target.is_met(value) else "missed"
