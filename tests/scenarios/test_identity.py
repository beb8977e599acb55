"""An address that leads to another NAS is detected, and gets no user's calls."""

import pytest

from harness import nas_quirks, rpc
from harness import protocol as p
from harness.conf import export

REASON = "handle|fsid|file id|identity|another|differ"


def assert_only_the_nas_is_used(lab, proxy, *wrong_links):
    lab.nas.put("/data/file", b"ours")
    for wrong_nas in wrong_links:
        proxy.wait_for(wrong_nas, "rejected", REASON)
    nfs = proxy.mount()
    assert [nfs.read(nfs.find("file")) for _ in range(8)] == [b"ours"] * 8
    assert [wrong_nas.count(p.LOOKUP) for wrong_nas in wrong_links] == [0] * len(wrong_links)


def start_proxy(lab, *links):
    proxy = lab.daemon(export("/data", *links, routing="round-robin"))
    proxy.start()
    return proxy


def test_the_majority_wins_on_first_start_even_if_it_is_slower(lab):
    wrong_nas, a, b = lab.link(lab.other_nas), lab.link(), lab.link()
    for link in (a, b):
        link.replies.delay(0.1, p.MNT)
    assert_only_the_nas_is_used(lab, start_proxy(lab, wrong_nas, a, b), wrong_nas)


def test_a_tie_goes_to_the_first_listed(lab):
    wrong_nas, ours = lab.link(lab.other_nas), lab.link()
    ours.replies.delay(0.1, p.MNT)
    assert_only_the_nas_is_used(lab, start_proxy(lab, ours, wrong_nas), wrong_nas)


def test_the_saved_identity_outvotes_a_majority(lab, link, proxy):
    wrong_links = [lab.link(lab.other_nas), lab.link(lab.other_nas)]
    proxy.kill()
    proxy.restart(export("/data", *wrong_links, link, routing="round-robin"))
    assert_only_the_nas_is_used(lab, proxy, *wrong_links)


@pytest.mark.parametrize("field", ["fsid", "fileid"])
def test_the_same_root_handle_with_other_attributes(lab, link, field):
    wrong_nas = lab.link()
    wrong_nas.replies.alter(lambda result: setattr(result.attrs, field, 12345), p.GETATTR)
    assert_only_the_nas_is_used(lab, start_proxy(lab, link, wrong_nas), wrong_nas)


def test_an_address_that_moves_to_another_nas_and_back(lab):
    a, b = lab.links(2)
    proxy = lab.proxy(export("/data", a, b, routing="round-robin"))
    b.node = lab.other_nas
    b.reset()
    assert_only_the_nas_is_used(lab, proxy, b)
    b.node = lab.nas
    b.reset()
    proxy.wait_for(b, "up")


def test_a_refused_mount_is_shown_and_tried_again(lab, link):
    refusal = nas_quirks.fail(link, p.MNT, p.Status.ACCES)
    proxy = start_proxy(lab, link)
    proxy.wait_for(link, "rejected", reason="(?i)mount|MNT")
    refusal.lift()
    proxy.wait_for(link, "up")
    assert proxy.mount().root


@pytest.mark.parametrize("usable", [[], [rpc.AUTH_KRB5, rpc.AUTH_SYS], [rpc.AUTH_NONE]], ids=str)
def test_an_export_that_wants_kerberos_is_rejected_until_it_takes_auth_sys(lab, link, usable):
    offer = {"flavors": [rpc.AUTH_KRB5]}
    link.replies.alter(lambda result: vars(result).update(offer), p.MNT)
    proxy = start_proxy(lab, link)
    proxy.wait_for(link, "rejected", reason="sec=sys")
    offer["flavors"] = usable
    proxy.wait_for(link, "up")


def test_damaged_state_is_not_silently_replaced(proxy):
    proxy.stop()
    (saved,) = proxy.state_dir.glob("exports/*.json")
    saved.write_text(saved.read_text()[:20])
    done = proxy.run("nfsplusd")
    assert done.returncode != 0
    assert saved.name in done.stderr
