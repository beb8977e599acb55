"""What the status report says of calls, their times, their users and the process."""

import os

import pytest

from harness import protocol as p
from harness import rpc
from harness.blocks import MIB, Dataset
from harness.client import succeeded
from harness.conf import export
from harness.wait import sleep_past


def export_stats(proxy):
    return proxy.status()["exports"][0]


def calls_by_source(proxy):
    return {name: times["count"] for name, times in export_stats(proxy)["latency"].items()}


def test_hits_are_timed_apart_from_misses(lab, nas, link, meter):
    dataset = Dataset(nas, "set", 5)
    proxy = lab.proxy(export("/data", link, ttl="forever", dir_ttl="forever"))
    nfs = proxy.mount()
    dataset.read(nfs)
    before = calls_by_source(proxy)
    assert before["nas"] >= 5
    dataset.read(nfs)
    assert calls_by_source(proxy) == {"nas": before["nas"], "cache": before["cache"] + 11}


def test_a_read_that_waited_for_another_is_no_hit(lab, nas, link, meter):
    nas.put("/data/file", b"hello")
    proxy = lab.proxy(export("/data", link, ttl="forever", dir_ttl="forever"))
    nfs = proxy.mount()
    file = nfs.find("file")
    nfs.attrs(file)
    before = calls_by_source(proxy)
    hold = link.replies.hold(p.READ)
    reads = [nfs.start(p.READ, handle=file, count=5) for _ in range(3)]
    hold.wait(1)
    nfs.ok(p.FSSTAT, handle=file)  # its reply shows that the daemon has read the three READs
    hold.lift()
    assert [succeeded(read).data for read in reads] == [b"hello"] * 3
    assert meter.total == 5
    assert calls_by_source(proxy) == {"nas": before["nas"] + 4, "cache": before["cache"]}


def test_a_sliced_read_is_one_call_to_the_nas(lab, nas):
    nas.put("/data/file", bytes(MIB))
    proxy = lab.proxy(export("/data", lab.link_group(4), cache="no", link_timeout="30s"))
    nfs = proxy.mount()
    nfs.read(nfs.find("file"))
    assert sum(link["bytes_read"] > 0 for link in proxy.links()) > 1
    assert calls_by_source(proxy) == {"nas": 2, "cache": 0}
    assert export_stats(proxy)["bytes_read"] == MIB


def test_a_slow_call_shows_in_its_export_and_link(proxy, link, nfs):
    hold = link.replies.hold(p.FSSTAT)
    pending = nfs.start(p.FSSTAT, handle=nfs.root)
    hold.wait(1)
    sleep_past(0.11)
    hold.lift()
    succeeded(pending)
    for times in export_stats(proxy)["latency"]["nas"], proxy.link(link)["latency"]:
        bounds, counts = zip(*times["buckets"])
        assert (list(bounds), list(counts)) == (sorted(set(bounds)), sorted(counts))
        assert dict(times["buckets"])[0.1] < counts[-1] == times["count"]
        assert 0.11 <= times["sum_s"] < 30


@pytest.mark.threaded
def test_calls_errors_and_users_add_up_over_all_threads(lab, link):
    proxy = lab.proxy(export("/data", link), threads=4)
    mounts = [proxy.mount() for _ in range(4)]
    file = mounts[0].create("file", mode=0o666)
    for nfs in mounts:
        user = nfs.acting_as(rpc.user(1001, 1001))
        user.write(file, 0, bytes(300))
        user.ok(p.READ, handle=file, count=20)
        nfs.acting_as(rpc.user(65534, 65534)).lookup(nfs.root, "absent")
    mounts[0].call(p.GETATTR, handle=b"\x7f" * 20)
    status = proxy.status()
    (data,) = status["exports"]
    calls = {name: count for name, count in data["calls"].items() if count}
    assert calls == {"CREATE": 1, "WRITE": 4, "READ": 4, "LOOKUP": 4}
    assert {name: count for name, count in data["errors"].items() if count} == {"NOENT": 4}
    assert (data["bytes_read"], data["bytes_written"], status["stray_calls"]) == (80, 1200, 1)
    root, user, nobody = status["users"]
    assert (root["uid"], root["calls"], nobody["uid"], nobody["calls"]) == (0, 1, 65534, 4)
    assert user == dict(uid=1001, calls=8, nas_calls=8, bytes_read=80, bytes_written=1200)


def test_only_the_latest_users_are_listed(lab, link):
    proxy = lab.proxy(export("/data", link, read_only="yes"))
    nfs = proxy.mount()
    callers = [nfs.acting_as(rpc.user(uid, 1)) for uid in range(1000, 2300)]
    calls = [caller.start(p.REMOVE, dir=nfs.root, name="file") for caller in callers]
    assert {call.result().status for call in calls} == {p.Status.ROFS}
    assert calls_by_source(proxy) == {"cache": 0, "nas": 0}
    users = proxy.status()["users"]
    assert [(user["uid"], user["calls"]) for user in users] == [(u, 1) for u in range(2044, 2300)]


def test_the_process(proxy):
    process = proxy.status()["process"]
    with open(f"/proc/{proxy.pid}/stat") as stat:
        fields = stat.read().split()
    cpu = (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
    assert 0 < process["cpu_s"] <= cpu + 0.05
    assert process["rss_bytes"] == pytest.approx(int(fields[23]) * os.sysconf("SC_PAGESIZE"), 0.5)
    assert process["open_files"] == pytest.approx(len(os.listdir(f"/proc/{proxy.pid}/fd")), abs=8)
