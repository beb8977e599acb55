"""memcached nodes that are full, busy or lose data, with the launcher's own tuning.

This takes about three minutes.
"""

import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor

from harness.blocks import MIB, Dataset, cache
from harness.commands import command, command_ok
from harness.conf import export
from harness.memcached import Memcached
from harness.wait import sleep_past, wait_until

CHUNK = 159744


def sections(link):
    return export("/data", link, cluster_name="fleet", link_timeout="20s") + cache(
        block_memory="1M"
    )


def test_a_full_disk_keeps_its_data_until_another_dataset_needs_the_room(lab, nas, link, meter):
    tier = Memcached(lab, 1, disk="128M")
    old, new = Dataset(nas, "old", 1600, CHUNK), Dataset(nas, "new", 600, CHUNK)
    (proxy,) = tier.start_hosts(lab, 1, sections(link))
    nfs = proxy.mount()
    old.read(nfs)
    old.read(nfs)
    written = tier.stat("extstore_bytes_written")
    assert old.hit_rate(nfs, meter) > 0.45
    assert tier.stat("extstore_bytes_written") - written < 0.01 * old.bytes
    assert command(proxy, "warm", "--cluster", "localhost:/data/new")[0] == 4

    proxy.configure(tier.conf(timeout="10s", keep="8s") + sections(link))
    command_ok(proxy, "reload")
    sleep_past(12)
    wait_until(lambda: new.hit_rate(nfs, meter) > 0.97, "the new dataset", timeout=90)
    assert tier.stat("evictions") == tier.stat("extstore_page_evictions") == 0


def fill(node, prefix, count, size, ttl=0):
    """Stores values as another program would, slowly enough for the disk."""
    with socket.create_connection((node.host, node.port)) as connection:
        for number in range(count):
            command = f"set {prefix}{number:040} 0 {ttl} {size} noreply\r\n"
            connection.sendall(command.encode() + bytes(size) + b"\r\n")
            if size == CHUNK and number % 20 == 19:
                sleep_past(0.1)
        connection.sendall(b"mn\r\n")
        assert connection.recv(4) == b"MN\r\n"


def wait_for_a_probe():
    sleep_past(1.2)


def times_fetched_by_all(proxies, nas, meter, name, content):
    nas.put(f"/data/{name}", content)
    meter.take()
    with ThreadPoolExecutor(len(proxies)) as pool:
        mounts = [proxy.mount() for proxy in proxies]
        assert all(pool.map(lambda nfs: nfs.read(nfs.find(name)) == content, mounts))
    return meter.take() / len(content)


def warm(proxy, *options):
    return command(proxy, "warm", "--cluster", *options, "localhost:/data/set")


def test_a_full_node_shares_one_checkpoint_after_another(lab, nas, link, meter, rng):
    tier = Memcached(lab, 1, memory="64M", disk="256M")
    proxies = tier.start_hosts(lab, 4, sections(link), threads=1)
    fill(tier.nodes[0], "other:", 1495, CHUNK)

    def in_memory():
        return tier.stat("curr_items") - tier.stat("extstore_objects_used")

    for number in range(4):
        wait_until(lambda: in_memory() < 30, "the last checkpoint to expire")
        wait_for_a_probe()
        content = rng.randbytes(12 * MIB)
        assert times_fetched_by_all(proxies, nas, meter, f"step{number}", content) < 2
    assert tier.stat("extstore_page_evictions") == 0


def test_a_busy_node_still_shares_a_checkpoint(lab, nas, link, meter, rng):
    tier = Memcached(lab, 1, memory="64M", disk="512M")
    proxies = tier.start_hosts(lab, 4, sections(link), threads=1)
    fill(tier.nodes[0], "brief:", 200, CHUNK, ttl=12)  # these stay in memory
    wait_for_a_probe()
    assert times_fetched_by_all(proxies, nas, meter, "step", rng.randbytes(8 * MIB)) < 2.5
    assert any(proxy.status()["cluster"]["not_admitted"] for proxy in proxies)


def test_idle_data_is_found_behind_many_other_keys(lab, nas, link, meter):
    tier = Memcached(lab, 1, memory="32M")
    fill(tier.nodes[0], "other:", 17000, 500, ttl=600_000)
    fill(tier.nodes[0], "nfsplus:data:", 290, CHUNK, ttl=500_000)
    dataset = Dataset(nas, "set", 30, CHUNK)
    (proxy,) = tier.start_hosts(lab, 1, sections(link))
    nfs = proxy.mount()
    wait_until(lambda: dataset.hit_rate(nfs, meter) == 1, "the dataset to be cached")
    assert len(tier.keys("other:")) > 16900


def test_a_node_that_runs_out_of_pages_before_it_is_full_makes_room(lab, nas, link, meter):
    """Five of these values fill 89% of a page, so compaction gains nothing."""
    tier = Memcached(lab, 1)
    (node,) = tier.nodes
    for number in range(146):
        node.set(f"nfsplus:data:{number}", bytes(375_000), ttl=500_000)
        wait_until(lambda: node.backlog() == 0, "the value to be written")
    assert tier.stat("extstore_pages_free") <= 2
    dataset = Dataset(nas, "set", 60, CHUNK)
    (proxy,) = tier.start_hosts(lab, 1, sections(link))
    assert warm(proxy)[0] == 0
    assert dataset.hit_rate(proxy.mount(), meter) == 1
    assert tier.stat("extstore_page_evictions") == 0


def test_a_stalled_metadump_delays_eviction_and_nothing_else(lab, nas, link, meter):
    tier = Memcached(lab, 1, memory="128M")
    (node,) = tier.nodes
    fill(node, "other:", 150_000, 1)
    fill(node, "nfsplus:data:", 260, CHUNK, ttl=500_000)
    Dataset(nas, "set", 30, CHUNK)
    (proxy,) = tier.start_hosts(lab, 1, sections(link), timeout="1s")
    with ThreadPoolExecutor() as pool:
        with socket.create_connection((node.host, node.port)) as frozen_host:
            frozen_host.sendall(b"lru_crawler metadump all\r\n")
            assert frozen_host.recv(4) == b"key="
            warm_up = pool.submit(warm, proxy)
            sleep_past(8)
            assert not warm_up.done() and "out of use" not in proxy.log
        assert warm_up.result()[0] == 0


def test_a_check_does_not_count_the_values_of_dropped_pages(lab, nas, link, meter):
    tier = Memcached(lab, 1)
    Dataset(nas, "set", 40, CHUNK)
    (proxy,) = tier.start_hosts(lab, 1, sections(link))
    assert warm(proxy)[0] == 0
    fill(tier.nodes[0], "other:", 440, CHUNK)
    wait_until(lambda: tier.stat("extstore_objects_evicted") >= 40, "pages to be dropped")
    wait_for_a_probe()
    assert warm(proxy, "--check")[1]["cached_share"] < 0.1


def test_a_node_that_cannot_read_its_disk_is_reported(lab, nas, link, meter):
    tier = Memcached(lab, 1)
    dataset = Dataset(nas, "set", 100, CHUNK)
    (proxy,) = tier.start_hosts(lab, 1, sections(link))
    assert warm(proxy)[0] == 0
    wait_until(lambda: tier.stat("extstore_objects_used") == 100, "the values to be written")
    os.truncate(tier.nodes[0].home / "nfsplus.extstore", 0)
    assert dataset.hit_rate(proxy.mount(), meter) < 0.5
    wait_until(lambda: "cannot read some" in str(proxy.status()["warnings"]), "the warning")
    findings = json.loads(proxy.run("nfsplus", "doctor", "--json").stdout)["findings"]
    assert "has failed to read" in str(findings)
