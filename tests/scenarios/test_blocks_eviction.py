"""What the block cache evicts when it is full: shuffled epochs, scans, and several jobs."""

import time

import pytest

from harness.blocks import TRANSIENT_BUFFER_TTL, MIB, Dataset, cache, disk_total, stats, wait_loaded
from harness.conf import export, rule
from harness.wait import sleep_past

CACHE_SIZE = 16 * MIB
FILE_SIZE = 110_000
FILES = CACHE_SIZE // FILE_SIZE  # this many files fill the cache


@pytest.fixture(params=["memory", "disk"])
def proxy(request, lab, link):
    if request.param == "memory":
        conf = cache(block_memory=CACHE_SIZE)
    else:
        conf = cache(lab.disk(), disk_size=CACHE_SIZE, block_memory="4M")
    proxy = lab.proxy(export("/data", link), conf)
    wait_loaded(proxy)
    return proxy


def test_a_cache_of_half_the_dataset_gives_half_the_hits(nas, meter, proxy, nfs):
    dataset = Dataset(nas, "sets/a", 2 * FILES, FILE_SIZE)
    for _ in range(2):
        dataset.read(nfs)
    written = disk_total(proxy, "written_bytes")
    assert min(dataset.hit_rate(nfs, meter) for _ in range(3)) >= 0.45
    assert disk_total(proxy, "written_bytes") - written < 0.05 * 3 * dataset.bytes
    counted = stats(proxy)
    assert counted["memory_bytes"] <= counted["memory_limit"] <= CACHE_SIZE
    assert counted["disk_bytes"] <= CACHE_SIZE


@pytest.mark.parametrize("epochs", [1, 2])
def test_a_scan_and_a_checkpoint_do_not_flush_a_dataset(nas, meter, nfs, rng, epochs):
    dataset, scan = Dataset(nas, "sets/a", FILES * 3 // 4, FILE_SIZE), Dataset(
        nas, "old/b", 32, MIB
    )
    for _ in range(epochs):
        dataset.read(nfs)
    scan.read(nfs)
    checkpoint, block = nfs.create("checkpoint"), rng.randbytes(MIB)
    for offset in range(0, CACHE_SIZE, MIB):
        nfs.write(checkpoint, offset, block)
    right = nfs.read(checkpoint) == block * (CACHE_SIZE // MIB)
    assert right
    assert dataset.hit_rate(nfs, meter) >= 0.95


def test_a_new_dataset_takes_the_place_of_the_old(nas, meter, nfs):
    old, new = (Dataset(nas, f"sets/{name}", 2 * FILES, FILE_SIZE) for name in ("old", "new"))
    began = time.monotonic()
    for _ in range(2):
        old.read(nfs)
    # Eviction measures idle time in seconds, so keep the new job's epochs as long as the old's.
    epoch, rates = (time.monotonic() - began) / 2, []
    for _ in range(5):
        began = time.monotonic()
        rates.append(new.hit_rate(nfs, meter))
        sleep_past(max(0, began + epoch - time.monotonic()))
    assert rates[-1] >= 0.45, rates


def test_two_jobs_at_different_speeds_both_keep_a_share(nas, meter, nfs):
    fast, slow = (Dataset(nas, f"sets/{name}", FILES, FILE_SIZE) for name in ("fast", "slow"))
    fast.read(nfs)
    for _ in range(3):
        names, missed = slow.shuffled(), {fast: 0, slow: 0}
        for part in range(4):
            for job, files in (fast, None), (slow, names[part::4]):
                meter.take()
                job.read(nfs, files)
                missed[job] += meter.take()
    rates = 1 - missed[fast] / (4 * fast.bytes), 1 - missed[slow] / slow.bytes
    assert min(rates) >= 0.2, rates


@pytest.mark.parametrize("tier", ["memory", "disk"])
def test_a_quota_bounds_its_rule_and_no_other(lab, nas, link, meter, tier):
    capped, free = Dataset(nas, "capped", 128), Dataset(nas, "free", 128)
    quota = rule("/data/capped", quota="4M", tier=tier)
    proxy = lab.proxy(export("/data", link), quota, cache(lab.disk()))
    wait_loaded(proxy)
    nfs = proxy.mount()
    free.read(nfs)
    assert stats(proxy)["not_admitted_bytes"] == 0
    capped.read(nfs)
    assert 4 * MIB <= stats(proxy)["not_admitted_bytes"] <= 5 * MIB
    sleep_past(TRANSIENT_BUFFER_TTL + 0.5)
    assert 0.4 <= capped.hit_rate(nfs, meter) <= 0.5
    assert free.hit_rate(nfs, meter) == 1
