"""When a file may be cached depends on the NAS's clock, however far that is from this host's."""

import os

import pytest

from harness import protocol as p
from harness.blocks import MIB, Dataset, Meter
from harness.caching import nas_calls, wait_until_cacheable
from harness.conf import export, rule
from harness.nas_quirks import Clock, stop_ctimes
from harness.wait import sleep_past

HOUR = 3600
OFFSETS = pytest.mark.parametrize("ahead", [-HOUR, 0, HOUR], ids=["behind", "right", "ahead"])


def second_write_is_seen(nas, nfs, clock, pause=0.0):
    """Writes a file twice within one tick, with a read between."""
    clock.wait_for_new_tick()
    path = nas.put("/data/busy/file", b"first")
    file = nfs.find("busy/file")
    nfs.read(file)
    sleep_past(pause)
    nfs.read(file)
    with path.open("r+b") as other_host:
        other_host.write(b"again")
    return nfs.read(file) == b"again"


@OFFSETS
def test_a_second_write_within_one_tick_is_seen(lab, nas, link, ahead):
    clock = Clock(link, ahead, tick=1)
    assert second_write_is_seen(nas, lab.proxy(export("/data", link)).mount(), clock)


def test_a_long_tick_is_taken_from_fsinfo(lab, nas, link):
    """No client sends FSINFO here, as after a restart of the daemon under a live mount."""
    clock = Clock(link, tick=3)
    assert second_write_is_seen(nas, lab.proxy(export("/data", link)).mount(), clock, pause=2.2)


@pytest.mark.parametrize("seen_before", [False, True])
def test_a_single_ctime_from_the_future_makes_nothing_cacheable(lab, nas, link, seen_before):
    nas.put("/data/busy/other")
    clock = Clock(link, tick=1)
    nfs = lab.proxy(export("/data", link)).mount()
    if seen_before:
        nas.put("/data/stray/deep/file")
        nfs.find("stray/deep/file")
    clock.step(HOUR)
    nas.put("/data/stray/deep/file")
    clock.step(-HOUR)
    nfs.find("stray/deep/file")
    nfs.ok(p.FSINFO, handle=nfs.root)
    assert second_write_is_seen(nas, nfs, clock)


def test_an_mtime_that_moves_without_the_ctime_restarts_the_wait(lab, nas, link):
    nas.put("/data/busy/file", b"zeros")
    clock = Clock(link, tick=1)
    stop_ctimes(link)
    nfs = lab.proxy(export("/data", link)).mount()
    wait_until_cacheable(nfs, nfs.find("busy/file"))
    assert second_write_is_seen(nas, nfs, clock)


def test_a_clock_that_steps_back_makes_nothing_cacheable(lab, nas, link):
    clock, dataset = Clock(link, tick=1), Dataset(nas, "busy", 8)
    nfs = lab.proxy(export("/data", link)).mount()
    dataset.read(nfs)
    nfs.create("ours")
    clock.step(-600)
    assert second_write_is_seen(nas, nfs, clock)
    dataset.read(nfs)
    assert second_write_is_seen(nas, nfs, clock)


@OFFSETS
def test_a_dataset_that_was_just_copied_is_fetched_once(lab, nas, link, ahead):
    Clock(link, ahead)
    dataset, meter = Dataset(nas, "sets/a", 40), Meter(link)
    sleep_past(1.2)
    nfs = lab.proxy(export("/data", link)).mount()
    for _ in range(3):
        dataset.read(nfs)
    assert meter.total == dataset.bytes


@OFFSETS
def test_without_atimes_and_fractions_a_later_ctime_is_the_proof(lab, nas, link, ahead):
    clock = Clock(link, ahead, tick=1)
    dataset, meter = Dataset(nas, "sets/a", 40), Meter(link)
    clock.step(5)
    Dataset(nas, "later", 3)
    nfs = lab.proxy(export("/data", link)).mount()
    nfs.ok(p.FSINFO, handle=nfs.root)
    nfs.names(nfs.find("later"))
    for _ in range(3):
        dataset.read(nfs)
    assert meter.total == dataset.bytes


@pytest.mark.parametrize("tick", [0, 1])
def test_with_no_evidence_only_what_is_read_within_the_margin_is_fetched_again(
    lab, nas, link, tick
):
    Clock(link, tick=tick, atimes=False)
    dataset, meter = Dataset(nas, "sets/a", 40), Meter(link)
    nfs = lab.proxy(export("/data", link)).mount()
    dataset.read(nfs, list(dataset.files)[-4:])
    sleep_past(1.2 + tick * 2)  # a tick may have begun among the files
    for _ in range(3):
        dataset.read(nfs)
    assert meter.total <= dataset.bytes * 1.1


def test_a_checkpoint_that_we_wrote_is_fetched_once(link, nfs, rng):
    content, meter, file = rng.randbytes(6 * MIB), Meter(link), nfs.create("checkpoint")
    for offset in range(0, len(content), MIB):
        nfs.write(file, offset, content[offset:][:MIB], p.FILE_SYNC)
    sleep_past(1.1)
    assert all(nfs.read(file) == content for _ in range(3))
    assert meter.total == len(content)


@OFFSETS
def test_a_ttl_trusts_a_file_for_its_age_on_the_nas(lab, nas, link, ahead):
    clock, old = Clock(link, ahead), nas.put("/data/old")
    clock.step(600)
    new = nas.put("/data/new")
    nfs = lab.proxy(export("/data", link), rule("/data", ttl="1d")).mount()
    nfs.attrs(nfs.root)
    nfs.create("ours")
    handles = [nfs.find(name) for name in ("old", "new")]
    wait_until_cacheable(nfs, *handles)
    for path in old, new:
        os.truncate(path, 5)
    assert [nfs.attrs(handle).size for handle in handles] == [0, 5]


@OFFSETS
@pytest.mark.parametrize("cache", ["yes", "no"])
def test_a_new_directory_gets_the_time_of_the_nas(lab, link, ahead, cache):
    def nanoseconds(time):
        return time.seconds * 10**9 + time.nanoseconds

    def make_directory(name):
        parent = nfs.attrs(nfs.root)
        made = nfs.ok(p.MKDIR, dir=nfs.root, name=name, attrs={"mode": 0o755})
        assert made.attrs == nfs.attrs(made.handle)
        atime = nanoseconds(made.attrs.atime)
        assert nanoseconds(parent.ctime) <= atime <= nanoseconds(made.attrs.ctime) + 10**9

    clock = Clock(link, ahead)
    nfs = lab.proxy(export("/data", link, cache=cache)).mount()
    make_directory("first")
    with nas_calls(link) as calls:
        make_directory("second")
    assert "SETATTR" not in calls
    for step in HOUR, -2 * HOUR:
        clock.step(step)
        nfs.create(f"file{step}")
        make_directory(f"after{step}")
