"""A host sees its own writes even if the NAS's nodes cache incoherently, and detects such nodes."""

import itertools
import os
import random
import secrets
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import protocol as p
from harness.client import succeeded
from harness.conf import export
from harness.nas_quirks import age_files, stop_clock
from harness.prometheus import ADDRESS, Scrape
from harness.relay import RelayGroup
from harness.rpc import user
from harness.wait import sleep_past

TICK = 0.011  # seconds; longer than one tick of the file system's clock
READ_ACCESS = 1


class Site:
    """A daemon with links to two nodes, and a directory that neither of them has seen before."""

    def __init__(self, lab, nodes, links_each=1, quirk=None, proxy=None, more="", **settings):
        self.name = secrets.token_hex(8)
        self.disk = nodes[0].path(f"/data/{self.name}")
        self.disk.mkdir()
        self.disk.chmod(0o777)
        self.links = [lab.link(node) for node in nodes for _ in range(links_each)]
        if quirk:
            quirk(self.links)
        self.direct = [lab.direct(node=node).inside(self.name) for node in nodes]
        self.proxy = lab.proxy(export("/data", *self.links, **settings), more, **(proxy or {}))
        self.nfs = self.proxy.mount().inside(self.name)
        self.root = self.nfs.root

    def fill_caches(self):
        """Has both nodes cache the directory and all that is in it, as other hosts would."""
        for direct in self.direct:
            for name in direct.names(direct.root):
                direct.lookup(direct.root, name)

    def put(self, name, content=b""):
        (self.disk / name).write_bytes(content)
        self.fill_caches()
        for direct in self.direct:
            direct.find(name)
        sleep_past(TICK)
        return self.nfs.find(name)

    @property
    def status(self):
        return self.proxy.status()["exports"][0]

    def counts(self, procedure):
        return [link.count(procedure) for link in self.links]

    def link_that_carried(self, procedure, action):
        """Runs `action`, and returns the link that carried its one call of `procedure`."""
        before = self.counts(procedure)
        action()
        (link,) = (x for x, count in zip(self.links, before) if x.count(procedure) > count)
        return link

    def take_down(self, link):
        link.refuse()
        self.proxy.wait_for(link, "down")


@pytest.fixture(
    params=[{}, {"cache": "no", "routing": "round-robin"}], ids=["defaults", "uncached"]
)
def site(lab, request):
    return Site(lab, lab.caching_nodes, **request.param)


@pytest.fixture
def uncached(lab):
    """Every call reaches the NAS, and the nodes take turns."""
    return Site(lab, lab.caching_nodes, cache="no", routing="round-robin")


def exists(nfs, directory, name):
    status = nfs.lookup(directory, name).status
    assert status in (p.Status.OK, p.Status.NOENT)
    return status == p.Status.OK


def rounds(site):
    """Counts from 1 until incoherence is detected. `adaptive` may favour one node for a while."""
    for number in range(1, 200):
        yield number
        if number % 8 == 0 and site.status["incoherent"]:
            return
    pytest.fail("the nodes were not noticed")


def append_and_stat(site, name="log"):
    file = site.put(name)
    for size in rounds(site):
        written = site.nfs.write(file, size - 1, b"x").wcc.after
        for _ in range(3):
            attrs = site.nfs.attrs(file)
            assert (attrs.size, attrs.mtime, attrs.ctime) == (size, written.mtime, written.ctime)


def test_append_and_stat(site):
    append_and_stat(site)


def test_create_and_open(site):
    site.fill_caches()
    nfs, names = site.nfs, []
    for number in rounds(site):
        names.append(f"file{number:03}")
        file = nfs.create(names[-1])
        assert nfs.find(names[-1]) == nfs.find(names[-1]) == file
        assert nfs.names(site.root) == nfs.names(site.root) == names


def test_two_creations_are_enough_to_notice(uncached):
    uncached.fill_caches()
    for name in "ab":
        sleep_past(TICK)
        uncached.nfs.create(name)
    assert uncached.status["incoherent"]


def truncate(site, file):
    site.nfs.ok(p.SETATTR, handle=file, attrs={"size": 2})
    return lambda: site.nfs.attrs(file).size == 2


def extend(site, file):
    site.nfs.write(file, 4, b"more")
    return lambda: site.nfs.read(file, 4) == b"datamore"


def overwrite(site, file):
    mtime = site.nfs.write(file, 0, b"DATA").wcc.after.mtime
    return lambda: site.nfs.read(file) == b"DATA" and site.nfs.attrs(file).mtime == mtime


def grow_and_look_up(site, file):
    site.nfs.write(file, 4, b"more")

    def holds():
        shown = site.nfs.lookup(site.root, "old"), site.nfs.entries(site.root)["old"]
        return all(each.attrs is None or each.attrs.size == 8 for each in shown)

    return holds


def forbid(site, file):
    site.nfs.ok(p.SETATTR, handle=file, attrs={"mode": 0o600})
    other = site.nfs.acting_as(user(1000, 1000))
    return lambda: other.ok(p.ACCESS, handle=file, access=READ_ACCESS).access == 0


def allow(site, file):
    site.nfs.ok(p.SETATTR, handle=file, attrs={"mode": 0o666})
    other = site.nfs.acting_as(user(1000, 1000))
    return lambda: other.write(file, 0, b"x")


def has_names(site, *names):
    def holds():
        found = [name for name in ("new", "old") if exists(site.nfs, site.root, name)]
        return found == site.nfs.names(site.root) == list(names)

    return holds


def mkdir(site, file):
    site.nfs.ok(p.MKDIR, dir=site.root, name="new")
    return has_names(site, "new", "old")


def symlink(site, file):
    site.nfs.ok(p.SYMLINK, dir=site.root, name="new", target="old")
    return has_names(site, "new", "old")


def hard_link(site, file):
    site.nfs.ok(p.LINK, handle=file, dir=site.root, name="new")
    return lambda: site.nfs.attrs(file).nlink == 2 and has_names(site, "new", "old")()


def link_and_unlink(site, file):
    hard_link(site, file)
    site.fill_caches()
    site.nfs.ok(p.REMOVE, dir=site.root, name="old")
    return lambda: site.nfs.attrs(file).nlink == 1 and has_names(site, "new")()


def rename(site, file):
    site.nfs.ok(p.RENAME, dir=site.root, name="old", to_dir=site.root, to_name="new")
    return has_names(site, "new")


def replace(site, file):
    new = site.nfs.create("new")
    site.nfs.ok(p.RENAME, dir=site.root, name="new", to_dir=site.root, to_name="old")
    return lambda: site.nfs.find("old") == new and has_names(site, "old")()


def remove(site, file):
    site.nfs.ok(p.REMOVE, dir=site.root, name="old")
    return has_names(site)


def remove_and_create_another(site, file):
    """The second node then has the directory's new times, and still the old name."""
    remove(site, file)
    site.nfs.create("new")
    return has_names(site, "new")


def remove_and_create_again(site, file):
    remove(site, file)
    new = site.nfs.create("old")
    return lambda: site.nfs.find("old") == new != file


def remove_and_make_directory(site, file):
    remove(site, file)
    new = site.nfs.ok(p.MKDIR, dir=site.root, name="old").handle
    return lambda: site.nfs.find("old") == new


def create_and_set_times(site, file):
    site.nfs.create("new")
    site.nfs.ok(p.SETATTR, handle=site.root, attrs={"mode": 0o755})
    return has_names(site, "new", "old")


CHANGES = [
    truncate,
    extend,
    overwrite,
    grow_and_look_up,
    forbid,
    allow,
    mkdir,
    symlink,
    hard_link,
    link_and_unlink,
    rename,
    replace,
    remove,
    remove_and_create_another,
    remove_and_create_again,
    remove_and_make_directory,
    create_and_set_times,
]


@pytest.mark.parametrize("change", CHANGES)
def test_the_first_change_is_not_missed(site, change):
    holds = change(site, site.put("old", b"data"))
    assert all(holds() for _ in range(4))


@pytest.mark.parametrize("turns", [0, 1])
def test_a_rename_to_a_former_link_is_carried_out(uncached, turns):
    """A node that still has both names for one file would report success and do nothing."""
    nfs, root = uncached.nfs, uncached.root
    file = nfs.create("a")
    for _ in range(turns):
        nfs.attrs(file)
    nfs.ok(p.LINK, handle=file, dir=root, name="b")
    for direct in uncached.direct:
        direct.find("b")
    nfs.ok(p.REMOVE, dir=root, name="b")
    nfs.ok(p.RENAME, dir=root, name="a", to_dir=root, to_name="b")
    assert os.listdir(uncached.disk) == ["b"]


def test_each_file_stays_on_one_node_once_it_is_noticed(uncached):
    append_and_stat(uncached)
    nfs, used = uncached.nfs, set()
    for number in range(24):
        file = uncached.put(f"file{number}")
        calls = uncached.counts(p.GETATTR)
        (home,) = {
            uncached.link_that_carried(p.WRITE, lambda: nfs.write(file, 0, b"x")) for _ in range(3)
        }
        assert uncached.link_that_carried(p.GETATTR, lambda: nfs.attrs(file)) is home
        assert sum(uncached.counts(p.GETATTR)) == sum(calls) + 1
        used.add(home)
    assert len(used) == 2


def test_written_data_is_not_kept_once_it_is_noticed(lab):
    trust = "[cache]\nkeep_written = trust\n"
    site = Site(lab, lab.caching_nodes, more=trust, routing="round-robin")
    append_and_stat(site)
    assert site.status["incoherent"]
    site.nfs.write(site.nfs.create("checkpoint"), 0, bytes(1 << 20))
    assert site.proxy.cache_stats("blocks")["kept_written_bytes"] == 0


def test_status_the_log_doctor_and_metrics_say_why(lab):
    site = Site(lab, lab.caching_nodes, proxy={"metrics": ADDRESS})
    assert Scrape().value("nfsplus_export_incoherent") == 0
    assert site.status["disagreement"] is None
    append_and_stat(site)
    found = site.status["disagreement"]
    assert (set(found["servers"]), found["about"]) == (set(map(str, site.links)), "attributes")
    assert Scrape().value("nfsplus_export_incoherent") == 1
    assert Scrape().value("nfsplus_export_doubted_replies_total") >= 1
    assert site.proxy.view()["routing"] == "affinity"
    status, doctor = site.proxy.run("nfsplus-status"), site.proxy.run("nfsplus", "doctor")
    for text in status.stdout, doctor.stdout, site.proxy.log:
        words = " ".join(text.split())
        assert "its nodes are not coherent" in words and "nfsplus recheck-nodes" in words

    assert site.proxy.run_as_nobody("nfsplus", "recheck-nodes").returncode != 0
    assert site.status["incoherent"]
    assert site.proxy.run("nfsplus", "recheck-nodes").returncode == 0
    assert not site.status["incoherent"] and site.proxy.view()["routing"] == "adaptive"
    append_and_stat(site, "second")


def test_a_change_by_another_host_is_not_taken_back(uncached):
    file = uncached.put("file")
    uncached.direct[0].write(uncached.direct[0].find("file"), 0, b"x")
    sizes = [uncached.nfs.attrs(file).size for _ in range(6)]
    assert sizes == sorted(sizes) and sizes[-1] == 1
    assert uncached.status["incoherent"]


def test_sliced_calls(lab, rng):
    site = Site(lab, lab.caching_nodes, links_each=2, cache="no")
    size = 1 << 19
    file = site.put("file", bytes(size))
    data = rng.randbytes(2 * size)
    site.nfs.write(file, 0, data[:size])
    assert sum(site.counts(p.WRITE)) > 1
    site.nfs.write(file, size, data[size:])
    for _ in range(3):
        assert site.nfs.read(file) == data


def test_a_hedge_that_meets_a_stale_node(uncached):
    file = uncached.put("file", b"data")
    writer = uncached.link_that_carried(p.WRITE, lambda: uncached.nfs.write(file, 4, b"more"))
    writer.replies.delay(0.3, p.READ)
    for _ in range(2):
        assert uncached.nfs.read(file, 4) == b"datamore"


@pytest.mark.parametrize("noticed", [False, True])
@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_restart_forgets_nothing(uncached, end, noticed):
    if noticed:
        append_and_stat(uncached)
    files = [uncached.put(f"file{number}") for number in range(4)]
    for file in files:
        uncached.nfs.write(file, 0, b"x", p.FILE_SYNC)
    uncached.nfs.ok(p.REMOVE, dir=uncached.root, name="file0")
    getattr(uncached.proxy, end)()
    uncached.proxy.start()
    uncached.proxy.wait_all_up()
    assert uncached.status["incoherent"] or not noticed
    nfs = uncached.proxy.resume(uncached.nfs)
    assert [nfs.attrs(file).size for file in files[1:] for _ in range(2)] == [1] * 6
    assert not any(exists(nfs, uncached.root, "file0") for _ in range(2))


@pytest.mark.parametrize("noticed", [False, True])
def test_a_file_whose_node_is_lost_and_comes_back(uncached, noticed):
    if noticed:
        append_and_stat(uncached)
    nfs, file = uncached.nfs, uncached.put("file", b"data")
    writer = uncached.link_that_carried(p.WRITE, lambda: nfs.write(file, 4, b"more", p.FILE_SYNC))
    uncached.take_down(writer)
    assert nfs.read(file, 4) == b"datamore"
    assert nfs.attrs(file).size == 8
    nfs.write(file, 8, b"last", p.FILE_SYNC)
    writer.listen()
    uncached.proxy.wait_all_up()
    for _ in range(3):
        assert nfs.attrs(file).size == 12
        assert nfs.read(file, 4) == b"datamorelast"


def test_a_directory_whose_node_is_lost(uncached):
    nfs, root = uncached.nfs, uncached.root
    (uncached.disk / "kept").touch()
    moved = uncached.put("old")
    move = dict(dir=root, name="old", to_dir=root, to_name="kept")
    writer = uncached.link_that_carried(p.RENAME, lambda: nfs.ok(p.RENAME, **move))
    uncached.take_down(writer)
    assert not exists(nfs, root, "old")
    assert nfs.find("kept") == moved
    mtime = nfs.attrs(root).mtime
    assert mtime.seconds * 10**9 + mtime.nanoseconds == uncached.disk.stat().st_mtime_ns

    listing = nfs.start(p.READDIR, dir=root, maxcount=4096)
    sleep_past(0.2)
    assert not listing.done
    writer.listen()
    assert {entry.name for entry in succeeded(listing).entries} == {".", "..", "kept"}


def change_at_random(nfs, seed, steps):
    """Makes random changes in two new directories, and checks every step against a model."""
    rng = random.Random(seed)
    directories = [nfs.ok(p.MKDIR, dir=nfs.root, name=f"{seed}-{n}").handle for n in range(2)]
    places = list(itertools.product(directories, "abc"))
    names, contents = {}, {}
    for _ in range(steps):
        place, target = rng.sample(places, 2)
        where, file = dict(dir=place[0], name=place[1]), names.get(place)
        step = rng.choice(["write", "write", "truncate", "remove", "rename", "link"])
        if file is None:
            file = names[place] = nfs.ok(p.CREATE, **where, how={"mode": p.GUARDED}).handle
            contents[file] = b""
        elif step == "write":
            offset, data = rng.randint(0, len(contents[file])), rng.randbytes(3)
            nfs.write(file, offset, data, p.FILE_SYNC)
            contents[file] = contents[file][:offset] + data + contents[file][offset + 3 :]
        elif step == "truncate":
            contents[file] = contents[file][: rng.randint(0, 4)]
            nfs.ok(p.SETATTR, handle=file, attrs={"size": len(contents[file])})
        elif step == "remove":
            nfs.ok(p.REMOVE, **where)
            del names[place]
        elif step == "rename" and names.get(target) != file:
            nfs.ok(p.RENAME, **where, to_dir=target[0], to_name=target[1])
            names[target] = names.pop(place)
        elif step == "link" and target not in names:
            nfs.ok(p.LINK, handle=file, dir=target[0], name=target[1])
            names[target] = file
        for directory, name in place, target:
            found, file = nfs.lookup(directory, name), names.get((directory, name))
            assert getattr(found, "handle", None) == file
            if file:
                expected = len(contents[file]), list(names.values()).count(file)
                for attrs in filter(None, [found.attrs, nfs.attrs(file)]):
                    assert (attrs.size, attrs.nlink) == expected
                assert nfs.read(file, 4) == contents[file]
            if rng.random() < 0.3:
                assert nfs.names(directory) == sorted(n for d, n in names if d == directory)


def with_clocks_that_stand_still(links):
    stop_clock(RelayGroup(links))


@pytest.mark.threaded
@pytest.mark.parametrize("seed", range(int(os.environ.get("COHERENCE_SEEDS", 1))))
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"ttl": "60s", "links_each": 2},
        {"cache": "no"},
        {"cache": "no", "quirk": with_clocks_that_stand_still},
    ],
    ids=["defaults", "ttl", "uncached", "coarse"],
)
def test_random_changes_through_several_workers(lab, settings, seed):
    site = Site(lab, lab.caching_nodes, proxy={"threads": 3}, **settings)
    mounts = [site.proxy.resume(site.nfs) for _ in range(3)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(change_at_random, mounts, range(3 * seed, 3 * seed + 3), [40] * 3))


def coherent_site(lab, quirk=None):
    nodes = [lab.nas, lab.second_node]
    return Site(lab, nodes, quirk=quirk, cache="no", routing="round-robin")


def test_a_coherent_nas_gets_no_further_calls(lab):
    site = coherent_site(lab)
    file = site.put("file")
    before = sum(site.counts(p.GETATTR))
    for size in range(1, 21):
        site.nfs.write(file, size - 1, b"x", p.FILE_SYNC)
        assert site.nfs.attrs(file).size == site.nfs.attrs(file).size == size
    assert site.counts(p.WRITE) == [10, 10] and sum(site.counts(p.GETATTR)) == before + 40
    assert site.status["doubted_replies"] == 0


def test_a_reply_that_is_overtaken_is_not_doubted(lab):
    site = coherent_site(lab)
    file = site.put("file")
    holds = [link.replies.hold(p.GETATTR) for link in site.links]
    early = site.nfs.start(p.GETATTR, handle=file)
    for hold in holds:
        hold.wait()  # the second is its hedge
    site.nfs.write(file, 0, b"x")
    site.nfs.write(file, 1, b"x")
    for hold in holds:
        hold.lift()
    assert succeeded(early).attrs.size == 0
    assert site.nfs.attrs(file).size == site.nfs.attrs(file).size == 2
    assert site.status["doubted_replies"] == 0


def with_clocks_that_differ(links):
    age_files(links[0], 5)


@pytest.mark.parametrize("quirk", [None, with_clocks_that_differ, with_clocks_that_stand_still])
def test_other_hosts_and_odd_clocks_raise_no_alarm(lab, quirk):
    site = coherent_site(lab, quirk)
    nfs, file, path = site.nfs, site.put("file", b"data"), site.disk / "file"
    for size in 9, 2, 7, 0, 3:
        nfs.write(file, 0, b"x")
        nfs.write(file, 0, b"y")
        assert nfs.read(file)[:1] == b"y"
        os.truncate(path, size)
        os.utime(path, (1000 - size, 1000 - size))
        assert nfs.attrs(file).size == nfs.attrs(file).size == size
        nfs.create("name")
        (site.disk / "name").unlink()
        assert not exists(nfs, site.root, "name") and not exists(nfs, site.root, "name")

    done = threading.Event()

    def flip():
        while not done.wait(0.0005):
            os.truncate(path, 5 - path.stat().st_size % 2)

    with ThreadPoolExecutor() as pool:
        pool.submit(flip)
        try:
            for _ in range(100):
                nfs.attrs(file)
        finally:
            done.set()
    assert not site.status["incoherent"]


@pytest.mark.parametrize("lost", [False, True])
def test_a_clock_that_steps_back_raises_no_alarm(lab, lost):
    site = coherent_site(lab)
    file = site.put("file")
    writer = site.link_that_carried(p.WRITE, lambda: site.nfs.write(file, 0, b"data", p.FILE_SYNC))
    for link in site.links:
        age_files(link, 3600)
    os.truncate(site.disk / "file", 1)
    if lost:
        site.take_down(writer)
    assert [site.nfs.attrs(file).size for _ in range(4)] == [1] * 4
    assert not site.status["incoherent"]
