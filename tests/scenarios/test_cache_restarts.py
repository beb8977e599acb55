"""The metadata cache in state_dir: what a restart keeps, and what it must not trust."""

import pytest

from harness import protocol as p
from harness import rpc
from harness.caching import FOREVER, epoch, no_nas_calls, populate
from harness.client import succeeded
from harness.conf import export
from harness.wait import wait_until


@pytest.fixture
def proxy(lab, nas, link):
    populate(nas.path("/data/sets/a"), 30)
    nas.put("/data/sets/file", b"old")
    nas.path("/data/sets/link").symlink_to("file")
    return lab.proxy(export("/data", link, link_timeout="30s"), FOREVER)


@pytest.fixture
def nfs(proxy):
    nfs = proxy.mount().inside("sets")
    epoch(nfs, nfs.root)
    return nfs


def resume(proxy, nfs):
    """Starts the daemon, and waits until it has read what was saved."""
    earlier = proxy.log.count("the metadata cache")
    proxy.start()
    wait_until(lambda: proxy.log.count("the metadata cache") > earlier, "the cache to load")
    proxy.wait_all_up()
    return proxy.resume(nfs)


def assert_current(lab, nfs):
    direct = lab.direct().inside("sets")
    assert epoch(nfs, nfs.root) == epoch(direct, direct.root)


def test_clean_restarts_keep_everything(link, proxy, nfs):
    seen = epoch(nfs, nfs.root)
    nfs.lookup(nfs.root, "absent")
    for _ in range(2):
        proxy.stop()
        nfs = resume(proxy, nfs)
        with no_nas_calls(link):
            assert epoch(nfs, nfs.root) == seen
            assert nfs.lookup(nfs.root, "absent").status == p.Status.NOENT


def test_one_users_rights_do_not_pass_to_another(nas, proxy, nfs):
    directory = nfs.find("a")
    nfs.ok(p.SETATTR, handle=directory, attrs={"mode": 0o700})
    epoch(nfs, directory)
    proxy.stop()
    other_user = resume(proxy, nfs).acting_as(rpc.user(1001, 1001))
    other_user.attrs(directory)
    assert other_user.lookup(directory, "1").status == p.Status.ACCES


def test_after_a_crash_nothing_saved_is_trusted(lab, proxy, nfs):
    proxy.stop()
    nfs = resume(proxy, nfs)
    nfs.write(nfs.find("file"), 0, b"longer")
    nfs.ok(p.REMOVE, dir=nfs.find("a"), name="1")
    proxy.kill()
    assert_current(lab, resume(proxy, nfs))


def test_a_refresh_outlasts_a_restart(lab, nas, proxy, nfs):
    nas.put("/data/sets/a/1", b"edited")
    assert proxy.run("nfsplus", "refresh", "localhost:/data/sets").returncode == 0
    proxy.stop()
    assert_current(lab, resume(proxy, nfs))


def test_a_rule_that_is_gone_holds_no_more(lab, nas, link, proxy, nfs):
    file = nfs.find("file")
    proxy.stop()
    proxy.configure(export("/data", link))
    nas.put("/data/sets/file", b"edited")
    assert resume(proxy, nfs).attrs(file).size == 6


def flip(data, at):
    changed = bytearray(data)
    changed[at] ^= 1
    return bytes(changed)


DAMAGE = {
    "empty": lambda data: b"",
    "half": lambda data: data[: len(data) // 2],
    "a byte short": lambda data: data[:-1],
    "header": lambda data: flip(data, 9),
    "middle": lambda data: flip(data, len(data) // 2),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", ["metadata", "metadata.seal"])
def test_a_damaged_file_means_a_cold_cache_and_one_line(lab, nas, proxy, nfs, name, damage):
    proxy.stop()
    saved = proxy.state_dir / name
    saved.write_bytes(DAMAGE[damage](saved.read_bytes()))
    nas.put("/data/sets/a/1", b"edited")
    nas.put("/data/sets/new")
    assert_current(lab, resume(proxy, nfs))
    proxy.wait_for_log("metadata")
    (line,) = (line for line in proxy.log.splitlines() if "metadata" in line)
    assert "starts cold" in line and f"{saved}:" in line


@pytest.mark.threaded
def test_a_change_made_while_it_is_saving_is_not_forgotten(lab, link, proxy, nfs):
    file, directory = nfs.find("file"), nfs.find("a")
    held = link.calls.hold(lambda call: call.procedure in (p.WRITE, p.MKDIR))
    changes = [
        nfs.start_write(file, 0, b"longer", p.FILE_SYNC),
        nfs.start(p.MKDIR, dir=directory, name="new", attrs={"mode": 0o755}),
    ]
    held.wait(2)
    with proxy.stopping():
        wait_until((proxy.state_dir / "metadata").exists, "the cache to be saved")
        held.lift()
        for change in changes:
            succeeded(change)
    nfs = resume(proxy, nfs)
    with no_nas_calls(link):
        nfs.ok(p.READLINK, handle=nfs.find("link"))
    assert_current(lab, nfs)


def test_a_change_whose_reply_never_came_is_not_forgotten(lab, link, proxy, nfs):
    lost = link.replies.hold(p.WRITE)
    nfs.start_write(nfs.find("file"), 0, b"longer", p.FILE_SYNC)
    lost.wait()
    proxy.stop()
    assert_current(lab, resume(proxy, nfs))
