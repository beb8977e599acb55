"""A damaged, full, read-only, failing or stalled cache disk costs time, and nothing else."""

import errno
import os
import random
import shutil

import pytest

from harness.blocks import KIB, MIB, Dataset, cache, restart_and_mount, disk_stats, segments, stats
from harness.blocks import wait_for_disk, wait_loaded, wait_written
from harness.conf import export, rule
from harness.namespaces import run
from harness.wait import wait_until


@pytest.fixture
def dataset(nas):
    return Dataset(nas, "sets/a", 32)


def start_proxy(lab, link, *disks, **settings):
    """Starts a daemon that keeps no data in memory, so that every hit needs a disk."""
    only_disk = rule("/data/sets", tier="disk")
    proxy = lab.proxy(export("/data", link), only_disk, cache(*disks), **settings)
    wait_loaded(proxy)
    return proxy


def start_with_full_cache(lab, link, dataset, *disks, **settings):
    proxy = start_proxy(lab, link, *disks, **settings)
    dataset.read(proxy.mount())
    return proxy, restart_and_mount(proxy)


def read_until(proxy, dataset, disk, state):
    nfs = proxy.mount()

    def reached():
        dataset.read(nfs)
        return disk_stats(proxy, disk)["state"] == state

    wait_until(reached, f"{disk} to be {state}")


def wait_for_hits(dataset, nfs, meter):
    wait_until(lambda: dataset.hit_rate(nfs, meter) == 1, "an epoch of hits")


def edit(path, change):
    content = bytearray(path.read_bytes())
    change(content)
    with path.open("r+b") as file:
        file.write(content)
        os.fsync(file.fileno())


def flip_bits(path):
    def change(content):
        for offset in range(len(content) // 7, len(content), len(content) // 3):
            content[offset] ^= 0x10

    edit(path, change)


def cut_short(path):
    os.truncate(path, path.stat().st_size // 3 + 1)


def lose_pages(path):
    """Simulates a power failure after the file's size reached the disk, but not its data."""
    size = path.stat().st_size
    cut_short(path)
    os.truncate(path, size)


def scramble(path):
    path.write_bytes(random.Random(1).randbytes(path.stat().st_size))


def swap_halves(path):
    """Leaves valid data at the wrong offsets."""
    content = path.read_bytes()
    middle = len(content) // 8192 * 4096
    path.write_bytes(content[middle:] + content[:middle])


DAMAGE = [flip_bits, cut_short, lose_pages, scramble, os.unlink]


@pytest.mark.parametrize(
    "suffix, damage",
    [(".data", damage) for damage in [*DAMAGE, swap_halves]] + [(".index", d) for d in DAMAGE],
)
def test_damage_while_the_daemon_is_away_is_a_miss(lab, link, meter, dataset, suffix, damage):
    disk = lab.disk()
    proxy = start_proxy(lab, link, disk)
    dataset.read(proxy.mount())
    proxy.stop()
    for path in segments(disk, suffix):
        damage(path)
    nfs = restart_and_mount(proxy)
    assert dataset.hit_rate(nfs, meter) < 1
    wait_for_hits(dataset, nfs, meter)
    dataset.read(restart_and_mount(proxy))


@pytest.mark.parametrize("damage", [flip_bits, cut_short])
def test_damage_under_a_running_daemon_is_a_miss(lab, link, meter, dataset, damage):
    disk = lab.disk()
    proxy, nfs = start_with_full_cache(lab, link, dataset, disk)
    for path in segments(disk):
        damage(path)
    assert dataset.hit_rate(nfs, meter) < 1
    assert disk_stats(proxy, disk)["errors"] > 0
    wait_for_hits(dataset, nfs, meter)


def test_the_directory_is_removed_under_a_running_daemon(lab, nas, link, meter, dataset):
    disk = lab.disk()
    proxy, nfs = start_with_full_cache(lab, link, dataset, disk)
    shutil.rmtree(disk / "blocks")
    dataset.read(nfs)
    wait_for_hits(Dataset(nas, "sets/b", 32), nfs, meter)
    dataset.read(restart_and_mount(proxy))


@pytest.mark.threaded
def test_a_kill_in_the_middle_of_a_fill(lab, link, meter, dataset, faulty_disk):
    proxy = start_proxy(lab, link, faulty_disk, threads=2)
    nfs, names = proxy.mount(), list(dataset.files)
    dataset.read(nfs, names[:16])
    wait_written(proxy, dataset.bytes // 2)
    faulty_disk.stall(".data")
    dataset.read(nfs, names[16:])
    wait_until(lambda: faulty_disk.faulted_requests, "a write to stall")
    proxy.kill()
    faulty_disk.repair()
    assert dataset.hit_rate(restart_and_mount(proxy), meter) == 0.5


def test_a_directory_of_a_later_format_is_left_alone(lab, link, meter, dataset):
    disk = lab.disk()
    proxy, _ = start_with_full_cache(lab, link, dataset, disk)
    proxy.stop()
    (disk / "blocks/format").write_text("NFS+ block cache, format 2\n")
    before = {path: path.read_bytes() for path in disk.glob("blocks/*")}
    assert dataset.hit_rate(restart_and_mount(proxy), meter) == 0
    assert disk_stats(proxy, disk)["state"] == "failed"
    assert "format" in disk_stats(proxy, disk)["reason"]
    proxy.stop()
    untouched = before == {path: path.read_bytes() for path in disk.glob("blocks/*")}
    assert untouched


def test_a_full_disk(lab, link, meter, dataset):
    disk = lab.disk("16m")
    proxy = start_proxy(lab, link, disk)
    with pytest.raises(OSError, match="No space"):
        (disk / "hog").write_bytes(bytes(16 * MIB))
    read_until(proxy, dataset, disk, "full")
    assert disk_stats(proxy, disk)["reason"]
    (disk / "hog").unlink()
    read_until(proxy, dataset, disk, "up")
    wait_for_hits(dataset, proxy.mount(), meter)


def test_a_disk_that_is_read_only_at_the_start(lab, nas, link, meter, dataset):
    disk, more = lab.disk("16m"), Dataset(nas, "sets/b", 8)
    proxy, _ = start_with_full_cache(lab, link, dataset, disk)
    proxy.stop()
    run("mount", "-n", "-o", "remount,ro", str(disk))
    dataset.read(restart_and_mount(proxy))
    read_until(proxy, more, disk, "read-only")
    assert "read-only" in disk_stats(proxy, disk)["reason"].lower()
    run("mount", "-n", "-o", "remount,rw", str(disk))
    read_until(proxy, more, disk, "up")
    wait_for_hits(more, proxy.mount(), meter)


def test_a_disk_that_takes_direct_io_only_in_pages_of_64_kib(
    lab, link, meter, dataset, faulty_disk
):
    faulty_disk.direct_alignment = 64 * KIB
    proxy, nfs = start_with_full_cache(lab, link, dataset, faulty_disk)
    assert disk_stats(proxy, faulty_disk)["state"] == "up"
    assert dataset.hit_rate(nfs, meter) == 1


@pytest.mark.parametrize(
    "error, state", [(errno.ENOSPC, "full"), (errno.EROFS, "read-only"), (errno.EIO, "failed")]
)
def test_writes_begin_to_fail(lab, nas, link, meter, dataset, faulty_disk, error, state):
    proxy, nfs = start_with_full_cache(lab, link, dataset, faulty_disk)
    more = Dataset(nas, "sets/b", 8)
    faulty_disk.fail(error, reads=False)
    read_until(proxy, more, faulty_disk, state)
    assert os.strerror(error).lower() in disk_stats(proxy, faulty_disk)["reason"].lower()
    assert state in proxy.run("nfsplus-status").stdout
    proxy.wait_for_log(str(faulty_disk))
    dataset.read(nfs)
    faulty_disk.repair()
    read_until(proxy, more, faulty_disk, "up")
    wait_for_hits(more, nfs, meter)


@pytest.mark.threaded
def test_a_failing_disk_leaves_the_others_at_work(lab, nas, link, meter, faulty_disk):
    dataset, healthy = Dataset(nas, "sets/a", 48, 256 * KIB), lab.disk()
    more = Dataset(nas, "sets/b", 16)
    proxy, nfs = start_with_full_cache(lab, link, dataset, faulty_disk, healthy, threads=2)
    faulty_disk.fail(errno.EIO)
    assert 0.2 < dataset.hit_rate(nfs, meter) < 0.8
    read_until(proxy, dataset, faulty_disk, "failed")
    assert disk_stats(proxy, faulty_disk)["errors"] > 0
    assert disk_stats(proxy, healthy)["state"] == "up"
    assert dataset.hit_rate(nfs, meter) > 0.2
    assert [more.hit_rate(nfs, meter) for _ in range(2)] == [0, 1]
    faulty_disk.repair()
    wait_for_disk(proxy, faulty_disk, "up")
    wait_for_hits(dataset, nfs, meter)


def test_a_directory_that_cannot_be_made_is_tried_again(lab, link, meter, dataset):
    obstacle = lab.disk() / "nvme"
    obstacle.touch()
    proxy = start_proxy(lab, link, obstacle)
    dataset.read(proxy.mount())
    wait_for_disk(proxy, obstacle, "failed")
    assert disk_stats(proxy, obstacle)["reason"]
    obstacle.unlink()
    obstacle.mkdir()
    wait_for_disk(proxy, obstacle, "up")
    wait_for_hits(dataset, proxy.mount(), meter)


@pytest.mark.threaded
def test_reads_stall(lab, link, meter, dataset, faulty_disk):
    proxy, nfs = start_with_full_cache(lab, link, dataset, faulty_disk, threads=2)
    faulty_disk.stall()
    assert dataset.hit_rate(nfs, meter) == 0
    assert disk_stats(proxy, faulty_disk)["state"] == "stalled"
    assert disk_stats(proxy, faulty_disk)["reason"]
    assert (
        faulty_disk.faulted_requests < len(dataset.files) / 2
    ), "each read has waited for the disk"
    nfs.write(nfs.find("sets/a/00000"), 0, b"new")
    dataset.files["00000"] = b"new" + dataset.files["00000"][3:]
    dataset.read(nfs)
    faulty_disk.repair()
    read_until(proxy, dataset, faulty_disk, "up")
    wait_for_hits(dataset, nfs, meter)


@pytest.mark.threaded
def test_writes_stall_and_memory_stays_bounded(lab, nas, link, meter, faulty_disk):
    dataset = Dataset(nas, "sets/a", 96, 256 * KIB)
    proxy = lab.proxy(export("/data", link), cache(faulty_disk, block_memory="8M"), threads=2)
    wait_loaded(proxy)
    faulty_disk.stall()
    dataset.read(proxy.mount())
    assert stats(proxy)["memory_bytes"] <= 8 * MIB
    wait_for_disk(proxy, faulty_disk, "stalled")
    faulty_disk.repair()
    wait_for_hits(dataset, proxy.mount(), meter)


@pytest.mark.slow
@pytest.mark.parametrize("stalled", ["a read", "a write", "the loading"])
def test_the_daemon_stops_while_its_disk_stalls(lab, nas, link, meter, faulty_disk, stalled):
    dataset, more = Dataset(nas, "sets/a", 8), Dataset(nas, "sets/b", 8)
    proxy, nfs = start_with_full_cache(lab, link, dataset, faulty_disk)
    if stalled == "the loading":
        proxy.stop()
        faulty_disk.stall(".index")
        proxy.start()
    else:
        faulty_disk.stall()
        (dataset if stalled == "a read" else more).read(nfs)
    wait_until(lambda: faulty_disk.faulted_requests, f"{stalled} to stall")
    proxy.stop()
    faulty_disk.repair()
    dataset.read(restart_and_mount(proxy))
