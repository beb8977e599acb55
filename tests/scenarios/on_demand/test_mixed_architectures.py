"""What a host of one architecture has stored, a host of another reads.

NFSPLUS_OTHER_BUILD names a build for the other one. `scripts/test arm64` runs these.
"""

import os

import pytest

from harness.blocks import MIB, Meter, cache, wait_loaded
from harness.caching import TTLS_FOREVER, epoch, no_nas_calls
from harness.conf import export
from harness.invalidation import Peer
from harness.memcached import Memcached, wait_for_tier
from harness.nas_quirks import age_files
from harness.redis import Redis
from harness.wait import wait_until

BUILDS = os.environ.get("NFSPLUS_BUILD", ""), os.environ.get("NFSPLUS_OTHER_BUILD", "")

# XXH3 has separate code for each of these sizes, and a char is unsigned on arm64.
SIZES = {"a": 3, "naïve": 16, "größe": 128, "日本語": 240, "ÿ" * 100: 9000, "large": 3 * MIB + 5}

pytestmark = pytest.mark.skipif(not BUILDS[1], reason="NFSPLUS_OTHER_BUILD is not set")


@pytest.fixture(params=[BUILDS, BUILDS[::-1]], ids=["this_writes", "other_writes"])
def change_build(request, monkeypatch):
    """Daemons start from the writer's build until this is called, and then from the reader's."""
    writer, reader = request.param
    monkeypatch.setenv("NFSPLUS_BUILD", writer)
    return lambda: monkeypatch.setenv("NFSPLUS_BUILD", reader)


@pytest.fixture
def files(nas, rng):
    files = {name: rng.randbytes(size) for name, size in SIZES.items()}
    for name, content in files.items():
        nas.put(f"/data/sätze/{name}", content)
    return files


def read_all(nfs):
    return {name: nfs.read(nfs.find(f"sätze/{name}")) for name in SIZES}


def test_handles_pins_and_both_caches_on_disk(lab, link, meter, files, change_build):
    forever = export("/data", link, read_only="yes", **TTLS_FOREVER)
    proxy = lab.proxy(forever, cache(lab.disk()), locks="local")
    wait_loaded(proxy)
    proxy.nfsplus("warm", "--pin=job", "localhost:/data/sätze")
    nfs = proxy.mount()
    directory = nfs.find("sätze")
    seen = epoch(nfs, directory)
    assert read_all(nfs) == files
    proxy.stop()

    change_build()
    proxy.start()
    wait_until(lambda: "the metadata cache" in proxy.log_since_start, "the cache to load")
    proxy.wait_all_up()
    wait_loaded(proxy)
    nfs = proxy.resume(nfs)
    with no_nas_calls(link):
        assert epoch(nfs, directory) == seen
        assert read_all(nfs) == files
    assert "job" in proxy.nfsplus("datasets")
    assert not proxy.status()["warnings"]


@pytest.mark.parametrize("store", [Memcached, Redis])
def test_data_and_metadata_in_the_tier(lab, files, change_build, store):
    conf = store(lab).conf(timeout="10s")

    def start_host():
        link = lab.link()
        age_files(link)
        proxy = lab.proxy(conf, export("/data", link, cluster_name="fleet", **TTLS_FOREVER))
        wait_for_tier(proxy)
        return proxy, Meter(link)

    writer, _ = start_host()
    assert read_all(writer.mount()) == files
    total = sum(SIZES.values())
    wait_until(lambda: writer.status()["cluster"]["stored_bytes"] >= total, "the data to be stored")

    change_build()
    reader, meter = start_host()
    assert read_all(reader.mount()) == files
    assert meter.total == 0
    tier = reader.status()["cluster"]
    assert tier["metadata"]["hits"] > 0
    assert tier["rejected"] == tier["metadata"]["rejected"] == 0


def test_invalidations(lab, nas, change_build):
    nas.put("/data/größe")
    redis = Redis(lab, password="secret")
    writer = Peer(lab, redis)
    change_build()
    reader = Peer(lab, redis)

    assert reader.size("größe") == 0
    writer.append("größe")
    reader.wait_for_size("größe", 1)
    assert (reader.status["unreadable"], reader.status["rechecks"]) == (0, 1)
