"""The NAS's mountd decides what a path mounts."""

import os

import pytest

from harness import protocol as p
from harness import rpc
from harness.caching import TTLS_FOREVER, nas_calls, no_nas_calls
from harness.client import NfsError, succeeded
from harness.commands import command_ok
from harness.conf import export, rule
from harness.nas_quirks import age_files, fail, mount_only
from harness.protocol import Status
from harness.wait import sleep_past, wait_until


def mnt_of(path):
    return lambda call: call.procedure == p.MNT and call.args.path == path


def status_of_mount(proxy, path):
    return proxy.connect().call(p.MNT, path=path).status


@pytest.fixture
def nested(lab, nas):
    """A link to a NAS with two more exports in /data/sets. The one at `child` hides a file."""
    nas.put("/data/sets/child/hidden")
    nas.put("/data/sets/frozen/file", b"gold")
    nas.put("/more/inner/sample", b"sample")
    node = lab.own_node()
    node.serve(
        node.export(1, "data"),
        node.export(2, "data/sets/child", path="more"),
        node.export(3, "data/sets/frozen", access="RO"),
    )
    link = lab.link(node)
    age_files(link)
    return link


def test_a_nested_export_is_mounted_and_not_the_directory_below_it(lab, nas, nested):
    proxy = lab.proxy(export("/data", nested))
    child = proxy.mount("/data/sets/child")
    assert child.names(child.root) == ["inner"]
    child.create("checkpoint")
    assert nas.path("/more/checkpoint").exists()
    assert os.listdir(nas.path("/data/sets/child")) == ["hidden"]
    inner = proxy.mount("/data/sets/child/inner")
    assert inner.root == child.find("inner")
    assert child.find("..") == child.root
    assert all(seen.peer.port < 1024 for seen in nested.log)


def test_a_read_only_export_shares_no_permission_with_its_parent(lab, nested):
    proxy = lab.proxy(export("/data", nested, **TTLS_FOREVER))
    writable, frozen = proxy.mount().inside("sets/frozen"), proxy.mount("/data/sets/frozen")
    direct = lab.direct("/data/sets/frozen", nested.node)

    def access(nfs):
        handles = (nfs.root, nfs.find("file"))
        return [nfs.ok(p.ACCESS, handle=handle, access=p.MAY_ALL).access for handle in handles]

    allowed = access(writable)
    assert access(frozen) == access(direct) != allowed
    with no_nas_calls(nested):
        assert access(writable) == allowed
    assert access(frozen) == access(direct)
    with pytest.raises(NfsError, match="ROFS"):
        frozen.create("new")
    writable.create("new")


@pytest.mark.parametrize("restart", ["never", "stop", "kill"])
def test_a_nested_export_has_the_rules_of_its_path(lab, nested, restart):
    proxy = lab.proxy(export("/data", nested), rule("/data/sets/child/inner", **TTLS_FOREVER))
    child = proxy.mount("/data/sets/child")
    if restart != "never":
        (saved,) = proxy.state_dir.glob("exports/*.json")
        wait_until(lambda: "sets/child" in saved.read_text(), "the mount to be saved")
        getattr(proxy, restart)()
        proxy.start()
        proxy.wait_all_up()
        child = proxy.resume(child)
    sample = child.find("inner/sample")
    child.attrs(sample)
    with nas_calls(nested) as calls:
        child.attrs(sample)
        child.attrs(child.root)
    assert calls == ["GETATTR"]


@pytest.mark.parametrize("cache", ["yes", "no"])
def test_a_nested_export_goes_to_the_servers_of_its_rule(lab, nested, cache):
    owner = lab.link(nested.node)
    settings = export("/data", nested, owner, cache=cache, routing="round-robin")
    proxy = lab.proxy(settings, rule("/data/sets/child/inner", servers=owner))
    child = proxy.mount("/data/sets/child")
    sample = child.find("inner/sample")
    for _ in range(4):
        child.write(sample, 0, b"x")
    assert (nested.count(p.WRITE), owner.count(p.WRITE)) == (0, 4)


@pytest.mark.parametrize("command", ["refresh", "drop"])
def test_commands_reach_a_nested_export_from_above_and_within(lab, nas, nested, command):
    proxy = lab.proxy(export("/data", nested, **TTLS_FOREVER))
    child = proxy.mount("/data/sets/child")
    sample = child.find("inner/sample")
    for size, path in enumerate(["", "/sets", "/sets/child", "/sets/child/inner/sample"]):
        nas.put("/more/inner/sample", bytes(size))
        assert child.attrs(sample).size != size
        command_ok(proxy, command, f"localhost:/data{path}")
        assert child.attrs(child.find("inner/sample")).size == size
    command_ok(proxy, command, "localhost:/data/sets/frozen")
    with no_nas_calls(nested):
        child.attrs(sample)


def test_a_refresh_covers_both_handles_of_a_directory(lab, nas, nested):
    proxy = lab.proxy(export("/data", nested, **TTLS_FOREVER))
    mounts = [proxy.mount().inside("sets/frozen"), proxy.mount("/data/sets/frozen")]
    assert [nfs.read(nfs.find("file")) for nfs in mounts] == [b"gold"] * 2
    nas.put("/data/sets/frozen/file", b"silver")
    command_ok(proxy, "refresh", "localhost:/data/sets/frozen")
    assert [nfs.read(nfs.find("file")) for nfs in mounts] == [b"silver"] * 2


def test_warming_a_nested_export_before_it_is_mounted(lab, nested):
    proxy = lab.proxy(export("/data", nested, **TTLS_FOREVER))
    command_ok(proxy, "warm", "localhost:/data/sets/child/inner")
    inner = proxy.mount("/data/sets/child/inner")
    with no_nas_calls(nested):
        assert inner.read(inner.find("sample")) == b"sample"


def test_warming_a_nested_export_whose_identity_has_changed(lab, nested):
    proxy = lab.proxy(export("/data", nested))
    proxy.mount("/data/sets/child")
    node = nested.node
    node.serve(node.export(1, "data"), node.export(12, "data/sets/child", path="more"))
    proxy.restart(export("/data", nested, **TTLS_FOREVER))
    proxy.wait_all_up()
    command_ok(proxy, "warm", "localhost:/data/sets/child")
    child = proxy.mount("/data/sets/child")
    with no_nas_calls(nested):
        assert child.read(child.find("inner/sample")) == b"sample"


def test_a_directory_that_the_squashed_root_may_not_reach(lab, nas, link):
    nas.put("/squashed/private/open/file", b"text")
    nas.path("/squashed/private").chmod(0o700)
    os.chown(nas.path("/squashed/private"), 1001, 1001)
    age_files(link)
    proxy = lab.proxy(export("/squashed", link), rule("/squashed/private/open", **TTLS_FOREVER))
    direct = lab.direct("/squashed/private/open")
    nfs = proxy.mount("/squashed/private/open")
    assert nfs.attrs(nfs.root).fileid == direct.attrs(direct.root).fileid
    command_ok(proxy, "warm", "localhost:/squashed/private/open")
    with no_nas_calls(link):
        assert nfs.read(nfs.find("file")) == b"text"


def test_refusals_are_those_of_a_direct_mount(lab, nas, proxy):
    nas.put("/data/directory/file")
    nas.path("/data/link").symlink_to("directory")
    for path in ["absent", "directory/absent", "directory/file", "link"]:
        with pytest.raises(NfsError) as direct:
            lab.direct(f"/data/{path}")
        assert status_of_mount(proxy, f"/data/{path}") == direct.value.status


@pytest.mark.parametrize("status", [Status.ACCES, Status.NOENT, Status.IO], ids=lambda s: s.name)
@pytest.mark.parametrize("path", ["/data", "/data/only", "/data/only/below"])
def test_a_path_that_is_refused_after_the_first_time(nas, link, proxy, path, status):
    nas.put("/data/only/below/file")
    nfs = proxy.mount(path)
    refusal = fail(link, mnt_of(path), status)
    assert status_of_mount(proxy, path) == status
    assert nfs.names(nfs.root)
    refusal.lift()
    assert proxy.mount(path).root == nfs.root
    proxy.wait_for(link, "up")


def test_a_refusal_stands_if_another_directory_can_be_mounted(nas, link, proxy):
    """This mountd takes no dots, and has one answer for what is absent and what is denied."""
    nas.put("/data/open/file")
    nas.put("/data/closed/file")
    mount_only(link, "/data", "/data/open")
    assert status_of_mount(proxy, "/data/closed") == Status.ACCES


@pytest.mark.parametrize("status", [Status.ACCES, Status.NOENT], ids=lambda s: s.name)
def test_a_nas_that_mounts_no_subdirectories(lab, nested, status):
    mount_only(nested, "/data", "/data/sets/child", status=status)
    proxy = lab.proxy(export("/data", nested))
    assert proxy.mount("/data/sets").root == proxy.mount().find("sets")
    inner = proxy.mount("/data/sets/child/inner")
    assert inner.names(inner.root) == ["sample"]
    # The NAS lists this export and refuses it, so the daemon must not reach it by LOOKUP.
    assert status_of_mount(proxy, "/data/sets/frozen") == status
    assert status_of_mount(proxy, "/data/sets/child/hidden") == Status.NOENT


def test_without_an_export_list_a_refusal_stands(nas, link, proxy):
    nas.put("/data/directory/file")
    mount_only(link, "/data")
    link.replies.mangle(lambda data: rpc.record(data[:-4]), p.EXPORT)
    assert status_of_mount(proxy, "/data/directory") == Status.ACCES


def test_a_path_that_wants_kerberos_is_refused(nas, link, proxy):
    nas.put("/data/directory/file")
    link.replies.alter(
        lambda result: setattr(result, "flavors", [rpc.AUTH_KRB5]), mnt_of("/data/directory")
    )
    assert status_of_mount(proxy, "/data/directory") == Status.ACCES


def test_a_mount_waits_for_mountd_while_other_calls_go_on(lab, nas, link):
    nas.put("/data/directory/file")
    proxy = lab.proxy(export("/data", link, link_timeout="300ms"), threads=1)
    nfs = proxy.mount()
    slow = link.calls.hold(p.MNT)
    mounting = proxy.connect().start(p.MNT, path="/data/directory")
    slow.wait()
    sleep_past(0.5)
    directory = nfs.find("directory")
    slow.lift()
    assert succeeded(mounting).handle == directory


def test_another_link_is_used_when_mountd_is_silent(lab):
    a, b = lab.links(2)
    proxy = lab.proxy(export("/data", a, b, link_timeout="300ms"))
    a.calls.hold(p.MNT)
    assert proxy.mount().root


def test_a_mount_that_one_node_refuses_is_tried_on_the_others(lab):
    a, b = lab.links(2)
    proxy = lab.proxy(export("/data", a, b))
    fail(a, p.MNT, Status.ACCES)
    assert proxy.mount().root
    proxy.wait_for(a, "rejected", "refuses to mount")


def test_mountd_restarts_on_another_port(lab):
    link = lab.link(ports={111: 111, p.NFS_PORT: p.NFS_PORT, 801: p.MOUNT_PORT, 802: p.MOUNT_PORT})
    announced = {"port": 801}

    def announce(message):
        if message.call.args.program == p.MOUNT_PROGRAM:
            message.data = message.data[:-4] + announced["port"].to_bytes(4, "big")

    link.replies.touch(announce, p.GETPORT)
    proxy = lab.proxy(export("/data", link))
    announced["port"] = 803  # where nothing listens
    asked = link.count(p.GETPORT)
    mounting = proxy.connect().start(p.MNT, path="/data")
    wait_until(lambda: link.count(p.GETPORT) >= asked + 2, "a second try")
    announced["port"] = 802
    assert succeeded(mounting).handle
    assert [seen.peer.server_port for seen in link.log if seen.call.procedure == p.MNT][-1] == 802


def test_in_an_outage_only_what_is_cached_for_ever_is_mounted_again(lab, nas, link):
    for name in ("sets/old", "sets/new", "sets/refused", "live"):
        nas.put(f"/data/{name}/file")
    proxy = lab.proxy(
        export("/data", link, link_timeout="200ms"), rule("/data/sets", **TTLS_FOREVER)
    )
    roots = {
        name: proxy.mount(f"/data/{name}").root for name in ("sets/old", "sets/refused", "live")
    }
    refusal = fail(link, mnt_of("/data/sets/refused"), Status.ACCES)
    assert status_of_mount(proxy, "/data/sets/refused") == Status.ACCES
    refusal.lift()
    link.refuse()
    proxy.restart()

    connection = proxy.connect()
    paths = ["/data", "/data/live", "/data/sets/new", "/data/sets/refused"]
    waiting = [connection.start(p.MNT, path=path) for path in paths]
    assert proxy.mount("/data/sets/old").root == roots["sets/old"]
    sleep_past(0.2)
    assert not any(mounting.done for mounting in waiting)
    link.listen()
    assert all(succeeded(mounting).handle for mounting in waiting)


@pytest.mark.threaded
def test_stopping_while_mounts_wait(link, proxy):
    silence = link.calls.hold(p.MNT)
    connection = proxy.connect()
    for _ in range(300):
        connection.start(p.MNT, path="/data")
    silence.wait(8)
    proxy.stop()
    assert len(silence.matched) == 8


def test_a_nested_export_that_another_node_lacks_is_refused(lab, nested):
    other = lab.own_node()
    other.serve(other.export(1, "data"))
    lacking = lab.link(other)
    proxy = lab.proxy(export("/data", nested, lacking))
    assert status_of_mount(proxy, "/data/sets") == Status.OK
    assert status_of_mount(proxy, "/data/sets/child") == Status.ACCES
    proxy.wait_for_log("different directories there")
    lacking.refuse()
    proxy.wait_for(lacking, "down")
    child = proxy.mount("/data/sets/child")
    assert child.names(child.root) == ["inner"]


def test_dots_do_not_lead_to_another_export_of_the_nas(lab, nas, link):
    nas.put("/data/sub/file")
    proxy = lab.proxy(export("/more", link, path="/data"))
    assert proxy.mount("/more/sub/../../more").root == proxy.mount("/more").root
    assert not [call for call in link.seen(p.MNT) if "more" in call.args.path]


def test_a_path_can_be_mounted_as_soon_as_it_is_exported(lab, link):
    refusal = fail(link, p.MNT, Status.ACCES)
    proxy = lab.daemon(export("/data", link))
    proxy.start()
    proxy.wait_for(link, "rejected")
    assert status_of_mount(proxy, "/data") == Status.ACCES
    refusal.lift()
    assert status_of_mount(proxy, "/data") == Status.OK
