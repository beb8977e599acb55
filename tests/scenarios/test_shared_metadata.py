"""Shared metadata: what the NAS has told one host, the others get from the shared tier."""

import collections
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import protocol as p
from harness import rpc
from harness.caching import TTLS_FOREVER, nas_calls, populate
from harness.client import NfsError
from harness.commands import command_ok
from harness.conf import export, rule
from harness.memcached import Memcached, wait_for_tier
from harness.nas_quirks import age_files, check_cookie_verifiers, fail
from harness.redis import Redis
from harness.wait import sleep_past, wait_until

FILES = 60
USER = rpc.user(1001, 1001)
FILE_ACCESS = p.MAY_READ | p.MAY_MODIFY | p.MAY_EXTEND | p.MAY_EXECUTE
GENERATIONS = "nfsplus:meta:gen:"
CLOCK_SKEW = 1.0  # every record counts as this much older than it is


class Host:
    """A daemon with a link of its own, so that the NAS can tell it from the others."""

    def __init__(
        self, lab, tier, *sections, node=None, name="/data", prepare=None, timeout="10s", **settings
    ):
        """`name` is the path to mount, and its first part names the export."""
        self.link = lab.link(node)
        age_files(self.link)
        if prepare:
            prepare(self.link)
        settings = {"cluster_name": "fleet", "link_timeout": "20s"} | TTLS_FOREVER | settings
        conf = export("/" + name.split("/")[1], self.link, **settings)
        self.proxy = lab.proxy(tier.conf(timeout=timeout), conf, *sections, threads=2)
        wait_for_tier(self.proxy)
        self.nfs = self.proxy.mount(name)

    def stat(self, name):
        return self.proxy.status()["cluster"]["metadata"][name]

    def open(self, path, who=rpc.ROOT):
        """Sends what Linux does to open a file, and returns its attributes and what is allowed."""
        nfs = self.nfs.acting_as(who)
        handle = nfs.find(path)
        allowed = nfs.ok(p.ACCESS, handle=handle, access=FILE_ACCESS).access
        attrs = nfs.attrs(handle)
        return attrs.fileid, attrs.size, attrs.mode, allowed

    def size(self, path):
        return self.nfs.attrs(self.nfs.find(path)).size

    def open_all(self, names, who=rpc.ROOT):
        return {name: self.open(f"set/{name}", who) for name in names}

    def list(self, path="set", who=rpc.ROOT):
        nfs = self.nfs.acting_as(who)
        return nfs.names(nfs.find(path))

    def wait_stored(self):
        """A record is stored after its reply has been passed on."""
        counts = [-1]

        def is_steady():
            counts.append(self.stat("stored"))
            return counts[-1] == counts[-2]

        wait_until(is_steady, "the records to be stored")


def warmed(lab, tier, names, *users, **options):
    """Returns a host that has listed the dataset and opened its files."""
    host = Host(lab, tier, **options)
    for who in users or [rpc.ROOT]:
        host.list(who=who)
        host.open_all(names, who)
    host.wait_stored()
    return host


def in_parallel(work, items):
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(work, items))


@pytest.fixture
def names(nas):
    """The files of /data/set. The relays make them a week old, which the atimes show."""
    names = populate(nas.path("/data/set"), FILES, width=3)
    for path in ["/data", "/data/set", *(f"/data/set/{name}" for name in names)]:
        os.utime(nas.path(path), ns=(time.time_ns() | 1, 10**18))
    return names


@pytest.fixture
def memcached(lab):
    """A tier without invalidations."""
    return Memcached(lab, count=1)


@pytest.fixture
def redis(lab):
    return Redis(lab)


@pytest.fixture(params=["memcached", "redis"])
def tier(request):
    return request.getfixturevalue(request.param)


def test_a_new_host_lists_and_opens_files_with_a_few_calls(lab, nas, tier, names, rng):
    nas.path("/data/set/link").symlink_to("000")
    first = warmed(lab, tier, names, rpc.ROOT, USER)
    assert first.nfs.ok(p.READLINK, handle=first.nfs.find("set/link")).target == "000"
    assert first.nfs.lookup(first.nfs.find("set"), "absent").status == p.Status.NOENT
    first.wait_stored()
    host = Host(lab, tier)
    rng.shuffle(names)
    with nas_calls(host.link) as calls:
        assert host.open_all(names, USER) == first.open_all(names, USER)
        assert host.list() == first.list()
        assert host.open_all(names) == first.open_all(names)
        assert host.nfs.ok(p.READLINK, handle=host.nfs.find("set/link")).target == "000"
        assert host.nfs.lookup(host.nfs.find("set"), "absent").status == p.Status.NOENT
    # Each user asks once about a directory and a file, and root about the link.
    assert calls == ["ACCESS"] * 5
    assert host.stat("hits") >= 2 * (FILES - 1)


def test_a_host_that_the_nas_squashes_gains_nothing(lab, nas, memcached, names):
    secrets = [f"set/secret{number}" for number in range(3)]
    for path in [*secrets, "set/private/file"]:
        nas.put(f"/data/{path}", b"for root", 0o600)
    nas.path("/data/set/private").chmod(0o700)
    trusting, squashing = lab.own_node(), lab.own_node()
    trusting.serve(trusting.export(1, "data"))
    squashing.serve(squashing.export(1, "data", squash="Root_Squash"))
    first = warmed(lab, memcached, names, node=trusting)
    for path in [*secrets, "set/private/file"]:
        assert first.open(path)[3] & p.MAY_READ
        assert first.nfs.read(first.nfs.find(path)) == b"for root"
    assert first.list("set/private") == ["file"]
    first.wait_stored()

    host = Host(lab, memcached, node=squashing)
    assert {opened[3] for opened in host.open_all(names).values()} == {p.MAY_READ}
    assert host.stat("hits") > 0
    for path in secrets:
        assert host.open(path)[3] == 0
        with pytest.raises(NfsError, match="ACCES"):
            host.nfs.read(host.nfs.find(path))
    private = host.nfs.find("set/private")
    assert host.nfs.lookup(private, "file").status == p.Status.ACCES
    with pytest.raises(NfsError, match="ACCES"):
        host.list("set/private")


def test_a_host_that_the_nas_refuses_gains_nothing(lab, memcached, names):
    first = warmed(lab, memcached, names, USER)
    host = Host(lab, memcached)
    handles = [host.nfs.find(f"set/{name}") for name in names[:3]]
    directory = host.nfs.find("set")
    fail(
        host.link,
        lambda call: call.procedure != p.NULL and call.credential.user == USER.user,
        p.Status.ACCES,
    )
    nfs = host.nfs.acting_as(USER)
    for handle in handles:
        assert nfs.call(p.ACCESS, handle=handle, access=FILE_ACCESS).status == p.Status.ACCES
        assert nfs.call(p.GETATTR, handle=handle).status == p.Status.ACCES
    assert nfs.lookup(directory, names[0]).status == p.Status.ACCES
    assert nfs.call(p.READDIR, dir=directory, maxcount=4096).status == p.Status.ACCES
    assert first.open(f"set/{names[0]}", USER)[3] == p.MAY_READ


def test_a_host_that_the_nas_begins_to_refuse_gets_no_more_replies(lab, memcached, names):
    first = warmed(lab, memcached, names[:1])
    assert first.nfs.lookup(first.nfs.find("set"), "absent").status == p.Status.NOENT
    first.wait_stored()
    host = Host(lab, memcached)
    assert host.list() == names
    directory = host.nfs.find("set")
    fail(host.link, lambda call: call.procedure in (p.LOOKUP, p.ACCESS), p.Status.ACCES)
    assert host.nfs.lookup(host.nfs.root, "unknown").status == p.Status.ACCES
    assert host.nfs.lookup(directory, "absent").status == p.Status.ACCES


def test_a_listing_without_handles_does_not_replace_a_whole_one(lab, nas, memcached, names):
    """Linux's nfsd gives such a listing to a user who may read a directory but not search it."""

    def strip(page):
        for entry in page.entries:
            entry.handle = entry.attrs = None

    nas.path("/data/set").chmod(0o744)
    warmed(lab, memcached, names[:1])
    reader = Host(lab, memcached)
    reader.link.replies.alter(strip, p.READDIRPLUS)
    assert reader.list(who=USER) == names
    reader.wait_stored()
    host = Host(lab, memcached)
    entries = host.nfs.entries(host.nfs.find("set"))
    assert all(entries[name].handle for name in names)
    assert host.link.count(p.READDIRPLUS) == 0


def test_a_yes_is_for_one_file_and_one_credential(lab, nas, memcached, names):
    """The relays stand for an ACL that the mode does not show."""
    denied = nas.path(f"/data/set/{names[-1]}").stat().st_ino

    def deny(link):
        def answer(result):
            if result.attrs.fileid == denied:
                result.access = 0

        link.replies.alter(answer, p.ACCESS)

    warmed(lab, memcached, names, USER, prepare=deny)
    host = Host(lab, memcached, prepare=deny)
    allowed = [opened[3] for opened in host.open_all(names, USER).values()]
    assert allowed == [p.MAY_READ] * (FILES - 1) + [0]
    with nas_calls(host.link) as calls:
        host.open_all(names, rpc.user(1001, 1001, [7]))
    assert calls.count("ACCESS") >= FILES


def test_warming_the_cluster_stores_what_the_host_has_cached_already(lab, nas, memcached, names):
    for name in names:
        nas.put(f"/data/set/{name}", name.encode())
    first = warmed(lab, memcached, names)
    for key in memcached.keys("nfsplus:meta:"):
        memcached.nodes[0].run(f"md {key}")
    sleep_past(1)  # a host reuses a generation for this long
    command_ok(first.proxy, "warm", "--cluster", "localhost:/data/set")
    first.wait_stored()
    host = Host(lab, memcached)
    with nas_calls(host.link) as calls:
        for name in reversed(names):
            assert host.nfs.read(host.nfs.find(f"set/{name}")) == name.encode()
    assert len(calls) <= 4 and "READ" not in calls, calls


def test_a_long_listing_is_shared_page_by_page(lab, nas, memcached, names):
    names += populate(nas.path("/data/set"), 1500, width=200)
    first = Host(lab, memcached, prepare=check_cookie_verifiers)
    assert first.list() == sorted(names)
    first.wait_stored()
    assert first.link.count(p.READDIRPLUS) > 3
    host = Host(lab, memcached, prepare=check_cookie_verifiers)
    for name in names[::200]:
        assert host.nfs.find(f"set/{name}") == first.nfs.find(f"set/{name}")
    with nas_calls(host.link) as calls:
        assert host.list() == sorted(names)
    assert set(calls) <= {"ACCESS"} and host.link.count(p.LOOKUP) < 4

    # The tier loses some pages, and the listing goes on at the NAS.
    node = memcached.nodes[0]
    pages = [key for key, size in node.sizes("nfsplus:meta:").items() if size > 4096]
    for key in pages[::2]:
        assert node.run(f"md {key}") == "HD"
    host = Host(lab, memcached, prepare=check_cookie_verifiers)
    assert host.list() == sorted(names)
    assert host.link.count(p.READDIRPLUS) == len(pages[::2])


@pytest.mark.threaded
def test_hosts_that_start_together_or_expire_together_ask_once(lab, tier, names):
    hosts = [Host(lab, tier, ttl="4s") for _ in range(3)]
    for host in hosts:
        host.link.replies.delay(0.02, p.READDIRPLUS)

    def epoch(host):
        with nas_calls(host.link) as calls:
            host.list()
            host.open_all(names)
        return calls

    calls = collections.Counter(sum(in_parallel(epoch, hosts), []))
    assert FILES <= calls.total() < 1.5 * FILES, calls
    sleep_past(4)
    before, start = sum(host.link.count(p.READDIRPLUS) for host in hosts), time.monotonic()
    assert in_parallel(Host.list, hosts) == [names] * len(hosts)
    listings = sum(host.link.count(p.READDIRPLUS) for host in hosts) - before
    assert 1 <= listings <= 1 + int(time.monotonic() - start)  # a claim lasts for a second


def test_a_record_keeps_its_age_under_each_hosts_own_ttl(lab, nas, memcached, names):
    """The tier keeps the records for longer than the ttl, as one that replays them would."""
    brief, lasting = Host(lab, memcached, ttl="5s"), Host(lab, memcached)
    late = Host(lab, memcached, rule("/data/set", ttl="5s"))
    never = Host(lab, memcached, rule("/data/set", ttl="0"))
    warmed(lab, memcached, names[:2])
    stored_by = time.monotonic()
    nas.put("/data/set/001", b"new")
    assert never.size("set/001") == 3
    hits = brief.stat("hits")
    brief.list()
    assert brief.stat("hits") > hits or time.monotonic() > stored_by + 2
    sleep_past(stored_by + 5 - time.monotonic())
    assert lasting.size("set/001") == 0
    assert late.size("set/001") == brief.size("set/001") == 3


def test_only_directories_are_asked_about_after_dir_ttl(lab, memcached, names):
    """The new host has another name for the export, and a rule."""
    warmed(lab, memcached, names, ttl="1d", dir_ttl="3s")
    sleep_past(3 - CLOCK_SKEW)
    datasets = rule("/train/set", ttl="2d", dir_ttl="3s")
    host = Host(lab, memcached, datasets, name="/train", path="/data", ttl="1m")
    with nas_calls(host.link) as calls:
        host.open_all(names)
        assert host.list() == names
    assert 2 <= len(calls) < FILES / 4 and "READDIRPLUS" not in calls, calls


def test_a_change_through_a_daemon_ends_the_records(lab, tier, names):
    warmed(lab, tier, names)
    writer = Host(lab, tier)
    writer.nfs.write(writer.nfs.find("set/000"), 0, b"new", p.FILE_SYNC)
    assert Host(lab, tier).size("set/000") == 3
    writer.nfs.ok(p.REMOVE, dir=writer.nfs.find("set"), name="001")
    sleep_past(1.3)  # deletions of one generation are at most this far apart
    assert "001" not in Host(lab, tier).list()


def test_a_refresh_of_a_file_that_the_host_has_not_cached_ends_its_records(
    lab, nas, memcached, names
):
    warmed(lab, memcached, names[:1])
    nas.put("/data/set/000", b"new")
    refresher = Host(lab, memcached, rule("/data/set", cache="no"))
    command_ok(refresher.proxy, "refresh", "localhost:/data/set/000")
    assert Host(lab, memcached).size("set/000") == 3


@pytest.mark.parametrize("fullness, longest_life", [(0.95, 60), (0.99, 0)])
def test_records_do_not_fill_the_tier(lab, redis, names, fullness, longest_life):
    node = redis.nodes[0]
    node.run("SETRANGE", "filler", 32 << 20, "-")
    node.run("CONFIG", "SET", "maxmemory", int(int(node.info()["used_memory"]) / fullness))
    assert len(warmed(lab, redis, names).list()) == FILES
    lives = [redis.run("TTL", key) for key in redis.keys("nfsplus:meta:{*}")]
    assert len(lives) >= FILES if longest_life else not redis.keys("nfsplus:meta:*")
    assert max(lives, default=0) <= longest_life


def keep_generations(node):
    """Returns a function that puts the generations back, as if the tier had missed a deletion."""
    saved = {key: node.get(key) for key in node.sizes(GENERATIONS)}

    def restore():
        for key, value in saved.items():
            node.set(key, value)

    return restore


def test_a_host_sees_its_own_change_and_refresh_if_the_records_stay(lab, nas, memcached, names):
    warmed(lab, memcached, names)
    restore = keep_generations(memcached.nodes[0])
    writer, refresher, other = (Host(lab, memcached) for _ in range(3))
    file = writer.nfs.find("set/000")
    writer.nfs.write(file, 0, b"new", p.FILE_SYNC)
    command_ok(writer.proxy, "drop", "localhost:/data/set/000")
    command_ok(refresher.proxy, "refresh", "localhost:/data")
    restore()
    sleep_past(CLOCK_SKEW)
    assert other.size("set/000") == 0
    assert refresher.size("set/000") == 3
    assert writer.size("set/000") == 3


def test_a_node_that_was_away_learns_of_the_changes_that_it_missed(lab, nas, names):
    tier = Memcached(lab, count=2)
    paths = [f"dir{number}/file" for number in range(16)]
    for path in paths:
        nas.put(f"/data/{path}")
    first = Host(lab, tier)
    assert {first.size(path) for path in paths} == {0}
    first.wait_stored()
    writer = Host(lab, tier, timeout="500ms")
    handles = [writer.nfs.find(path) for path in paths]
    away = max(tier.nodes, key=lambda node: len(node.sizes(GENERATIONS)))
    before = {key: away.get(key) for key in away.sizes(GENERATIONS)}
    with away.stopped():
        writer.nfs.lookup(writer.nfs.root, "absent")
        wait_for_tier(writer.proxy, "degraded")
        for handle in handles:
            writer.nfs.write(handle, 0, b"new", p.FILE_SYNC)

    # The generations of "", "/data" and the root directory may stay.
    def is_told():
        return sum(away.get(key) == value for key, value in before.items()) <= 3

    wait_until(is_told, "the node to be told")
    wait_until(lambda: set(map(Host(lab, tier).size, paths)) == {3}, "a new host to see all")


def test_a_record_does_not_undo_an_invalidation(lab, redis, names):
    warmed(lab, redis, names)
    saved = {key: redis.run("GET", key) for key in redis.keys("nfsplus:meta:*")}
    writer = Host(lab, redis)
    writer.nfs.write(writer.nfs.find("set/000"), 0, b"new", p.FILE_SYNC)
    writer.proxy.stop()
    redis.nodes[0].run_all(("SET", key, value) for key, value in saved.items() if value)
    host = Host(lab, redis)
    with nas_calls(host.link) as calls:
        assert [opened[1] for opened in host.open_all(names).values()] == [3] + [0] * (FILES - 1)
    assert len(calls) < 8


@pytest.mark.parametrize("where", [{"name": "/data"}, {"name": "/nas/data", "path": "/"}], ids=str)
def test_a_refresh_ends_the_records_below_it_and_no_others(lab, nas, memcached, names, where):
    nas.put("/data/other/deep/file", b"old")
    first = warmed(lab, memcached, names, **where)
    assert first.list("other/deep") == ["file"]
    first.wait_stored()
    nas.put("/data/other/deep/file", b"longer")
    nas.put("/data/other/deep/added")
    command_ok(Host(lab, memcached, **where).proxy, "refresh", f"localhost:{where['name']}/other")
    host = Host(lab, memcached, **where)
    assert host.list("other/deep") == ["added", "file"]
    assert host.size("other/deep/file") == 6
    with nas_calls(host.link) as calls:
        host.open_all(names)
    assert len(calls) < 4


def test_damaged_records_and_a_dead_tier_are_misses(lab, memcached, names):
    expected = warmed(lab, memcached, names).open_all(names)
    node = memcached.nodes[0]
    keys = [key for key in memcached.keys("nfsplus:meta:") if key.endswith("}")]
    values = [node.get(key) for key in keys]
    for number, key in enumerate(keys):
        node.set(key, [values[number - 1], values[number][:-1], b"-"][number % 3])
    host = Host(lab, memcached)
    assert host.open_all(names[:30]) == {name: expected[name] for name in names[:30]}
    assert host.stat("rejected") >= 29
    node.kill()
    assert host.open_all(names) == expected


def test_a_daemon_stops_while_it_waits_for_another_host(lab, memcached, names):
    first, host = Host(lab, memcached), Host(lab, memcached)
    directory = first.nfs.find("set")
    assert host.nfs.find("set") == directory
    held = first.link.replies.hold(p.LOOKUP)
    pending = first.nfs.start(p.LOOKUP, dir=directory, name="000")
    held.wait()
    host.nfs.start(p.LOOKUP, dir=directory, name="000")
    wait_until(lambda: host.stat("waits") or host.link.count(p.LOOKUP), "the LOOKUP to miss")
    host.proxy.stop()
    held.lift()
    assert pending.result().status == p.Status.OK
