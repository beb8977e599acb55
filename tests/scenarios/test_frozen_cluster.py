"""A host uses what a release has left in Redis and memcached, and its place in the invalidations.

The keys that last a minute at most, such as claims and counters, are left out.
"""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from harness import frozen
from harness import protocol as p
from harness.blocks import MIB
from harness.caching import TTLS_FOREVER, nas_calls
from harness.conf import export, section
from harness.invalidation import STREAM
from harness.memcached import MemcachedNode, wait_for_tier
from harness.redis import Redis, private_file
from harness.wait import sleep_past, wait_until

SMALL = {f"set/{number}": b"file %d" % number for number in range(6)}
TAIL = MIB + 159_744  # where the last chunk of "large" begins: the second of its second block
TREE = ["set", *SMALL, "set/link", "large", "log"]
NODE_PORTS = [11298, 11299]

# Shared metadata expires by the wall clock, so the hosts run at a fixed date. One in the past would
# end all their timed waits at once.
FREEZE_TIME = 4_102_444_800
CHECK_TIME = FREEZE_TIME + 600


class Fleet:
    """Redis has the invalidations, and also the tier unless `engine` is memcached."""

    def __init__(self, lab, engine):
        self.lab, self.link, self.redis = lab, lab.link(), Redis(lab)
        ports = NODE_PORTS if engine == "memcached" else []
        self.nodes = {str(port): MemcachedNode(lab, port=port) for port in ports}
        for node in self.nodes.values():
            node.start()
        frozen.fix_tree(lab, self.link, TREE)
        key = private_file(frozen.HOME / "key", "5a" * 32 + "\n")
        settings = {"servers": "REDIS", "key_file": key, "timeout": "10s"}
        if ports:
            settings["memcached"] = ", ".join(map(str, self.nodes.values()))
        self.conf = frozen.PROXY + "locks = local\n" + section("cluster", **settings)
        self.conf += export("/data", self.link, cluster_name="data", **TTLS_FOREVER)

    def start_host(self, conf, clock, now):
        shift = ["env", f"LD_PRELOAD={clock}", f"CLOCK_SHIFT={now - int(time.time())}"]
        host = frozen.start_daemon(self.lab, conf.replace("REDIS", str(self.redis.nodes[0])), shift)
        host.wait_all_up()
        wait_for_tier(host)
        return host

    def values(self, prefix):
        """Returns each key's value, by the node that has it."""
        if self.nodes:
            return {
                name: {key: node.get(key) for key in node.sizes(prefix)}
                for name, node in self.nodes.items()
            }
        keys = self.redis.keys(f"{prefix}*")
        return {"redis": {key.decode(): self.redis.run("GET", key) for key in keys}}

    def store(self, node, key, value):
        if self.nodes:
            self.nodes[node].set(key, value)
        else:
            self.redis.run("SET", key, value)


@pytest.fixture(scope="module")
def clock(tmp_path_factory):
    library = tmp_path_factory.mktemp("clock") / "shifted_clock.so"
    source = Path(frozen.__file__).with_name("shifted_clock.c")
    subprocess.check_call(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", source, "-o", library])
    return library


def invalidation(host):
    return host.status()["cluster"]["invalidation"][0]


def append_to_log(host):
    nfs, published = host.mount(), invalidation(host)["published"]
    nfs.write(nfs.find("log"), nfs.attrs(nfs.find("log")).size, b"+", p.FILE_SYNC)
    wait_until(lambda: invalidation(host)["published"] > published, "an invalidation")


def read_all(nfs):
    assert nfs.names(nfs.find("set")) == sorted([*(Path(path).name for path in SMALL), "link"])
    assert nfs.ok(p.READLINK, handle=nfs.find("set/link")).target == "0"
    for path, content in SMALL.items():
        assert nfs.read(nfs.find(path)) == content
    assert nfs.ok(p.READ, handle=nfs.find("large"), offset=TAIL, count=100).data == b"tail"


def freeze(fleet, clock, part):
    """One host stops early. Another then changes a file, and fills the tier."""
    host = fleet.start_host(fleet.conf, clock, FREEZE_TIME)
    append_to_log(host)
    sleep_past(1)  # until it has read that entry
    host.stop()
    early = shutil.move(frozen.HOME / "state", frozen.HOME / "early")

    host = fleet.start_host(fleet.conf, clock, FREEZE_TIME + 60)
    append_to_log(host)
    sleep_past(3)  # until the change has ended its directory's generation
    nfs = host.mount()
    for _ in range(2):
        read_all(nfs)
        sleep_past(2.1)  # until the versions have settled, and then until the values are stored
    host.stop()
    shutil.rmtree(frozen.HOME / "state")
    shutil.move(early, frozen.HOME / "state")

    values = {}
    for prefix in "nfsplus:data:", "nfsplus:meta:":
        for node, found in fleet.values(prefix).items():
            kept = {key: value.hex() for key, value in found.items() if value not in (None, b"-")}
            values.setdefault(node, {}).update(kept)
    entries = fleet.redis.run("XRANGE", STREAM, "-", "+")
    stream = {entry.decode(): value.hex() for entry, (_, value) in entries}
    frozen.save(part, fleet.conf, {"values": values, "stream": stream})
    for node in [*fleet.redis.nodes, *fleet.nodes.values()]:
        node.restart()


@pytest.mark.parametrize(
    "engine, release", [(e, found) for e in ("redis", "memcached") for found in frozen.releases(e)]
)
def test_a_host_uses_what_a_release_has_shared(lab, nas, clock, engine, release):
    part = frozen.FROZEN / release / engine
    for path, content in SMALL.items():
        nas.put(f"/data/{path}", content)
    nas.path("/data/set/link").symlink_to("0")
    nas.put("/data/log")
    with nas.put("/data/large").open("r+b") as large:
        os.pwrite(large.fileno(), b"tail", TAIL)
    frozen.make_home(lab)
    fleet = Fleet(lab, engine)
    if not part.exists():
        freeze(fleet, clock, part)

    conf, facts = frozen.restore(part)
    for node, values in facts["values"].items():
        for key, value in values.items():
            fleet.store(node, key, bytes.fromhex(value))
    for entry, value in facts["stream"].items():
        fleet.redis.run("XADD", STREAM, entry, "n", bytes.fromhex(value))
    host = fleet.start_host(conf, clock, CHECK_TIME)
    wait_until(lambda: invalidation(host)["changes_received"], "the entry that it has missed")
    assert (invalidation(host)["rechecks"], invalidation(host)["unreadable"]) == (0, 0)

    nfs = host.mount()
    with nas_calls(fleet.link) as calls:
        read_all(nfs)
    assert "READ" not in calls
    # Version 0.1.0 shared no metadata. A host always asks for some permissions itself.
    assert release == "0.1.0" or set(calls) == {"ACCESS"}
