"""Tests that the soak's checks can fail, since only long runs reach them."""

import pytest

from harness.errors import Failure
from soak.features import FeatureCounts
from soak.sharer import PAGE, is_made_of
from soak.usage import MIN_SAMPLES, UsageHistory


def history(samples, pid=lambda _: 1):
    usage = UsageHistory()
    for number, sample in enumerate(samples):
        usage.add(pid(number), *sample)
    return usage


def test_filling_caches_and_bursts_are_level():
    samples = [(min(20 + n, 40), 100) for n in range(100)]
    samples[90] = (80, 200)
    history(samples).check()


@pytest.mark.parametrize("megabytes, descriptors", [(0.1, 0), (0, 0.2)])
def test_a_leak_with_each_fault_fails(megabytes, descriptors):
    samples = [(40 + n * megabytes, 100 + int(n * descriptors)) for n in range(100)]
    with pytest.raises(Failure, match="does not level off"):
        history(samples).check()


def test_restarts_do_not_hide_a_leak():
    life = MIN_SAMPLES - 1
    samples = [(40 + n % life, 100) for n in range(8 * life)]
    with pytest.raises(Failure, match="has lived for only"):
        history(samples, pid=lambda number: 1 + number // life).check()


def test_counts_add_up_over_restarts():
    counts = FeatureCounts()
    for pid, hits, fences in (1, 3, 2), (1, 5, 0), (2, 1, 1):
        counts.add(pid, {"hits": hits, "most fences": fences, "unused": 0})
    assert counts.totals() == {"hits": 6, "most fences": 2, "unused": 0}


def test_a_read_may_mix_versions_only_by_whole_pages():
    old, new = b"o" * (PAGE + 9), b"n" * (2 * PAGE)
    assert is_made_of(new[:PAGE] + old[PAGE:], [old, new])
    assert not is_made_of(old[:9] + new[9:], [old, new])
    assert not is_made_of(bytes(PAGE), [old, new])
