"""A release's long handles stay valid, and its selections, links, rules and mounts are read."""

import json

import pytest

from harness import frozen
from harness import protocol as p
from harness.blocks import Meter
from harness.client import Client
from harness.commands import command_ok
from harness.conf import export, rule
from harness.wait import wait_until

FILES = {"blobs/one": b"first", "blobs/two": b"second", "blobs/other": b"in no selection"}
LINKS = {"model/weights": "../blobs/other", "current": "model"}
PROXY = frozen.PROXY + "locks = local\n"


@pytest.fixture
def tree(lab, nas):
    for name, content in FILES.items():
        nas.put(f"/data/{name}", content)
    nas.path("/data/model").mkdir()
    for name, target in LINKS.items():
        nas.path(f"/data/{name}").symlink_to(target)
    frozen.make_home(lab)
    return ["blobs", "model", *FILES, *LINKS]


def freeze_handles(lab, short, long, part):
    """The handles of the first export get its slot. Of the others, one has to pack them."""
    servers = {"/slot": short, "/one": long, "/another": long}
    conf = PROXY + "".join(export(name, link, path="/data") for name, link in servers.items())
    proxy = frozen.start_daemon(lab, conf)
    proxy.wait_all_up()
    mounts = {name: proxy.mount(name) for name in servers}
    handles = {
        name: {"": nfs.root.hex()} | {path: nfs.find(path).hex() for path in FILES}
        for name, nfs in mounts.items()
    }
    proxy.stop()
    frozen.save(part, conf, handles)


@pytest.mark.parametrize("release", frozen.releases("long-handles"))
def test_each_form_of_a_long_handle_stays_valid(lab, tree, release):
    part, (short, long) = frozen.FROZEN / release / "long-handles", lab.links(2)
    frozen.fix_tree(lab, short, tree, handle_size=60)
    frozen.fix_tree(lab, long, tree, handle_size=64)
    if not part.exists():
        freeze_handles(lab, short, long, part)

    conf, exports = frozen.restore(part)
    proxy = frozen.start_daemon(lab, conf)
    proxy.wait_all_up()
    sizes = sorted(len(handles["blobs/one"]) // 2 for handles in exports.values())
    assert sizes[0] < 60 and sizes[1:] == [61, 64]
    for handles in exports.values():
        nfs = Client(proxy.connect(), bytes.fromhex(handles[""]))
        for path, content in FILES.items():
            assert nfs.read(bytes.fromhex(handles[path])) == content
            assert nfs.find(path).hex() == handles[path]


def freeze_paths(lab, link, part):
    conf = PROXY + export("/data", link, ttl="forever") + rule("/data/current", ttl="1d")
    proxy = frozen.start_daemon(lab, conf)
    proxy.wait_all_up()
    listing = frozen.HOME / "list"
    listing.write_text("/data/blobs/one\n/data/blobs/two\n")
    command_ok(proxy, "warm", "--pin=some", "--user", "1001:1002", "--list", str(listing))
    command_ok(proxy, "warm", "--metadata-only", "/data/model")
    root = proxy.mount("/data/blobs").root
    proxy.stop()
    frozen.save(part, conf, {"mount": root.hex()})


@pytest.mark.parametrize("release", frozen.releases("paths"))
def test_selections_links_rules_and_mounts_are_read(lab, link, tree, release):
    part = frozen.FROZEN / release / "paths"
    frozen.fix_tree(lab, link, tree)
    if not part.exists():
        freeze_paths(lab, link, part)

    conf, facts = frozen.restore(part)
    meter = Meter(link)
    link.refuse()
    proxy = frozen.start_daemon(lab, conf)
    (linked,) = (found for found in proxy.status()["exports"][0]["staleness"] if "rule" in found)
    assert linked["real_path"] == "/data/model"
    link.listen()
    proxy.wait_all_up()

    # There is no cache disk, so the pinned selection is loaded again, as its user.
    size = len(FILES["blobs/one"] + FILES["blobs/two"])

    def cached():
        return [d["cached_bytes"] for d in command_ok(proxy, "datasets")["datasets"] if d["pins"]]

    wait_until(lambda: cached() == [size], "the selection to be loaded")
    assert meter.total == size
    readers = {(call.credential.user.uid, call.credential.user.gid) for call in link.seen(p.READ)}
    assert readers == {(1001, 1002)}

    nfs = Client(proxy.connect(), bytes.fromhex(facts["mount"]))
    target = nfs.find("other")
    assert nfs.attrs(target).size == len(FILES["blobs/other"])
    lab.nas.put("/data/blobs/other", b"edited")
    assert nfs.attrs(target).size == len(FILES["blobs/other"])
    command_ok(proxy, "refresh", "/data/model")
    assert nfs.attrs(target).size == len(b"edited")

    # A new mount has the export's file written again, from what was read.
    (saved,) = frozen.HOME.glob("state/exports/*.json")
    proxy.mount("/data/model")
    wait_until(lambda: '"model"' in saved.read_text(), "the mount to be saved")
    assert {mount["path"] for mount in json.loads(saved.read_text())["mounts"]} == {
        "blobs",
        "model",
    }
