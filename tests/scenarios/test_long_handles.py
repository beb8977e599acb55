"""Several exports work although the NAS's handles leave no room to name the export."""

import hashlib
import json

import pytest

from harness import nas_quirks
from harness import protocol as p
from harness.conf import export, rule
from harness.protocol import Status


def signed(size):
    """A constant header, and then bytes that differ from file to file."""
    return lambda handle: bytes(size - 40) + hashlib.sha512(handle).digest()[:40]


def opaque(handle):
    return hashlib.sha512(handle).digest()


def link_with(lab, disguise, node=None):
    """Returns a link over which the daemon sees each handle as `disguise` changes it."""
    link, real = lab.link(node), {}

    def hide(handle):
        real[disguise(handle)] = handle
        return disguise(handle)

    def reveal(args):
        nas_quirks._map_handles(args, lambda handle: real.get(handle, b"damaged"))

    link.calls.alter(reveal, nas_quirks._has_handles)
    link.replies.alter(lambda r: nas_quirks._map_handles(r, hide), nas_quirks._has_handles)
    nas_quirks.fill_pages(link)
    return link


def start_as_second(lab, link):
    """Serves /data over `link`, once another export has taken the untagged form."""
    first = export("/first", link_with(lab, opaque), path="/more")
    proxy = lab.proxy(first)
    proxy.restart(export("/data", link) + first)
    proxy.wait_all_up()
    return proxy


def state_file(proxy):
    files = (proxy.state_dir / "exports").glob("*.json")
    (path,) = (path for path in files if json.loads(path.read_text())["name"] == "/data")
    return path


def templates(proxy):
    return json.loads(state_file(proxy).read_text()).get("templates", [])


@pytest.mark.threaded
@pytest.mark.parametrize("size", [63, 64])
def test_exports_of_one_nas_keep_their_own_settings_and_handles(lab, nas, size):
    link = link_with(lab, signed(size))
    nas.put("/data/dir/file", b"old")
    nas_quirks.age_files(link)
    confs = [
        export("/plain", link, path="/data"),
        export("/readonly", link, path="/data", read_only="yes"),
        export("/cached", link, path="/data") + rule("/cached/dir", ttl="forever"),
    ]
    proxy = lab.proxy(*confs)
    mounts = [proxy.mount(name) for name in ("/plain", "/readonly", "/cached")]
    files = [nfs.find("dir/file") for nfs in mounts]
    nfs = mounts[0]
    assert [nfs.read(file) for file in files] == [b"old"] * 3
    assert len({nfs.attrs(file).fsid for file in files}) == 3
    nas.path("/data/dir/file").write_bytes(b"newer")
    assert (nfs.attrs(files[0]).size, nfs.attrs(files[2]).size) == (5, 3)

    proxy.kill()
    proxy.restart("".join(reversed(confs)))
    nfs = proxy.resume(nfs)
    assert nfs.start_write(files[1], 0, b"N").result().status == Status.ROFS
    nfs.write(files[2], 0, b"N", p.FILE_SYNC)
    assert [nfs.read(file) for file in files] == [b"Newer"] * 3
    for old, file in zip(mounts, files):
        nfs = proxy.resume(old)
        assert nfs.entries(nfs.find("dir"))["file"].handle == file
        assert nfs.lookup(nfs.root, "..").handle == nfs.root
    assert proxy.status()["health"] == "ok"


def test_calls_with_two_handles_stay_within_their_export(lab, nas):
    nas.put("/data/from/file", b"hello")
    nas.put("/data/to/other")
    proxy = start_as_second(lab, link_with(lab, signed(64)))
    nfs, first = proxy.mount(), proxy.mount("/first")
    nfs.rename("from/file", "to/file")
    nfs.ok(p.LINK, handle=nfs.find("to/file"), dir=nfs.root, name="link")
    assert nas.path("/data/link").read_bytes() == b"hello"
    for source, target in ((nfs, first), (first, nfs)):
        names = {"name": "link", "to_dir": target.root, "to_name": "moved"}
        assert nfs.call(p.RENAME, dir=source.root, **names).status == Status.XDEV


def test_another_nas_with_equal_handles_stays_apart(lab, nas):
    nas.put("/data/file", b"first")
    first, clone = link_with(lab, signed(64)), link_with(lab, signed(64), lab.second_node)
    clone.replies.alter(lambda result: setattr(result, "data", b"clone"), p.READ)
    proxy = lab.proxy(export("/data", first), export("/clone", clone, path="/data"))
    for name, text in (("/data", b"first"), ("/clone", b"clone")):
        nfs = proxy.mount(name)
        assert nfs.read(nfs.find("file")) == text


def test_handles_unlike_the_roots_get_templates_of_their_own(lab, nas):
    """As on other file systems below the export. No LOOKUP gets JUKEBOX meanwhile."""
    for name in "abc":
        nas.put(f"/data/{name}", name.encode())
    direct = lab.direct()
    odd = {direct.find("a"): opaque, direct.find("b"): signed(63)}
    proxy = start_as_second(lab, link_with(lab, lambda h: odd.get(h, signed(64))(h)))
    nfs = proxy.mount()
    files = {name: nfs.find(name) for name in "cba"}
    assert len(templates(proxy)) == 3
    proxy.kill()
    proxy.restart()
    nfs = proxy.resume(nfs)
    for name, file in files.items():
        assert (nfs.read(file), nfs.find(name)) == (name.encode(), file)


def test_an_export_with_another_identity_gets_another_template(lab):
    node = lab.own_node()
    node.start()
    root = lab.direct(node=node).root
    link = link_with(lab, lambda h: (opaque if h == root else signed(64))(h), node)
    proxy = start_as_second(lab, link)
    old = proxy.mount()
    node.serve(node.export(11, "data"))
    nfs = proxy.mount()
    nfs.write(nfs.create("new"), 0, b"hello", p.FILE_SYNC)
    assert nfs.read(nfs.find("new")) == b"hello"
    assert nfs.call(p.GETATTR, handle=old.root).status == Status.STALE
    assert len(templates(proxy)) == 2


def test_a_handle_whose_template_is_lost_is_stale(lab, nas):
    nas.put("/data/a")
    nas.put("/data/b")
    root = lab.direct().root
    proxy = start_as_second(lab, link_with(lab, lambda h: h if h == root else signed(64)(h)))
    old = proxy.mount().find("a")
    proxy.stop()
    state_file(proxy).unlink()
    proxy.restart()
    nfs = proxy.mount()
    nfs.find("b")
    assert nfs.call(p.GETATTR, handle=old).status == Status.STALE


def test_no_handle_is_given_out_before_its_template_is_saved(lab, nas):
    nas.put("/data/file")
    root = lab.direct().root
    proxy = start_as_second(lab, link_with(lab, lambda h: h if h == root else signed(64)(h)))
    nfs = proxy.mount()
    obstacle = state_file(proxy).with_name(f".{state_file(proxy).name}.new")
    obstacle.mkdir()
    assert nfs.call(p.LOOKUP, dir=nfs.root, name="file").status == Status.JUKEBOX
    assert nfs.entries(nfs.root)["file"].handle is None
    assert proxy.run("nfsplus-status").returncode == 1
    assert any("make state_dir writable" in text for text in proxy.status()["warnings"])
    obstacle.rmdir()


def test_a_second_export_with_opaque_handles_runs_out_of_templates(lab, nas):
    nas.put("/data/early", b"hello")
    nas.put("/data/late")
    proxy = start_as_second(lab, link_with(lab, opaque))
    early = proxy.mount().find("early")
    proxy.stop()
    record = json.loads(state_file(proxy).read_text())
    keys = sorted(set(range(256)) - {template["key"] for template in record["templates"]})
    record["templates"] += [{"key": key, "handle": "00" * 64} for key in keys[:254]]
    state_file(proxy).write_text(json.dumps(record))
    proxy.restart()
    proxy.wait_for_log("/data: some files cannot be served")
    nfs = proxy.mount()
    assert nfs.read(early) == b"hello"
    assert nfs.call(p.LOOKUP, dir=nfs.root, name="late").status == Status.SERVERFAULT
    assert proxy.run("nfsplus-status").returncode == 1
    assert [shown["health"] for shown in proxy.status()["exports"]] == ["degraded", "ok"]
    assert any(text.startswith("/data: some file") for text in proxy.status()["warnings"])
