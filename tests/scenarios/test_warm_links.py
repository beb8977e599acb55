"""Symbolic and hard links in the trees of warm, datasets, refresh and drop."""

import os

import pytest

from harness import nas_quirks, rpc
from harness import protocol as p
from harness.caching import FOREVER, no_nas_calls
from harness.commands import command, command_ok
from harness.conf import export, rule, section

MODEL = "/data/sets/model"
V1, V2, BLOBS = (f"{MODEL}/{name}" for name in ("snapshots/v1", "snapshots/v2", "blobs"))
PADDING = "/." * 1000  # a few paths with this fill a request


def symlink(nas, path, text):
    nas.path(path).parent.mkdir(parents=True, exist_ok=True)
    nas.path(path).symlink_to(text)


@pytest.fixture
def proxy(lab, nas, link):
    """Has two snapshots as Hugging Face keeps them. No two sets of blobs have the same size."""
    nas_quirks.age_files(link)
    for name, size in {"shared": 1000, "old": 200, "new": 30, "unused": 4}.items():
        nas.put(f"{BLOBS}/{name}", bytes(size))
    for snapshot, own in (V1, "old"), (V2, "new"):
        symlink(nas, f"{snapshot}/weights", "../../blobs/shared")
        symlink(nas, f"{snapshot}/sub/config", f"../../../blobs/{own}")
    off = section("rule off", path="/data/off", cache="no")
    nas.put("/data/off/file", b"off")
    return lab.proxy(export("/data", link), FOREVER, off)


def cached(proxy, path):
    return command_ok(proxy, "warm", "--check", path)["cached_bytes"]


def sizes(proxy):
    listed = command_ok(proxy, "datasets")["datasets"]
    return {d["path"]: (d["files"], d["bytes"], d["cached_bytes"]) for d in listed}


def test_a_snapshot_is_warmed_through_its_links(proxy, link):
    assert proxy.nfsplus("warm", "--check", V1).strip() == "0% cached: 0B of 1.2K"
    summary = command_ok(proxy, "warm", "--pin", "--user", "nobody", V1)
    assert (summary["bytes"], summary["loaded_bytes"], summary["messages"]) == (1200, 1200, [])
    assert sizes(proxy) == {V1: (2, 1200, 1200)}
    nfs = proxy.mount().acting_as(rpc.user(65534, 65534, [65534]))
    model = nfs.find("sets/model")
    with no_nas_calls(link):
        blobs = nfs.ok(p.LOOKUP, dir=model, name="blobs").handle
        nfs.ok(p.ACCESS, handle=blobs, access=0x1F)
        assert nfs.read(nfs.ok(p.LOOKUP, dir=blobs, name="shared").handle) == bytes(1000)


def test_no_file_counts_twice(proxy, nas, link):
    symlink(nas, f"{V1}/again", "weights")
    symlink(nas, f"{V1}/itself", ".")
    symlink(nas, f"{V1}/sub/up", "..")
    symlink(nas, f"{V1}/all", "../../blobs")
    symlink(nas, f"{V1}/through", "all/../blobs/old")
    symlink(nas, f"{BLOBS}/back", "../snapshots/v1")
    os.link(nas.path(f"{BLOBS}/shared"), nas.path(f"{V1}/hard"))
    for paths in [V1], [MODEL], [V1, MODEL], [MODEL, V1, V1]:
        summary = command_ok(proxy, "warm", *paths)
        assert (summary["bytes"], summary["loaded_bytes"], summary["messages"]) == (1234, 1234, [])
    assert sizes(proxy) == {V1: (4, 1234, 1234), MODEL: (4, 1234, 1234)}
    assert link.count(p.READ) == 4


def test_a_file_counts_once_in_a_list_of_several_requests(proxy, tmp_path):
    listed = tmp_path / "list"
    listed.write_text(f"{V1}{PADDING}/weights\n" * 30 + f"{V2}\n{V1}\n")
    assert command_ok(proxy, "warm", "--check", "--list", listed)["bytes"] == 1230
    assert command_ok(proxy, "warm", "--list", listed)["loaded_bytes"] == 1230
    assert list(sizes(proxy).values()) == [(3, 1230, 1230)]


def test_links_that_cannot_be_followed_are_reported(proxy, nas):
    texts = {"dangling": "nothing", "loop": "loop", "below-file": "../model/blobs/old/x"}
    texts |= {"absolute": "/etc/passwd", "above": "../../../etc", "off": "../../off/file"}
    for name, text in texts.items():
        symlink(nas, f"/data/sets/bad/{name}", text)
    code, summary = command(proxy, "warm", "/data/sets/bad")
    assert (code, summary["broken_links"], summary["outside_links"]) == (0, 3, 2)
    messages = "\n".join(summary["messages"])
    assert "/data/sets/bad/ab" in messages and 'left out for "cache = no": 1' in messages
    done = proxy.run("nfsplus", "warm", "--check", "--min", "50%", "/data/sets/bad")
    assert (done.returncode, done.stdout) == (7, "0% cached: 0B of 0B\n")


def test_a_link_is_followed_with_the_callers_permissions(proxy, nas, link):
    nas.path(BLOBS).chmod(0o700)
    code, summary = command(proxy, "warm", "--user", "nobody", V1)
    assert (code, summary["unreadable"], link.count(p.READ)) == (6, 2, 0)


def test_many_links_cost_one_lookup_each(lab, nas, link):
    for i in range(100):
        nas.put(f"/data/deep/down/there/{i}", b"x")
        symlink(nas, f"/data/farm/{i}", f"/data/deep/down/there/{i}")
    proxy = lab.proxy(export("/data", link))
    assert command_ok(proxy, "warm", "--check", "/data/farm")["bytes"] == 100
    # The first 64 walks begin together, before any directory is known.
    assert link.count(p.LOOKUP) <= 100 + 3 * 64 + 1


def test_drop_follows_links_and_leaves_other_files(proxy):
    command_ok(proxy, "warm", "--pin", V1, V2, f"{BLOBS}/unused")
    assert sizes(proxy)[V2] == (2, 1030, 1030)
    command_ok(proxy, "drop", V1)
    assert V1 not in sizes(proxy) and cached(proxy, BLOBS) == 1034
    command_ok(proxy, "unpin", V2)
    command_ok(proxy, "drop", f"{V2}/sub")
    assert cached(proxy, BLOBS) == 1004
    command_ok(proxy, "drop", f"{MODEL}/snapshots")
    assert cached(proxy, BLOBS) == 4


@pytest.mark.parametrize("verb", ["refresh", "drop"])
def test_an_edit_behind_a_link_shows_after(proxy, nas, verb):
    command_ok(proxy, "warm", "--metadata-only", V1)
    proxy.restart()
    nfs = proxy.mount()
    blob = nfs.find("sets/model/blobs/old")
    nas.put(f"{BLOBS}/old", b"edited")
    assert nfs.attrs(blob).size == 200
    command_ok(proxy, verb, V1)
    assert nfs.attrs(blob).size == 6


def test_links_and_rules_below_a_prefix(lab, nas, link):
    nas_quirks.age_files(link)
    nas.put("/more/blobs/file", b"data")
    symlink(nas, "/data/set/far", "../../more/blobs/file")
    symlink(nas, "/data/set/nowhere", "../../etc/passwd")
    symlink(nas, "/data/current", "set")
    rules = [rule(path, ttl="1d") for path in ("/nas/data/current", "/nas/dtaa")]
    proxy = lab.proxy(export("/nas", link, path="/"), *rules)
    _, linked, misspelt = proxy.status()["exports"][0]["staleness"]
    assert (linked["real_path"], misspelt["state"]) == ("/nas/data/set", "matches_nothing")
    summary = command_ok(proxy, "warm", "--pin", "/nas/data/set")
    assert (summary["loaded_bytes"], summary["outside_links"]) == (4, 1)
    proxy.restart()
    proxy.wait_for_log("refill of /nas/data/set for uid 0 is done: 4 of 4 bytes")
