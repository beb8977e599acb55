"""By default, a file that this host has written is read back from the NAS into the cache."""

import pytest

from harness import protocol as p
from harness.blocks import MIB, Dataset, Meter, cache, restart_and_mount, stats
from harness.blocks import wait_loaded, wait_written
from harness.client import succeeded
from harness.conf import export, rule
from harness.wait import sleep_past, wait_until
from harness.written import Written


def wait_kept(proxy, size):
    wait_until(lambda: stats(proxy)["kept_written_bytes"] >= size, "the file to be read back")


def test_a_checkpoint_is_cached_with_what_another_host_wrote_amid_our_writes(lab, link, nas):
    meter = Meter(link)
    proxy = lab.proxy(export("/data", link), cache(lab.disk()))
    wait_loaded(proxy)
    file = Written(proxy.mount(), nas).append(2 * MIB)
    link.calls.touch(lambda message: file.overwrite_on_nas(), p.WRITE)
    file.append(MIB + 5).commit().rename()
    wait_kept(proxy, file.size)
    assert meter.take() == file.size
    assert file.fetched(meter) == 0
    wait_written(proxy, file.size)
    file.nfs = restart_and_mount(proxy)
    assert file.fetched(meter) == 0
    file.overwrite_on_nas()
    file.check()


def test_only_a_large_file_that_we_wrote_most_of_is_fetched(lab, link, nas, meter):
    nas.path("/data/off").mkdir()
    proxy = lab.proxy(export("/data", link), rule("/data/off", cache="no"))
    nfs = proxy.mount()
    Written(nfs, nas, "small").append(MIB - 1)
    Written(nfs, nas, directory="off").append(MIB)
    succeeded(Written(nfs, nas, "shared").start_write(3 * MIB, MIB))
    atime = {"how": p.CLIENT_TIME, "time": {"seconds": 1234567, "nanoseconds": 0}}
    nfs.ok(p.SETATTR, handle=Written(nfs, nas, "copy").append(MIB).handle, attrs={"atime": atime})
    Written(nfs, nas, "last").append(MIB + 1)
    wait_kept(proxy, MIB + 1)
    sleep_past(0.2)
    assert meter.take() == MIB + 1


@pytest.mark.parametrize("limit", ["memory", "quota"])
def test_it_takes_only_free_room_and_gives_way(lab, link, nas, meter, limit):
    first, second = (Dataset(nas, f"sets/{name}", 5, MIB) for name in ("first", "second"))
    section = cache(block_memory="13M") if limit == "memory" else rule("/data/sets", quota="12M")
    proxy = lab.proxy(export("/data", link), section, threads=1)
    nfs = proxy.mount()
    first.read(nfs)
    *_, newest = [Written(nfs, nas, str(n), "sets").append(4 * MIB).commit() for n in range(3)]
    wait_kept(proxy, 12 * MIB)
    meter.take()
    assert nfs.ok(p.READ, handle=newest.handle, offset=3 * MIB, count=MIB).count == MIB
    assert meter.take() == 0
    assert first.hit_rate(nfs, meter) == 1
    second.read(nfs)
    assert first.hit_rate(nfs, meter) == second.hit_rate(nfs, meter) == 1


def test_a_written_file_that_is_then_pinned_stays(lab, link, nas):
    proxy = lab.proxy(export("/data", link), cache(block_memory="9M"))
    nfs = proxy.mount()
    shard = Written(nfs, nas, "shard").append(3 * MIB).commit()
    wait_kept(proxy, shard.size)
    proxy.nfsplus("warm", "--pin", "/data/shard")
    checkpoint = Written(nfs, nas, "checkpoint").append(8 * MIB).commit()
    wait_kept(proxy, shard.size + checkpoint.size)
    shard.check()
    assert stats(proxy)["miss_bytes"] == 0


def test_the_fetch_of_a_file_that_does_not_fit_ends_early(lab, link, nas, meter):
    proxy = lab.proxy(export("/data", link), cache(block_memory="4M"))
    file = Written(proxy.mount(), nas).append(44 * MIB).commit()
    wait_kept(proxy, 17 * MIB)
    sleep_past(0.7)
    assert meter.take() <= 34 * MIB
    file.check()
