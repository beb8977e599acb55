"""One section serves every export of the NAS below a `path` that is not itself exported."""

import json

import pytest

from harness import protocol as p
from harness.caching import TTLS_FOREVER, nas_calls, no_nas_calls
from harness.client import NfsError, succeeded
from harness.commands import command, command_ok
from harness.conf import export, rule
from harness.nas_quirks import age_files, fail, mount_only
from harness.protocol import Status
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
