"""`prefetch = yes` fetches the rest of a directory, for as long as clients keep reading from it."""

import os

import pytest

from harness import protocol as p
from harness import rpc
from harness.blocks import KIB, MIB, Dataset, cache, stats
from harness.conf import export, rule
from harness.wait import sleep_past, wait_until

FILE_SIZE = 16 * KIB
USER = rpc.user(1001, 1001, [7])


def start_proxy(lab, link, *sections, **settings):
    prefetch = rule("/data/sets", prefetch="yes")
    return lab.proxy(export("/data", link, link_timeout="30s"), prefetch, *sections, **settings)


def wait_prefetched(proxy, count):
    wait_until(lambda: stats(proxy)["prefetched_bytes"] >= count, f"{count} bytes of prefetch")


@pytest.mark.threaded
def test_the_rest_is_fetched_once_in_the_readers_name(lab, nas, link, meter):
    dataset, _ = Dataset(nas, "sets/a", 80, FILE_SIZE), Dataset(nas, "sets/b", 10, FILE_SIZE)
    os.chown(nas.put("/data/sets/a/private", bytes(FILE_SIZE), 0o600), 1002, 1002)
    proxy = start_proxy(lab, link, threads=2)
    nfs = proxy.mount().acting_as(USER)
    dataset.read(nfs, dataset.shuffled()[:24], at_once=1)
    wait_until(lambda: stats(proxy)["files"] == 80, "the rest of the directory")
    assert stats(proxy)["prefetched_bytes"] >= 56 * FILE_SIZE
    dataset.read(nfs)
    assert meter.total == dataset.bytes
    assert all(call.credential.user == USER.user for call in link.seen(p.READ))


@pytest.mark.parametrize("why", ["it is off", "too few files", "only their headers"])
def test_nothing_is_prefetched(lab, nas, link, meter, why):
    directory = "plain/a" if why == "it is off" else "sets/a"
    names = Dataset(nas, directory, 40, 256 * KIB).shuffled()[: 7 if why == "too few files" else 20]
    count = 4096 if why == "only their headers" else 256 * KIB
    proxy = start_proxy(lab, link)
    nfs = proxy.mount().inside(directory)
    for name in names:
        nfs.ok(p.READ, handle=nfs.find(name), count=count)
    sleep_past(0.5)
    assert link.count(p.READ) == len(names)
    assert stats(proxy)["prefetched_bytes"] == 0


def test_prefetch_stays_a_bounded_distance_ahead_of_the_readers(lab, nas, link, meter):
    dataset = Dataset(nas, "sets/a", 400, FILE_SIZE)
    proxy = start_proxy(lab, link)
    nfs, names = proxy.mount(), dataset.shuffled()
    for read in 10, 20:
        dataset.read(nfs, names[read - 10 : read], at_once=1)
        wait_prefetched(proxy, 5 * read * FILE_SIZE)
        sleep_past(0.5)
        assert stats(proxy)["prefetched_bytes"] <= 8 * read * FILE_SIZE
        assert meter.total <= 9 * read * FILE_SIZE


@pytest.mark.slow
def test_prefetch_ends_when_the_readers_have_stopped(lab, nas, link, meter):
    dataset, direct = Dataset(nas, "sets/a", 600, FILE_SIZE), lab.direct().inside("sets/a")
    names = list(dataset.files)[:8]
    theirs = {direct.find(name) for name in names}
    hold = link.replies.hold(
        lambda call: call.procedure == p.READ and call.args.handle not in theirs
    )
    proxy = start_proxy(lab, link)
    dataset.read(proxy.mount(), names * 10, at_once=1)
    hold.wait()
    sleep_past(6)
    begun = link.count(p.READ)
    assert begun < 300, "nothing is left to give up"
    hold.lift()
    sleep_past(0.5)
    assert link.count(p.READ) == begun


def test_prefetch_uses_only_free_cache_space(lab, nas, link, meter):
    cached, prefetched = Dataset(nas, "plain/a", 96), Dataset(nas, "sets/a", 400)
    proxy = start_proxy(lab, link, cache(block_memory="8M"))
    nfs = proxy.mount()
    cached.read(nfs)
    meter.take()
    prefetched.read(nfs, prefetched.shuffled()[:48], at_once=1)
    sleep_past(0.5)
    assert meter.take() < 12 * MIB, "it has gone on fetching what there is no room for"
    meter.take()
    cached.read(nfs)
    assert meter.take() == 0


def test_the_daemon_stops_in_the_middle_of_a_prefetch(lab, nas, link, meter):
    dataset = Dataset(nas, "sets/a", 100, FILE_SIZE)
    proxy = start_proxy(lab, link)
    link.replies.delay(0.05, p.READ)
    dataset.read(proxy.mount(), dataset.shuffled()[:12])
    wait_prefetched(proxy, FILE_SIZE)
    proxy.stop()


def test_a_huge_file_among_small_ones_is_passed_over(lab, nas, link, meter):
    dataset = Dataset(nas, "sets/a", 60, FILE_SIZE)
    for number in range(8):
        os.truncate(nas.put(f"/data/sets/a/archive{number}"), 200 * MIB)
    proxy = start_proxy(lab, link)
    dataset.read(proxy.mount(), dataset.shuffled()[:20], at_once=1)
    wait_until(lambda: stats(proxy)["files"] == 60, "the other small files")
    assert meter.total == dataset.bytes
