"""The shared tier: data that one host has read from the NAS, the others get from Redis."""

import hashlib
import hmac
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import rpc
from harness import protocol as p
from harness.blocks import KIB, MIB, Dataset, cache
from harness.client import NfsError
from harness.caching import wait_until_cacheable
from harness.commands import command
from harness.conf import export, rule
from harness.nas_quirks import age_files, fail, stop_clock
from harness.redis import DATA_KEYS, Redis, private_file, start_hosts, wait_for_redis
from harness.wait import sleep_past, wait_until
from harness.xdr import Fields

CHUNK = 159744
NO_MEMORY = cache(block_memory="1M")


def shared(link, name="fleet"):
    return export("/data", link, cluster_name=name, link_timeout="20s")


def start_caught_up_hosts(lab, redis, count, *sections, timeout="10s", **settings):
    """Starts daemons with a long Redis timeout, so that a busy machine does not trip it."""
    conf = redis.conf(timeout=timeout)
    proxies = [lab.proxy(conf, *sections, **settings) for _ in range(count)]
    for proxy in proxies:
        wait_for_redis(proxy)
        wait_for_subscriber(proxy)
    return proxies


def cluster_stat(proxy, name):
    return proxy.status()["cluster"][name]


def wait_for_subscriber(proxy):
    """A host invalidates everything as it catches up, and does not store reads that overlap."""

    def following():
        return all(entry["state"] == "following" for entry in cluster_stat(proxy, "invalidation"))

    wait_until(following, "the host to follow the invalidations")


def wait_stored(redis, count):
    """Waits until Redis has `count` values. Claims, which are one byte long, do not count."""

    def stored():
        keys = [(node, node.run("KEYS", DATA_KEYS)) for node in redis.primaries]
        return [size for node, found in keys for size in node.run_all(("STRLEN", k) for k in found)]

    wait_until(lambda: sum(size > 1 for size in stored()) >= count, f"{count} values")


def read(proxy, name):
    nfs = proxy.mount()
    return nfs.read(nfs.find(name))


def in_parallel(work, items):
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(work, items))


@pytest.fixture
def redis(lab):
    return Redis(lab)


@pytest.fixture
def frozen_times(link):
    """The NAS's times stand still."""
    stop_clock(link)
    age_files(link)


@pytest.fixture
def pair(lab, redis, link, meter):
    return start_caught_up_hosts(lab, redis, 2, shared(link))


@pytest.mark.parametrize("size", [1, CHUNK, CHUNK + 1, MIB, 2 * MIB + 5])
def test_a_second_host_reads_nothing_from_the_nas(nas, redis, pair, meter, rng, size):
    content = nas.put("/data/file", rng.randbytes(size)).read_bytes()
    assert read(pair[0], "file") == content
    wait_stored(redis, size // MIB * 7 + -(-(size % MIB) // CHUNK))
    assert meter.take() == size
    assert read(pair[1], "file") == content
    assert meter.take() == 0
    assert cluster_stat(pair[1], "hit_bytes") >= size


@pytest.mark.threaded
def test_reads_at_any_place_give_the_right_bytes(lab, nas, redis, link, meter, rng):
    content = nas.put("/data/file", rng.randbytes(5 * MIB + 777)).read_bytes()
    link.calls.alter(lambda args: setattr(args, "count", min(args.count, 200000)), p.READ)
    mounts = [
        proxy.mount() for proxy in start_caught_up_hosts(lab, redis, 3, shared(link), NO_MEMORY)
    ]
    spans = [(rng.randrange(len(content) + 9), rng.randrange(32 * KIB, MIB)) for _ in range(90)]

    def check(number):
        nfs = mounts[number % 3]
        for offset, count in spans[number::6]:
            got = nfs.ok(p.READ, handle=nfs.find("file"), offset=offset, count=count)
            assert got.data == content[offset:][:count][: got.count]
            assert got.eof == (offset + got.count >= len(content)) and (got.data or got.eof)

    in_parallel(check, range(6))
    assert meter.total < 1.5 * len(content)


def test_small_random_reads_pass_the_tier_by(nas, redis, pair, meter):
    nas.put("/data/file", bytes(4 * MIB))
    nfs = pair[0].mount()
    nfs.ok(p.READ, handle=nfs.find("file"), offset=3 * MIB, count=4096)
    assert (meter.total, redis.keys(DATA_KEYS)) == (4096, [])


def test_the_nas_still_decides_who_may_read(nas, redis, pair):
    nas.put("/data/secret", b"for root", 0o600)
    assert read(pair[0], "secret") == b"for root"
    wait_stored(redis, 1)
    nfs = pair[1].mount()
    with pytest.raises(NfsError, match="ACCES"):
        nfs.acting_as(rpc.user(1001, 1001)).read(nfs.find("secret"))
    assert cluster_stat(pair[1], "hits") == 0


def test_a_new_version_is_not_served_the_old_ones_data(nas, redis, pair):
    nas.put("/data/file", b"old")
    assert read(pair[0], "file") == b"old"
    wait_stored(redis, 1)
    sleep_past(0.02)  # a tick of the NAS's clock
    nas.put("/data/file", b"new")
    assert read(pair[1], "file") == b"new"


@pytest.mark.parametrize("writer", [0, 1], ids=["by a reader", "by a host that has not seen it"])
def test_a_write_that_leaves_the_times_alone_removes_its_chunks(
    lab, nas, redis, link, frozen_times, writer
):
    content = bytearray(nas.put("/data/file", bytes(MIB + CHUNK)).read_bytes())
    proxies = start_caught_up_hosts(lab, redis, 3, shared(link))
    nfs = proxies[0].mount()
    file = nfs.find("file")
    wait_until_cacheable(nfs, file)
    assert nfs.read(file) == content
    wait_stored(redis, 8)
    content[MIB - 1 : MIB + 2] = b"new"
    proxies[writer].resume(nfs).write(file, MIB - 1, b"new", p.FILE_SYNC)
    assert len(redis.keys(DATA_KEYS)) == 6
    assert read(proxies[writer], "file") == read(proxies[2], "file") == content


def test_a_read_overtaken_by_a_write_that_leaves_the_times_is_not_stored(
    lab, nas, redis, link, frozen_times
):
    nas.put("/data/file", b"old")
    proxies = start_caught_up_hosts(lab, redis, 2, shared(link))
    nfs = proxies[0].mount()
    file = nfs.find("file")
    wait_until_cacheable(nfs, file)
    held = link.replies.hold(p.READ, times=1)
    early = nfs.start(p.READ, handle=file, count=3)
    held.wait()
    nfs.write(file, 0, b"new", p.FILE_SYNC)
    held.lift()
    early.result()
    assert nfs.read(file) == read(proxies[1], "file") == b"new"


@pytest.mark.parametrize("writer", ["does not cache it", "knows an older version"])
def test_a_write_that_leaves_the_times_alone_is_noticed_by_any_host(
    lab, nas, redis, link, frozen_times, writer
):
    def say_that_nothing_moved(result):
        after = result.wcc.after
        result.wcc.before = Fields(size=after.size, mtime=after.mtime, ctime=after.ctime)

    link.replies.alter(say_that_nothing_moved, p.WRITE)
    nas.put("/data/set/file", b"1")
    rules = [rule("/data/set", cache="no")] if writer == "does not cache it" else []
    nfs = start_caught_up_hosts(lab, redis, 1, shared(link), *rules)[0].mount()
    file = nfs.find("set/file")
    nas.put("/data/set/file", b"old")
    reader = start_caught_up_hosts(lab, redis, 1, shared(link))[0].resume(nfs)
    wait_until_cacheable(reader, file)
    assert reader.read(file) == b"old"
    wait_stored(redis, 1)
    nfs.write(file, 0, b"new", p.FILE_SYNC)
    assert redis.keys(DATA_KEYS) == []


def test_storing_goes_on_after_replies_without_attributes(lab, nas, redis, link, meter):
    dataset = Dataset(nas, "set", 4)
    nfs = start_caught_up_hosts(lab, redis, 1, shared(link), threads=1)[0].mount()
    bare = link.replies.alter(lambda result: setattr(result, "attrs", None), p.READ)
    # Otherwise the GETATTR that follows each READ would give the tier its attributes.
    failing = link.replies.touch(lambda _: fail(link, p.GETATTR, p.Status.IO, times=1), p.READ)
    dataset.read(nfs, ["00000", "00001"], at_once=1)
    assert meter.take() == 3 * 64 * KIB
    bare.lift()
    failing.lift()
    dataset.read(nfs, ["00002", "00003"], at_once=1)
    wait_stored(redis, 1)


def test_a_file_that_has_just_changed_is_not_stored(lab, nas, redis, link):
    nas.put("/data/file", b"young")
    (proxy,) = start_caught_up_hosts(lab, redis, 1, shared(link))
    assert read(proxy, "file") == b"young"
    assert (cluster_stat(proxy, "stored_bytes"), redis.keys(DATA_KEYS)) == (0, [])


def test_format_1_of_a_key_and_a_value(lab, nas, redis, pair):
    """Follows doc/formats.md. GCM encrypts in counter mode, from 2."""
    nas.put("/data/file", b"in plain words")
    nfs = pair[0].mount()
    attrs = nfs.attrs(nfs.find("file"))
    nfs.read(nfs.find("file"))
    wait_stored(redis, 1)
    times = [part for time in (attrs.mtime, attrs.ctime) for part in vars(time).values()]
    subject = struct.pack(">3Q4I", 0, attrs.fileid, attrs.size, *times) + lab.direct().find("file")
    secret = bytes.fromhex(redis.key_file.read_text())
    digest = hmac.digest(secret, b"fleet\0data\0" + subject, hashlib.sha512)
    value = redis.run("GET", f"nfsplus:data:{{{digest[32:48].hex()}}}:0")
    assert value[0] == 1 and b"plain" not in value
    decrypt = ["openssl", "aes-256-ctr", "-K", digest[:32].hex()]
    decrypt += ["-iv", value[1:13].hex() + "00000002"]
    assert subprocess.check_output(decrypt, input=value[13:-16]) == b"in plain words"


@pytest.mark.parametrize(
    "forgery", ["a flipped bit", "another file's", "cut short", "a later format"]
)
def test_a_forged_value_is_a_miss_and_is_replaced(nas, redis, pair, meter, forgery):
    nas.put("/data/file", b"right")
    nas.put("/data/other", b"wrong")
    read(pair[0], "file")
    wait_stored(redis, 1)
    (key,) = redis.keys(DATA_KEYS)
    read(pair[0], "other")
    wait_stored(redis, 2)
    value = redis.run("GET", key)
    forged = {
        "a flipped bit": value[:14] + bytes([value[14] ^ 1]) + value[15:],
        "another file's": redis.run("GET", *set(redis.keys(DATA_KEYS)) - {key}),
        "cut short": value[:-1],
        "a later format": b"\2" + value[1:],
    }[forgery]
    redis.run("SET", key, forged)
    assert read(pair[1], "file") == b"right"
    assert cluster_stat(pair[1], "rejected") == 1
    wait_until(lambda: redis.run("GET", key) != forged, "the value to be replaced")


def test_another_name_or_secret_shares_nothing(lab, nas, redis, link, pair, meter):
    nas.put("/data/file", b"12345")
    read(pair[0], "file")
    wait_stored(redis, 1)
    key_file = private_file(redis.home / "other", "ab" * 32)
    renamed = lab.proxy(redis.conf(), shared(link, "other"))
    rekeyed = lab.proxy(redis.conf(key_file=key_file), shared(link))
    for other_host in (renamed, rekeyed):
        wait_for_redis(other_host)
        assert read(other_host, "file") == b"12345"
    assert meter.total == 15


def test_a_host_that_dies_with_a_claim_holds_nobody_up(lab, nas, redis, link, meter):
    pair = start_caught_up_hosts(lab, redis, 2, shared(link), timeout="1s")
    nas.put("/data/file", b"12345")
    held = link.replies.hold(p.READ, times=1)
    nfs = pair[0].mount()
    nfs.start(p.READ, handle=nfs.find("file"), count=5)
    held.wait()
    other = pair[1].mount()
    waiter = other.start(p.READ, handle=other.find("file"), count=5)
    wait_until(lambda: cluster_stat(pair[1], "waits") or waiter.done, "the wait")
    (claim,) = redis.keys(DATA_KEYS)
    assert 0 < redis.run("PTTL", claim) <= 1350  # well before the waiter gives up, after 3 s
    pair[0].kill()
    assert waiter.result().data == b"12345"


def test_a_claim_lasts_longer_under_a_long_timeout(nas, redis, link, pair):
    nas.put("/data/file", b"12345")
    first, second = (proxy.mount() for proxy in pair)
    held = link.replies.hold(p.READ, times=1)
    reads = [first.start(p.READ, handle=first.find("file"), count=5)]
    held.wait()
    reads.append(second.start(p.READ, handle=second.find("file"), count=5))
    wait_until(lambda: cluster_stat(pair[1], "waits"), "the wait")
    with redis.nodes[0].stopped():
        sleep_past(0.7)
    sleep_past(0.1)
    held.lift()
    assert [pending.result().data for pending in reads] == [b"12345"] * 2
    assert link.count(p.READ) == 1


def test_a_daemon_stops_cleanly_while_it_waits_for_another(nas, redis, link, pair):
    nas.put("/data/file", bytes(MIB))
    link.replies.hold(p.READ)
    for proxy in pair:
        nfs = proxy.mount()
        nfs.start(p.READ, handle=nfs.find("file"), count=MIB)
    wait_until(lambda: sum(cluster_stat(proxy, "waits") for proxy in pair), "a wait")
    in_parallel(lambda proxy: proxy.stop(), pair)
    assert all("stopping" in proxy.log for proxy in pair)


def run_epoch(dataset, mounts):
    names = dataset.shuffled()
    shares = [(nfs, names[number :: len(mounts)]) for number, nfs in enumerate(mounts)]
    in_parallel(lambda share: dataset.read(*share), shares)


@pytest.mark.threaded
def test_an_epoch_goes_on_while_a_node_is_killed_and_slots_are_moved(lab, nas, link, meter):
    redis = Redis(lab, primaries=3)
    dataset = Dataset(nas, "set", 150)
    proxies = start_caught_up_hosts(lab, redis, 2, shared(link), NO_MEMORY)
    mounts = [proxy.mount() for proxy in proxies]
    run_epoch(dataset, mounts)
    wait_stored(redis, 150)
    source, target, victim = redis.nodes
    slots = {source.run("CLUSTER", "KEYSLOT", key) for key in source.run("KEYS", DATA_KEYS)}
    with redis.moving(slots, source, target):
        assert dataset.hit_rate(mounts[0], meter) > 0.9
    assert dataset.hit_rate(mounts[1], meter) > 0.9
    with ThreadPoolExecutor() as pool:
        hits = cluster_stat(proxies[0], "hits")
        epochs = pool.submit(lambda: [run_epoch(dataset, mounts) for _ in range(3)])
        wait_until(lambda: cluster_stat(proxies[0], "hits") > hits, "the epoch to begin")
        victim.kill()
        epochs.result()
    assert 0.4 < dataset.hit_rate(mounts[0], meter) < 0.9


def test_a_worker_asks_redis_for_a_few_blocks_at_a_time(lab, nas, redis, link, meter, rng):
    content = nas.put("/data/file", rng.randbytes(32 * MIB)).read_bytes()
    (proxy,) = start_caught_up_hosts(lab, redis, 1, shared(link))
    nfs = proxy.mount()
    file, offsets = nfs.find("file"), range(30 * MIB, 0, -2 * MIB)
    nfs.ok(p.ACCESS, handle=file, access=p.MAY_ALL)
    before = cluster_stat(proxy, "commands")
    with redis.nodes[0].stopped():
        reads = [nfs.start(p.READ, handle=file, offset=offset, count=MIB) for offset in offsets]
        wait_until(
            lambda: cluster_stat(proxy, "commands") - before >= 3 * 7, "three blocks' lookups"
        )
        sleep_past(0.1)
        assert cluster_stat(proxy, "commands") - before < 5 * 7
    for offset, pending in zip(offsets, reads):
        assert pending.result().data == content[offset:][:MIB]


def test_reads_go_on_while_redis_is_silent(lab, nas, redis, link, meter):
    dataset = Dataset(nas, "set", 20)
    (proxy,) = start_hosts(lab, redis, 1, shared(link))
    with redis.nodes[0].stopped():
        dataset.read(proxy.mount())
    assert cluster_stat(proxy, "hits") == 0


def test_a_new_dataset_replaces_an_idle_one_and_no_other_programs_keys(lab, nas, link, meter):
    redis = Redis(lab, maxmemory="12mb")
    redis.run("SET", "somebody's", "else")
    old, new = Dataset(nas, "old", 80, CHUNK), Dataset(nas, "new", 30, CHUNK)
    proxy = lab.proxy(redis.conf(keep="1s", timeout="10s"), shared(link), NO_MEMORY)
    wait_for_redis(proxy)
    nfs = proxy.mount()
    old.read(nfs)
    wait_until(lambda: new.hit_rate(nfs, meter) > 0.9, "the new dataset to be cached")
    assert redis.run("GET", "somebody's") == b"else"


def warm(proxy, *options):
    return command(proxy, "warm", "--cluster", *options, "localhost:/data/set")


def test_hosts_share_the_work_of_warming_the_tier(lab, nas, link, meter, rng):
    dataset = Dataset(nas, "set", 100)
    shard = nas.put("/data/set/shard", rng.randbytes(6 * MIB + 1)).read_bytes()
    total = dataset.bytes + len(shard)
    proxies = start_caught_up_hosts(lab, Redis(lab, primaries=3), 3, shared(link))
    code, report = warm(proxies[0], "--check", "--min", "1%")
    assert (code, report["cached_bytes"], report["bytes"]) == (7, 0, total)

    held = link.replies.hold(p.READ)
    with ThreadPoolExecutor() as pool:
        warm_ups = [pool.submit(warm, proxy) for proxy in proxies[:2]]
        held.wait(17)  # more than one host has in flight
        held.lift()
    assert [(run.result()[0], run.result()[1]["loaded_bytes"]) for run in warm_ups] == [
        (0, total)
    ] * 2
    assert all(cluster_stat(proxy, "stored_bytes") > 0 for proxy in proxies[:2])
    assert meter.take() < 1.2 * total
    assert proxies[0].status()["cache"]["blocks"]["files"] == 0

    assert warm(proxies[2], "--check")[1]["cached_share"] == 1
    assert dataset.hit_rate(proxies[2].mount(), meter) == 1
    assert read(proxies[2], "set/shard") == shard and meter.take() == 0


@pytest.mark.threaded
def test_a_warm_up_in_the_background_fills_the_tier(nas, redis, pair):
    Dataset(nas, "set", 10)
    code, report = warm(pair[0], "--background")
    assert (code, report["background"]) == (0, True)
    wait_stored(redis, 10)


def test_a_warm_up_that_does_not_fit_is_refused_or_stopped(lab, nas, link, meter):
    redis = Redis(lab, maxmemory="6mb")
    (proxy,) = start_caught_up_hosts(lab, redis, 1, shared(link))
    Dataset(nas, "set", 6, MIB)
    code, report = warm(proxy)
    assert (code, report["misfit"]["needed_bytes"], meter.total) == (4, 6 * MIB, 0)

    nas.path("/data/set/00000").unlink()
    redis.run("SETRANGE", "ballast", 4 * MIB, "x")
    code, report = warm(proxy)
    assert code == 4 and "ran out of room" in report["messages"][-1]


def test_a_warm_up_says_why_it_cannot_use_the_tier(lab, nas, redis, link, pair):
    Dataset(nas, "set", 1)
    alone = lab.proxy(export("/data", link))
    (unnamed,) = start_caught_up_hosts(
        lab, redis, 1, export("/data", link), export("/more", link, cluster_name="x")
    )
    for proxy, cause in [(alone, "has no [cluster]"), (unnamed, "has no cluster_name")]:
        code, report = warm(proxy)
        assert code == 1 and cause in report["messages"][-1]

    done = pair[0].run_as_nobody("nfsplus", "warm", "--cluster", "localhost:/data/set")
    assert done.returncode == 1 and "only root" in done.stderr

    redis.kill()
    wait_for_redis(pair[0], "down")
    code, report = warm(pair[0])
    assert code == 1 and "the shared tier does not answer" in report["messages"][-1]
