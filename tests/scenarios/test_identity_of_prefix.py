"""A prefix has no root, so its links are compared by one of the NAS's exports below it."""

import pytest

from harness import protocol as p
from harness import rpc
from harness.conf import export
from harness.nas_quirks import fail
from harness.wait import wait_until
from harness.xdr import Fields


def whole_nas(*links):
    return export("/nas", *links, path="/", link_timeout="20s")


def mounted(link):
    return [call.args.path for call in link.seen(p.MNT)]


def test_an_address_of_another_nas_is_rejected_also_after_a_restart(lab):
    a, b, wrong = *lab.links(2), lab.link(lab.other_nas)
    proxy = lab.daemon(whole_nas(wrong, a, b))
    proxy.start()
    proxy.wait_for(a, "up")
    proxy.wait_for(wrong, "rejected", reason="another NAS")

    listings = a.count(p.EXPORT)
    proxy.restart(whole_nas(wrong, a))
    proxy.wait_for(a, "up")
    proxy.wait_for(wrong, "rejected", reason="another NAS")
    assert a.count(p.EXPORT) == listings


def test_a_prefix_with_nothing_below_it_is_rejected(lab, link):
    proxy = lab.daemon(export("/nas", link, path="/dat"))
    proxy.start()
    proxy.wait_for(link, "rejected", reason="refuses to mount /dat ")
    assert set(mounted(link)) == {"/dat"}


@pytest.fixture
def node(lab):
    node = lab.own_node()
    for name in "abc":
        node.put(f"/data/{name}/file", name.encode())
    return node


def exports_of(node, *names):
    return [node.export(ord(name), f"p/{name}", f"data/{name}") for name in names]


def test_exports_that_refuse_this_host_are_passed_over(lab, node):
    node.serve(*exports_of(node, "c", "b", "a"))
    link = lab.link(node)
    link.calls.alter(
        lambda args: setattr(args, "path", "/absent"),
        lambda call: call.procedure is p.MNT and call.args.path == "/p/a",
    )
    lab.proxy(whole_nas(link))
    assert mounted(link) == ["/", "/p/a", "/p/b"]


def test_another_export_takes_the_place_of_one_that_is_removed(lab, node):
    node.serve(*exports_of(node, "a", "b", "c"))
    links = [lab.link(node), lab.link(node)]
    proxy = lab.proxy(whole_nas(*links))
    node.serve(*exports_of(node, "b", "c"))
    proxy.wait_for_log("links are now compared by the NAS's export /p/b")
    proxy.wait_all_up()
    assert "rejected" not in proxy.log


@pytest.mark.parametrize("names", [[], [f"/{n:0999}" for n in range(1200)]], ids=["none", "huge"])
def test_without_a_list_of_exports_the_first_mount_names_one(lab, nas, link, names):
    nas.put("/data/file", b"text")
    listing = p.EXPORT.result.pack([Fields(path=name, groups=[]) for name in names])
    link.replies.touch(
        lambda message: setattr(message, "data", rpc.pack_reply(message.call.xid, listing)),
        p.EXPORT,
    )
    proxy = lab.daemon(whole_nas(link))
    proxy.start()
    proxy.wait_for(link, "rejected")
    nfs = proxy.mount("/nas/data")
    assert nfs.read(nfs.find("file")) == b"text"
    proxy.restart()
    proxy.wait_all_up()


@pytest.mark.parametrize("known", [True, False], ids=["reference", "first-start"])
def test_an_export_that_is_offline_does_not_stop_the_others(lab, node, known):
    node.serve(*exports_of(node, "a", "b"))
    link, offline = lab.link(node), lab.direct("/p/a", node).root
    proxy = lab.proxy(whole_nas(link)) if known else None
    busy = fail(
        link, lambda c: c.procedure is p.GETATTR and c.args.handle == offline, p.Status.JUKEBOX
    )
    link.reset()
    proxy = proxy or lab.proxy(whole_nas(link))
    busy.wait()
    nfs = proxy.mount("/nas/p/b")
    assert nfs.read(nfs.find("file")) == b"b"


def test_a_refused_path_does_not_fetch_the_list_for_each_check(lab, link):
    lab.daemon(export("/absent", link)).start()
    wait_until(lambda: link.count(p.MNT) >= 4, "four checks")
    assert link.count(p.EXPORT) == 1
