"""One section serves every export of the NAS below a `path` that is not itself exported."""

import json
import re

import pytest

from harness import protocol as p
from harness.caching import TTLS_FOREVER, nas_calls, no_nas_calls
from harness.client import NfsError, succeeded
from harness.commands import command, command_ok
from harness.conf import export, rule
from harness.nas_quirks import age_files, fail, mount_only
from harness.protocol import Status
from harness.redis import Redis, start_hosts
from harness.rules import Rules
from harness.tracing import tracing
from harness.wait import wait_until


def whole(*servers, **settings):
    return export("/nas", *servers, path="/", **settings)


def serve(node, **paths):
    """Exports each directory of /data as /projects/NAME, with an ID that the directory decides."""
    exports = (
        node.export(ord(directory), f"projects/{name}", path=f"data/{directory}")
        for name, directory in paths.items()
    )
    node.serve(node.export(1, "more"), *exports)


@pytest.fixture
def link(lab, nas):
    """A link to a NAS that exports /data, /more and /squashed."""
    nas.put("/data/sets/file", b"data")
    nas.put("/more/sets/file", b"more")
    link = lab.link()
    age_files(link)
    return link


@pytest.fixture
def projects(lab, nas):
    """A link to a NAS that exports /more, /projects/a and /projects/b."""
    for name in "abc":
        nas.put(f"/data/{name}/file", name.encode())
    node = lab.own_node()
    serve(node, a="a", b="b")
    link = lab.link(node)
    age_files(link)
    return link


def status_of_mount(proxy, path):
    return proxy.connect().call(p.MNT, path=path).status


def read(nfs, path="file"):
    return nfs.read(nfs.find(path))


def mounted_paths(proxy):
    (saved,) = proxy.state_dir.glob("exports/*.json")
    return {mount["path"] for mount in json.loads(saved.read_text()).get("mounts", [])}


def test_each_export_mounts_as_it_does_directly(lab, nas, link):
    proxy = lab.proxy(whole(link))
    for name in "data", "more":
        nfs, direct = proxy.mount(f"/nas/{name}"), lab.direct(f"/{name}")
        assert nfs.attrs(nfs.root).fileid == direct.attrs(direct.root).fileid
        assert read(nfs, "sets/file") == name.encode()
        assert proxy.mount(f"/nas/{name}/sets").root == nfs.find("sets")
        assert nfs.find("..") == nfs.root
        nfs.create("new")
        assert nas.path(f"/{name}/new").exists()
    with pytest.raises(NfsError, match="ACCES"):
        proxy.mount("/nas/squashed").create("new")


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_handles_and_rules_outlast_a_restart(lab, link, how):
    proxy = lab.proxy(whole(link), rule("/nas/more/sets", **TTLS_FOREVER))
    mounts = [proxy.mount(f"/nas/{name}") for name in ("data", "more")]
    live, kept = (nfs.find("sets/file") for nfs in mounts)
    wait_until(lambda: mounted_paths(proxy) == {"data", "more"}, "the mounts to be saved")
    getattr(proxy, how)()
    proxy.start()
    proxy.wait_all_up()
    data, more = map(proxy.resume, mounts)
    assert data.read(live) == b"data"
    if how == "kill":
        more.find("sets/file")
    with nas_calls(link) as calls:
        more.attrs(kept)
        data.attrs(live)
    assert calls == ["GETATTR"]


def test_what_is_not_exported_is_refused_with_its_cause(lab, projects):
    for path, cause in [
        ("", "only directories below it"),
        ("/projects", "only directories below it"),
        ("/projects/z", "none of the NAS's exports"),
        ("/projects/a/absent", "mountd (refuses it|finds no such directory)"),
    ]:
        proxy = lab.proxy(whole(projects))  # each has its own limit on log lines
        with pytest.raises(NfsError) as direct:
            lab.direct(path or "/", projects.node)
        assert status_of_mount(proxy, f"/nas{path}") == direct.value.status
        proxy.wait_for_log(f"cannot mount /nas{path}: .*{cause}")
        assert proxy.status()["health"] == "ok"


def test_a_deeper_prefix_serves_and_lists_only_what_is_below_it(lab, projects):
    proxy = lab.proxy(export("/p", projects, path="/projects"), export("/more", projects))
    assert read(proxy.mount("/p/b")) == b"b"
    assert status_of_mount(proxy, "/p/more") != Status.OK
    listed = proxy.connect(reserved=False).call(p.EXPORT)
    assert sorted(entry.path for entry in listed) == ["/more", "/p/a", "/p/b"]


def test_exports_come_and_go_without_harm_to_the_others(lab, projects):
    proxy = lab.proxy(whole(projects, **TTLS_FOREVER), threads=1)
    a, b = proxy.mount("/nas/projects/a"), proxy.mount("/nas/projects/b")
    file = b.find("file")
    assert (read(a), b.read(file)) == (b"a", b"b")

    serve(projects.node, a="a", new="c")
    proxy.wait_all_up()
    assert read(proxy.mount("/nas/projects/new")) == b"c"
    assert status_of_mount(proxy, "/nas/projects/b") != Status.OK
    assert b.call(p.GETATTR, handle=file).status != Status.OK

    serve(projects.node, a="a", new="b")
    proxy.wait_all_up()
    command_ok(proxy, "warm", "localhost:/nas/projects/new")
    replaced = proxy.mount("/nas/projects/new")
    with no_nas_calls(projects):
        assert (read(replaced), read(a)) == (b"b", b"a")
    assert proxy.status()["health"] == "ok"


def test_the_export_that_gave_the_identity_goes_without_harm_to_the_others(lab, projects):
    proxy = lab.proxy(export("/p", projects, path="/projects", **TTLS_FOREVER))
    b = proxy.mount("/p/b")
    file = b.find("file")
    b.read(file)
    serve(projects.node, b="b")
    assert status_of_mount(proxy, "/p/a") != Status.OK
    assert proxy.mount("/p/b").root == b.root
    proxy.wait_all_up()
    before = projects.count(p.READ) + projects.count(p.LOOKUP)
    assert read(b) == b"b"
    assert projects.count(p.READ) + projects.count(p.LOOKUP) == before


def test_an_export_that_has_moved_leaves_its_rule_behind(lab, nas, projects):
    proxy = lab.proxy(whole(projects), rule("/nas/projects/a", **TTLS_FOREVER))
    assert read(proxy.mount("/nas/projects/a")) == b"a"
    serve(projects.node, live="a")
    moved = proxy.mount("/nas/projects/live")
    for content in b"longer", b"longer still":
        nas.put("/data/a/file", content)
        assert moved.attrs(moved.find("file")).size == len(content)


def test_links_where_the_nas_mounts_no_subdirectories(lab, nas, link):
    mount_only(link, "/data", "/more")
    nas.path("/data/near").symlink_to("sets")
    nas.path("/data/far").symlink_to("../more/sets")
    nas.path("/data/absolute").symlink_to("/more/sets")
    nas.path("/data/nowhere").symlink_to("/etc")
    proxy = lab.proxy(whole(link))
    assert read(proxy.mount("/nas/data/near")) == b"data"
    assert read(proxy.mount("/nas/data/far")) == b"more"
    assert read(proxy.mount("/nas/data/absolute")) == b"more"
    assert status_of_mount(proxy, "/nas/data/nowhere") == Status.ACCES


def test_a_burst_of_mounts_is_answered_from_one_export_list(lab, link):
    proxy = lab.proxy(whole(link), threads=1)
    mounts, lists = link.count(p.MNT), link.count(p.EXPORT)
    connection = proxy.connect()
    paths = ["/nas/data", "/nas/more", "/nas/more/sets"] * 100
    pending = [connection.start(p.MNT, path=path) for path in paths]
    assert len({succeeded(mounting).handle for mounting in pending}) == 3
    assert link.count(p.EXPORT) - lists == 1
    assert link.count(p.MNT) - mounts == 400  # a subdirectory takes one for its export too


def test_under_ttl_forever_an_export_mounts_again_without_mountd(lab, link):
    proxy = lab.proxy(whole(link, link_timeout="200ms", **TTLS_FOREVER))
    root = proxy.mount("/nas/more").root
    link.calls.hold(p.MNT)
    assert proxy.mount("/nas/more").root == root


def test_commands_mount_the_export_that_they_name(lab, nas, link):
    proxy = lab.proxy(whole(link, **TTLS_FOREVER))
    command_ok(proxy, "warm", "--pin", "localhost:/nas/more/sets")
    more = proxy.mount("/nas/more")
    with no_nas_calls(link):
        assert read(more, "sets/file") == b"more"
    for name, content in ("refresh", b"refreshed"), ("drop", b"dropped"):
        nas.put("/more/sets/file", content)
        command_ok(proxy, name, "localhost:/nas/more/sets")
        assert read(more, "sets/file") == content
    code, result = command(proxy, "warm", "localhost:/nas")
    assert code != 0 and "only directories below it" in str(result)
    fail(link, p.MNT, Status.ACCES)
    code, result = command(proxy, "warm", "localhost:/nas/data")
    assert code != 0 and "mountd refuses" in str(result)


def test_a_warm_up_follows_links_within_an_export(lab, nas, projects):
    nas.path("/data/b/links").mkdir()
    nas.path("/data/b/links/inside").symlink_to("../file")
    nas.path("/data/b/links/above").symlink_to("../..")
    proxy = lab.proxy(whole(projects, **TTLS_FOREVER))
    command(proxy, "warm", "localhost:/nas/projects/b/links")
    b = proxy.mount("/nas/projects/b")
    with no_nas_calls(projects):
        assert read(b) == b"b"
    assert projects.count(p.READ) == 1


def test_a_rule_may_cover_many_exports_and_is_named_if_it_covers_none(lab, projects):
    rules = rule("/nas/projects", **TTLS_FOREVER), rule("/nas/absent", **TTLS_FOREVER)
    proxy = lab.proxy(whole(projects), *rules)
    proxy.wait_for_log("nas-absent. matches nothing")
    assert "nas-projects" not in str(proxy.status()["warnings"])
    mounts = [proxy.mount(f"/nas/projects/{name}") for name in "ab"]
    assert list(map(read, mounts)) == [b"a", b"b"]
    with no_nas_calls(projects):
        assert list(map(read, mounts)) == [b"a", b"b"]


def test_a_rule_sends_an_export_to_its_servers(lab, link):
    owner = lab.link()
    settings = whole(link, owner, cache="no", routing="round-robin")
    more = lab.proxy(settings, rule("/nas/more", servers=owner)).mount("/nas/more")
    file = more.find("sets/file")
    for _ in range(4):
        more.write(file, 0, b"x")
    assert (link.count(p.WRITE), owner.count(p.WRITE)) == (0, 4)


@pytest.mark.parametrize("cache", ["yes", "no"])
def test_a_trace_has_whole_paths(lab, link, cache):
    proxy = lab.proxy(whole(link, cache=cache))
    mounts = [proxy.mount(f"/nas/{name}") for name in ("data", "more")]
    with tracing(proxy, "trace", "--json") as trace:
        for nfs in mounts:
            read(nfs, "sets/file")
    paths = {path for procedure, path in trace.calls("procedure", "path") if procedure == "READ"}
    assert paths == {"/nas/data/sets/file", "/nas/more/sets/file"}


def test_a_fence_holds_for_a_section_whose_root_is_on_another_file_system(lab, nas):
    nas.put("/more/file")
    links = lab.link_group()
    reference = lab.direct("/data").root
    links.replies.alter(
        lambda result: setattr(result.attrs, "fsid", 99),
        lambda call: call.procedure == p.GETATTR and call.args.handle == reference,
    )
    proxy = lab.proxy(whole(links), export("/more", links))
    first, second = proxy.mount("/nas/more"), proxy.mount("/more")
    late = links.calls.hold(p.WRITE, times=1)
    pending = first.start_write(first.find("file"), 0, b"old", p.FILE_SYNC)
    stalled = links.link_that_carried(late)
    stalled.calls = Rules()
    silence = stalled.go_silent()
    succeeded(pending)
    pending = second.start_write(second.find("file"), 0, b"new", p.FILE_SYNC)
    wait_until(lambda: proxy.status()["exports"][0]["held"], "the second WRITE to be held")
    late.lift()
    silence.lift()
    succeeded(pending)
    assert nas.path("/more/file").read_bytes() == b"new"


def test_a_write_verifier_for_each_file_system_is_no_restart(lab, link):
    def stamp(message):
        number = files[message.call.args.handle]

        def change(result):
            result.verifier, result.wcc.after.fsid = bytes([number]) * 8, number

        message.edit(change)

    files = {lab.direct(f"/{name}").find("sets/file"): n for n, name in enumerate(["data", "more"])}
    link.replies.touch(stamp, p.WRITE)
    proxy = lab.proxy(whole(link))
    for nfs in [proxy.mount("/nas/data"), proxy.mount("/nas/more")] * 4:
        nfs.write(nfs.find("sets/file"), link.count(p.WRITE), b"x")
    assert [call.args.stable for call in link.seen(p.WRITE)][:8] == [p.UNSTABLE] * 8


@pytest.mark.parametrize("name", ["refresh", "drop"])
def test_a_command_on_a_prefix_covers_the_exports_below_it(lab, nas, projects, name):
    other = nas.put("/more/file")
    proxy = lab.proxy(whole(projects, **TTLS_FOREVER))
    a, more = proxy.mount("/nas/projects/a"), proxy.mount("/nas/more")
    assert (read(a), read(more)) == (b"a", b"")
    nas.put("/data/a/file", b"new")
    other.write_bytes(b"new")
    command_ok(proxy, name, "localhost:/nas/projects")
    assert (read(a), read(more)) == (b"new", b"")
    command_ok(proxy, name, "localhost:/nas")
    assert read(more) == b"new"


def test_changes_and_refreshes_reach_other_hosts(lab, nas, projects):
    hosts = start_hosts(lab, Redis(lab), 2, whole(projects, cluster_name="nas", **TTLS_FOREVER))
    for host in hosts:
        wait_until(
            lambda: host.status()["cluster"]["invalidation"][0]["state"] == "following",
            "the host to follow the stream",
        )
    here, there = (host.mount("/nas/projects/b") for host in hosts)
    file = there.find("file")
    here.write(here.find("file"), 1, b"+", p.FILE_SYNC)
    wait_until(lambda: there.attrs(file).size == 2, "the write to show")
    for size, path in (3, "/nas/projects"), (4, "/nas"):
        nas.put("/data/b/file", bytes(size))
        command_ok(hosts[0], "refresh", "--cluster", f"localhost:{path}")
        wait_until(lambda: there.attrs(file).size == size, f"the refresh of {path} to show")


@pytest.mark.threaded
def test_an_unmounted_export_is_forgotten_and_keeps_its_handles_and_cache(lab, nas):
    def in_use():
        return proxy.status()["exports"][0]["exports_in_use"]

    for name in "abcd":
        nas.put(f"/data/{name}/sets/file", b"text")
    node = lab.own_node()
    serve(node, mounted="a", ruled="b", pinned="c", plain="d")
    link = lab.link(node)
    age_files(link)
    projects = export("/p", link, path="/projects", ttl="1h", dir_ttl="1h")
    proxy = lab.proxy(projects, rule("/p/ruled", ttl="2h"))
    proxy.mount("/p/mounted/sets")
    proxy.mount("/p/ruled")
    command_ok(proxy, "warm", "--pin", "localhost:/p/pinned/sets")
    plain = proxy.mount("/p/plain")
    file = plain.find("sets/file")
    plain.read(file)
    assert re.search("prefix: [34] exports in use", proxy.run("nfsplus-status").stdout)
    for path in "/p/plain", "/p/ruled":
        plain.connection.call(p.UMNT, path=path)
    wait_until(lambda: in_use() == 1, "three exports to fall out of use", timeout=20)
    kept = {"mounted", "mounted/sets", "ruled", "pinned"}
    wait_until(lambda: mounted_paths(proxy) == kept, "one export to be forgotten")
    with no_nas_calls(link):
        assert plain.read(file) == b"text"
    proxy.restart()
    proxy.wait_all_up()
    plain = proxy.resume(plain)
    with no_nas_calls(link):
        assert plain.attrs(file).size == 4
    assert proxy.mount("/p/plain").root == plain.root
