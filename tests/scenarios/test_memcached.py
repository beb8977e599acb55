"""The shared tier on memcached. test_cluster_tier.py has what does not depend on the engine."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import dns
from harness import protocol as p
from harness.blocks import MIB, Dataset, Meter, cache, disk_total, wait_loaded, wait_written
from harness.caching import wait_until_cacheable
from harness.commands import command, command_ok
from harness.conf import export
from harness.memcached import Memcached, MemcachedNode, wait_for_tier
from harness.nas_quirks import age_files, stop_clock
from harness.redis import DATA_KEYS, Redis
from harness.wait import wait_until

CHUNK = 159744
NO_MEMORY = cache(block_memory="1M")


def shared(link):
    return export("/data", link, cluster_name="fleet", link_timeout="20s")


def cluster_of(proxy):
    return proxy.status()["cluster"]


def node_status(proxy, node):
    (found,) = (entry for entry in cluster_of(proxy)["nodes"] if entry["server"] == str(node))
    return found


def read(proxy, name):
    nfs = proxy.mount()
    return nfs.read(nfs.find(name))


def wait_on_disk(tier, count):
    """Claims and counters stay in memory, so they do not count."""
    wait_until(lambda: tier.stat("extstore_objects_used") >= count, f"{count} values on disk")


def reload(proxy, conf):
    proxy.configure(conf)
    return command_ok(proxy, "reload")


@pytest.fixture
def tier(lab):
    return Memcached(lab)


@pytest.mark.threaded
def test_a_second_host_reads_from_the_nodes_disks(lab, nas, tier, link, meter, rng):
    sizes = {"tiny": 1, "chunk": CHUNK, "large": 6 * MIB + CHUNK}
    files = {name: rng.randbytes(size) for name, size in sizes.items()}
    for name, content in files.items():
        nas.put(f"/data/{name}", content)
    first, second = tier.start_hosts(lab, 2, shared(link))
    assert {name: read(first, name) for name in files} == files
    wait_on_disk(tier, 1 + 6 * 7 + 1)
    assert meter.take() == sum(sizes.values())
    assert {name: read(second, name) for name in files} == files
    assert meter.take() == 0 and tier.stat("get_extstore") >= 44

    status = cluster_of(second)
    assert (status["mode"], status["nodes_up"], status["node_count"]) == ("memcached", 3, 3)
    assert sum(node["disk_limit"] for node in status["nodes"]) == 3 * 64 * MIB
    assert status["memory_limit"] == 3 * 60 * MIB and status["errors"] == 0
    assert "cluster  up: 3 of 3 nodes up" in second.run("nfsplus-status").stdout


def test_a_value_is_sealed_and_a_forged_one_is_replaced(lab, nas, link, meter):
    tier = Memcached(lab, 1)
    (node,) = tier.nodes
    content = nas.put("/data/file", b"in plain words" * 100).read_bytes()
    first, second = tier.start_hosts(lab, 2, shared(link))
    read(first, "file")
    wait_on_disk(tier, 1)
    (key,) = tier.keys()
    value = node.get(key)
    assert b"plain" not in value
    forged = value[:14] + bytes([value[14] ^ 1]) + value[15:]
    node.set(key, forged)
    assert read(second, "file") == content and cluster_of(second)["rejected"] == 1
    wait_until(lambda: node.get(key) != forged, "the value to be replaced")


def test_a_dead_hosts_claim_is_not_renewed_by_those_who_wait(lab, nas, link, meter):
    tier = Memcached(lab, 1)
    nas.put("/data/file", b"12345")
    first, second = tier.start_hosts(lab, 2, shared(link), timeout="500ms")
    held = link.replies.hold(p.READ, times=1)
    nfs, other = first.mount(), second.mount()
    nfs.start(p.READ, handle=nfs.find("file"), count=5)
    held.wait()
    (claim,) = tier.keys()
    waiter = other.start(p.READ, handle=other.find("file"), count=5)
    wait_until(lambda: cluster_of(second)["waits"], "the wait")
    assert tier.nodes[0].run(f"mg {claim} t") in ("HD t1", "HD t2")
    first.kill()
    assert waiter.result().data == b"12345"


@pytest.mark.parametrize("age", ["old", "just written"])
def test_six_hosts_fetch_a_checkpoint_about_once(lab, nas, tier, link, rng, age):
    if age == "old":
        age_files(link)
    meter = Meter(link)
    mounts = [proxy.mount() for proxy in tier.start_hosts(lab, 6, shared(link), threads=1)]
    content = nas.put("/data/checkpoint", rng.randbytes(8 * MIB)).read_bytes()
    with ThreadPoolExecutor(len(mounts)) as pool:
        assert all(pool.map(lambda nfs: nfs.read(nfs.find("checkpoint")) == content, mounts))
    # The first two hosts may read a new file before it can be shared.
    assert meter.total <= (1.5 if age == "old" else 3.5) * len(content)


def test_a_block_in_demand_is_read_from_other_nodes_than_its_owner(lab, nas, link):
    stop_clock(link)
    age_files(link)
    meter = Meter(link)
    tier = Memcached(lab, 4)
    content = bytearray(nas.put("/data/file", bytes(MIB)).read_bytes())
    writer, *readers = tier.start_hosts(lab, 4, shared(link), threads=1)
    nfs = writer.mount()
    file = nfs.find("file")
    wait_until_cacheable(nfs, file)
    nfs.read(file)
    wait_on_disk(tier, 7)
    (owner,) = (node for node in tier.nodes if node.sizes())
    demand = "nfsplus:demand:" + tier.keys()[0].split(":")[2]

    def read_among_forty_hosts(proxy):
        owner.set(demand, b"%d" % (7 << 40 | 40 * MIB), ttl=60)
        return read(proxy, "file")

    meter.take()
    assert read_among_forty_hosts(readers[0]) == content

    def replica():
        return [s for node in tier.nodes for s in node.sizes("nfsplus:replica:").values()]

    wait_until(lambda: sum(replica()) > MIB, "the replica")
    for key in tier.keys():
        assert owner.run(f"md {key}") == "HD"
    assert read_among_forty_hosts(readers[1]) == content and meter.take() == 0

    # The file keeps its version, and so its keys. The replica must not be found any more.
    content[5:8] = b"new"
    nfs.write(file, 5, b"new", p.FILE_SYNC)
    assert owner.get(demand) is None and read(readers[2], "file") == content


@pytest.mark.threaded
def test_only_the_share_of_a_killed_or_restarted_node_is_fetched_again(lab, nas, tier, link, meter):
    dataset = Dataset(nas, "set", 90)
    (proxy,) = tier.start_hosts(lab, 1, shared(link), NO_MEMORY)
    nfs, victim = proxy.mount(), tier.nodes[0]
    dataset.read(nfs)
    wait_on_disk(tier, 90)
    lost = len(victim.sizes())
    assert 10 < lost < 50

    victim.kill()
    assert dataset.hit_rate(nfs, meter) >= 1 - lost / 90 - 0.001
    wait_for_tier(proxy, "degraded")
    assert any(f"memcached at {victim} is down" in text for text in proxy.status()["warnings"])
    dataset.read(nfs)  # stores what was in flight when the node was found dead
    assert dataset.hit_rate(nfs, meter) == 1

    victim.start()
    wait_for_tier(proxy)
    assert dataset.hit_rate(nfs, meter) >= 1 - lost / 90 - 0.001
    wait_until(lambda: len(victim.sizes()) > lost / 2, "the node to be filled again")


def test_reads_go_on_while_a_node_is_silent(lab, nas, tier, link):
    dataset = Dataset(nas, "set", 30)
    (proxy,) = tier.start_hosts(lab, 1, shared(link), timeout="250ms")
    with tier.nodes[0].stopped():
        dataset.read(proxy.mount())
        wait_until(
            lambda: node_status(proxy, tier.nodes[0])["state"] == "slow",
            "the node to count as slow",
        )
    wait_for_tier(proxy)


def test_a_name_stands_for_all_nodes_and_a_reload_adds_one(lab, nas, link, meter):
    tier = Memcached(lab, 0)
    tier.nodes = [MemcachedNode(lab, host=f"127.0.0.{n}", port=11211) for n in (2, 3, 4, 5)]
    for node in tier.nodes:
        node.start()
    lab.enter_context(dns.serving()).set("tier.test", ["127.0.0.4", "127.0.0.2", "127.0.0.3"])
    dataset = Dataset(nas, "set", 80)

    def conf(nodes):
        return tier.conf(memcached=nodes, timeout="10s") + shared(link) + NO_MEMORY

    by_name, by_range = lab.proxy(conf("tier.test")), lab.proxy(conf("127.0.0.2-4"))
    for proxy in (by_name, by_range):
        wait_for_tier(proxy)
    dataset.read(by_name.mount())
    wait_on_disk(tier, 80)
    nfs = by_range.mount()
    assert dataset.hit_rate(nfs, meter) == 1

    reload(by_range, conf("127.0.0.2-5"))
    wait_for_tier(by_range)
    assert 0.5 < dataset.hit_rate(nfs, meter) < 0.95
    # Whatever has moved has moved to the new node.
    assert sum(len(node.sizes()) for node in tier.nodes[:3]) == 80


def test_a_full_tier_is_not_churned_until_its_data_is_idle(lab, nas, link, meter):
    tier = Memcached(lab, 1, options=["-m", "16", "-n", "80", "-f", "2.05"])
    (node,) = tier.nodes
    node.set("somebody's", b"else")
    old, new = Dataset(nas, "old", 140, CHUNK), Dataset(nas, "new", 20, CHUNK)
    (proxy,) = tier.start_hosts(lab, 1, shared(link), NO_MEMORY)
    nfs = proxy.mount()
    old.read(nfs)
    kept = set(tier.keys())
    assert 0.4 < old.hit_rate(nfs, meter) < 0.6
    assert set(tier.keys()) >= kept and node.stats()["evictions"] == 0
    assert cluster_of(proxy)["not_admitted"] > 0

    reload(proxy, tier.conf(timeout="10s", keep="1s") + shared(link) + NO_MEMORY)
    wait_until(lambda: new.hit_rate(nfs, meter) > 0.9, "the new dataset to be cached")
    assert node.get("somebody's") == b"else" and node.stats()["evictions"] == 0


def test_a_read_renews_a_value(lab, nas, link, meter):
    tier = Memcached(lab, 1)
    (node,) = tier.nodes
    nas.put("/data/file", bytes(1000))
    first, second = tier.start_hosts(lab, 2, shared(link))
    read(first, "file")
    wait_on_disk(tier, 1)
    (key,) = tier.keys()
    assert node.run(f"mg {key} T1000") == "HD"
    read(second, "file")
    wait_until(lambda: int(node.run(f"mg {key} t")[4:]) > 600_000, "a week of life")


def test_warming_stores_again_what_a_node_has_lost(lab, nas, tier, link, meter):
    dataset = Dataset(nas, "set", 40, CHUNK + 1)
    first, second = tier.start_hosts(lab, 2, shared(link))
    arguments = ("warm", "--cluster", "localhost:/data/set")
    assert command_ok(first, *arguments)["loaded_bytes"] == meter.take() == dataset.bytes
    assert command_ok(second, *arguments, "--check")["cached_share"] == 1

    tier.nodes[0].restart()
    for proxy in (first, second):
        wait_until(lambda: node_status(proxy, tier.nodes[0])["memory_bytes"] < CHUNK, "a probe")
        wait_for_tier(proxy)
    assert 0 < command(second, *arguments, "--check")[1]["cached_share"] < 1
    command_ok(first, *arguments)
    assert 0 < meter.take() < dataset.bytes
    assert dataset.hit_rate(second.mount(), meter) == 1


def test_what_the_tier_keeps_stays_off_the_hosts_disk_unless_it_is_pinned(lab, nas, link, meter):
    tier = Memcached(lab, 1)
    shared_set, pinned, later = (Dataset(nas, name, 10) for name in ("set", "pinned", "later"))
    for proxy in (tier.start_hosts(lab, 1, shared(link), cache(lab.disk()))[0] for _ in range(2)):
        wait_loaded(proxy)
        nfs = proxy.mount()
        for dataset in (shared_set, shared_set, pinned):
            dataset.read(nfs)
        command_ok(proxy, "warm", "--pin", "localhost:/data/pinned")
        wait_written(proxy, pinned.bytes)
        assert disk_total(proxy, "written_bytes") < 1.5 * pinned.bytes

    tier.nodes[0].kill()
    later.read(nfs)
    wait_written(proxy, pinned.bytes + later.bytes)


def test_redis_beside_memcached_carries_only_the_invalidations(lab, nas, link, meter):
    redis = Redis(lab)
    tier = Memcached(lab, 1, redis)
    nas.put("/data/file", b"old" * 400)
    sections = export("/data", link, cluster_name="fleet", ttl="forever")
    first, second = tier.start_hosts(lab, 2, sections)
    assert read(second, "file") == b"old" * 400
    wait_until(tier.keys, "the value")
    nfs = first.mount()
    nfs.write(nfs.find("file"), 0, b"new", p.FILE_SYNC)
    wait_until(lambda: read(second, "file").startswith(b"new"), "the change to show")
    assert redis.keys(DATA_KEYS) == [] and cluster_of(second)["redis"]["state"] == "up"


def test_doctor_names_each_node_that_needs_attention(lab, link):
    tier, redis = Memcached(lab, 2), Redis(lab)
    untuned = MemcachedNode(lab, options=["-m", "16"])
    untuned.start()
    good, dead = tier.nodes
    dead.kill()
    nodes = f"{good}, {dead}, {untuned}, {redis.nodes[0]}, nowhere.invalid"
    proxy = lab.proxy(tier.conf(memcached=nodes, timeout="5s"), shared(link))
    findings = json.loads(proxy.run("nfsplus", "doctor", "--json").stdout)["findings"]
    said = {f["subject"]: str(f) for f in findings if f["check"].startswith("engine")}
    assert "cannot connect" in said[str(dead)]
    assert "uses no disk" in said[str(untuned)]
    assert "is not memcached" in said[str(redis.nodes[0])]
    assert "cannot resolve" in said["nowhere.invalid:11211"]
    assert "only after the ttl" in said["[cluster]"] and str(good) not in said
