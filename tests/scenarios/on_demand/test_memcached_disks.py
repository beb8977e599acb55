"""A memcached node whose disk is full, with the launcher's own tuning. This takes a minute."""

from harness.blocks import Dataset, cache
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
