"""Warm-ups and pins when the dataset, the disks or the limits change under them."""

import os

from harness.blocks import MIB, Dataset, cache, restart_and_mount, stats, wait_for_disk
from harness.commands import command_ok
from harness.conf import export, rule
from harness.wait import wait_until

A, B = "localhost:/data/sets/a", "localhost:/data/sets/b"


def cached_share(proxy, path):
    return command_ok(proxy, "warm", "--check", path)["cached_share"]


def test_a_replaced_dataset_takes_the_room_of_the_old_one(lab, nas, link, meter):
    names = Dataset(nas, "sets/a", 10, MIB).files
    proxy = lab.proxy(export("/data", link), cache(lab.disk(), disk_size="16M", block_memory="4M"))
    command_ok(proxy, "warm", "--pin=x", A)
    for name in names:
        new = nas.put("/data/sets/a/new", bytes(MIB))
        os.rename(new, new.with_name(name))
    command_ok(proxy, "refresh", A)
    command_ok(proxy, "warm", "--pin=x", A)
    assert cached_share(proxy, A) == 1
    assert command_ok(proxy, "datasets")["datasets"][0]["cached_bytes"] == 10 * MIB


def test_a_warm_up_does_not_count_on_a_stalled_disk(lab, nas, link, meter, faulty_disk):
    dataset = Dataset(nas, "sets/a", 32)
    on_disk = rule("/data/sets", tier="disk")
    proxy = lab.proxy(export("/data", link), on_disk, cache(faulty_disk, lab.disk()))
    command_ok(proxy, "warm", A)
    faulty_disk.stall()
    dataset.read(proxy.mount())
    wait_for_disk(proxy, faulty_disk, "stalled")
    assert cached_share(proxy, A) < 1
    command_ok(proxy, "warm", A)
    assert cached_share(proxy, A) == 1
    faulty_disk.repair()


def test_a_full_disk_gives_pinned_data_up_last(lab, nas, link, meter):
    Dataset(nas, "sets/a", 4, MIB), Dataset(nas, "sets/b", 12, MIB)
    disk = lab.disk("32m")
    proxy = lab.proxy(export("/data", link), cache(disk, min_free="6M"))
    command_ok(proxy, "warm", "--pin=x", A)
    command_ok(proxy, "warm", B)
    proxy.stop()
    space = os.statvfs(disk)
    (disk / "other").write_bytes(bytes(space.f_bavail * space.f_frsize))
    restart_and_mount(proxy)
    wait_until(lambda: stats(proxy)["disk_bytes"] < 11 * MIB, "min_free to be free")
    assert cached_share(proxy, A) == 1


def test_a_lower_disk_size_keeps_what_is_pinned(lab, nas, link, meter):
    Dataset(nas, "sets/a", 4, MIB), Dataset(nas, "sets/b", 12, MIB)
    disk = lab.disk()
    proxy = lab.proxy(export("/data", link), cache(disk, disk_size="32M"))
    command_ok(proxy, "warm", B)
    command_ok(proxy, "warm", "--pin=x", A)
    proxy.configure(export("/data", link) + cache(disk, disk_size="8M"))
    restart_and_mount(proxy)
    wait_until(lambda: stats(proxy)["disk_bytes"] <= 8 * MIB, "the cache to shrink")
    assert cached_share(proxy, A) == 1
    assert "pinned data" not in proxy.log

    proxy.configure(export("/data", link) + cache(disk, disk_size="4M"))
    command_ok(proxy, "reload")
    proxy.wait_for_log("given up .* with pinned data, to keep to disk_size")


def test_status_says_when_pinned_memory_leaves_the_index_no_room(lab, nas, link, meter):
    Dataset(nas, "sets/a", 15, 64000)
    others = Dataset(nas, "sets/b", 500, 100)
    in_memory = rule("/data/sets/a", tier="memory")
    proxy = lab.proxy(export("/data", link), in_memory, cache(lab.disk(), block_memory="1M"))
    command_ok(proxy, "warm", "--pin=x", A)
    others.read(proxy.mount(), at_once=16)
    assert any("block_memory" in warning for warning in proxy.status()["warnings"])
    assert cached_share(proxy, A) == 1
