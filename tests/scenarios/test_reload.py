"""A changed conf file takes effect in place, whole or not at all, and no call fails for it."""

import concurrent.futures
import json
import os
import random
import signal
import socket

import pytest

from harness import client, rpc
from harness import protocol as p
from harness.background import repeating
from harness.blocks import KIB, MIB, Dataset, cache, stats, wait_loaded, wait_written
from harness.conf import export, rule, section
from harness.prometheus import ADDRESS, get
from harness.protocol import Status
from harness.wait import sleep_past, wait_until

SETS = "localhost:/data/sets"


def reload(proxy, *sections, **settings):
    proxy.configure("".join(sections), **settings)
    done = proxy.run("nfsplus", "reload", "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def servers_of(proxy):
    return {link["server"] for link in proxy.links()}


def exports_of(proxy):
    return [entry["name"] for entry in proxy.status()["exports"]]


@pytest.mark.threaded
def test_everything_changes_under_load(lab, nas, rng):
    a, b, c = lab.link(), lab.link(), lab.link(lab.second_node)
    dataset, disk = Dataset(nas, "sets/a", 24, 200 * KIB), lab.disk()
    proxy = lab.proxy(export("/data", a, b), cache(disk), threads=2)
    reader, writer, noise = proxy.mount(), proxy.mount(), random.Random(1)
    file = writer.create("checkpoint")

    def save():
        block = noise.randbytes(256 * KIB)
        verifiers = {writer.write(file, 0, block).verifier, writer.commit(file)}
        assert len(verifiers) == 1, "the client was told to write again"
        right = writer.read(file) == block
        assert right

    with repeating(lambda: dataset.read(reader), save):
        for _ in range(25):
            servers = rng.sample([a, b, c], rng.randint(1, 3))
            parts = [
                export(
                    "/data",
                    *servers,
                    routing=rng.choice(["adaptive", "round-robin", "affinity"]),
                    slicing=rng.choice(["yes", "no"]),
                    cache=rng.choice(["yes", "yes", "no"]),
                ),
                cache(
                    disk,
                    block_memory=rng.choice(["4M", "64M"]),
                    disk_size=rng.choice(["16M", "64M"]),
                ),
            ]
            extras = [
                rule("/data/sets", ttl=rng.choice(["1s", "forever"]), servers=servers[0]),
                rule("/data/sets/a", quota=rng.choice(["1M", "8M"]), prefetch="yes"),
                section("limit all", rate=rng.choice(["20M", "1G"])),
                export("/more", rng.choice([a, b])),
            ]
            parts += [extra for extra in extras if rng.random() < 0.5]
            outcome = reload(proxy, *parts, buffers=rng.choice(["8M", "256M"]))
            assert outcome["needs_restart"] == []
            wait_until(lambda: servers_of(proxy) >= set(map(str, servers)), "the new links")
            proxy.wait_for(servers[0], "up", export="/data")
    assert nas.path("/data/checkpoint").read_bytes() == writer.read(file)


def test_all_servers_are_replaced_at_once_with_data_uncommitted(lab, nas):
    old, new = lab.link(lab.second_node), lab.link()
    proxy = lab.proxy(export("/data", old))
    nfs = proxy.mount()
    file = nfs.create("file")
    verifier = nfs.write(file, 0, b"data").verifier

    reload(proxy, export("/data", new))
    wait_until(lambda: servers_of(proxy) == {str(new)}, "the old link to go")
    assert old.count(p.COMMIT) == 1
    old.refuse()
    assert nfs.commit(file) == verifier
    nfs.write(file, 4, b"more")
    assert new.count(p.WRITE) == 1 and nas.path("/data/file").read_bytes() == b"datamore"


def test_the_old_server_serves_until_a_new_one_is_up(lab, link, proxy, nfs):
    new = lab.link()
    new.refuse()
    reload(proxy, export("/data", new))
    proxy.wait_for(new, "down")
    link.refuse()
    proxy.wait_for(link, "down")
    sleep_past(0.5)
    link.listen()
    nfs.create("file")
    new.listen()
    wait_until(lambda: servers_of(proxy) == {str(new)}, "the old link to go")
    assert nfs.names(nfs.root).count("file") == 1


def test_a_link_that_is_connecting_to_mountd(lab, link, proxy):
    new = lab.link()
    new.cut()
    ports = dict(port=p.NFS_PORT, mount_port=p.MOUNT_PORT)
    for _ in range(2):
        reload(proxy, export("/data", link), export("/more", new, link_timeout="1m", **ports))
        sleep_past(0.2)
    new.uncut()
    proxy.wait_for(new, "up")


def test_a_server_of_another_nas_gets_no_calls(lab, link, proxy, nfs):
    wrong_nas = lab.link(lab.other_nas)
    reload(proxy, export("/data", link, wrong_nas, routing="round-robin"))
    proxy.wait_for(wrong_nas, "rejected")
    for number in range(4):
        nfs.create(f"file{number}")
    assert wrong_nas.count(p.CREATE) == 0


def test_an_export_comes_goes_and_comes_back(lab, nas, link, proxy, nfs):
    lab.other_nas.put("/data/theirs", b"theirs")
    other = lab.link(lab.other_nas)
    both = export("/other", other, path="/data"), export("/data", link)
    ours = nfs.create("ours")

    reload(proxy, *both)
    proxy.wait_all_up()
    other_mount = proxy.mount("/other")
    theirs = other_mount.find("theirs")
    assert other_mount.read(theirs) == b"theirs"

    reload(proxy, export("/data", link))
    assert exports_of(proxy) == ["/data"]
    assert other_mount.call(p.GETATTR, handle=theirs).status == Status.STALE
    with pytest.raises(client.NfsError):
        proxy.mount("/other")

    reload(proxy, *both)
    assert other_mount.read(theirs) == b"theirs"
    proxy.restart()
    assert proxy.resume(other_mount).read(theirs) == b"theirs"
    assert proxy.resume(nfs).attrs(ours).size == 0


def test_a_warm_up_outlasts_its_export(lab, nas, meter, link):
    Dataset(nas, "sets/a", 4)
    more = export("/more", lab.link())
    proxy = lab.proxy(export("/data", link), more)
    held = link.replies.hold(p.LOOKUP)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        warming = pool.submit(proxy.run, "nfsplus", "warm", "--metadata-only", SETS)
        held.wait()
        link.refuse()
        held.lift()
        reload(proxy, more)
        sleep_past(2.5)
        link.listen()
        assert warming.result().returncode in (0, 1)


def test_pins_outlast_a_new_tier_but_not_their_export(lab, nas, meter, link):
    def pinned():
        (dataset,) = json.loads(proxy.run("nfsplus", "datasets", "--json").stdout)["datasets"]
        return dataset["cached_share"] if dataset["pinned"] else None

    Dataset(nas, "sets/a", 4)
    data, disk = export("/data", link), cache(lab.disk())
    proxy = lab.proxy(data, disk, rule("/data/sets", ttl="forever", tier="memory"))
    assert proxy.run("nfsplus", "warm", "--pin", SETS).returncode == 0
    reload(proxy, data, disk, rule("/data/sets", ttl="forever", tier="disk"))
    assert pinned() == 1
    reload(proxy, export("/more", link), disk)
    assert pinned() is None


def test_a_renamed_export_keeps_its_handles(link, proxy, nfs):
    file = nfs.create("file")
    reload(proxy, export("/renamed", link, path="/data"))
    assert exports_of(proxy) == ["/renamed"]
    assert proxy.mount("/renamed").find("file") == file


def test_a_ttl_begins_and_ends(nas, meter, link, proxy, nfs):
    nas.put("/data/sets/file", b"old")
    reload(proxy, export("/data", link), rule("/data/sets", ttl="forever"))
    proxy.wait_rules_checked()
    file = nfs.find("sets/file")
    assert nfs.read(file) == b"old"
    calls = link.count(p.GETATTR)
    assert nfs.attrs(file).size == 3 and link.count(p.GETATTR) == calls

    reload(proxy, export("/data", link))
    assert nfs.attrs(file).size == 3 and link.count(p.GETATTR) > calls


def test_an_export_turns_read_only_and_back(link, proxy, nfs):
    file = nfs.create("file")
    reload(proxy, export("/data", link, read_only="yes"))
    assert nfs.start_write(file, 0, b"data").result().status == Status.ROFS
    reload(proxy, export("/data", link))
    assert nfs.write(file, 0, b"data").count == 4


def test_the_cache_is_kept_shrinks_and_grows(lab, nas, meter, link):
    dataset = Dataset(nas, "sets/a", 64, 256 * KIB)
    proxy = lab.proxy(export("/data", link), cache(block_memory="32M"))
    nfs = proxy.mount()
    dataset.read(nfs)
    reload(proxy, export("/data", link), cache(block_memory="64M"))
    assert dataset.hit_rate(nfs, meter) == 1

    reload(proxy, export("/data", link), cache(block_memory="4M"))
    wait_until(lambda: stats(proxy)["memory_bytes"] <= 4 * MIB, "the cache to shrink")
    assert dataset.hit_rate(nfs, meter) < 0.5

    reload(proxy, export("/data", link), cache(block_memory="64M"))
    dataset.read(nfs)
    assert dataset.hit_rate(nfs, meter) == 1


def test_a_disk_shrinks(lab, nas, meter, link):
    dataset, disk = Dataset(nas, "sets/a", 32, MIB), lab.disk()
    proxy = lab.proxy(export("/data", link), cache(disk, disk_size="64M"))
    wait_loaded(proxy)
    dataset.read(proxy.mount())
    wait_written(proxy, dataset.bytes)
    reload(proxy, export("/data", link), cache(disk, disk_size="16M"))
    wait_until(lambda: stats(proxy)["disk_bytes"] <= 16 * MIB, "the disk to shrink")
    dataset.read(proxy.mount())


def test_lifting_a_limit_frees_those_who_wait(lab, link, rng):
    uncached = export("/data", link, cache="no")
    proxy = lab.proxy(uncached)
    file = proxy.mount().create("file", 0o666)
    slow = proxy.mount().acting_as(rpc.user(1001, 100))
    reload(proxy, uncached, section("limit slow", uid=1001, rate="64K"))
    writes = [slow.start_write(file, n * MIB, rng.randbytes(MIB)) for n in range(2)]
    wait_until(lambda: proxy.status()["limits"][0]["waiting"] == 1, "a write to wait")
    assert not writes[1].done
    reload(proxy, uncached)
    assert [client.succeeded(write).count for write in writes] == [MIB] * 2


def test_a_bad_file_changes_nothing(lab, link, proxy, nfs):
    proxy.configure(export("/data", lab.link(), read_only="yes", ttl="soon"))
    done = proxy.run("nfsplus", "reload")
    assert done.returncode == 1
    assert f"{proxy.conf_file}:8: ttl" in done.stderr and "nothing has changed" in done.stderr
    proxy.configure(export("/data", link))
    assert servers_of(proxy) == {str(link)}
    nfs.create("file")


def test_a_metrics_port_that_is_taken_changes_nothing(link, proxy, nfs):
    host, port = ADDRESS.split(":")
    with socket.create_server((host, int(port))):
        proxy.configure(export("/data", link, read_only="yes"), metrics=ADDRESS)
        done = proxy.run("nfsplus", "reload")
    assert done.returncode == 1 and "in use" in done.stderr
    nfs.create("file")
    reload(proxy, export("/data", link))
    assert get("/readyz")[0] == 200


def test_sighup_reloads_and_logs_a_bad_file(lab, link, proxy):
    proxy.conf_file.unlink()
    os.kill(proxy.pid, signal.SIGHUP)
    proxy.wait_for_log("No such file(.|\n)*nothing has changed")
    second = lab.link()
    proxy.configure(export("/data", link, second))
    os.kill(proxy.pid, signal.SIGHUP)
    proxy.wait_for(second, "up")


def test_what_needs_a_restart_is_named_and_the_rest_applied(lab, link, proxy):
    second = lab.link()
    outcome = reload(proxy, export("/data", link, second, connections=7), threads=3)
    assert outcome["needs_restart"] == ["connections in [export]", "threads in [proxy]"]
    proxy.wait_for(second, "up")
    assert str(proxy.status()["warnings"]).count("restarted") == 2

    assert len(reload(proxy, export("/data", link))["needs_restart"]) == 1
    proxy.restart()
    assert "restarted" not in str(proxy.status()["warnings"])


@pytest.mark.parametrize("command", [["reload"], ["drain", "::1"], ["resume", "::1"]])
def test_only_root_changes_the_daemon(proxy, command):
    done = proxy.run_as_nobody("nfsplus", *command)
    assert done.returncode == 1 and "only root" in done.stderr


def test_without_a_daemon(proxy):
    proxy.stop()
    done = proxy.run("nfsplus", "reload", "--json")
    assert (done.returncode, json.loads(done.stdout)["outcome"]) == (3, "no_daemon")
