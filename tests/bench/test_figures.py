"""From samples to verdicts."""

import math

import pytest

from benchmark import chart
from benchmark.figures import Figure, Round, at_least, at_most, under


def rounds(*pairs: tuple[float, float]) -> list[Round]:
    return [{"direct": {"rate": direct}, "nfsplus": {"rate": proxy}} for direct, proxy in pairs]


@pytest.mark.parametrize("bound, verdict", [(3, "met"), (3.01, "missed")])
def test_a_ratio_is_the_median_of_each_rounds_own(bound: float, verdict: str) -> None:
    figure = Figure("x direct", "rate", at_least(bound), relative=True)
    assert figure.verdict(rounds((10, 30), (20, 100), (40, 80))) == verdict


def test_a_ratio_is_to_the_least_of_its_bases_and_needs_them_all() -> None:
    figure = Figure("share", "rate", relative=True, bases=("fio", "memory"))
    round_ = {"fio": {"rate": 40.0}, "nfsplus": {"rate": 10.0}}
    assert figure.of([round_], "nfsplus") is None
    assert figure.of([round_ | {"memory": {"rate": 20.0}}], "nfsplus") == 0.5


@pytest.mark.parametrize("target, score", [(">= 2", 2), ("<= 2", 0.5)])
def test_a_longer_bar_is_better_whichever_way_the_target_points(target: str, score: float) -> None:
    figure = {"label": "x", "values": {"nfsplus": 4}, "target": target, "bound": 2}
    case = {"name": "read", "figures": [figure | {"charted": True, "verdict": "met"}]}
    assert [bar.score for bar in chart.bars([case])] == [score]


def test_one_round_is_enough_to_break_a_ceiling() -> None:
    figure = Figure("peak", "rate", under(50), summary=max)
    assert figure.verdict(rounds((0, 10), (0, 50), (0, 10))) == "missed"


def test_a_ratio_with_no_direct_run_is_not_met() -> None:
    figure = Figure("x direct", "rate", at_least(1), relative=True)
    assert figure.verdict([{"nfsplus": {"rate": 100}}]) == "not measured"


def test_a_link_that_did_not_come_back_misses_its_target() -> None:
    figure = Figure("return to use", "rate", at_most(5), summary=max)
    assert figure.verdict(rounds((0, 5))) == "met"
    assert figure.verdict(rounds((0, 1), (0, math.inf))) == "missed"
