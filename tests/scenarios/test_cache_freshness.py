"""When another host's change becomes visible, under each setting and each rule."""

import os

import pytest

from harness import protocol as p
from harness.caching import FOREVER, nas_calls, epoch, wait_for_clock_tick
from harness.conf import export, rule
from harness.nas_quirks import age_files, stop_clock
from harness.wait import sleep_past


@pytest.fixture
def file(nas):
    return nas.put("/data/sets/file", b"old")


def start_proxy(lab, link, *rules, **settings):
    return lab.proxy(export("/data", link, **settings), *rules).mount()


def is_trusted(link, nfs, handle):
    nfs.attrs(handle)
    with nas_calls(link) as calls:
        nfs.attrs(handle)
    return not calls


def test_by_default_every_getattr_and_lookup_is_asked(lab, link, file):
    age_files(link)
    nfs = start_proxy(lab, link, dir_ttl="forever").inside("sets")
    epoch(nfs, nfs.root)
    with nas_calls(link) as calls:
        for _ in range(2):
            nfs.attrs(nfs.find("file"))
            nfs.lookup(nfs.root, "absent")
    assert calls == ["LOOKUP", "GETATTR", "LOOKUP"] * 2


def test_names_follow_dir_ttl_and_edits_follow_ttl(lab, nas, link, file):
    gone, replaced = nas.put("/data/sets/gone"), nas.put("/data/sets/replaced")
    edited = nas.put("/data/sets/quiet/file", b"old")
    age_files(link)
    nfs = start_proxy(lab, link, rule("/data/sets", ttl="1d", dir_ttl="1s")).inside("sets")
    handle = nfs.find("quiet/file")
    epoch(nfs, nfs.root)
    assert nfs.lookup(nfs.root, "new").status == p.Status.NOENT
    gone.unlink()
    nas.put("/data/sets/new")
    nas.put("/data/sets/part", b"whole").rename(replaced)
    edited.write_bytes(b"edited")
    sleep_past(1)
    assert nfs.attrs(handle).size == 3
    assert nfs.lookup(nfs.root, "replaced").attrs.size == 5
    assert nfs.lookup(nfs.root, "gone").status == p.Status.NOENT
    assert nfs.lookup(nfs.root, "new").status == p.Status.OK
    assert nfs.names(nfs.root) == ["file", "new", "quiet", "replaced"]


@pytest.mark.parametrize("ttl, age", [("1s", 86400), ("1d", 0)])
def test_a_file_is_trusted_no_longer_than_ttl_or_its_age(lab, link, file, ttl, age):
    age_files(link, age)
    nfs = start_proxy(lab, link, rule("/data/sets", ttl=ttl)).inside("sets")
    file.touch()
    handle = nfs.find("file")
    file.write_bytes(b"edited")
    sleep_past(1.5)
    assert nfs.attrs(handle).size == 6


def test_forever_shows_nothing_until_a_refresh(lab, nas, link, file):
    proxy = lab.proxy(export("/data", link), FOREVER)
    nfs, direct = proxy.mount().inside("sets"), lab.direct().inside("sets")
    seen = epoch(nfs, nfs.root)
    file.write_bytes(b"edited")
    nas.put("/data/sets/new")
    assert epoch(nfs, nfs.root) == seen
    assert proxy.run("nfsplus", "refresh", "localhost:/data/sets").returncode == 0
    assert epoch(nfs, nfs.root) == epoch(direct, direct.root) != seen


def test_stale_purges_the_name_and_its_listing(lab, nas, link, file):
    nfs = start_proxy(lab, link, FOREVER).inside("sets")
    assert nfs.names(nfs.root) == ["file"]
    handle = nfs.find("file")
    nas.put("/data/sets/new")
    file.unlink()
    assert nfs.call(p.READ, handle=handle, count=3).status == p.Status.STALE
    assert nfs.lookup(nfs.root, "file").status == p.Status.NOENT
    assert nfs.names(nfs.root) == ["new"]
    assert nfs.call(p.GETATTR, handle=handle).status == p.Status.STALE


@pytest.mark.parametrize("ttl", ["0", "1d"])
def test_a_second_change_within_one_tick_is_seen(lab, nas, link, file, ttl):
    stop_clock(link)
    nfs = start_proxy(lab, link, rule("/data/sets", ttl=ttl, dir_ttl="1s")).inside("sets")
    assert nfs.names(nfs.root) == ["file"]
    assert nfs.lookup(nfs.root, "second").status == p.Status.NOENT
    nas.put("/data/sets/second")
    sleep_past(2)
    assert nfs.names(nfs.root) == ["file", "second"]
    assert nfs.lookup(nfs.root, "second").status == p.Status.OK
    with nas_calls(link) as calls:
        nfs.names(nfs.root)
    assert ("READDIRPLUS" in calls) == (ttl == "0")


def test_the_innermost_rule_holds(lab, nas, link):
    paths = {"sets": True, "sets/a": True, "sets/live": False, "sets/off": False, "sets2": False}
    for path in paths:
        nas.put(f"/data/{path}/file")
    inner = rule("/data/sets/live", ttl=0), rule("/data/sets/off", cache="no")
    nfs = start_proxy(lab, link, FOREVER, *inner)
    assert {at: is_trusted(link, nfs, nfs.find(f"{at}/file")) for at in paths} == paths


def test_with_no_cache_every_call_is_asked(lab, link, file):
    age_files(link)
    nfs = start_proxy(lab, link, rule("/data/sets", cache="no")).inside("sets")
    nfs.ok(p.FSINFO, handle=nfs.root)  # as a mount does
    for _ in range(2):
        with nas_calls(link) as calls:
            epoch(nfs, nfs.root)
        assert calls == ["READDIRPLUS", "LOOKUP", "GETATTR", "ACCESS"]


def test_a_handle_of_unknown_path_gets_the_strictest_rule(lab, link, file):
    live = rule("/data/live", ttl=0)
    proxy = lab.proxy(export("/data", link, ttl="forever", dir_ttl="forever"), live)
    nfs = proxy.mount()
    handle = nfs.find("sets/file")
    proxy.kill()
    proxy.start()
    nfs = proxy.resume(nfs)
    assert not is_trusted(link, nfs, handle)
    assert is_trusted(link, nfs, nfs.find("sets/file"))


@pytest.mark.parametrize("moved", ["directory", "directory/below", "directory/below/file"])
def test_a_rename_takes_the_rule_of_its_new_path(lab, nas, link, moved):
    nas.put("/data/sets/directory/below/file")
    nfs = start_proxy(lab, link, FOREVER)
    handle = nfs.find("sets/directory/below/file")
    directory, name = os.path.split(f"sets/{moved}")
    home = nfs.find(directory)
    assert is_trusted(link, nfs, handle)
    nfs.ok(p.RENAME, dir=home, name=name, to_dir=nfs.root, to_name="out")
    assert not is_trusted(link, nfs, handle)
    nfs.ok(p.RENAME, dir=nfs.root, name="out", to_dir=home, to_name=name)
    assert is_trusted(link, nfs, nfs.find("sets/directory/below/file"))


@pytest.mark.parametrize("ours", [True, False], ids=["ours", "another host's"])
def test_a_file_with_names_under_two_rules_gets_the_stricter(lab, nas, link, file, ours):
    nfs = start_proxy(lab, link, FOREVER)
    handle = nfs.find("sets/file")
    assert is_trusted(link, nfs, handle)
    if ours:
        nfs.ok(p.LINK, handle=handle, dir=nfs.root, name="alias")
    else:
        os.link(file, nas.path("/data/alias"))
        nfs.find("alias")
    assert not is_trusted(link, nfs, nfs.find("sets/file"))


@pytest.mark.parametrize("how", ["saved", "overwritten", "renamed into place"])
def test_a_checkpoint_from_one_proxy_is_what_another_loads(lab, nas, rng, how):
    links = lab.links(2)
    for link in links:
        age_files(link)
    saver, loader = (lab.proxy(export("/data", link)).mount() for link in links)
    saver.write(saver.create("last"), 0, b"step 0", p.FILE_SYNC)
    for step in range(5):
        name, content = f"step{step}" if how == "saved" else "last", rng.randbytes(4096)
        epoch(loader, loader.root)
        loader.lookup(loader.root, name)
        wait_for_clock_tick(nas.path("/data"))
        if how == "overwritten":
            file = saver.find(name)
        else:
            file = saver.create(name if how == "saved" else "part")
        saver.write(file, 0, content)
        saver.commit(file)
        if how == "renamed into place":
            saver.ok(p.RENAME, dir=saver.root, name="part", to_dir=saver.root, to_name=name)
        loaded = loader.find(name)
        assert loader.attrs(loaded).ctime == saver.attrs(file).ctime
        assert loader.read(loaded) == content
        assert loader.names(loader.root) == sorted(os.listdir(nas.path("/data")))
