"""What is fetched of a large file that is read in shuffled runs, as a mapped model is."""

import threading
import time

import pytest

from harness import protocol as p
from harness.blocks import KIB, MIB, cache, stats
from harness.client import succeeded
from harness.conf import export
from harness.nas_quirks import age_files
from harness.wait import wait_until

STEP, RUN, RUNS = 128 * KIB, 2 * MIB, 12
ORDER = [7, 2, 10, 4, 9, 3, 0, 6, 11, 1, 8, 5]


@pytest.fixture
def content(nas, rng):
    data = rng.randbytes(RUNS * RUN)
    nas.put("/data/model", data)
    return data


def read_runs(nfs, content, runs, length, shares=(0,)):
    """Each of `shares` is a rank's offset in a run. The ranks keep in step."""
    file = nfs.find("model")
    for run in runs:
        for done in range(0, length, STEP):
            offsets = [run * RUN + share + done for share in shares]
            reads = [nfs.start(p.READ, handle=file, offset=at, count=STEP) for at in offsets]
            for at, read in zip(offsets, reads):
                assert succeeded(read).data == content[at : at + STEP]


@pytest.mark.parametrize("ttl", ["0", "1h"])
def test_a_run_is_fetched_at_its_first_read_and_no_further(lab, link, meter, content, ttl):
    nfs = lab.proxy(export("/data", link, ttl=ttl)).mount()
    read_runs(nfs, content, ORDER[:3], RUN // 4)
    seen = link.count(p.READ)
    read_runs(nfs, content, [4], STEP)

    def fetched():
        calls = [call.args for call in link.seen(p.READ)[seen:]]
        return [args.offset + args.count - 4 * RUN for args in calls if args.offset // RUN == 4]

    wait_until(lambda: max(fetched()) > STEP, "the read-ahead")
    read_runs(nfs, content, [4, 0], RUN // 4)
    assert max(fetched()) == RUN // 4


@pytest.mark.parametrize("memory, prefetches", [("64M", True), ("8M", False)])
def test_the_rest_of_the_file_is_prefetched_into_free_space(
    lab, link, meter, content, memory, prefetches
):
    proxy = lab.proxy(export("/data", link, ttl="1h"), cache(block_memory=memory))
    read_runs(proxy.mount(), content, ORDER, RUN)
    assert (stats(proxy)["prefetched_bytes"] > 0) == prefetches
    assert not prefetches or meter.total == len(content)


def read_as_eight_ranks(lab, link, content):
    nfs = lab.proxy(export("/data", link), threads=2).mount()
    read_runs(nfs, content, ORDER, RUN // 8, shares=range(0, RUN, RUN // 8))


@pytest.mark.threaded
def test_eight_ranks_fetch_the_file_once(lab, link, meter, content):
    read_as_eight_ranks(lab, link, content)
    assert meter.total == len(content)


def queue_all_replies(link, rate, latency=0):
    """As on a slow wire, a small reply waits for the large ones before it."""
    free_at = 0.0

    def queue(message, onward):
        nonlocal free_at
        free_at = max(free_at, time.monotonic()) + len(message.data) / rate
        threading.Timer(free_at + latency - time.monotonic(), onward).start()

    link.replies.add(queue, lambda call: call.procedure in (p.READ, p.ACCESS))


def largest_late_read(lab, link, content):
    age_files(link)
    nfs = lab.proxy(export("/data", link, link_timeout="30s")).mount()
    read_runs(nfs, content, range(5), RUN)
    return max(call.args.count for call in link.seen(p.READ) if call.args.offset >= 4 * RUN)


def test_with_no_ttl_a_slow_link_gets_small_fills_that_checks_can_pass(lab, link, content):
    queue_all_replies(link, 8 * MIB)
    assert largest_late_read(lab, link, content) <= 2 * STEP


def test_eight_ranks_on_a_slow_link_fetch_the_file_once(lab, link, meter, content):
    queue_all_replies(link, 16 * MIB, latency=0.003)
    read_as_eight_ranks(lab, link, content)
    assert meter.total == len(content)


def test_a_nas_that_is_slow_at_every_call_gets_whole_blocks(lab, link, content):
    link.replies.delay(0.02, lambda call: call.procedure.program == p.NFS_PROGRAM)
    assert largest_late_read(lab, link, content) == MIB
