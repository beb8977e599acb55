"""What the metadata cache keeps, how it fills, and which calls to the NAS it saves."""

import time

import pytest

from harness import protocol as p
from harness.caching import ONE_DAY, FOREVER, nas_calls, epoch, no_nas_calls, populate
from harness.client import succeeded
from harness.conf import export, rule, section
from harness.nas_quirks import age_files, fail
from harness.wait import sleep_past, wait_until


@pytest.fixture(autouse=True)
def dataset(nas, link):
    nas.put("/data/sets/file", b"old")
    nas.path("/data/sets/link").symlink_to("file")
    age_files(link)


def start_proxy(lab, link, *sections, **settings):
    proxy = lab.proxy(export("/data", link, link_timeout="30s"), *sections, **settings)
    return proxy, proxy.mount().inside("sets")


QUERIES = {
    "attributes": lambda nfs: nfs.attrs(nfs.find("file")),
    "name": lambda nfs: nfs.lookup(nfs.root, "file").handle,
    "absent name": lambda nfs: nfs.lookup(nfs.root, "absent").status,
    "listing": lambda nfs: nfs.names(nfs.root),
    "plain listing": lambda nfs: [
        entry.name for page in nfs.pages(p.READDIR, nfs.root, 4096) for entry in page.entries
    ],
    "target": lambda nfs: nfs.ok(p.READLINK, handle=nfs.find("link")).target,
    "access": lambda nfs: nfs.ok(p.ACCESS, handle=nfs.find("file"), access=p.MAY_ALL).access,
    "fsinfo": lambda nfs: nfs.ok(p.FSINFO, handle=nfs.root),
    "pathconf": lambda nfs: nfs.ok(p.PATHCONF, handle=nfs.root),
}


@pytest.mark.parametrize("trust", [ONE_DAY, FOREVER], ids=["1d", "forever"])
@pytest.mark.parametrize("kind", QUERIES)
def test_the_nas_is_asked_once(lab, link, trust, kind):
    _, nfs = start_proxy(lab, link, trust)
    with nas_calls(link) as calls:
        answer = QUERIES[kind](nfs)
    assert calls and "READDIR" not in calls
    with no_nas_calls(link):
        assert QUERIES[kind](nfs) == answer


def test_free_space_and_passing_errors_are_not_kept(lab, link):
    _, nfs = start_proxy(lab, link, FOREVER)
    with nas_calls(link) as calls:
        nfs.ok(p.FSSTAT, handle=nfs.root)
        nfs.ok(p.FSSTAT, handle=nfs.root)
    assert calls == ["FSSTAT"] * 2
    fail(link, p.LOOKUP, p.Status.IO, times=1)
    assert nfs.lookup(nfs.root, "file").status == p.Status.IO
    assert nfs.lookup(nfs.root, "file").status == p.Status.OK


def test_a_second_epoch_is_all_hits_and_status_counts_it(lab, nas, link):
    populate(nas.path("/data/sets/a/b"), 50)
    proxy, nfs = start_proxy(lab, link, FOREVER)
    direct = lab.direct().inside("sets")
    assert epoch(nfs, nfs.root) == epoch(direct, direct.root)
    before = proxy.status()["cache"]["metadata"]
    with no_nas_calls(link):
        assert epoch(nfs, nfs.root) == epoch(direct, direct.root)
    after = proxy.status()["cache"]["metadata"]
    assert after["misses"] == before["misses"] > 0
    assert after["hits"] - before["hits"] > 150


def test_a_listing_caches_the_attributes_of_every_file(lab, nas, link):
    names = populate(nas.path("/data/sets/a"), 400)
    _, nfs = start_proxy(lab, link, ONE_DAY)
    directory = nfs.find("a")
    with nas_calls(link) as calls:
        assert sum(len(page.entries) for page in nfs.pages(p.READDIR, directory, 4096)) == 402
        for name in names:
            assert nfs.attrs(nfs.lookup(directory, name).handle).size == 0
    assert len(calls) <= 20


def test_a_nas_without_readdirplus_can_be_listed(lab, link):
    _, nfs = start_proxy(lab, link, FOREVER)
    fail(link, p.READDIRPLUS, p.Status.NOTSUPP)
    for _ in range(2):
        assert sorted(QUERIES["plain listing"](nfs)) == [".", "..", "file", "link"]
    assert link.count(p.READDIRPLUS) == 1


def test_repeated_misses_have_the_directory_listed(lab, nas, link):
    names = populate(nas.path("/data/sets/a"), 200)
    proxy, nfs = start_proxy(lab, link, ONE_DAY)
    directory = nfs.find("a")
    listing = link.replies.hold(p.READDIRPLUS)
    for name in names[:8]:
        assert nfs.lookup(directory, name).status == p.Status.OK
    listing.wait()
    assert link.count(p.READDIRPLUS) == 1
    listing.lift()
    wait_until(lambda: proxy.status()["cache"]["metadata"]["files"] >= 202, "the listing")
    with no_nas_calls(link):
        assert all(nfs.lookup(directory, name).status == p.Status.OK for name in names)


def test_without_a_ttl_nothing_is_listed_unasked(lab, nas, link):
    names = populate(nas.path("/data/sets"), 40)
    _, nfs = start_proxy(lab, link)
    with nas_calls(link) as calls:
        for name in names:
            nfs.find(name)
    assert calls == ["LOOKUP"] * 40


@pytest.mark.slow
def test_a_directory_in_use_is_checked_before_it_expires(lab, link):
    _, nfs = start_proxy(lab, link, rule("/data/sets", ttl="1d", dir_ttl="8s"))
    began = time.monotonic()
    file = nfs.find("file")
    with nas_calls(link) as calls:
        while time.monotonic() < began + 8.5:
            assert nfs.find("file") == file
            sleep_past(0.05)
    assert calls == ["GETATTR"]


@pytest.mark.threaded
@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("name, status", [("file", "OK"), ("absent", "NOENT")])
def test_equal_misses_become_one_call(lab, link, threads, name, status):
    proxy, nfs = start_proxy(lab, link, FOREVER, threads=threads)
    readers = [proxy.resume(nfs) for _ in range(8)]
    held = link.replies.hold(p.LOOKUP)
    with nas_calls(link) as calls:
        pending = [reader.start(p.LOOKUP, dir=nfs.root, name=name) for reader in readers * 3]
        for reader in readers:
            reader.attrs(nfs.root)  # its reply shows that the daemon has read the LOOKUPs
        held.wait()
        held.lift()
        assert {call.outcome() for call in pending} == {status}
    assert calls == ["LOOKUP"]


def test_a_shared_miss_that_fails_leaves_nobody_waiting(lab, link):
    _, nfs = start_proxy(lab, link, FOREVER)
    held = link.calls.hold(p.LOOKUP)
    fail(link, p.LOOKUP, p.Status.IO, times=1)
    first, *others = [nfs.start(p.LOOKUP, dir=nfs.root, name="file") for _ in range(4)]
    nfs.attrs(nfs.root)
    held.wait()
    held.lift()
    assert first.outcome() == "IO"
    assert {succeeded(call).attrs.size for call in others} == {3}


def test_one_more_file_in_a_huge_directory_costs_no_listing(lab, nas, link):
    names = populate(nas.path("/data/sets/huge"), 2000)
    _, sets = start_proxy(lab, link, ONE_DAY)
    nfs = sets.inside("huge")
    assert nfs.names(nfs.root) == names
    with nas_calls(link) as calls:
        file = nfs.create("new")
        nfs.write(file, 0, b"bytes")
        nfs.ok(p.REMOVE, dir=nfs.root, name=names[0])
        assert nfs.names(nfs.root) == names[1:] + ["new"]
        assert nfs.lookup(nfs.root, "new").attrs.size == 5
    assert "READDIRPLUS" not in calls and "READDIR" not in calls


def test_one_more_file_costs_no_listing_after_dir_ttl_either(lab, nas, link):
    names = populate(nas.path("/data/sets/huge"), 2000)
    _, sets = start_proxy(lab, link, rule("/data/sets", ttl="1d", dir_ttl="1s"))
    nfs = sets.inside("huge")
    nfs.names(nfs.root)
    with nas_calls(link) as calls:
        nfs.create("new")
        sleep_past(1)
        assert nfs.names(nfs.root) == names + ["new"]
    assert "READDIRPLUS" not in calls


def test_two_exports_of_one_directory_keep_their_own_rules(lab, nas, link):
    alias = export("/live", link, path="/data")
    proxy, nfs = start_proxy(lab, link, FOREVER, alias)
    live = proxy.mount("/live")
    kept, current = nfs.find("file"), live.find("sets/file")
    nas.put("/data/sets/file", b"edited")
    assert (live.attrs(current).size, nfs.attrs(kept).size) == (6, 3)


def test_a_dataset_stays_known_with_the_nas_down(lab, nas, link):
    populate(nas.path("/data/sets/a"), 20)
    proxy, nfs = start_proxy(lab, link, FOREVER)
    seen = epoch(nfs, nfs.root)
    link.refuse()
    proxy.wait_for(link, "down")
    unknown = nfs.start(p.LOOKUP, dir=nfs.root, name="absent")
    assert epoch(nfs, nfs.root) == seen
    assert not unknown.done
    link.listen()
    assert unknown.outcome() == "NOENT"


def test_a_find_does_not_flush_the_dataset(lab, nas, link):
    populate(nas.path("/data/sets/a"), 100)
    for directory in range(10):
        populate(nas.path(f"/data/other/{directory}"), 400, width=250)
    rules = FOREVER, rule("/data/other", ttl="1d", dir_ttl="1h")
    proxy, nfs = start_proxy(lab, link, *rules, section("cache", metadata_memory="1M"))
    seen = epoch(nfs, nfs.root)
    assert "metadata_memory" not in proxy.run("nfsplus-status").stdout
    other = proxy.mount().inside("other")
    for directory in range(10):
        assert len(other.names(other.find(str(directory)))) == 400
    assert 1 << 19 < proxy.status()["cache"]["metadata"]["bytes"] <= 1 << 20
    assert "metadata_memory" in proxy.run("nfsplus-status").stdout
    with no_nas_calls(link):
        assert epoch(nfs, nfs.root) == seen


def test_a_listing_and_absent_names_beyond_the_limit(lab, nas, link):
    names = populate(nas.path("/data/sets/a"), 4500, width=250)
    proxy, nfs = start_proxy(lab, link, FOREVER, section("cache", metadata_memory="1M"))
    directory = nfs.find("a")
    with nas_calls(link) as calls:
        assert nfs.names(directory) == names
    assert len(calls) < 120  # the names fill some 60 pages
    assert proxy.status()["cache"]["metadata"]["bytes"] <= 1 << 20
    for first in range(0, 4500, 100):
        batch = names[first:][:100]
        pending = [nfs.start(p.LOOKUP, dir=nfs.root, name="no" + name) for name in batch]
        assert {call.outcome() for call in pending} == {"NOENT"}
    assert proxy.status()["cache"]["metadata"]["bytes"] <= 1 << 20
