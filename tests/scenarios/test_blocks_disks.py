"""The disk tier without faults: restarts, its directory, and the space that it takes."""

import os
import stat
import subprocess

import pytest

from harness import protocol as p
from harness.blocks import (
    KIB,
    MIB,
    Dataset,
    allocated,
    cache,
    restart_and_mount,
    disk_stats,
    segments,
)
from harness.blocks import stats, wait_for_disk, wait_loaded, wait_written
from harness.client import succeeded
from harness.caching import wait_until_cacheable
from harness.conf import export, rule
from harness.wait import wait_until


@pytest.fixture
def dataset(nas):
    return Dataset(nas, "sets/a", 64)


def start_proxy(lab, link, *sections, **settings):
    proxy = lab.proxy(export("/data", link), *sections, **settings)
    wait_loaded(proxy)
    return proxy


@pytest.mark.threaded
@pytest.mark.parametrize("end", ["stop", "kill"])
def test_the_disk_tier_outlasts_the_daemon(lab, link, meter, dataset, end):
    disk = lab.disk()
    proxy = start_proxy(lab, link, cache(disk), threads=2)
    dataset.read(proxy.mount())
    if end == "kill":
        wait_written(proxy, dataset.bytes)
        proxy.kill()
    for _ in range(2):
        assert dataset.hit_rate(restart_and_mount(proxy), meter) == 1
        assert disk_stats(proxy, disk)["read_bytes"] >= dataset.bytes
        assert disk_stats(proxy, disk)["written_bytes"] < dataset.bytes / 20


@pytest.mark.threaded
def test_a_dataset_larger_than_memory_comes_from_disk(lab, nas, link, meter):
    dataset = Dataset(nas, "sets/a", 100, 250_000)
    proxy = start_proxy(lab, link, cache(lab.disk(), block_memory="8M"), threads=2)
    nfs = proxy.mount()
    for _ in range(2):  # what comes faster than a busy disk takes it is left for the next epoch
        dataset.read(nfs)
    assert dataset.hit_rate(nfs, meter) == 1
    assert stats(proxy)["memory_bytes"] <= 8 * MIB


def test_no_second_copy_in_the_page_cache(lab, link, meter, dataset):
    disk = lab.disk()
    proxy = start_proxy(lab, link, cache(disk))
    dataset.read(proxy.mount())
    assert dataset.hit_rate(restart_and_mount(proxy), meter) == 1
    command = ["fincore", "--bytes", "--noheadings", "--output=RES", *segments(disk)]
    assert sum(map(int, subprocess.check_output(command).split())) < dataset.bytes / 20


def test_only_root_can_read_the_directory(lab, link, meter, dataset):
    disk = lab.disk()
    proxy = start_proxy(lab, link, cache(disk))
    dataset.read(proxy.mount())
    wait_written(proxy, dataset.bytes)
    assert stat.S_IMODE((disk / "blocks").stat().st_mode) == 0o700
    assert segments(disk)
    assert {(path.stat().st_uid, path.stat().st_mode & 0o77) for path in disk.rglob("*")} == {
        (0, 0)
    }


def test_a_directory_that_was_open_to_all_does_not_stay_so(lab, link):
    disk = lab.disk()
    (disk / "blocks").mkdir(0o755)
    proxy = start_proxy(lab, link, cache(disk))
    closed = stat.S_IMODE((disk / "blocks").stat().st_mode) == 0o700
    assert closed or disk_stats(proxy, disk)["state"] == "failed"


def test_two_daemons_cannot_share_a_directory(lab, link, meter, dataset):
    disk = lab.disk()
    first = start_proxy(lab, link, cache(disk))
    dataset.read(first.mount())
    second = lab.daemon(export("/data", link), cache(disk))
    refused = second.run("nfsplusd")
    assert refused.returncode != 0 and str(disk) in refused.stderr
    first.stop()
    assert dataset.hit_rate(restart_and_mount(first), meter) == 1
    first.kill()
    second.start()
    wait_for_disk(second, disk, "up")


def test_several_disks_share_the_load(lab, nas, link, meter):
    dataset, disks = Dataset(nas, "sets/a", 96, 256 * KIB), [lab.disk() for _ in range(3)]
    proxy = start_proxy(lab, link, cache(*disks))
    dataset.read(proxy.mount())
    proxy.configure(export("/data", link) + cache(*reversed(disks)))
    assert dataset.hit_rate(restart_and_mount(proxy), meter) == 1
    for disk in disks:
        assert disk_stats(proxy, disk)["read_bytes"] > dataset.bytes / 6
        assert allocated(disk) > dataset.bytes / 6


def test_min_free_is_left_free(lab, nas, link, meter):
    dataset, disk = Dataset(nas, "sets/a", 128, 256 * KIB), lab.disk("32m")
    proxy = start_proxy(lab, link, cache(disk, min_free="50%"))
    dataset.read(proxy.mount())
    assert dataset.hit_rate(restart_and_mount(proxy), meter) > 0.25
    proxy.stop()
    assert os.statvfs(disk).f_bavail * os.statvfs(disk).f_frsize >= 16 * MIB


def test_room_is_given_back_when_others_fill_the_disk(lab, nas, link, meter):
    dataset, disk = Dataset(nas, "sets/a", 48, 256 * KIB), lab.disk("32m")
    proxy = start_proxy(lab, link, cache(disk, min_free="50%"))
    dataset.read(proxy.mount())
    wait_written(proxy, 8 * MIB)
    (disk / "another program's").write_bytes(bytes(12 * MIB))
    wait_until(lambda: allocated(disk) <= 16 * MIB, "the cache to shrink")
    dataset.read(proxy.mount())


def test_a_lower_disk_size_holds_after_a_restart(lab, nas, link, meter):
    dataset, disk = Dataset(nas, "sets/a", 128, 256 * KIB), lab.disk()
    proxy = start_proxy(lab, link, cache(disk))
    dataset.read(proxy.mount())
    proxy.configure(export("/data", link) + cache(disk, disk_size="16M"))
    nfs = restart_and_mount(proxy)
    wait_until(lambda: allocated(disk) <= 16 * MIB, "the cache to shrink")
    dataset.read(nfs)


@pytest.mark.slow
def test_small_files_are_packed_and_all_keeps_within_disk_size(lab, nas, link, meter):
    tiny, disk = Dataset(nas, "sets/crumbs", 10_000, 100), lab.disk()
    shards = Dataset(nas, "sets/shards", 100, MIB)
    proxy = start_proxy(lab, link, cache(disk, disk_size="16M", block_memory="16M"))
    nfs = proxy.mount()
    entries = nfs.entries(nfs.find("sets/crumbs"))
    names = list(tiny.files)
    for first in range(0, len(names), 100):
        batch = names[first : first + 100]
        reads = [nfs.start(p.READ, handle=entries[name].handle, count=100) for name in batch]
        assert [succeeded(read).data for read in reads] == [tiny.files[name] for name in batch]
    wait_written(proxy, tiny.bytes)
    assert stats(proxy)["files"] == 10_000
    assert len(list(disk.rglob("*"))) < 100
    assert allocated(disk) < 10_000 * 1024
    for name in shards.files:
        shards.read(nfs, [name])
        assert allocated(disk) <= 16 * MIB
    assert stats(proxy)["memory_bytes"] <= 16 * MIB
    proxy.stop()
    assert 8 * MIB < allocated(disk) <= 16 * MIB


def test_rewritten_files_do_not_use_up_the_disk(lab, nas, link, meter, rng):
    disk = lab.disk()
    proxy = start_proxy(lab, link, cache(disk, disk_size="16M"))
    kept, nfs = Dataset(nas, "sets/kept", 40), proxy.mount()
    file = nfs.create("checkpoint")
    for name in kept.files:
        content = rng.randbytes(MIB)
        nfs.write(file, 0, content)
        right = nfs.read(file) == content
        assert right and allocated(disk) <= 16 * MIB
        kept.read(nfs, [name])
    wait_until_cacheable(nfs, file)  # also for `kept`, which our writes have shown to be new
    kept.read(nfs)
    assert kept.hit_rate(restart_and_mount(proxy), meter) == 1


@pytest.mark.threaded
def test_calls_are_served_while_the_index_loads(lab, link, meter, dataset, faulty_disk):
    proxy = start_proxy(lab, link, cache(faulty_disk), threads=2)
    dataset.read(proxy.mount())
    proxy.stop()
    faulty_disk.stall(".index")
    proxy.start()
    wait_until(lambda: faulty_disk.faulted_requests, "the daemon to read an index")
    nfs, names = proxy.mount(), list(dataset.files)
    dataset.read(nfs, names[:8])
    assert disk_stats(proxy, faulty_disk)["state"] in ("loading", "stalled")
    faulty_disk.repair()
    wait_for_disk(proxy, faulty_disk, "up")
    assert dataset.hit_rate(nfs, meter) == 1


def test_a_rule_chooses_the_tier(lab, nas, link, meter):
    hot, cold = Dataset(nas, "hot", 32), Dataset(nas, "cold", 64)
    rules = rule("/data/hot", tier="memory"), rule("/data/cold", tier="disk")
    proxy = start_proxy(lab, link, *rules, cache(lab.disk()))
    nfs = proxy.mount()
    for dataset in hot, cold:
        assert [dataset.hit_rate(nfs, meter) for _ in range(2)] == [0, 1]
    wait_until(lambda: stats(proxy)["memory_bytes"] < hot.bytes + MIB, "memory to be given back")
    nfs = restart_and_mount(proxy)
    assert (hot.hit_rate(nfs, meter), cold.hit_rate(nfs, meter)) == (0, 1)
