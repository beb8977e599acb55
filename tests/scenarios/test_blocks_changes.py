"""No stale data is served after a change, whoever makes it and in whatever order replies come."""

import pytest

from harness import protocol as p
from harness.blocks import KIB, MIB, Meter, cache, restart_and_mount, wait_loaded, wait_written
from harness.caching import FOREVER, nas_calls, wait_for_clock_tick, wait_until_cacheable
from harness.client import succeeded
from harness.conf import export, rule
from harness.nas_quirks import age_files, stop_clock
from harness.wait import sleep_past

SIZE = MIB + 5000


def overwrite(nfs, file):
    nfs.write(file, MIB - 2, b"across two blocks")


def append(nfs, file):
    nfs.write(file, SIZE + 100, b"after a hole")


def truncate(nfs, file):
    """Truncates and extends to the old size, so that only the times show the change."""
    for size in 100, SIZE:
        nfs.ok(p.SETATTR, handle=file, attrs={"size": size})


def create_over(nfs, file):
    how = {"mode": p.UNCHECKED, "attrs": {"size": 0}}
    nfs.ok(p.CREATE, dir=nfs.find("sets"), name="file", how=how)
    nfs.ok(p.SETATTR, handle=file, attrs={"size": SIZE})


def rename_over(nfs, file):
    nfs.write(nfs.create("part"), 0, b"another file")
    nfs.ok(p.RENAME, dir=nfs.root, name="part", to_dir=nfs.find("sets"), to_name="file")


def remove_and_create(nfs, file):
    directory = nfs.inside("sets")
    directory.ok(p.REMOVE, dir=directory.root, name="file")
    directory.ok(p.SETATTR, handle=directory.create("file"), attrs={"size": SIZE})


CHANGES = [overwrite, append, truncate, create_over, rename_over, remove_and_create]


@pytest.fixture
def path(nas, rng):
    path = nas.put("/data/sets/file", rng.randbytes(SIZE))
    wait_for_clock_tick(path)
    return path


def set_up_nas_times(link, times):
    if times == "frozen":
        stop_clock(link)
    age_files(link)
    return Meter(link)


def is_current(nfs, path):
    return nfs.read(nfs.find("sets/file")) == path.read_bytes()


@pytest.mark.parametrize(
    "times, then", [("frozen", "go on"), ("frozen", "restart"), ("moving", "kill")]
)
@pytest.mark.parametrize("change", CHANGES)
def test_our_own_change_shows_at_once(lab, link, path, change, times, then):
    meter = set_up_nas_times(link, times)
    proxy = lab.proxy(export("/data", link), FOREVER, cache(lab.disk()))
    wait_loaded(proxy)
    nfs = proxy.mount()
    if times == "frozen":
        wait_until_cacheable(nfs, nfs.find("sets/file"))
    assert is_current(nfs, path)
    wait_written(proxy, meter.take())
    assert is_current(nfs, path) and meter.take() == 0
    change(nfs, nfs.find("sets/file"))
    if then == "kill":
        proxy.kill()
    if then != "go on":
        nfs = restart_and_mount(proxy)
    assert is_current(nfs, path)
    assert is_current(nfs, path)


def test_a_write_while_the_index_loads_is_not_forgotten(lab, link, path, faulty_disk):
    set_up_nas_times(link, "frozen")
    proxy = lab.proxy(export("/data", link), FOREVER, cache(faulty_disk))
    nfs = restart_and_mount(proxy)
    wait_until_cacheable(nfs, nfs.find("sets/file"))
    assert is_current(nfs, path)
    wait_written(proxy, SIZE)
    proxy.stop()
    faulty_disk.stall(".index")
    proxy.start()
    nfs = proxy.mount()
    overwrite(nfs, nfs.find("sets/file"))
    faulty_disk.repair()
    wait_loaded(proxy)
    assert is_current(nfs, path)


@pytest.mark.parametrize("change", [rename_over, remove_and_create])
def test_a_file_that_we_removed_is_not_read_from_the_cache(lab, link, path, change):
    set_up_nas_times(link, "frozen")
    nfs = lab.proxy(export("/data", link), FOREVER).mount()
    file = nfs.find("sets/file")
    wait_until_cacheable(nfs, file)
    assert is_current(nfs, path)
    change(nfs, file)
    with nas_calls(link) as calls:
        status = nfs.call(p.READ, handle=file, count=100).status
    # Ganesha answers for a removed file as long as it has it open.
    assert status == p.Status.STALE or "READ" in calls


@pytest.mark.threaded
@pytest.mark.parametrize("times", ["moving", "frozen"])
@pytest.mark.parametrize("change", [overwrite, truncate])
def test_a_late_read_reply_fills_no_cache(lab, path, change, times):
    links = lab.link_group()
    set_up_nas_times(links.links[0], times)
    conf = export("/data", links, routing="round-robin", link_timeout="30s")
    proxy = lab.proxy(conf, FOREVER, threads=2)
    reader, writer = proxy.mount(), proxy.mount()
    file, span = reader.find("sets/file"), slice(MIB - 4096, MIB + 4096)
    hold = links.replies.hold(p.READ)
    early = reader.start(p.READ, handle=file, offset=span.start, count=8192)
    hold.wait()
    change(writer, file)
    late = writer.start(p.READ, handle=file, offset=span.start, count=8192)
    writer.ok(p.FSSTAT, handle=file)
    hold.lift(reverse=True)
    succeeded(early)
    assert succeeded(late).data == path.read_bytes()[span]
    assert reader.ok(p.READ, handle=file, offset=span.start, count=8192).data == late.result().data
    assert is_current(reader, path)


@pytest.mark.parametrize("times", ["moving", "frozen"])
@pytest.mark.parametrize("held", ["calls", "replies"])
def test_what_is_read_during_a_write_is_not_kept(lab, link, path, held, times):
    set_up_nas_times(link, times)
    nfs = lab.proxy(export("/data", link, link_timeout="30s"), FOREVER).mount()
    file = nfs.find("sets/file")
    assert is_current(nfs, path)
    hold = getattr(link, held).hold(p.WRITE)
    write = nfs.start_write(file, 10, b"new")
    hold.wait()
    nfs.read(file)
    hold.lift()
    succeeded(write)
    assert is_current(nfs, path)


@pytest.mark.parametrize("ttl", ["0", "forever"])
def test_a_second_write_within_one_tick_is_seen(lab, nas, link, ttl):
    stop_clock(link)
    path, meter = nas.put("/data/sets/file", b"first"), Meter(link)
    nfs = lab.proxy(export("/data", link), rule("/data/sets", ttl=ttl)).mount()
    assert is_current(nfs, path)
    path.write_bytes(b"again")
    sleep_past(2.1)
    assert is_current(nfs, path)
    meter.take()
    assert is_current(nfs, path) and meter.take() == 0


def test_nothing_is_read_ahead_within_the_tick(lab, nas, link, rng):
    stop_clock(link)
    path = nas.put("/data/sets/file", rng.randbytes(4 * MIB))
    nfs = lab.proxy(export("/data", link), FOREVER).mount()
    file = nfs.find("sets/file")
    for offset in range(0, MIB, 128 * KIB):
        nfs.ok(p.READ, handle=file, offset=offset, count=128 * KIB)
    with path.open("r+b") as other_host:
        other_host.write(rng.randbytes(4 * MIB))
    assert nfs.ok(p.READ, handle=file, offset=MIB, count=64).data == path.read_bytes()[MIB:][:64]
    assert is_current(nfs, path)


@pytest.mark.parametrize("noticed_by", ["an open", "the clock"])
def test_a_short_last_block_grows(link, meter, nfs, path, noticed_by):
    file = nfs.find("sets/file")
    assert is_current(nfs, path)
    with path.open("ab") as other_host:
        other_host.write(b"more")
    if noticed_by == "an open":
        nfs.attrs(file)
    else:
        sleep_past(3)
    result = nfs.ok(p.READ, handle=file, offset=MIB, count=MIB)
    assert result.data == path.read_bytes()[MIB:] and result.eof


@pytest.mark.parametrize("held", ["calls", "replies"])
def test_a_change_between_two_blocks_of_a_fill(lab, nas, link, meter, rng, held):
    path = nas.put("/data/sets/file", rng.randbytes(6 * MIB))
    proxy = lab.proxy(export("/data", link, link_timeout="30s"), cache(lab.disk()))
    nfs = proxy.mount()
    file = nfs.find("sets/file")
    hold = getattr(link, held).hold(lambda c: c.procedure == p.READ and c.args.offset >= 2 * MIB)
    for offset in range(0, 2 * MIB, 128 * KIB):
        nfs.ok(p.READ, handle=file, offset=offset, count=128 * KIB)
    hold.wait()
    wait_for_clock_tick(path)
    with path.open("r+b") as other_host:
        other_host.write(rng.randbytes(6 * MIB))
    nfs.attrs(file)
    hold.lift()
    assert is_current(nfs, path)
    assert is_current(restart_and_mount(proxy), path)


def test_a_change_while_the_daemon_is_away(lab, link, meter, path, rng):
    proxy = lab.proxy(export("/data", link), cache(lab.disk()))
    assert is_current(restart_and_mount(proxy), path)
    proxy.stop()
    path.write_bytes(rng.randbytes(SIZE))
    assert is_current(restart_and_mount(proxy), path)
