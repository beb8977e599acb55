"""NFSACL. Ganesha stores no ACL, so enforcement is tested in tests/kernel, against nfsd."""

import pytest

from harness import nas_quirks, rpc
from harness import protocol as p
from harness.acls import acl, get_acl, set_acl
from harness.caching import FOREVER, nas_calls, no_nas_calls, wait_for_clock_tick, populate
from harness.client import succeeded
from harness.conf import export
from harness.ganesha import Ganesha
from harness.nas_quirks import answer_with
from harness.xdr import U32, Fields


def list_long(nfs):
    """Sends the calls of `ls -l`, and returns the outcome of each file's GETACL."""
    seen = {}
    for name in nfs.names(nfs.root):
        found = nfs.ok(p.LOOKUP, dir=nfs.root, name=name)
        mask = p.BOTH_ACLS if found.attrs.type == p.DIRECTORY else p.ACCESS_ACL
        seen[name] = get_acl(nfs, found.handle, mask).outcome()
    return seen


@pytest.fixture
def cached(lab, nas, link):
    populate(nas.path("/data/sets/directory"), 0)
    nas.put("/data/sets/file")
    return lab.proxy(export("/data", link), FOREVER).mount().inside("sets")


@pytest.fixture(scope="module")
def plain_nas(servers, tmp_path_factory):
    """A real NAS that does not serve NFSACL."""
    home = tmp_path_factory.mktemp("plain")
    node = Ganesha(home, home, nfsacl=False)
    populate(node.path("/data/sets"), 100)
    node.start()
    yield node
    node.kill()


@pytest.mark.parametrize("mask", [0x2, p.ACCESS_ACL, p.DEFAULT_ACL, p.BOTH_ACLS])
def test_getacl_is_the_nass_own_in_our_file_system(lab, link, nfs, mask):
    who = rpc.user(1000, 100, [5, 6])
    direct = lab.direct()
    expected = succeeded(get_acl(direct, direct.root, mask))
    expected.attrs.fsid = nfs.attrs(nfs.root).fsid
    assert succeeded(get_acl(nfs.acting_as(who), nfs.root, mask)) == expected
    (call,) = link.seen(p.GETACL)
    assert (call.args.handle, call.credential.user) == (direct.root, who.user)


@pytest.mark.parametrize("named", [0, 250, 1020])
def test_lists_go_both_ways_whole_and_come_from_the_cache(link, cached, named):
    directory = cached.find("directory")
    answer_with(link, p.SETACL, p.SETACL.result.pack({}))
    succeeded(set_acl(cached, directory, named))
    (call,) = link.seen(p.SETACL)
    assert (call.args.mask, call.args.access, call.args.default) == (0x5, acl(named), acl(named))

    link.replies.alter(lambda ok: vars(ok).update(access=acl(named), default=acl(3)), p.GETACL)
    first = succeeded(get_acl(cached, directory, p.BOTH_ACLS))
    assert (first.access, first.default) == (acl(named), acl(3))
    with no_nas_calls(link):
        assert succeeded(get_acl(cached, directory, p.BOTH_ACLS)) == first
        part = succeeded(get_acl(cached, directory, p.DEFAULT_ACL))
    assert (part.mask, part.access.count, part.default) == (p.DEFAULT_ACL, 0, acl(3))


def test_errors_pass_with_their_attributes_or_without(lab, link, proxy, nfs):
    gone = nfs.create("gone")
    direct = lab.direct()
    direct.ok(p.REMOVE, dir=direct.root, name="gone")
    assert get_acl(nfs, gone).outcome() == "STALE"
    assert get_acl(nfs, b"junk").outcome() == "STALE"

    attrs = nfs.attrs(nfs.root)
    answer_with(link, p.SETACL, p.SETACL.result.pack({"status": p.Status.PERM, "attrs": attrs}))
    refused = set_acl(nfs, nfs.root).result()
    assert (refused.status, refused.attrs.fileid) == (p.Status.PERM, attrs.fileid)
    assert proxy.link(link)["errors"] == 0


def test_a_list_that_is_longer_than_its_count_stops_here(link, nfs):
    inconsistent = Fields(count=1, entries=acl().entries)
    assert nfs.start(p.SETACL, handle=nfs.root, access=inconsistent).outcome() == "GARBAGE_ARGS"
    assert link.count(p.SETACL) == 0


def test_a_read_only_export_refuses_setacl(lab, link):
    nfs = lab.proxy(export("/data", link, read_only="yes")).mount()
    assert set_acl(nfs, nfs.root).outcome() == "ROFS"
    assert get_acl(nfs, nfs.root).outcome() == "OK"
    assert link.count(p.SETACL) == 0


def test_setacl_is_carried_out_once_for_the_clients_copies(link, proxy, nfs):
    first = set_acl(nfs, nfs.root)
    assert first.outcome() == "OK"
    assert proxy.connect().repeat(first.call).body() == first.body()
    assert link.count(p.SETACL) == 1


@pytest.mark.parametrize("procedure, start", [(p.GETACL, get_acl), (p.SETACL, set_acl)])
def test_a_call_whose_link_fails_goes_over_another(lab, procedure, start):
    links = lab.link_group()
    nfs = lab.proxy(export("/data", links)).mount()
    lost = links.replies.drop(procedure, times=1)
    pending = start(nfs, nfs.root)
    links.link_that_carried(lost).refuse()
    assert pending.outcome() == "OK"
    assert links.count(procedure) >= 2


@pytest.mark.parametrize(
    "change",
    [set_acl, lambda nfs, handle: nfs.start(p.SETATTR, handle=handle, attrs={"mode": 0o755})],
    ids=["SETACL", "SETATTR"],
)
def test_our_own_change_drops_acls_and_access_results(link, cached, change):
    def look():
        succeeded(get_acl(cached, directory, p.BOTH_ACLS))
        cached.ok(p.ACCESS, handle=directory, access=p.MAY_ALL)

    nas_quirks.stop_clock(link)
    cached = cached.acting_as(rpc.user(0, 0, [1]))
    directory = cached.find("directory")
    fsid = cached.attrs(directory).fsid
    look()
    with no_nas_calls(link):
        look()
    succeeded(change(cached, directory))
    assert cached.attrs(directory).fsid == fsid
    with nas_calls(link) as calls:
        look()
    assert calls == ["GETACL", "ACCESS"]


def test_another_hosts_change_shows_with_the_ctime(lab, nas, link):
    nas_quirks.age_files(link)
    path = nas.put("/data/file")
    nfs = lab.proxy(export("/data", link, ttl="1d")).mount()
    file = nfs.find("file")
    succeeded(get_acl(nfs, file))
    with no_nas_calls(link):
        succeeded(get_acl(nfs, file))
    wait_for_clock_tick(path)
    path.chmod(0o644)
    link.replies.alter(lambda ok: setattr(ok, "access", acl()), p.GETACL)
    nfs.ok(p.FSSTAT, handle=file)  # its reply has the attributes
    assert succeeded(get_acl(nfs, file)).access == acl()


def test_a_hit_needs_the_nass_answer_to_that_user(link, cached):
    file = cached.find("file")
    other = cached.acting_as(rpc.user(1000, 1000))
    succeeded(get_acl(cached, file))
    other.ok(p.ACCESS, handle=file, access=p.MAY_ALL)
    nas_quirks.fail(link, p.GETACL, p.Status.ACCES)
    assert get_acl(other, file).outcome() == "ACCES"
    assert get_acl(cached, file).outcome() == "OK"


def test_a_file_system_without_acls_says_so_once(link, cached):
    answer_with(link, p.GETACL, U32.pack(p.Status.NOTSUPP))
    assert list_long(cached) == {"file": "NOTSUPP", "directory": "NOTSUPP"}
    with no_nas_calls(link):
        assert list_long(cached) == {"file": "NOTSUPP", "directory": "NOTSUPP"}


def test_a_nas_without_the_program_says_so_for_its_own_export(lab, link, plain_nas):
    plain = lab.link(plain_nas)
    proxy = lab.proxy(export("/data", link), export("/plain", plain, path="/data"))
    nfs, without, direct = proxy.mount(), proxy.mount("/plain"), lab.direct(node=plain_nas)
    nfs.call(p.ACL_NULL)
    for start in get_acl, set_acl:
        assert start(direct, direct.root).outcome() == "PROG_UNAVAIL"
        assert start(without, without.root).outcome() == "PROG_UNAVAIL"
        assert start(nfs, nfs.root).outcome() == "OK"
    assert (proxy.link(plain, "/plain")["state"], proxy.link(plain, "/plain")["errors"]) == (
        "up",
        0,
    )
    (stats,) = (one for one in proxy.status()["exports"] if one["name"] == "/plain")
    assert (stats["calls"]["GETACL"], stats["calls"]["SETACL"]) == (1, 1)
    assert {name for name, count in stats["errors"].items() if count} == {"NOTSUPP"}


def test_a_nas_that_is_only_starting_is_not_taken_to_lack_nfsacl(link, nfs):
    answer_with(link, p.GETACL, error="PROG_UNAVAIL", times=1)
    assert get_acl(nfs, nfs.root).outcome() == "OK"


def test_a_nas_that_is_stopping_is_not_taken_to_lack_nfsacl(lab):
    links = lab.links(2)
    nfs = lab.proxy(export("/data", *links, cache="no")).mount()
    stopped = []

    def stop(link):
        def refuse(message, onward):
            if not stopped and message.call.procedure == p.GETACL:
                stopped.append(link)
            if link in stopped:
                message.send_back(rpc.record(rpc.pack_reply(message.call.xid, b"", "PROG_UNAVAIL")))
            else:
                onward()

        return refuse

    for link in links:
        link.calls.add(stop(link))
    assert get_acl(nfs, nfs.root).outcome() == "OK"
    assert stopped


@pytest.mark.parametrize("served", [True, False])
def test_a_warmed_tree_is_listed_without_a_getacl_to_the_nas(lab, nas, plain_nas, served):
    populate(nas.path("/data/sets"), 100)
    link = lab.link(nas if served else plain_nas)
    proxy = lab.proxy(export("/data", link), FOREVER)
    done = proxy.run("nfsplus", "warm", "--metadata-only", "localhost:/data/sets")
    assert done.returncode == 0, done.stderr
    assert link.count(p.GETACL) == (101 if served else 2)
    warmer = link.seen(p.GETACL)[0].credential
    nfs = proxy.mount().acting_as(warmer).inside("sets")
    before = link.count(p.GETACL)
    assert set(list_long(nfs).values()) == {"OK" if served else "PROG_UNAVAIL"}
    assert link.count(p.GETACL) == before
