"""No limit on descriptors or threads ends the daemon, and all recovers when the limit lifts."""

import concurrent.futures
import threading

import pytest

from harness import protocol as p
from harness.blocks import MIB, Dataset, cache, disk_stats, wait_loaded
from harness.caching import FOREVER
from harness.conf import export, rule
from harness.process import cpu_seconds
from harness.resources import UNPRIVILEGED, descriptor_limit, lowest_free_descriptor
from harness.resources import no_more_threads
from harness.wait import sleep_past, wait_until

SETS = "localhost:/data/sets"
ONLY_DISK = rule("/data/sets", tier="disk", ttl="forever", dir_ttl="forever")

# LeakSanitizer needs a thread and descriptors of its own at the exit.
NO_LEAK_CHECK = ["env", "LSAN_OPTIONS=detect_leaks=0"]


@pytest.fixture
def dataset(nas, meter):
    return Dataset(nas, "sets/a", 16)


@pytest.fixture
def disk(lab):
    return lab.disk()


def start_proxy(lab, link, disk, wrapper=(), threads=1):
    daemon = lab.daemon(export("/data", link), ONLY_DISK, cache(disk), threads=threads)
    daemon.start([*NO_LEAK_CHECK, *wrapper])
    daemon.wait_all_up()
    wait_loaded(daemon)
    return daemon


def succeed(daemon, *arguments):
    done = daemon.run("nfsplus", *arguments)
    assert done.returncode == 0, done.stderr


def none_free(daemon):
    return descriptor_limit(daemon, lowest_free_descriptor(daemon))


def test_a_disk_read_that_gets_no_thread_is_a_miss(lab, link, disk, dataset, meter):
    daemon = start_proxy(lab, link, disk, UNPRIVILEGED)
    succeed(daemon, "warm", SETS)
    nfs = daemon.mount()
    with no_more_threads(daemon):
        assert dataset.hit_rate(nfs, meter) < 1
    daemon.wait_for_log("cannot start a thread")
    wait_until(lambda: dataset.hit_rate(nfs, meter) == 1, "an epoch of hits")


def test_commands_and_a_stop_need_no_new_thread(lab, link, disk, dataset):
    daemon = start_proxy(lab, link, disk, UNPRIVILEGED)
    with no_more_threads(daemon):
        daemon.configure(export("/data", link) + export("/more", link) + ONLY_DISK + cache(disk))
        for command in (["reload"], ["warm", SETS], ["refresh", SETS], ["drop", SETS]):
            succeed(daemon, *command)
        daemon.stop()
    assert (daemon.state_dir / "metadata.seal").exists()


def test_a_disk_read_that_gets_no_descriptor_is_a_miss(lab, nas, link, disk, dataset, meter):
    daemon = start_proxy(lab, link, disk)
    succeed(daemon, "warm", SETS)
    unseen = Dataset(nas, "sets/b", 16)
    nfs = daemon.mount()
    with descriptor_limit(daemon, 0):
        assert dataset.hit_rate(nfs, meter) < 1
        unseen.read(nfs)
        before = cpu_seconds(daemon.pid)
        daemon.connect()
        sleep_past(0.5)
        assert cpu_seconds(daemon.pid) - before < 0.2
    assert dataset.hit_rate(nfs, meter) == 1
    assert (disk_stats(daemon, disk)["state"], disk_stats(daemon, disk)["errors"]) == ("up", 0)


def test_a_worker_without_a_connection_waits_and_holds_no_other_up(lab, link):
    daemon = lab.proxy(export("/data", link), threads=2)
    first = daemon.mount()
    first.attrs(first.root)
    second = daemon.resume(first)
    second.call(p.NULL)
    with descriptor_limit(daemon, 0):
        waiting = second.start(p.GETATTR, handle=second.root)
        sleep_past(0.3)
        first.create("made")
        assert not waiting.done
    assert waiting.result().status == p.Status.OK


def test_status_answers_and_commands_say_what_is_lacking(lab, link, disk, dataset, meter):
    daemon = start_proxy(lab, link, disk)
    nfs = daemon.mount()
    nfs.attrs(nfs.root)
    with none_free(daemon):
        for command in (["warm", SETS], ["reload"]):
            done = daemon.run("nfsplus", *command)
            assert done.returncode != 0
            assert "file descriptors" in done.stderr or "Too many open files" in done.stderr
        assert any("file descriptors" in warning for warning in daemon.status()["warnings"])
    succeed(daemon, "warm", SETS)
    assert dataset.hit_rate(nfs, meter) == 1


def test_a_reload_that_adds_exports_is_whole_or_refused(lab, link):
    daemon = lab.proxy(export("/data", link), threads=4)
    daemon.configure(export("/data", link) + export("/more", link))
    outcomes = []
    while 0 not in outcomes:
        assert len(outcomes) < 20
        with descriptor_limit(daemon, lowest_free_descriptor(daemon) + len(outcomes)):
            outcomes.append(daemon.run("nfsplus", "reload").returncode)
        assert len(daemon.status()["exports"]) == (2 if outcomes[-1] == 0 else 1)
    daemon.wait_all_up()
    daemon.mount("/more").create("made")


def test_a_stop_without_descriptors_is_clean_and_commits(lab, nas, link, disk, dataset):
    daemon = start_proxy(lab, link, disk)
    nfs = daemon.mount()
    dataset.read(nfs)
    file = nfs.create("unsynced")
    verifier = nfs.write(file, 0, b"data").verifier
    with descriptor_limit(daemon, 0):
        daemon.stop()
    assert "exiting while" not in daemon.log
    daemon.start()
    nfs = daemon.resume(nfs)
    assert nfs.commit(file) == verifier
    dataset.read(nfs)


@pytest.mark.threaded
def test_readers_and_writers_outlast_a_limit_that_comes_and_goes(lab, nas, disk, rng):
    links = lab.link_group()
    dataset = Dataset(nas, "sets/a", 16)
    daemon = lab.proxy(export("/data", links), FOREVER, cache(disk, block_memory="1M"), threads=2)
    done = threading.Event()

    def work(nfs, name):
        file, content = nfs.create(name), name.encode() * (MIB // 8)
        while not done.is_set():
            dataset.read(nfs)
            nfs.write(file, 0, content)
            nfs.commit(file)
            assert nfs.read(file) == content

    with concurrent.futures.ThreadPoolExecutor() as pool:
        jobs = [pool.submit(work, daemon.mount(), name) for name in "abc"]
        try:
            for _ in range(12):
                with descriptor_limit(daemon, rng.randrange(lowest_free_descriptor(daemon) + 2)):
                    sleep_past(0.05)
                    rng.choice(links.links).reset()
                    sleep_past(0.05)
        finally:
            done.set()
        for job in jobs:
            job.result()
    daemon.wait_all_up()
