"""An address that leads to another NAS is found out, and gets no call of a user's."""

import pytest

from harness import nas_quirks, rpc
from harness import protocol as p
from harness.conf import export

REASON = "handle|fsid|file id|identity|another|differ"
KRB5 = 390003


def assert_only_the_nas_is_used(lab, proxy, *strangers):
    lab.nas.put("/data/file", b"ours")
    for stranger in strangers:
        proxy.wait_for(stranger, "rejected", REASON)
    nfs = proxy.mount()
    assert [nfs.read(nfs.find("file")) for _ in range(8)] == [b"ours"] * 8
    assert [stranger.count(p.LOOKUP) for stranger in strangers] == [0] * len(strangers)


def start(lab, *links):
    proxy = lab.daemon(export("/data", *links, routing="round-robin"))
    proxy.start()
    return proxy


def test_the_majority_wins_on_first_start_even_if_it_is_slower(lab):
    stranger, a, b = lab.link(lab.other_nas), lab.link(), lab.link()
    for link in (a, b):
        link.replies.delay(0.1, p.MNT)
    assert_only_the_nas_is_used(lab, start(lab, stranger, a, b), stranger)


def test_a_tie_goes_to_the_first_listed(lab):
    stranger, ours = lab.link(lab.other_nas), lab.link()
    ours.replies.delay(0.1, p.MNT)
    assert_only_the_nas_is_used(lab, start(lab, ours, stranger), stranger)


def test_the_saved_identity_outvotes_a_majority(lab, link, proxy):
    strangers = [lab.link(lab.other_nas), lab.link(lab.other_nas)]
    proxy.kill()
    proxy.restart(export("/data", *strangers, link, routing="round-robin"))
    assert_only_the_nas_is_used(lab, proxy, *strangers)


@pytest.mark.parametrize("field", ["fsid", "fileid"])
def test_the_same_root_handle_with_other_attributes(lab, link, field):
    stranger = lab.link()
    stranger.replies.alter(lambda result: setattr(result.attrs, field, 12345), p.GETATTR)
    assert_only_the_nas_is_used(lab, start(lab, link, stranger), stranger)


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
    proxy = start(lab, link)
    proxy.wait_for(link, "rejected", reason="(?i)mount|MNT")
    refusal.lift()
    proxy.wait_for(link, "up")
    assert proxy.mount().root


@pytest.mark.parametrize("usable", [[], [KRB5, rpc.AUTH_SYS], [rpc.AUTH_NONE]], ids=str)
def test_an_export_that_wants_kerberos_is_rejected_until_it_takes_auth_sys(lab, link, usable):
    offer = {"flavors": [KRB5]}
    link.replies.alter(lambda result: vars(result).update(offer), p.MNT)
    proxy = start(lab, link)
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
