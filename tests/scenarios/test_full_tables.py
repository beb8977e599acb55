"""A full table evicts old entries to admit new ones."""

import json
import os

import pytest

from harness import protocol as p
from harness import nas_quirks, rpc
from harness.blocks import Dataset
from harness.caching import FOREVER
from harness.client import mount, succeeded
from harness.conf import export, section
from harness.wait import wait_until


@pytest.mark.parametrize("memory", ["1M", "5%"])
def test_a_new_user_gets_hits_after_8300_others(lab, nas, link, meter, memory):
    dataset = Dataset(nas, "sets/a", 8)
    nas.put("/data/secret", b"root's", 0o600)
    proxy = lab.proxy(export("/data", link), FOREVER, section("cache", metadata_memory=memory))
    assert proxy.run("nfsplus", "warm", "localhost:/data/sets").returncode == 0
    nfs = proxy.mount()
    secret = nfs.find("secret")
    assert nfs.read(secret) == b"root's"
    for first in range(10_000, 18_300, 100):
        users = [nfs.acting_as(rpc.user(uid, 100)) for uid in range(first, first + 100)]
        for call in [user.start(p.GETATTR, handle=nfs.root) for user in users]:
            succeeded(call)
    for uid in (20_000, 20_001):
        newcomer = nfs.acting_as(rpc.user(uid, 100))
        wait_until(lambda: dataset.hit_rate(newcomer, meter) == 1, "an epoch of hits", 3)
        assert newcomer.call(p.READ, handle=secret, count=6).status == p.Status.ACCES
        proxy.restart()
        nfs = proxy.resume(nfs)
        dataset.read(nfs)


def test_a_new_connection_takes_the_place_of_the_idlest(lab, link):
    proxy = lab.proxy(export("/data", link), threads=2, unprivileged_clients="yes")
    busy = proxy.mount()
    idle = []
    for _ in range(280):
        idle.append(proxy.connect(reserved=False))
        idle[-1].call(p.NULL)
        busy.call(p.NULL)
    idle[0].wait_closed()
    proxy.mount().create("made")


def test_the_mount_list_has_the_latest_paths(nas, proxy):
    paths = [f"/data/{number}" for number in range(70)]
    connection = proxy.connect()
    for path in paths:
        nas.put(f"{path}/file")
        mount(connection, path)
    assert {entry.path for entry in connection.call(p.DUMP)} == set(paths[-64:])


def fill_export_files(proxy, count):
    """Adds state files of removed exports, up to `count`, all newer than the real ones."""
    directory = proxy.state_dir / "exports"
    entries = [json.loads(path.read_text()) for path in directory.glob("*.json")]
    for path in directory.glob("*.json"):
        os.utime(path, (1, 1))
    free = sorted(set(range(128)) - {entry["slot"] for entry in entries})
    for slot in free[: count - len(entries)]:
        names = {"name": f"/old{slot}", "path": f"/old{slot}"}
        (directory / f"{slot:08x}.json").write_text(
            json.dumps(entries[0] | names | {"id": slot, "slot": slot})
        )


@pytest.mark.parametrize("how", ["restart", "reload"])
@pytest.mark.parametrize("size", [None, 61], ids=["short", "long"])
def test_the_129th_export_is_served_and_the_handles_of_the_first_stay_stale(lab, nas, how, size):
    first, second = lab.links(2)
    if size:
        nas_quirks.pad_handles(first, size)
    nas.put("/data/file", b"old")
    proxy = lab.proxy(export("/first", first, path="/data"))
    nfs = proxy.mount("/first")
    old = nfs.find("file")
    proxy.stop()
    fill_export_files(proxy, 127)
    more, new = export("/more", second), export("/new", second, path="/data")
    proxy.restart(more)
    proxy.configure(more + new)
    if how == "reload":
        assert proxy.run("nfsplus", "reload").returncode == 0
    else:
        proxy.restart()
    proxy.wait_all_up()
    current = proxy.mount("/new").find("file")
    for _ in range(2):
        nfs = proxy.resume(nfs)
        assert nfs.read(current) == b"old"
        assert nfs.call(p.GETATTR, handle=old).status in (p.Status.STALE, p.Status.BADHANDLE)
        proxy.restart()
    assert len(list((proxy.state_dir / "exports").glob("*.json"))) == 128


def test_long_handles_never_take_the_tag_of_a_forgotten_export(lab, nas):
    first, second = lab.links(2)
    for link in (first, second):
        nas_quirks.pad_handles(link, 61)
    nas.put("/data/file", b"hello")
    proxy = lab.proxy(export("/first", first, path="/data"))
    nfs = proxy.mount("/first")
    old = nfs.find("file")
    proxy.stop()
    fill_export_files(proxy, 128)
    proxy.restart(export("/new", second, path="/data"))
    new = proxy.mount("/new").find("file")
    assert proxy.resume(nfs).read(new) == b"hello"
    assert proxy.resume(nfs).call(p.GETATTR, handle=old).status == p.Status.STALE
    (tombstone,) = (proxy.state_dir / "exports").glob("*.gone")
    tombstone.unlink()
    proxy.restart()
    assert proxy.mount("/new").find("file") == new
