"""nfsplus-status: its table, its JSON and its exit codes."""

import json

import pytest

from harness import protocol as p
from harness.conf import export
from harness.wait import wait_until

COLUMNS = "SERVER LOCAL STATE RTT READ WRITE CALLS/S QUEUE SINCE".split()
FIELDS = "server local state reason since_s rtt_ms in_flight calls errors bytes_read bytes_written"


def exit_code(proxy):
    table, as_json = proxy.run("nfsplus-status"), proxy.run("nfsplus-status", "--json")
    assert table.returncode == as_json.returncode == proxy.run("nfsplus", "status").returncode
    return table.returncode


def test_exit_codes_follow_the_worst_export(lab):
    a, b, c = lab.links(3)
    proxy = lab.proxy(export("/data", a, b), export("/more", c))
    assert exit_code(proxy) == 0
    a.refuse()
    proxy.wait_for(a, "down")
    assert exit_code(proxy) == 1
    assert proxy.status()["health"] == "degraded"
    c.refuse()
    proxy.wait_for(c, "down")
    assert exit_code(proxy) == 2


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_no_daemon(proxy, end):
    getattr(proxy, end)()
    assert exit_code(proxy) == 3
    assert "control.sock" in proxy.run("nfsplus-status").stderr


def test_the_table(lab):
    a, b = lab.links(2)
    proxy = lab.proxy(export("/data", a, b))
    b.refuse()
    proxy.wait_for(b, "down", reason="refused")
    title, header, first, second = proxy.run("nfsplus-status").stdout.splitlines()[:4]
    assert " ".join(title.split()) == "/data degraded: 1 of 2 links up locks: on the NAS"
    assert header.split() == COLUMNS
    assert first.split()[:3] == [a.address, "127.0.0.1", "up"]
    assert (second.split()[0], second.split()[2]) == (b.address, "down")
    assert "refused" in second


def test_the_json(proxy, link):
    status = proxy.status()
    assert status["format"] == 1
    assert [entry["name"] for entry in status["exports"]] == ["/data"]
    assert set(FIELDS.split()) <= proxy.link(link).keys()
    wait_until(lambda: proxy.link(link)["rtt_ms"], "a round trip to be measured")


@pytest.mark.threaded
def test_counters_add_up_over_all_threads(lab, link):
    proxy = lab.proxy(export("/data", link, cache="no"), threads=4)
    mounts = [proxy.mount() for _ in range(4)]
    file = mounts[0].create("file")
    before = proxy.link(link)
    for nfs in mounts:
        nfs.write(file, 0, bytes(100_000))
        nfs.ok(p.READ, handle=file, count=30_000)
    hold = link.replies.hold(p.FSSTAT)
    for nfs in mounts:
        nfs.start(p.FSSTAT, handle=file)
    hold.wait(4)
    after = proxy.link(link)
    assert after["in_flight"] == 4
    assert 8 <= after["calls"] - before["calls"] <= 12
    assert after["bytes_written"] - before["bytes_written"] == pytest.approx(400_000, rel=0.01)
    assert after["bytes_read"] - before["bytes_read"] == pytest.approx(120_000, rel=0.02)
    assert after["errors"] == 0
    hold.lift()


def test_any_user_may_ask(proxy):
    done = proxy.run_as_nobody("nfsplus-status", "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["exports"][0]["name"] == "/data"
