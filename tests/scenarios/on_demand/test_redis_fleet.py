"""Many hosts, and a full tier, on Redis. test_memcached.py always runs the like on memcached."""

import pytest

from harness.blocks import MIB, Dataset, Meter
from harness.nas_quirks import age_files
from harness.redis import Redis
from test_cluster_tier import CHUNK, NO_MEMORY, cluster_stat, in_parallel, run_epoch, shared
from test_cluster_tier import start_caught_up_hosts


def test_four_hosts_fetch_a_dataset_once_in_three_epochs(lab, nas, link, meter):
    dataset = Dataset(nas, "set", 120, 110_000)
    mounts = [
        proxy.mount()
        for proxy in start_caught_up_hosts(lab, Redis(lab, primaries=3), 4, shared(link))
    ]
    for _ in range(3):
        run_epoch(dataset, mounts)
    assert meter.total <= 1.2 * dataset.bytes


@pytest.mark.parametrize("age", ["old", "just written"])
def test_eight_hosts_fetch_a_checkpoint_about_once(lab, nas, link, rng, age):
    if age == "old":
        age_files(link)
    meter = Meter(link)
    proxies = start_caught_up_hosts(lab, Redis(lab, primaries=3), 8, shared(link), threads=1)
    mounts = [proxy.mount() for proxy in proxies]
    content = nas.put("/data/checkpoint", rng.randbytes(8 * MIB)).read_bytes()
    right = in_parallel(lambda nfs: nfs.read(nfs.find("checkpoint")) == content, mounts)
    # The first two hosts may read a new file before it can be shared.
    assert all(right) and meter.total <= (1.5 if age == "old" else 3.5) * len(content)


@pytest.mark.parametrize("policy", ["allkeys-lru", "noeviction"])
def test_a_tier_of_half_the_dataset_gives_nearly_half_the_hits(lab, nas, link, meter, policy):
    redis = Redis(lab, maxmemory="24mb", maxmemory_policy=policy)
    dataset = Dataset(nas, "set", 320, CHUNK)
    (proxy,) = start_caught_up_hosts(lab, redis, 1, shared(link), NO_MEMORY)
    nfs = proxy.mount()
    dataset.read(nfs)
    assert dataset.hit_rate(nfs, meter) > 0.36
    stored = cluster_stat(proxy, "stored_bytes")
    assert dataset.hit_rate(nfs, meter) > 0.36
    assert cluster_stat(proxy, "stored_bytes") - stored < 0.05 * dataset.bytes
    assert cluster_stat(proxy, "not_admitted") > 0
