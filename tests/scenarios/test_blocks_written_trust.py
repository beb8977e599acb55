"""With keep_written = trust, the WRITEs' own data is cached, until another writer shows."""

import contextlib
import functools
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import blocks, sockets
from harness import protocol as p
from harness.blocks import KIB, MIB, Dataset, Meter, indexed_bytes, restart_and_mount, stats
from harness.blocks import wait_loaded, wait_written
from harness.caching import nas_calls, wait_until_cacheable
from harness.client import succeeded
from harness.conf import export, rule
from harness.connection import Connection
from harness.invalidation import Peer
from harness.locking import EXPORT_PORTS, LINK_PORTS, LOCK_PORT, Owner
from harness.nas_quirks import coarsen_times, fail, limit_transfers, omit_attributes
from harness.redis import Redis
from harness.rpc import user
from harness.tracing import tracing
from harness.wait import sleep_past, wait_until
from harness.written import Written
from harness.xdr import Fields

TICK = 10**9 // 128  # nanoseconds; the kernel below the NAS may have finer times than most


cache = functools.partial(blocks.cache, keep_written="trust")


@pytest.fixture
def proxy(lab, link):
    return lab.proxy(export("/data", link), cache())


@pytest.fixture
def meter(link):
    return Meter(link)


def start(lab, link, *sections, **settings):
    proxy = lab.proxy(export("/data", link), *(sections or [cache()]), **settings)
    wait_loaded(proxy)
    return proxy, proxy.mount()


def kept(proxy):
    return stats(proxy)["kept_written_bytes"]


def test_a_written_file_is_read_back_from_the_cache(proxy, nfs, nas, meter):
    file = Written(nfs, nas).append(3 * MIB + 5).append(MIB).commit()
    assert kept(proxy) == file.size
    with tracing(proxy, "trace", "--json") as tracer:
        assert file.fetched(meter) == 0
    assert {call[1:] for call in tracer.calls("procedure", "source", "miss")} == {
        ("memory", "ttl-0")
    }
    assert stats(proxy)["hit_bytes"] == file.size
    for change in file.rename, file.chmod, file.set_mtime, file.link, file.rename:
        change()
        assert file.fetched(meter) == 0, change.__name__


@pytest.mark.parametrize(
    "step", ["check", "append", "commit", "rename", "chmod", "set_mtime", "link"]
)
def test_another_hosts_write_shows_whatever_we_do_next(lab, link, nas, meter, step):
    coarsen_times(link, TICK)
    proxy, nfs = start(lab, link)
    for number in range(3):
        file = Written(nfs, nas, f"file{number}").append()
        succeeded(file.start_write(MIB, 10))
        file.overwrite_on_nas(keep_mtime=number == 2)
        getattr(file, step)()
        file.check()
    assert kept(proxy) >= 3 * MIB


@pytest.mark.parametrize("procedure, step", [(p.RENAME, "rename"), (p.SETATTR, "chmod")])
def test_a_write_during_our_change_of_metadata_shows(nfs, link, nas, procedure, step):
    file = Written(nfs, nas).append().commit()
    link.calls.touch(lambda message: file.overwrite_on_nas(), procedure)
    getattr(file, step)()
    file.check()


def test_a_size_that_we_did_not_cause_gives_the_file_up(nfs, link, nas):
    file = Written(nfs, nas).append(2 * MIB)

    def overwrite_and_extend(message):
        file.overwrite_on_nas()
        file.overwrite_on_nas(3 * MIB)

    link.calls.touch(overwrite_and_extend, p.WRITE, times=1)
    file.append().check()


def test_pre_operation_attributes_show_a_write_between_two_of_ours(nfs, link, nas, meter):
    """The relay passes one WRITE at a time, and adds the attributes that Ganesha leaves out."""
    before, waiting, overwrite_at = [], [], []

    def attributes():
        found = file.path.stat()
        mtime, ctime = (
            Fields(seconds=time // 10**9, nanoseconds=time % 10**9)
            for time in (found.st_mtime_ns, found.st_ctime_ns)
        )
        return Fields(size=found.st_size, mtime=mtime, ctime=ctime)

    def send_next():
        offset, onward = waiting.pop(0)
        if offset in overwrite_at:
            file.overwrite_on_nas()
        before.append(attributes())
        onward()

    def queue(message, onward):
        waiting.append((message.call.args.offset, onward))
        if len(waiting) == 3:
            send_next()

    def complete(result):
        result.wcc.before = before.pop()
        if waiting:
            send_next()

    link.calls.add(queue, p.WRITE)
    link.replies.alter(complete, p.WRITE)
    file = Written(nfs, nas, "alone")
    assert file.append(3 * MIB).fetched(meter) == 0
    overwrite_at.append(2 * MIB)
    file = Written(nfs, nas, "shared")
    file.append(3 * MIB).check()


def test_overlapping_writes_in_flight_give_the_file_up(lab, links, nas):
    """The replies arrive in the other order than that in which the WRITEs ran."""
    nfs = lab.proxy(export("/data", links, slicing="no", link_timeout="30s"), cache()).mount()
    file = Written(nfs, nas).append(2 * MIB)
    hold = links.replies.hold(p.WRITE, times=1)
    first = file.start_write(0, MIB)
    hold.wait()
    succeeded(file.start_write(0, MIB))
    hold.lift()
    succeeded(first)
    file.check()


def test_our_own_overwrites_and_truncations_show(nfs, nas, meter):
    file = Written(nfs, nas).append(4 * MIB)
    succeeded(file.start_write(MIB - 3, 6))
    assert file.fetched(meter) <= 2 * MIB
    for size in 100, 4 * MIB:
        nfs.ok(p.SETATTR, handle=file.handle, attrs={"size": size})
    file.check()
    for file.size in 0, 2 * MIB:
        nfs.ok(p.SETATTR, handle=file.handle, attrs={"size": file.size})
    for offset in MIB, 0:
        succeeded(file.start_write(offset, MIB))
    assert file.fetched(meter) == 0


@pytest.mark.parametrize("procedure", [p.WRITE, p.COMMIT])
def test_an_error_gives_the_file_up(nfs, link, nas, meter, procedure):
    file = Written(nfs, nas).append(2 * MIB)
    fail(link, procedure, p.Status.IO, times=1)
    write = file.start_write(2 * MIB, 1) if procedure == p.WRITE else None
    result = write.result() if write else nfs.call(p.COMMIT, handle=file.handle)
    assert result.status == p.Status.IO
    assert file.fetched(meter) >= 2 * MIB


@pytest.mark.parametrize("size", [10, 300 * KIB], ids=["whole", "sliced"])
def test_a_write_that_is_sent_again_gives_the_file_up(lab, link, nas, size):
    limit_transfers(link, 256 * KIB, 256 * KIB, 64 * KIB)
    _, nfs = start(lab, link)
    file = Written(nfs, nas).append(2 * MIB)

    def lose(message, onward):
        file.overwrite_on_nas()
        message.hang_up()

    link.replies.add(lose, p.WRITE, times=1)
    file.append(size).check()


def test_another_hosts_part_of_the_file_is_not_kept_over_our_next_write(nfs, link, nas):
    file = Written(nfs, nas)
    nfs.ok(p.SETATTR, handle=file.handle, attrs={"size": 4 * MIB})
    file.append().commit()
    wait_until_cacheable(nfs, file.handle)
    file.check()
    link.calls.touch(lambda message: file.overwrite_on_nas(3 * MIB), p.WRITE, times=1)
    file.append().check()


def test_an_invalidation_that_overtakes_our_reply_gives_the_file_up(lab, nas):
    redis = Redis(lab)
    ours, theirs = Peer(lab, redis, cache()), Peer(lab, redis)
    file = Written(ours.nfs, nas).append()
    hold = ours.link.replies.hold(p.WRITE, times=1)
    first = file.start_write(MIB, MIB)
    hold.wait()
    theirs.nfs.write(theirs.nfs.find("file"), MIB, b"theirs", p.FILE_SYNC)
    ours.wait_for_changes_from(theirs)
    file.append()
    hold.lift()
    succeeded(first)
    file.check()


def test_a_lock_shows_a_write_that_ours_have_hidden(lab, nas):
    lab.rpcbind()
    link = lab.link(ports=LINK_PORTS)
    proxy = lab.proxy(export("/data", link, **EXPORT_PORTS), cache(), lock_port=LOCK_PORT)
    file = Written(proxy.mount(), nas).append(2 * MIB)
    link.calls.touch(lambda message: file.overwrite_on_nas(), p.WRITE)
    file.append()
    with contextlib.closing(Connection(sockets.connect("127.0.0.1", LOCK_PORT))) as connection:
        assert Owner(connection, file.handle).lock(0, MIB) == "GRANTED"
    file.check()


def freeze_times(link):
    then = Fields(seconds=int(time.time()), nanoseconds=12345)

    def freeze(result):
        for fields in result.walk():
            if hasattr(fields, "ctime"):
                fields.ctime = fields.mtime = then

    link.replies.alter(freeze, lambda call: call.procedure.program == p.NFS_PROGRAM)


@pytest.mark.parametrize(
    "quirk",
    [
        freeze_times,
        omit_attributes,
        lambda link: coarsen_times(link, 10**8),
        lambda link: coarsen_times(link, 10**9),
    ],
    ids=["frozen", "no attributes", "0.1 s", "1 s"],
)
def test_nothing_is_served_if_the_times_are_no_evidence(lab, link, nas, meter, quirk):
    quirk(link)
    _, nfs = start(lab, link)
    file = Written(nfs, nas).append(2 * MIB).append().commit()
    assert file.fetched(meter) >= file.size


def test_writes_that_are_cut_to_the_nas_limit_are_kept(lab, link, nas, meter):
    limit_transfers(link, 256 * KIB, 256 * KIB, 64 * KIB)
    _, nfs = start(lab, link)
    assert Written(nfs, nas).append(2 * MIB).commit().fetched(meter) == 0


def test_a_hit_needs_permission_to_read(nfs, nas, meter):
    nas.path("/data").chmod(0o777)
    file = Written(nfs.acting_as(user(1000, 1000)), nas, mode=0o622).append()
    stranger = nfs.acting_as(user(1001, 1001))
    succeeded(stranger.start_write(file.handle, MIB, bytes(MIB)))
    assert file.fetched(meter) == 0
    assert stranger.call(p.READ, handle=file.handle, count=100).status == p.Status.ACCES


def test_small_files_cost_no_call(proxy, nfs, link, nas):
    with nas_calls(link) as calls:
        for number in range(5):
            file = Written(nfs, nas, str(number)).append(60 * KIB).append(60 * KIB).commit()
            file.chmod()
    assert "GETATTR" not in calls and kept(proxy) == 0


def test_a_synchronous_writer_is_given_up_and_not_slowed(nfs, link, nas):
    file = Written(nfs, nas).append()
    with nas_calls(link) as calls:
        for _ in range(100):
            file.append(4 * KIB)
    assert 0 < calls.count("GETATTR") < 50
    file.check()


def test_rules_apply(lab, link, nas, meter):
    rules = {"off": {"cache": "no"}, "small": {"quota": "3M"}, "ram": {"tier": "memory"}}
    for directory in rules:
        nas.path(f"/data/{directory}").mkdir()
    disk = lab.disk()
    sections = [rule(f"/data/{directory}", **keys) for directory, keys in rules.items()]
    proxy, nfs = start(lab, link, *sections, cache(disk))
    assert Written(nfs, nas, directory="off").append(2 * MIB).fetched(meter) == 2 * MIB
    assert kept(proxy) == 0
    assert Written(nfs, nas, directory="ram").append(2 * MIB).fetched(meter) == 0
    assert indexed_bytes(disk) == 0
    old, new = (Written(nfs, nas, name, "small").append(2 * MIB) for name in ("old", "new"))
    assert (new.fetched(meter), old.fetched(meter)) == (0, MIB)


def test_it_can_be_turned_off(lab, link, nas, meter):
    _, nfs = start(lab, link, cache(keep_written="no"))
    file = Written(nfs, nas).append(2 * MIB)
    sleep_past(1.5)
    assert meter.take() == 0
    assert file.fetched(meter) == 2 * MIB


@pytest.mark.parametrize("limit", ["memory", "disk", "quota"])
def test_written_data_takes_only_free_room_and_gives_way(lab, link, nas, meter, limit):
    first, second = (Dataset(nas, f"sets/{name}", 5, MIB) for name in ("first", "second"))
    sections = {
        "memory": lambda: [cache(block_memory="13M")],
        "disk": lambda: [cache(lab.disk(), disk_size="15M"), rule("/data/sets", tier="disk")],
        "quota": lambda: [cache(), rule("/data/sets", quota="12M")],
    }
    proxy, nfs = start(lab, link, *sections[limit]())
    nfs.entries(nfs.find("sets/second"))
    wait_until_cacheable(nfs, *(nfs.find(f"sets/first/{name}") for name in first.files))
    first.read(nfs)
    *_, newest = [Written(nfs, nas, str(n), "sets").append(4 * MIB).commit() for n in range(4)]
    assert kept(proxy) == 16 * MIB
    meter.take()
    assert nfs.ok(p.READ, handle=newest.handle, offset=3 * MIB, count=MIB).count == MIB
    assert meter.take() == 0
    assert first.hit_rate(nfs, meter) == 1
    second.read(nfs)
    assert first.hit_rate(nfs, meter) == second.hit_rate(nfs, meter) == 1


def test_reading_a_file_that_was_kept_in_part_does_not_evict_that_part(lab, link, nas, meter):
    _, nfs = start(lab, link, cache(block_memory="5M"))
    file = Written(nfs, nas).append(10 * MIB).commit()
    wait_until_cacheable(nfs, file.handle)
    assert file.fetched(meter) <= 7 * MIB


def test_a_written_file_in_use_takes_the_room_of_one_that_is_not(lab, link, nas, meter):
    proxy, nfs = start(lab, link, cache(block_memory="9M"))
    shard = Written(nfs, nas, "shard").append(6 * MIB).commit()
    nfs.ok(p.READ, handle=shard.handle, count=100)
    checkpoint = Written(nfs, nas, "checkpoint").append(8 * MIB).commit()
    wait_until_cacheable(nfs, checkpoint.handle)
    shard.check()
    assert stats(proxy)["not_admitted_bytes"] == 0
    assert shard.fetched(meter) == 0


def test_a_file_larger_than_memory_lands_on_a_disk_until_a_restart(lab, link, nas, meter):
    disk = lab.disk()
    proxy, nfs = start(lab, link, cache(disk, block_memory="2M"))
    file = Written(nfs, nas).append(8 * MIB).commit()
    file.rename()
    wait_written(proxy, file.size)
    assert file.fetched(meter) == 0
    file.nfs = restart_and_mount(proxy)
    wait_until(lambda: indexed_bytes(disk) == 0, "the records to be erased")
    file.check()


def test_warm_fetches_a_written_file_so_that_it_outlasts_a_restart(lab, link, nas, meter):
    nas.path("/data/sets").mkdir()
    proxy, nfs = start(lab, link, cache(lab.disk()))
    file = Written(nfs, nas, directory="sets").append(2 * MIB).commit()
    proxy.nfsplus("warm", "/data/sets")
    file.nfs = restart_and_mount(proxy)
    assert file.fetched(meter) == 0


@pytest.mark.threaded
def test_two_hosts_that_take_turns_always_read_what_the_nas_has(lab, links, nas):
    """Each file has its own thread, in which the hosts act one after the other."""
    coarsen_times(links, TICK)
    proxies = [
        lab.proxy(export("/data", links), cache(*disks, block_memory="8M"), threads=2)
        for disks in ([], [lab.disk()])
    ]

    def run(seed):
        rng = random.Random(seed)
        hosts = [[proxy.mount(), proxy.mount()] for proxy in proxies]
        for number in range(3):
            owner, other = rng.sample(hosts, 2)
            name = f"{seed}-{number}"
            file = Written(owner[0], nas, name).append(rng.randrange(MIB, 2 * MIB))
            for _ in range(4):
                nfs = rng.choice(other if rng.random() < 0.2 else owner)
                file.nfs = nfs
                step = rng.choice(["write", "write", "append", "commit", "rename", "chmod"])
                if step == "write":
                    succeeded(file.start_write(rng.randrange(file.size), rng.randrange(1, 9000)))
                else:
                    getattr(file, step)()
                file.nfs = rng.choice(owner)
                if rng.random() < 0.3:
                    file.check()
            file.check()

    first = int(os.environ.get("MODEL_SEED", 0)) * 2
    with ThreadPoolExecutor() as threads:
        list(threads.map(run, (first, first + 1)))
    assert sum(stats(proxy)["hit_bytes"] for proxy in proxies) > 0
