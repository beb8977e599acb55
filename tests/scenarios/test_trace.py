"""nfsplus trace and profile, and slow calls in the log."""

import contextlib
import json
import re

import pytest

from harness import blocks, rpc
from harness import protocol as p
from harness.caching import FOREVER
from harness.client import succeeded
from harness.conf import export, rule
from harness.nas_quirks import age_files, stop_clock
from harness.tracing import tracing
from harness.wait import sleep_past

ADA, BOB = rpc.user(4001, 4001), rpc.user(4002, 4002)
ODD_NAME = b"a\nb\x1b[2J\xff\\".decode(errors="surrogateescape")
ODD_TEXT = r"a\x0ab\x1b[2J\xff\\"


@pytest.fixture(autouse=True)
def files(nas, link):
    for name in "sets/a/one", "sets/a/two", "sets/ab/one", "live/file", "off/file":
        nas.put(f"/data/{name}", b"12345")
    age_files(link)


def read(nfs, handle):
    return nfs.ok(p.READ, handle=handle, offset=0, count=4096)


def test_each_call_says_where_it_was_answered_and_why(lab, link):
    proxy = lab.proxy(export("/data", link), FOREVER, rule("/data/off", cache="no"))
    nfs = proxy.mount()
    one, live, off = (nfs.find(path) for path in ("sets/a/one", "live/file", "off/file"))
    with tracing(proxy, "trace", "--json") as trace:
        read(nfs, one)
        read(nfs, one)
        nfs.attrs(one)
        read(nfs.acting_as(ADA), one)
        nfs.attrs(live)
        read(nfs, off)
        nfs.write(one, 2, b"abc")
    assert trace.calls("procedure", "uid", "source", "server", "miss") == [
        ("READ", 0, "nas", str(link), "not-in-cache"),
        ("READ", 0, "memory", None, None),
        ("GETATTR", 0, "metadata", None, None),
        ("READ", 4001, "memory", None, "no-access-yet"),
        ("GETATTR", 0, "nas", str(link), "ttl-0"),
        ("READ", 0, "nas", str(link), "cache-off"),
        ("WRITE", 0, "nas", str(link), None),
    ]
    write = trace.lines()[-1]
    assert (write["path"], write["offset"], write["bytes"]) == ("/data/sets/a/one", 2, 3)


def test_the_misses_of_a_file_that_changes(lab, link, nas):
    proxy = lab.proxy(export("/data", link, link_timeout="30s"), FOREVER)
    nfs, direct = proxy.mount(), lab.direct()
    one, unseen = nfs.find("sets/a/one"), nfs.find("sets/ab/one")
    read(nfs, one)
    direct.write(direct.find("sets/a/one"), 5, b"longer", p.FILE_SYNC)
    assert proxy.run("nfsplus", "refresh", "localhost:/data/sets/a").returncode == 0
    assert proxy.run("nfsplus", "drop", "localhost:/data/sets/ab").returncode == 0
    with tracing(proxy, "trace", "--json") as trace:
        nfs.attrs(unseen)
        nfs.attrs(one)
        read(nfs, one)
        held = link.replies.hold(p.WRITE)
        write = nfs.start_write(one, 0, b"x")
        held.wait()
        read(nfs, one)
        held.lift()
        succeeded(write)
        stop_clock(link)
        new = nfs.inside("sets").create("new")
        read(nfs, new)
        read(nfs, new)
    misses = [miss for (miss,) in trace.calls("miss") if miss]
    assert misses[:4] == ["unknown", "expired", "other-version", "changing"]
    assert misses[-1] == "too-young"


def test_read_ahead_is_no_hit_and_a_refusal_shows(lab, link, nas):
    nas.put("/data/sets/shard", bytes(4 << 20))
    proxy = lab.proxy(export("/data", link, read_only="yes"), FOREVER)
    nfs = proxy.mount()
    shard = nfs.find("sets/shard")
    with tracing(proxy, "trace", "--json") as trace, tracing(proxy, "profile") as table:
        nfs.read(shard)
        nfs.call(p.REMOVE, dir=nfs.root, name="x")
    assert ("read-ahead",) in trace.calls("source")
    assert trace.calls("source", "status", "path")[-1] == ("proxy", "ROFS", "/data/x")
    assert ", 0.0% from the cache" in table.text


def test_a_hit_on_a_disk_and_a_fault_of_it(lab, link, nas, tmp_path):
    dataset = blocks.Dataset(nas, "sets/disk", 1)
    on_disk = rule("/data/sets", tier="disk", ttl="forever", dir_ttl="forever")
    proxy = lab.proxy(export("/data", link), on_disk, blocks.cache(tmp_path))
    blocks.wait_loaded(proxy)
    dataset.read(proxy.mount())
    nfs = blocks.restart_and_mount(proxy)
    with tracing(proxy, "trace", "--json") as trace:
        dataset.read(nfs)
        for segment in blocks.segments(tmp_path):
            segment.write_bytes(bytes(segment.stat().st_size))
        dataset.read(nfs)
    reads = [line for line in trace.lines() if line["procedure"] == "READ"]
    assert reads[0]["source"] == "disk"
    assert "disk-fault" in [line["miss"] for line in reads]


@pytest.mark.threaded
def test_paths_follow_lookups_listings_and_renames_without_a_cache(lab, link):
    proxy = lab.proxy(export("/data", link, cache="no"), threads=2)
    nfs, other = proxy.mount(), proxy.mount()
    earlier = nfs.find("live/file")
    with tracing(proxy, "trace", "--json") as trace:
        sets = nfs.find("sets")
        two = nfs.entries(nfs.lookup(sets, "a").handle)["two"].handle
        read(other, two)
        nfs.ok(p.RENAME, dir=sets, name="a", to_dir=nfs.root, to_name="moved")
        read(other, two)
        fileid = read(other, earlier).attrs.fileid
    calls = trace.calls("procedure", "path", "path_known")
    assert [call[1:] for call in calls if call[0] in ("READ", "RENAME")] == [
        ("/data/sets/a/two", True),
        ("/data/sets/a", True),
        ("/data/moved/two", True),
        (f"/data/.../#{fileid}", False),
    ]
    assert [line["to"] for line in trace.lines() if "to" in line] == ["/data/moved"]


def test_filters_and_the_profile(lab, link):
    proxy = lab.proxy(export("/data", link), FOREVER)
    nfs = proxy.mount()
    one, two, beside = (nfs.find(f"sets/{path}") for path in ("a/one", "a/two", "ab/one"))
    large = nfs.create("large")
    nfs.write(large, 1 << 20, b"x")
    with (
        tracing(proxy, "trace", "--json", "--path=localhost:/data/sets/a") as directory,
        tracing(proxy, "trace", "--json", "--path=localhost:/data/sets/a/two") as file,
        tracing(proxy, "trace", "--json", "--user=4002") as user,
        tracing(proxy, "profile", "--json") as profile,
        tracing(proxy, "profile") as table,
    ):
        for who, handle in [(ADA, one)] * 3 + [(ADA, two), (BOB, beside)] + [(rpc.ROOT, large)] * 5:
            read(nfs.acting_as(who), handle)
    assert directory.calls("path") == [("/data/sets/a/one",)] * 3 + [("/data/sets/a/two",)]
    assert file.calls("path") == [("/data/sets/a/two",)]
    assert user.calls("path") == [("/data/sets/ab/one",)]

    report = json.loads(profile.text)
    small = report["small_files"]
    assert [(row["procedure"], row["calls"]) for row in report["procedures"]] == [("READ", 10)]
    assert [row["uid"] for row in report["users"]] == [0, 4001, 4002]
    assert [(row["uid"], row["calls"], row["hits"], row["bytes"]) for row in small["users"]] == [
        (4001, 4, 2, 20),
        (4002, 1, 0, 5),
    ]
    assert [row["path"] for row in small["directories"]] == ["/data/sets/a", "/data/sets/ab"]
    assert re.search(r"Small-file.*\n +4 +80.0% +50.0% [^\n]*  /data/sets/a\n", table.text, re.S)


def test_odd_names_stay_text_and_slow_calls_are_logged_rarely(lab, link, nas):
    nas.put(f"/data/sets/{ODD_NAME}/{ODD_NAME}", b"12345")
    proxy = lab.proxy(export("/data", link, link_timeout="30s"), FOREVER, slow_call=0)
    path = f"/data/sets/{ODD_TEXT}/{ODD_TEXT}"
    nfs = proxy.mount()
    with (
        tracing(proxy, "trace") as text,
        tracing(proxy, "trace", "--json", f"--path=localhost:/data/sets/{ODD_NAME}") as lines,
        tracing(proxy, "profile") as table,
    ):
        handle = nfs.find(f"sets/{ODD_NAME}/{ODD_NAME}")
        nfs.attrs(handle)
    assert text.text.splitlines()[-1].endswith(f" {path}")
    assert lines.calls("path")[-1] == (path,)
    assert f" /data/sets/{ODD_TEXT}\n" in table.text
    assert "slow call" not in proxy.log

    proxy.configure(export("/data", link, link_timeout="30s") + FOREVER, slow_call="200ms")
    proxy.restart()
    proxy.wait_all_up()
    nfs = proxy.resume(nfs)
    held = link.replies.hold(p.WRITE)
    writes = [nfs.start_write(handle, offset, b"x") for offset in range(3)]
    held.wait(3)
    sleep_past(0.2)
    held.lift()
    for write in writes:
        succeeded(write)
    proxy.stop()
    (line,) = (line for line in proxy.log.splitlines() if "slow call" in line)
    assert re.search(r"WRITE by uid 0 took \d+\.\d+ s", line)
    assert line.endswith(f"answered by nas {link}: {path}")


def test_a_reader_that_stalls_loses_calls_and_is_told_how_many(lab, link, nas):
    deep = "sets/" + "/".join(["\x01" * 250] * 4)
    nas.put(f"/data/{deep}", b"")
    proxy = lab.proxy(export("/data", link), FOREVER)
    nfs = proxy.mount()
    handle = nfs.find(deep)
    with tracing(proxy, "trace", "--json", unread=True) as trace:
        for _ in range(1000):
            nfs.attrs(handle)
    dropped = sum(line.get("dropped", 0) for line in trace.lines())
    assert dropped > 0
    assert sum("path" in line for line in trace.lines()) == 1000 - dropped


def test_the_ways_to_end(proxy, nfs):
    done = proxy.run("nfsplus", "profile", "--json", "--timeout=50ms")
    assert (done.returncode, json.loads(done.stdout)["seconds"]) == (0, 0.05)
    with contextlib.suppress(InterruptedError), tracing(proxy, "trace"):
        raise InterruptedError  # which kills it
    with tracing(proxy, "profile", code=3) as profile:
        nfs.attrs(nfs.root)
        proxy.stop()
    assert profile.text.startswith("1 call in") and "is stopping" in profile.errors


def test_refusals(proxy):
    for command in "trace", "profile":
        done = proxy.run_as_nobody("nfsplus", command)
        assert (done.returncode, done.stdout) == (1, "") and "only root" in done.stderr
    for arguments, code, cause in [
        (["trace", "--path=localhost:/other"], 1, "no export"),
        (["trace", "--user=no-such-name"], 1, "no such user"),
        (["trace", "localhost:/data"], 64, "--path"),
        (["drop", "--path=localhost:/data"], 64, "for trace"),
    ]:
        done = proxy.run("nfsplus", *arguments)
        assert done.returncode == code and cause in done.stderr
