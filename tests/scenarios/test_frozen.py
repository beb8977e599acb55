"""The daemon reads everything that a release stored: conf file, state, cache disk and handles.

Each directory in frozen/ was left by one version, and is never changed. FREEZE=NAME adds one. The
other test_frozen_*.py have the formats that this host does not come to use.
"""

import hashlib
import json
import os
import shutil

import pytest

from harness import protocol as p
from harness import rpc
from harness.blocks import Meter, wait_loaded
from harness.caching import no_nas_calls
from harness.client import Client
from harness.frozen import FROZEN, HOME, fix_tree, make_home, start_daemon

FILES = {"set/empty": 0, "set/small": 100, "set/inner/naïve name": 9000, "plain": 5000}
DIRECTORIES = ["set", "set/inner"]
READER = rpc.user(1001, 1001)

CONF = f"""\
[proxy]
locks = local
control = {HOME}/control.sock
state_dir = {HOME}/state

[export /data]
servers = 127.0.0.11+127.0.0.12, 127.0.0.13
link_timeout = 10s
read_only = yes
ttl = forever
dir_ttl = forever

[rule set]
path = /data/set
quota = 8M
tier = disk

[cache]
metadata_memory = 8M
block_memory = 8M
dirs = {HOME}/cache
disk_size = 16M
min_free = 0

[limit readers]
uid = 1001
rate = 100M
weight = 3
"""


def content(name):
    return hashlib.shake_128(name.encode()).digest(FILES[name])


@pytest.fixture
def links(lab, nas):
    for name in FILES:
        nas.put(f"/data/{name}", content(name))
    nas.path("/data/set/link").symlink_to("small")
    bundle = lab.link_group(3)
    fix_tree(lab, bundle, [*DIRECTORIES, *FILES, "set/link"])
    make_home(lab)
    return bundle


def start_proxy(lab, conf):
    proxy = start_daemon(lab, conf)
    proxy.wait_for("127.0.0.11", "up")
    proxy.wait_rules_checked()
    wait_loaded(proxy)
    return proxy


def describe(nfs, handles):
    """Returns what a client that holds these handles sees."""
    seen = {}
    for name, handle in handles.items():
        attrs = nfs.attrs(handle)
        seen[name] = {"handle": handle.hex(), "fsid": attrs.fsid, "fileid": attrs.fileid}
        assert not name or nfs.find(name) == handle
        if name in DIRECTORIES:
            seen[name]["names"] = nfs.names(handle)
        elif FILES.get(name):
            assert nfs.read(handle) == content(name)
        elif name == "set/link":
            assert nfs.ok(p.READLINK, handle=handle).target == "small"
    return seen


def freeze(lab, into):
    assert not (into / "state").exists()
    proxy = start_proxy(lab, CONF)
    proxy.wait_all_up()
    for command in ("warm --pin=run-7 /data/set", "warm /data/plain", "drain 127.0.0.13"):
        done = proxy.run("nfsplus", *command.replace(" /", " localhost:/").split())
        assert done.returncode == 0, done.stderr
    nfs = proxy.mount().acting_as(READER)
    names = [*DIRECTORIES, *FILES, "set/link"]
    seen = describe(nfs, {"": nfs.root} | {name: nfs.find(name) for name in names})
    proxy.stop()

    into.mkdir(exist_ok=True)
    (into / "nfsplus.conf").write_text(CONF)
    (into / "handles.json").write_text(json.dumps(seen, indent=1) + "\n")
    for name in ("state", "cache"):
        shutil.move(HOME / name, into)


def check(lab, links, directory):
    for name in ("state", "cache"):
        shutil.copytree(directory / name, HOME / name)
        (HOME / name).chmod(0o700)
    meter = Meter(links)
    proxy = start_proxy(lab, (directory / "nfsplus.conf").read_text())
    proxy.wait_for_log("the metadata cache")
    expected = json.loads((directory / "handles.json").read_text())
    handles = {name: bytes.fromhex(seen["handle"]) for name, seen in expected.items()}

    with no_nas_calls(links.links[0]), no_nas_calls(links.links[1]):
        assert describe(Client(proxy.connect(), handles[""], READER), handles) == expected
    assert meter.total == 0
    assert proxy.link("127.0.0.13")["state"] == "drained"
    datasets = json.loads(proxy.run("nfsplus", "datasets", "--json").stdout)["datasets"]
    assert {
        dataset["path"]: (dataset["cached_bytes"], [pin["tag"] for pin in dataset["pins"]])
        for dataset in datasets
    } == {"/data/set": (9100, ["run-7"]), "/data/plain": (5000, [])}
    assert not proxy.status()["warnings"]


@pytest.mark.parametrize("release", sorted(directory.name for directory in FROZEN.glob("*")))
def test_what_a_release_stored_is_read_completely(lab, links, release):
    check(lab, links, FROZEN / release)


def test_what_this_version_stores_is_read_completely(lab, links, tmp_path):
    directory = FROZEN / os.environ["FREEZE"] if "FREEZE" in os.environ else tmp_path / "new"
    freeze(lab, directory)
    check(lab, links, directory)
