"""An export gets another identity, or is withdrawn, and the daemon follows the NAS."""

import json

import pytest

from harness import protocol as p
from harness.caching import no_nas_calls
from harness.client import NfsError
from harness.conf import export
from harness.nas_quirks import age_files, fail
from harness.protocol import Status
from harness.wait import sleep_past, wait_until

LINK_TIMEOUT = 0.3


@pytest.fixture(autouse=True)
def files(nas):
    nas.put("/data/file", b"text")


@pytest.fixture
def changed(lab):
    """A node that has the files of /data under other handles."""
    node = lab.own_node()
    node.serve(node.export(11, "data"))
    return node


@pytest.fixture
def withdrawn(lab):
    node = lab.own_node()
    node.serve(node.export(2, "more"))
    return node


def data_export(*links, **settings):
    return export("/data", *links, link_timeout=f"{LINK_TIMEOUT * 1000:.0f}ms", **settings)


def move(node, *links):
    for link in links:
        link.node = node
    for link in links:
        link.reset()


def saved_state(proxy):
    (file,) = proxy.state_dir.glob("exports/*.json")
    return file


def make_state_old(proxy):
    """Leaves only the fields that release 0.1.0 wrote."""
    state = json.loads(saved_state(proxy).read_text())
    fields = ("format", "id", "slot", "bare_size", "name", "path", "servers", "root")
    saved_state(proxy).write_text(json.dumps({field: state[field] for field in fields}))


def assert_mounts(proxy):
    nfs = proxy.mount()
    assert nfs.read(nfs.find("file")) == b"text"
    return nfs


def assert_waits_for(proxy, nfs, link, wrong_nas):
    """Asserts that calls avoid `wrong_nas`, and complete once `link` is back."""
    proxy.wait_for(wrong_nas, "rejected")
    lookup = nfs.start(p.LOOKUP, dir=nfs.root, name="file")
    sleep_past(2 * LINK_TIMEOUT + 0.3)
    assert not lookup.done
    link.listen()
    assert lookup.result().status == Status.OK
    assert wrong_nas.count(p.LOOKUP) == 0


@pytest.mark.parametrize("when", ["running", "stopped", "upgraded"])
def test_old_handles_are_stale_and_a_new_mount_works(lab, changed, when):
    links = lab.links(2)
    proxy = lab.proxy(data_export(*links))
    old = proxy.mount()
    if when != "running":
        proxy.stop()
    if when == "upgraded":
        make_state_old(proxy)
    move(changed, *links)
    if when != "running":
        proxy.start()
    assert proxy.resume(old).call(p.GETATTR, handle=old.root).status == Status.STALE
    new = assert_mounts(proxy)
    proxy.wait_all_up()
    proxy.wait_for_log("root handle has changed")

    proxy.restart()
    assert proxy.resume(new).names(new.root) == ["file"]
    assert proxy.log.count("has changed on the NAS") == 1


def test_old_handles_that_still_work_stay_inside_the_export(lab, nas):
    nas.put("/data/public/file", b"text")
    node = lab.own_node()
    node.serve(node.export(11, "data"), node.export(1, "earlier", path="data"))
    link = lab.link()
    proxy = lab.proxy(data_export(link, path="/data/public"))
    old = proxy.mount()
    link.node = node  # affects only new connections, so only a MNT can show the change
    new = proxy.mount()
    link.reset()
    assert new.root != old.root and new.read(new.find("file")) == b"text"
    proxy.restart()
    old = proxy.resume(old)
    link.replies.alter(lambda result: setattr(result, "dir_attrs", None), p.LOOKUP)
    assert old.read(old.find("file")) == b"text"
    assert old.find("..") == old.root


def test_another_fsid_behind_the_same_handle_empties_the_cache(lab, nas, link):
    proxy = lab.proxy(data_export(link, ttl="forever", dir_ttl="forever"))
    nfs = assert_mounts(proxy)
    nas.put("/data/file", b"restored")
    link.replies.alter(lambda result: setattr(result.attrs, "fsid", 8), p.GETATTR)
    assert proxy.mount().root == nfs.root
    proxy.wait_for_log("fsid has changed")
    assert nfs.read(nfs.find("file")) == b"restored"


def test_a_call_on_the_root_shows_another_fsid(lab, link):
    proxy = lab.proxy(data_export(link))
    nfs = proxy.mount()
    link.replies.alter(lambda result: setattr(result.attrs, "fsid", 8), p.GETATTR)
    nfs.attrs(nfs.root)
    proxy.wait_for_log("fsid has changed")
    assert_mounts(proxy)


def test_the_cache_goes_stale_with_the_old_root_and_serves_the_new(lab, link, changed):
    age_files(link)
    proxy = lab.proxy(data_export(link, ttl="forever", dir_ttl="forever"))
    old = assert_mounts(proxy)
    file = old.find("file")
    move(changed, link)
    proxy.wait_for_log("has changed on the NAS")
    assert old.call(p.READ, handle=file, offset=0, count=4).status == Status.STALE
    new = assert_mounts(proxy)
    proxy.restart()
    proxy.wait_for_log(r"loaded, with [1-9]")
    new = proxy.resume(new)
    with no_nas_calls(link):
        assert new.attrs(new.find("file")).size == 4


@pytest.mark.threaded
def test_node_by_node(lab, changed):
    a, b = lab.links(2)
    proxy = lab.proxy(data_export(a, b, routing="round-robin"))
    old = proxy.mount()
    move(changed, a)
    proxy.wait_for(a, "rejected", "another server's had not")
    assert [old.read(old.find("file")) for _ in range(4)] == [b"text"] * 4
    assert proxy.mount().root == old.root
    move(changed, b)
    assert assert_mounts(proxy).root != old.root
    proxy.wait_all_up()


def test_a_dead_node_does_not_hold_a_change_up_or_undo_it(lab, changed):
    a, b = lab.links(2)
    proxy = lab.proxy(data_export(a, b))
    b.refuse()
    move(changed, a)
    new = assert_mounts(proxy)
    b.listen()
    proxy.wait_for(b, "rejected")
    assert proxy.mount().root == new.root


@pytest.mark.parametrize("history", ["never ours", "once ours", "0.1.0", "0.1.0, not listed"])
def test_another_nas_does_not_take_over_in_an_outage(lab, history):
    ours, wrong_nas = lab.link(), lab.link(lab.nas if history == "once ours" else lab.other_nas)
    proxy = lab.daemon(
        data_export(ours) if "not listed" in history else data_export(ours, wrong_nas)
    )
    proxy.start()
    nfs = proxy.mount()
    if history == "once ours":
        proxy.wait_all_up()
        move(lab.other_nas, wrong_nas)
        proxy.wait_for(wrong_nas, "rejected")
    proxy.stop()
    if "0.1.0" in history:
        make_state_old(proxy)
    ours.refuse()
    proxy.restart(data_export(wrong_nas, ours))
    assert_waits_for(proxy, proxy.resume(nfs), ours, wrong_nas)


@pytest.mark.parametrize("old_state", [False, True], ids=["present", "0.1.0"])
def test_an_address_that_never_showed_the_identity_cannot_change_it_alone(lab, old_state):
    ours, wrong_nas = lab.link(), lab.link(lab.other_nas)
    proxy = lab.daemon(data_export(ours, wrong_nas))
    proxy.start()
    proxy.mount()
    proxy.stop()
    if old_state:
        make_state_old(proxy)
    for _ in range(2):
        proxy.restart(data_export(wrong_nas))
        proxy.wait_for(wrong_nas, "rejected", "another NAS")
        sleep_past(LINK_TIMEOUT)
        with pytest.raises(NfsError, match="ACCES"):
            proxy.mount()


def test_a_change_leaves_another_nas_rejected(lab, changed):
    ours, wrong_links = lab.link(), [lab.link(lab.other_nas) for _ in range(2)]
    proxy = lab.proxy(data_export(ours))
    proxy.restart(data_export(*wrong_links, ours))
    move(changed, ours)
    assert_mounts(proxy)
    for wrong_nas in wrong_links:
        proxy.wait_for(wrong_nas, "rejected", "another NAS")


def test_an_address_goes_to_another_nas_while_the_rest_is_down(lab):
    a, b = lab.links(2)
    proxy = lab.proxy(data_export(a, b))
    nfs = proxy.mount()
    a.refuse()
    move(lab.other_nas, b)
    proxy.wait_for_log("has changed on the NAS")
    a.listen()
    proxy.wait_for(a, "up")
    proxy.wait_for(b, "rejected")
    assert nfs.read(nfs.find("file")) == b"text"
    assert proxy.mount().root == nfs.root


@pytest.mark.parametrize("when", ["running", "stopped", "upgraded"])
def test_a_withdrawn_export_gives_the_errors_of_the_nas(lab, withdrawn, when):
    links = lab.links(2)
    proxy = lab.proxy(data_export(*links, ttl="forever", dir_ttl="forever"))
    nfs = assert_mounts(proxy)
    file = nfs.find("file")
    if when != "running":
        proxy.stop()
    if when == "upgraded":
        make_state_old(proxy)
    move(withdrawn, *links)
    if when != "running":
        proxy.start()
    nfs = proxy.resume(nfs)
    wait_until(lambda: nfs.call(p.GETATTR, handle=file).status == Status.STALE, "an error")
    with pytest.raises(NfsError, match="ACCES"):
        proxy.mount()
    proxy.wait_for(links[0], "rejected", "refuses to mount.*get the NAS's errors")
    assert proxy.status()["exports"][0]["health"] == "down"
    assert "refuses to mount" in proxy.run("nfsplus", "doctor").stdout

    move(lab.nas, *links)
    assert proxy.mount().root == nfs.root
    assert nfs.read(file) == b"text"
    proxy.wait_all_up()


def test_an_export_that_goes_while_its_connections_last(lab, link):
    proxy = lab.proxy(data_export(link))
    nfs = proxy.mount()
    fail(link, p.MNT, Status.ACCES)
    fail(link, p.GETATTR, Status.ACCES)
    assert nfs.call(p.GETATTR, handle=nfs.root).status == Status.ACCES
    proxy.wait_for(link, "rejected", "get the NAS's errors")
    assert nfs.call(p.GETATTR, handle=nfs.root).status == Status.ACCES


def test_mounts_go_on_while_only_mountd_refuses(lab, link):
    proxy = lab.proxy(data_export(link))
    nfs = proxy.mount()
    fail(link, p.MNT, Status.ACCES)
    proxy.restart()
    nfs = proxy.resume(nfs)
    nfs.write(nfs.create("new"), 0, b"data")
    nfs.commit(nfs.find("new"))
    proxy.wait_for(link, "rejected", "refuses to mount.*still work")


def test_one_node_without_the_export_turns_no_outage_into_errors(lab, withdrawn):
    a, b = lab.links(2)
    proxy = lab.proxy(data_export(a, b))
    nfs = proxy.mount()
    move(withdrawn, b)
    proxy.wait_for(b, "rejected", "refuses to mount")
    a.refuse()
    assert_waits_for(proxy, nfs, a, b)


@pytest.mark.parametrize("node", ["changed", "withdrawn"])
def test_writes_in_doubt_and_uncommitted_data_end_in_errors(lab, link, request, node):
    proxy = lab.proxy(data_export(link))
    nfs = proxy.mount()
    file = nfs.find("file")
    nfs.write(file, 4, b" and more")
    held = link.calls.hold(p.WRITE, times=1)
    write = nfs.start_write(file, 0, b"lost")
    held.wait()
    move(request.getfixturevalue(node), link)
    assert write.result().status == Status.STALE
    assert nfs.call(p.COMMIT, handle=file).status == Status.STALE
    # This one waits until the fence of the first has ended.
    assert nfs.start_write(file, 0, b"next").result().status == Status.STALE
