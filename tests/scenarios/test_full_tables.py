"""A table that is full makes room for what comes next."""

import pytest

from harness import protocol as p
from harness import rpc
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
