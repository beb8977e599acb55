"""A fleet that is upgraded in the documented order. NFSPLUS_OLD_BUILD names a build of 0.1.0."""

import os

import pytest

from harness.invalidation import Peer
from harness.redis import Redis
from harness.wait import wait_until

OLD_BUILD = os.environ.get("NFSPLUS_OLD_BUILD", "")


@pytest.mark.skipif(not OLD_BUILD, reason="NFSPLUS_OLD_BUILD is not set")
def test_hosts_of_two_releases_see_each_others_changes(lab, nas, monkeypatch):
    nas.put("/data/log")
    redis = Redis(lab, password="secret")
    new = Peer(lab, redis)
    with monkeypatch.context() as patch:
        patch.setenv("NFSPLUS_BUILD", OLD_BUILD)
        old = Peer(lab, redis)

    size = 0
    for one, other in [(new, old), (old, new)]:
        log = other.nfs.find("log")
        for _ in range(35):
            one.append("log")
            size += 1
            wait_until(lambda: other.nfs.attrs(log).size == size, "the change to show")
    for host in old, new:
        assert (host.status["unreadable"], host.status["rechecks"]) == (0, 1)

    old.daemon.stop()
    old.start()
    old.wait_for("following")
    assert old.status["rechecks"] == 0 and "leased" in old.status
    new.enable_leases()
    new.take_lease()
    for _ in range(3):
        new.append("log")
        size += 1
        old.wait_for_size("log", size)
    assert new.status["withheld"] > 0
