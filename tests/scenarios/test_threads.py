"""Features that share state between the daemon's threads, each used while all workers are busy.

ThreadSanitizer reports only races between accesses that a test makes. So these scenarios keep a
client active on every worker while the main thread, or a helper thread, does its part.
"""

import contextlib
import functools
import itertools
import os

import pytest

from harness import namespaces, rpc, sockets
from harness import protocol as p
from harness.background import repeating
from harness.blocks import KIB, MIB, Dataset, cache, stats, wait_loaded
from harness.caching import FOREVER, TTLS_FOREVER, epoch, populate
from harness.client import NfsError
from harness.commands import command, command_ok
from harness.conf import export, rule, section
from harness.connection import Connection
from harness.locking import EXPORT_PORTS, LINK_PORTS, LOCK_PORT, Lockd, Owner
from harness.nas_quirks import Clock, age_files
from harness.prometheus import ADDRESS, Scrape, get
from harness.wait import wait_until

pytestmark = pytest.mark.threaded

WORKERS = 3
SETS = "localhost:/data/sets"


@pytest.fixture
def dataset(nas):
    return Dataset(nas, "sets/a", 8, 16 * KIB)


def on_every_worker(proxy, job):
    """Repeats job(nfs, number) during the block, on one connection for each worker."""
    mounts = [proxy.mount() for _ in range(WORKERS)]
    return repeating(*(functools.partial(job, nfs, number) for number, nfs in enumerate(mounts)))


def reading(proxy, dataset):
    return on_every_worker(proxy, lambda nfs, _: dataset.read(nfs))


def test_locks_are_taken_while_workers_read_and_write_the_file(lab, nas):
    lab.enter_context(contextlib.closing(Lockd(lab.rpcbind())))
    link = lab.link(ports=LINK_PORTS)
    age_files(link)
    nas.put("/data/file", bytes(WORKERS))
    conf = export("/data", link, **EXPORT_PORTS, **TTLS_FOREVER)
    proxy = lab.proxy(conf, lock_port=LOCK_PORT, threads=WORKERS)
    file = proxy.mount().find("file")
    connection = Connection(sockets.connect("127.0.0.1", LOCK_PORT))
    owner = Owner(lab.enter_context(contextlib.closing(connection)), file)
    values = itertools.cycle(range(256))

    def write_and_read(nfs, offset):
        value = next(values)
        nfs.write(file, offset, bytes([value]))
        assert nfs.read(file)[offset] == value

    with on_every_worker(proxy, write_and_read):
        for _ in range(20):
            assert (owner.lock(), owner.unlock()) == ("GRANTED", "GRANTED")
    assert proxy.status()["nas_locks"]["lost"] == 0


def test_a_dataset_is_warmed_pinned_and_dropped_while_workers_read_it(lab, link, meter, dataset):
    proxy = lab.proxy(export("/data", link), FOREVER, cache(lab.disk()), threads=WORKERS)
    wait_loaded(proxy)

    with reading(proxy, dataset):
        for _ in range(2):
            assert command_ok(proxy, "warm", "--pin=job", SETS)["loaded_bytes"] == dataset.bytes
            assert command_ok(proxy, "datasets")["datasets"][0]["pinned"]
            assert command_ok(proxy, "unpin", "job")["released"] == 1
            command_ok(proxy, "drop", SETS)


@pytest.mark.parametrize("verb", ["refresh", "drop"])
def test_a_command_sweeps_the_caches_while_workers_fill_them(lab, nas, link, meter, dataset, verb):
    edited = nas.put("/data/sets/edited")
    proxy = lab.proxy(export("/data", link), FOREVER, threads=WORKERS)
    nfs = proxy.mount()
    file = nfs.find("sets/edited")

    with reading(proxy, dataset):
        for size in range(1, 4):
            os.truncate(edited, size)
            command_ok(proxy, verb, SETS)
            assert nfs.attrs(file).size == size


def test_metrics_and_status_are_read_while_workers_count(lab, link, meter, dataset):
    conf = export("/data", link), FOREVER, cache(lab.disk()), section("limit host", rate="1G")
    proxy = lab.proxy(*conf, metrics=ADDRESS, slow_call="1ms", threads=WORKERS)
    uids = itertools.count(1000)

    def reads():
        assert get("/livez")[0] == 200 and proxy.status()["health"] and proxy.view()["nodes"]
        return Scrape().value("nfsplus_export_calls_total", procedure="READ")

    def read_as_a_new_user(nfs, _):
        dataset.read(nfs.acting_as(rpc.user(next(uids), 100)))

    with on_every_worker(proxy, read_as_a_new_user):
        wait_until(lambda: reads() >= 10 * len(dataset.files), "ten passes to be counted")
    total = (next(uids) - 1000) * len(dataset.files)
    wait_until(lambda: reads() == total, "every READ to be counted")


def test_a_profile_is_taken_while_workers_serve(lab, link, meter, dataset):
    proxy = lab.proxy(export("/data", link), FOREVER, threads=WORKERS)

    with reading(proxy, dataset):
        wait_until(lambda: command_ok(proxy, "profile", "--timeout=200ms")["procedures"], "calls")


def test_workers_change_one_directory_and_each_sees_its_own_changes(lab, nas, link):
    populate(nas.path("/data/sets"), 0)
    proxy = lab.proxy(export("/data", link), FOREVER, threads=WORKERS)

    refused = []

    def note_refusal(message):
        if rpc.reply_body(message.data)[:4] == p.Status.NOENT.to_bytes(4, "big"):
            refused.append(message)

    def names(nfs):
        """Ganesha fails a listing with NOENT if a name goes while it is looking that up."""
        while True:
            before = len(refused)
            try:
                return nfs.names(nfs.root)
            except NfsError:
                assert len(refused) > before

    link.replies.touch(note_refusal, p.READDIRPLUS)

    def change(nfs, number):
        nfs, name = nfs.inside("sets"), f"file{number}"
        nfs.write(nfs.create("new-" + name), 0, b"data")
        nfs.ok(p.RENAME, dir=nfs.root, name="new-" + name, to_dir=nfs.root, to_name=name)
        assert nfs.attrs(nfs.find(name)).size == 4 and name in names(nfs)
        nfs.ok(p.REMOVE, dir=nfs.root, name=name)
        assert nfs.lookup(nfs.root, name).status == p.Status.NOENT

    with on_every_worker(proxy, change):
        wait_until(lambda: link.count(p.REMOVE) >= 10 * WORKERS, "ten rounds on each worker")
    nfs = proxy.mount()
    assert nfs.names(nfs.find("sets")) == []


def test_the_metadata_cache_is_loaded_and_saved_while_workers_serve(lab, nas, link):
    populate(nas.path("/data/sets/large"), 2000)
    populate(nas.path("/data/sets/small"), 5)
    proxy = lab.proxy(export("/data", link, link_timeout="30s"), FOREVER, threads=WORKERS)
    nfs = proxy.mount().inside("sets")
    nfs.names(nfs.find("large"))
    small = nfs.find("small")
    seen = epoch(nfs, small)
    proxy.restart()
    mounts = [proxy.resume(nfs) for _ in range(WORKERS)]

    def walk(mount):
        assert epoch(mount, small) == seen

    with repeating(*(functools.partial(walk, mount) for mount in mounts)):
        proxy.wait_for_log(r"loaded, with [1-9]")
    held = link.calls.hold(p.MKDIR)
    changes = [mount.start(p.MKDIR, dir=small, name=f"new{n}") for n, mount in enumerate(mounts)]
    held.wait(WORKERS)
    with proxy.stopping():
        held.lift()

    assert {change.outcome() for change in changes} == {"OK"}
    proxy.start()
    assert len(proxy.resume(nfs).names(small)) == len(seen) + WORKERS


def test_workers_mount_paths_while_the_others_serve_them(lab, nas, link):
    for number in range(WORKERS):
        nas.put(f"/data/sets/{number}/file", b"data")
    proxy = lab.proxy(export("/data", link), FOREVER, threads=WORKERS)

    def mount_and_read(nfs, number):
        root = nfs.connection.call(p.MNT, path=f"/data/sets/{number}").handle
        assert nfs.read(nfs.lookup(root, "file").handle) == b"data"
        assert nfs.connection.call(p.DUMP)
        nfs.connection.call(p.UMNT, path=f"/data/sets/{number}")

    with on_every_worker(proxy, mount_and_read):
        wait_until(lambda: link.count(p.MNT) >= 10 * WORKERS, "ten mounts on each worker")


def test_the_identity_is_replaced_while_workers_serve(lab, link, meter, dataset):
    proxy = lab.proxy(export("/data", link, **TTLS_FOREVER), threads=WORKERS)

    with reading(proxy, dataset):
        wait_until(lambda: stats(proxy)["hits"], "a hit")
        link.replies.alter(lambda result: setattr(result.attrs, "fsid", 8), p.GETATTR)
        proxy.mount()
        proxy.wait_for_log("fsid has changed")


def test_a_name_resolves_and_its_link_is_drained_while_workers_serve(lab, dataset):
    first, second = lab.links(2)
    conf = export("/data", first, "nas.test", routing="round-robin", cache="no")
    proxy = lab.daemon(conf, threads=WORKERS)
    proxy.start()

    with reading(proxy, dataset):
        namespaces.set_hosts({"nas.test": [second.address]})
        wait_until(lambda: second.count(p.READ), "a READ over the new link")
        assert command(proxy, "drain", str(second))[0] == 0
        assert command(proxy, "resume", str(second))[0] == 0


def test_workers_share_the_estimate_of_a_nas_clock_that_steps(lab, link):
    clock = Clock(link, ahead=3600)
    proxy = lab.proxy(export("/data", link), rule("/data", ttl="1d"), threads=WORKERS)
    names = itertools.count()

    def create_and_read(nfs, _):
        name = str(next(names))
        nfs.ok(p.MKDIR, dir=nfs.root, name=f"directory{name}", attrs={"mode": 0o755})
        file = nfs.create(name)
        nfs.write(file, 0, name.encode(), p.FILE_SYNC)
        assert nfs.read(file) == name.encode()

    with on_every_worker(proxy, create_and_read):
        for step in 600, -7200, 0:
            rounds = link.count(p.READ) + 3 * WORKERS
            wait_until(lambda: link.count(p.READ) >= rounds, "three rounds on each worker")
            clock.step(step)


def test_workers_evict_each_others_data(lab, nas, link, meter):
    datasets = [Dataset(nas, f"sets/{number}", 12, 128 * KIB) for number in range(WORKERS)]
    small = cache(lab.disk(), block_memory="1M", disk_size="4M")
    proxy = lab.proxy(export("/data", link), FOREVER, small, threads=WORKERS)
    wait_loaded(proxy)

    with on_every_worker(proxy, lambda nfs, number: datasets[number].read(nfs)):
        wait_until(lambda: meter.total > 6 * MIB, "data to be fetched again")

    assert stats(proxy)["memory_bytes"] <= MIB
