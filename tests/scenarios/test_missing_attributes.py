"""Replies without attributes, as from a Linux re-export, are cached under the right version."""

import os

import pytest

from harness import nas_quirks, rpc
from harness import protocol as p
from harness.blocks import MIB, Meter
from harness.caching import FOREVER, epoch, nas_calls, no_nas_calls, wait_until_cacheable
from harness.client import succeeded
from harness.commands import command_ok
from harness.conf import export
from harness.relay import RelayGroup

OLD, NEW = b"old bytes", b"new bytes"


def is_users_getattr(call):
    return call.procedure == p.GETATTR and call.credential.user.machine == "test"


@pytest.mark.threaded
@pytest.mark.parametrize("omitted", [(p.READ, p.ACCESS), ()], ids=["READ and ACCESS", "all"])
def test_data_is_read_from_the_nas_once(lab, nas, links, rng, omitted):
    nas_quirks.age_files(links)
    nas_quirks.omit_attributes(links, *omitted)
    meter = Meter(links)
    content = rng.randbytes(2 * MIB + 5)
    stored = nas.put("/data/file", content)
    nfs = lab.proxy(export("/data", links)).mount()
    file = nfs.find("file")
    assert nfs.read(file) == content
    assert meter.take() >= len(content)
    assert nfs.read(file) == nfs.read(file, 100_000) == content
    assert meter.take() == 0
    stored.write_bytes(NEW)
    assert nfs.read(file) == NEW


def test_a_warmed_dataset_costs_no_call(lab, nas, link, meter):
    nas_quirks.omit_attributes(link)
    nas.put("/data/sets/deep/file", OLD)
    nas.path("/data/sets/link").symlink_to("deep")
    proxy = lab.proxy(export("/data", link), FOREVER)
    assert command_ok(proxy, "warm", "localhost:/data/sets")["loaded_bytes"] == len(OLD)
    assert meter.take() == len(OLD)
    nfs = proxy.mount().inside("sets")
    direct = lab.direct().inside("sets")
    expected = epoch(direct, direct.root)
    assert epoch(nfs, nfs.root) == expected
    assert nfs.lookup(nfs.root, "absent").status == p.Status.NOENT
    with no_nas_calls(link):
        assert epoch(nfs, nfs.root) == expected
        assert nfs.read(nfs.find("deep/file")) == OLD
        assert nfs.lookup(nfs.root, "absent").status == p.Status.NOENT


def test_a_new_file_is_cached_from_several_nodes(lab, nas, a, b):
    links = RelayGroup([a, b])
    nas_quirks.omit_attributes(links)
    meter = Meter(links)
    nas.put("/data/file", OLD)
    nfs = lab.proxy(export("/data", links, routing="round-robin")).mount()
    file = nfs.find("file")
    wait_until_cacheable(nfs, file)
    assert nfs.read(file) == OLD and meter.take()
    assert [nfs.read(file) for _ in range(4)] == [OLD] * 4
    assert meter.take() == 0


def test_a_change_right_after_a_read_leaves_no_old_bytes(lab, nas, link, meter):
    """Both versions look old, as when a node notices a change only once its cache has expired."""
    nas_quirks.omit_attributes(link)
    stored = nas.put("/data/sets/file", OLD)
    nfs = lab.proxy(export("/data", link), FOREVER).mount()
    file = nfs.find("sets/file")
    hold = link.replies.hold(p.READ, times=1)
    read = nfs.start(p.READ, handle=file, count=100)
    hold.wait()
    stored.write_bytes(NEW)
    os.utime(stored, (10**9, 10**9))
    hold.lift()
    result = succeeded(read)
    assert (result.data, result.attrs.mtime) == (NEW, nfs.attrs(file).mtime)
    assert nfs.read(file) == NEW


def test_a_change_right_after_an_access_leaves_no_old_permission(lab, nas, link, meter):
    nas_quirks.omit_attributes(link)
    stored = nas.put("/data/sets/file", OLD)
    nfs = lab.proxy(export("/data", link), FOREVER).mount()
    file = nfs.find("sets/file")
    assert nfs.read(file) == OLD
    user = nfs.acting_as(rpc.user(1000, 1000))
    hold = link.replies.hold(p.ACCESS, times=1)
    access = user.start(p.ACCESS, handle=file, access=p.MAY_ALL)
    hold.wait()
    stored.chmod(0o600)
    hold.lift()
    succeeded(access)
    assert user.ok(p.ACCESS, handle=file, access=p.MAY_ALL).access == 0
    assert user.call(p.READ, handle=file, count=100).status == p.Status.ACCES


def test_bytes_from_a_stale_node_are_not_cached_under_another_nodes_version(lab, nas, a, b):
    """Node `a` notices the change just after its first READ."""
    for link in a, b:
        nas_quirks.omit_attributes(link)
    nas.put("/data/sets/file", NEW)
    a.replies.alter(lambda result: setattr(result, "data", OLD), p.READ, times=1)
    proxy = lab.proxy(export("/data", a, b), FOREVER)
    nfs = proxy.mount()
    a.refuse()
    proxy.wait_for(a, "down")
    file = nfs.find("sets/file")
    wait_until_cacheable(nfs, file)
    a.listen()
    proxy.wait_for(a, "up")
    b.refuse()
    proxy.wait_for(b, "down")
    nfs.read(file)
    assert nfs.read(file) == NEW


def test_the_data_is_passed_on_but_not_cached_if_the_getattr_fails(lab, nas, link, meter):
    nas_quirks.omit_attributes(link)
    nas.put("/data/file", OLD)
    nfs = lab.proxy(export("/data", link)).mount()
    file = nfs.find("file")
    nas_quirks.fail(link, is_users_getattr, p.Status.IO, times=1)
    assert nfs.read(file) == nfs.read(file) == OLD
    assert meter.take() == 2 * len(OLD)


def test_only_a_read_gets_attributes_if_nothing_is_cached(lab, nas, link):
    """After a first READ without them, Linux would fail every later one that has them."""
    nas_quirks.omit_attributes(link)
    nas.put("/data/file", OLD)
    nfs = lab.proxy(export("/data", link, cache="no")).mount()
    file = nfs.find("file")
    with nas_calls(link) as calls:
        assert nfs.ok(p.ACCESS, handle=file, access=p.MAY_ALL).attrs is None
        assert nfs.ok(p.READ, handle=file, count=100).attrs.size == len(OLD)
    assert calls == ["ACCESS", "READ", "GETATTR"]
    nas_quirks.fail(link, is_users_getattr, p.Status.STALE)
    assert nfs.call(p.READ, handle=file, count=100).status == p.Status.STALE


@pytest.mark.parametrize("offset", [0, len(OLD)], ids=["short", "empty"])
def test_a_reply_never_has_eof_before_the_size_that_it_gives(lab, nas, link, offset):
    """Linux would give a program zeros for the bytes in between."""
    nas_quirks.omit_attributes(link)
    stored = nas.put("/data/file", OLD)
    nfs = lab.proxy(export("/data", link, cache="no")).mount()
    file = nfs.find("file")
    hold = link.replies.hold(p.READ, times=1)
    read = nfs.start(p.READ, handle=file, offset=offset, count=100)
    hold.wait()
    stored.write_bytes(OLD + NEW)
    hold.lift()
    reply = succeeded(read)
    assert reply.attrs.size == len(OLD + NEW)
    assert (reply.data, reply.eof) == ((NEW, True) if offset else (OLD, False))
