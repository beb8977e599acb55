"""Changes under a ttl that do not show in the times of the object that the client asks about."""

import pytest

from harness import protocol as p
from harness import rpc
from harness.caching import FOREVER, nas_calls, no_nas_calls, populate, wait_until_cacheable
from harness.client import NfsError
from harness.conf import export, rule
from harness.nas_quirks import Clock, age_files, stop_clock
from harness.ganesha import Ganesha
from harness.wait import sleep_past

ADA = rpc.user(4001, 4001)
SHORT_DIR_TTL = rule("/data/sets", ttl="1d", dir_ttl="500ms")


@pytest.mark.parametrize("restart", [False, True])
def test_a_replaced_files_handle_is_stale_past_dir_ttl(lab, nas, link, meter, restart):
    path = nas.put("/data/sets/file", b"old")
    proxy = lab.proxy(export("/data", link), SHORT_DIR_TTL)
    nfs = proxy.mount().inside("sets")
    file = nfs.find("file")
    with no_nas_calls(link):
        nfs.attrs(file)
    nas.put("/data/sets/part", b"new").rename(path)
    sleep_past(0.5)
    if restart:
        nfs.attrs(nfs.root)
        proxy.restart()
        proxy.wait_for_log("the metadata cache is loaded")
        nfs = proxy.resume(nfs)
    assert nfs.call(p.GETATTR, handle=file).status == p.Status.STALE
    assert nfs.read(nfs.find("file")) == b"new"


def test_a_second_replacement_within_one_tick_is_seen(lab, nas, link):
    clock, path = Clock(link, tick=1), nas.put("/data/sets/file", b"old")
    clock.step(600)
    populate(nas.path("/data/later"), 3)
    nfs = lab.proxy(export("/data", link), SHORT_DIR_TTL).mount()
    nfs.ok(p.FSINFO, handle=nfs.root)
    nfs.names(nfs.find("later"))
    directory, file = nfs.find("sets"), nfs.find("sets/file")
    sleep_past(0.5)
    clock.wait_for_new_tick()
    nas.put("/data/sets/other")
    nfs.attrs(directory), nfs.attrs(file)
    nas.put("/data/sets/part", b"new").rename(path)
    sleep_past(0.6)
    assert nfs.call(p.GETATTR, handle=file).status == p.Status.STALE


def test_one_check_of_a_directory_renews_all_its_files(lab, nas, link, meter):
    populate(nas.path("/data/sets"), 50)
    nfs = lab.proxy(export("/data", link), rule("/data/sets", ttl="1d", dir_ttl="2s")).mount()
    files = [
        entry.handle for name, entry in nfs.entries(nfs.find("sets")).items() if name.isdigit()
    ]
    sleep_past(2)
    with nas_calls(link) as calls:
        for pending in [nfs.start(p.GETATTR, handle=file) for file in files]:
            assert pending.outcome() == "OK"
    assert calls == ["GETATTR"]


@pytest.mark.parametrize("ttl", ["0", "forever"])
@pytest.mark.parametrize("right", [p.MAY_READ, p.MAY_MODIFY, p.MAY_EXECUTE])
def test_a_refusal_ends_with_its_cause(lab, nas, link, meter, ttl, right):
    """As when the NAS's directory service adds the user to a group."""
    nas.put("/data/file", b"data", 0o777)
    nfs = lab.proxy(export("/data", link, ttl=ttl, dir_ttl=ttl)).mount().acting_as(ADA)
    file = nfs.find("file")
    refusal = link.replies.alter(lambda ok: setattr(ok, "access", ok.access & ~right), p.ACCESS)
    assert not nfs.ok(p.ACCESS, handle=file, access=p.MAY_ALL).access & right
    refusal.lift()
    assert nfs.ok(p.ACCESS, handle=file, access=p.MAY_ALL).access & right


@pytest.mark.parametrize("fault", ["refuse", "cut"])
def test_one_who_may_only_read_still_can_as_the_nas_goes_down(lab, nas, link, meter, fault):
    nas.put("/data/sets/file", b"data", 0o664)
    nfs = lab.proxy(export("/data", link, link_timeout="1s"), FOREVER).mount().acting_as(ADA)
    file = nfs.find("sets/file")
    assert nfs.ok(p.ACCESS, handle=file, access=p.MAY_ALL).access == p.MAY_READ
    nfs.read(file)
    getattr(link, fault)()
    for _ in range(2):  # before the daemon has noticed, and after
        assert nfs.ok(p.ACCESS, handle=file, access=p.MAY_ALL).access == p.MAY_READ
    assert nfs.read(file) == b"data"


@pytest.mark.parametrize("remedy", ["ttl", "refresh", "ttl and a restart"])
def test_names_that_change_behind_the_same_times_show(lab, nas, link, remedy):
    nas.put("/data/sets/old")
    stop_clock(link)
    proxy = lab.proxy(export("/data", link, ttl="1d" if remedy == "refresh" else "2s"))
    nfs = proxy.mount().inside("sets")
    wait_until_cacheable(nfs, nfs.root)
    nfs.attrs(nfs.root)
    assert (nfs.names(nfs.root), nfs.lookup(nfs.root, "new").status) == (["old"], p.Status.NOENT)
    nas.path("/data/sets/old").rename(nas.path("/data/sets/new"))
    assert nfs.names(nfs.root) == ["old"]
    if remedy == "refresh":
        assert proxy.run("nfsplus", "refresh", "localhost:/data/sets").returncode == 0
    else:
        sleep_past(2)
    if "restart" in remedy:
        nfs.attrs(nfs.root)
        proxy.restart()
        nfs = proxy.resume(nfs)
    assert (nfs.names(nfs.root), nfs.lookup(nfs.root, "new").status) == (["new"], p.Status.OK)


@pytest.fixture(scope="module")
def verifying_nas(servers, tmp_path_factory):
    """A NAS that refuses a cookie once its directory has changed."""
    home = tmp_path_factory.mktemp("verifying")
    node = Ganesha(home, home, export_options="UseCookieVerifier = true;")
    node.start()
    yield node
    node.kill()


@pytest.fixture
def partly_listed(lab, verifying_nas, request):
    names = populate(verifying_nas.path(f"/data/{request.node.name}"), 3000)
    link = lab.link(verifying_nas)
    age_files(link)
    nfs = lab.proxy(export("/data", link, ttl="forever", dir_ttl="forever")).mount()
    nfs = nfs.inside(request.node.name)
    next(nfs.pages(p.READDIRPLUS, nfs.root, 32768))
    with no_nas_calls(link):
        next(nfs.pages(p.READDIRPLUS, nfs.root, 32768))
    return nfs, names


def test_a_listing_goes_on_after_our_own_change(partly_listed):
    nfs, names = partly_listed
    nfs.ok(p.REMOVE, dir=nfs.root, name=names[0])
    assert nfs.names(nfs.root) == names[1:]


def test_a_reader_whose_cookie_is_refused_can_start_again(verifying_nas, partly_listed, request):
    nfs, names = partly_listed
    verifying_nas.path(f"/data/{request.node.name}/{names[0]}").unlink()
    with pytest.raises(NfsError, match="BAD_COOKIE"):
        nfs.names(nfs.root)
    assert nfs.names(nfs.root) == names[1:]
