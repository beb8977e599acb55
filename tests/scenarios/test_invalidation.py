"""A change made through one host shows on the others, although they cache forever."""

import shutil
import subprocess

import pytest

from harness import programs
from harness import protocol as p
from harness.acls import acl
from harness.caching import nas_calls, epoch, no_nas_calls, populate, wait_until_cacheable
from harness.client import NfsError, succeeded
from harness.conf import export, rule, section
from harness.memcached import Memcached
from harness.nas_quirks import age_files, answer_with, stop_clock
from harness.invalidation import STREAM, Peer
from harness.redis import Redis
from harness.wait import WAIT_TIMEOUT, wait_until

SETS = "localhost:/data/sets"


@pytest.fixture
def redis(lab):
    return Redis(lab, password="secret")


@pytest.fixture
def writer(lab, redis):
    return Peer(lab, redis, cluster_leases="yes")


@pytest.fixture
def reader(lab, redis):
    return Peer(lab, redis, cluster_leases="yes")


def changes(nfs):
    """Returns changes for a directory with a/file, a/old, a/empty/, a/tree/leaf and b/."""
    truncating = {"mode": p.UNCHECKED, "attrs": {"size": 0}}

    def a():
        return nfs.find("a")

    return [
        lambda: nfs.write(nfs.find("a/file"), 0, b"longer", p.FILE_SYNC),
        lambda: nfs.ok(p.SETATTR, handle=nfs.find("a/file"), attrs={"mode": 0o755}),
        lambda: nfs.inside("a").create("new"),
        lambda: nfs.ok(p.CREATE, dir=a(), name="file", how=truncating),
        lambda: nfs.ok(p.MKDIR, dir=a(), name="new"),
        lambda: nfs.ok(p.SYMLINK, dir=a(), name="new", target="file"),
        lambda: nfs.ok(p.MKNOD, dir=a(), name="new", what={"type": p.FIFO}),
        lambda: nfs.ok(p.REMOVE, dir=a(), name="old"),
        lambda: nfs.ok(p.RMDIR, dir=a(), name="empty"),
        lambda: nfs.ok(p.LINK, handle=nfs.find("a/file"), dir=a(), name="new"),
        lambda: nfs.rename("a/file", "a/old"),
        lambda: nfs.rename("a/tree", "b/tree"),
    ]


def describe(nfs):
    """Returns the tree's state. b/twin is a hard link to a/old, and so shows that inode's fate."""
    return epoch(nfs, nfs.root), nfs.lookup(nfs.find("a"), "new").status


@pytest.mark.threaded
@pytest.mark.parametrize("cache", ["yes", "no"])
def test_every_kind_of_change_shows(lab, nas, redis, reader, cache):
    dirs = [f"sets/{number}" for number in range(len(changes(None)))]
    for path in dirs:
        nas.put(f"/data/{path}/a/file", b"old")
        nas.put(f"/data/{path}/a/tree/leaf")
        populate(nas.path(f"/data/{path}/a/empty"), 0)
        populate(nas.path(f"/data/{path}/b"), 0)
        nas.path(f"/data/{path}/b/twin").hardlink_to(nas.put(f"/data/{path}/a/old"))
    writer = Peer(lab, redis, rule("/data/sets", cache=cache), section("limit host", rate="1G"))
    before = [describe(reader.nfs.inside(path)) for path in dirs]
    with no_nas_calls(reader.link):
        assert [describe(reader.nfs.inside(path)) for path in dirs] == before
    reader.set_canary()

    for number, path in enumerate(dirs):
        changes(writer.nfs.inside(path))[number]()
    reader.wait_for_changes_from(writer)
    for path, old in zip(dirs, before):
        assert describe(reader.nfs.inside(path)) == describe(lab.direct().inside(path)) != old
    assert not reader.has_rechecked()


@pytest.mark.threaded
def test_every_kind_of_change_shows_though_a_lease_withholds_it(lab, nas, writer, reader):
    populate(nas.path("/data/sets"), 0)
    writer.take_lease()
    dirs = [f"sets/{number}" for number in range(len(changes(None)))]
    for path in dirs:
        for below in ("", "/a", "/a/tree", "/a/empty", "/b"):
            parent, name = f"{path}{below}".rsplit("/", 1)
            writer.nfs.ok(p.MKDIR, dir=writer.nfs.find(parent), name=name, attrs={"mode": 0o777})
        a = writer.nfs.inside(f"{path}/a")
        a.write(a.create("file"), 0, b"old", p.FILE_SYNC)
        a.ok(p.LINK, handle=a.create("old"), dir=writer.nfs.find(f"{path}/b"), name="twin")
    writer.wait_until_published()
    received = reader.status["changes_received"]

    def look(nfs):
        return [describe(nfs.inside(path)) for path in dirs]

    def shows(state):
        try:
            return look(reader.nfs) == state
        except NfsError as error:
            # A removal can show between the listing of a name and the calls on it.
            assert error.status in (p.Status.NOENT, p.Status.STALE)
            return False

    def change(number):
        old = describe(reader.nfs.inside(dirs[number]))
        changes(writer.nfs.inside(dirs[number]))[number]()
        return old

    before = [change(number) for number in range(len(dirs))]
    after = look(lab.direct())
    assert all(old != new for old, new in zip(before, after))
    wait_until(lambda: shows(after), "all changes to show")
    assert writer.status["withheld"] > 0 and reader.status["lease_checks"] > 0
    assert reader.status["changes_received"] > received  # a renamed directory is published
    assert reader.status["rechecks"] == 1


def test_data_and_acls_go_though_the_times_stay(nas, writer, reader):
    """The two hosts see different times, and so different keys. Thus the shared tier is denied."""
    nas.put("/data/file", b"old")
    reader.allow("-get")
    stop_clock(reader.link)
    age_files(reader.link)
    file = reader.nfs.find("file")

    def look():
        reader.nfs.call(p.GETACL, handle=file, mask=p.ACCESS_ACL)
        return reader.nfs.read(file)

    wait_until_cacheable(reader.nfs, file)
    look(), look()
    with no_nas_calls(reader.link):
        assert look() == b"old"
    writer.nfs.write(writer.nfs.find("file"), 0, b"new", p.FILE_SYNC)
    reader.wait_for_changes_from(writer)
    assert look() == b"new"

    answer_with(writer.link, p.SETACL, p.SETACL.result.pack({}))
    writer.nfs.ok(p.SETACL, handle=writer.nfs.find("file"), mask=1, access=acl(), default=acl())
    reader.wait_for_changes_from(writer)
    with nas_calls(reader.link) as calls:
        look()
    assert "GETACL" in calls


def test_all_below_a_renamed_directory_is_checked(nas, writer, reader):
    leaf = nas.put("/data/a/tree/deep/leaf")
    handle = reader.nfs.find("a/tree/deep/leaf")
    leaf.write_bytes(b"edited")
    writer.nfs.rename("a/tree", "a/moved")
    reader.wait_for_changes_from(writer)
    assert reader.nfs.attrs(handle).size == 6


def test_a_change_shows_while_its_reply_is_missing(nas, writer, reader):
    nas.put("/data/file")
    assert reader.size("file") == 0
    held = writer.link.replies.hold(p.WRITE)
    pending = writer.nfs.start_write(writer.nfs.find("file"), 0, b"new", p.FILE_SYNC)
    reader.wait_for_size("file", 3)
    held.lift()
    succeeded(pending)


def test_what_the_nas_shows_only_after_a_commit_is_seen(nas, writer, reader):
    path = nas.put("/data/file")
    file = writer.nfs.find("file")
    writer.nfs.write(file, 0, b"new")
    reader.wait_for_changes_from(writer)
    assert reader.size("file") == 3
    path.write_bytes(b"flushed")
    writer.nfs.ok(p.COMMIT, handle=file)
    reader.wait_for_size("file", 7)


def test_a_reply_from_before_an_invalidation_is_not_cached(nas, writer, reader):
    nas.put("/data/sets/file")
    sets = reader.nfs.find("sets")
    reader.wait_for_changes_from(writer)
    held = reader.link.replies.hold(lambda call: getattr(call.args, "name", "") in ("file", "new"))
    late = [reader.nfs.start(p.LOOKUP, dir=sets, name=name) for name in ("file", "new")]
    held.wait(2)
    writer.append("sets/file")
    writer.nfs.inside("sets").create("new")
    reader.wait_for_changes_from(writer)
    held.lift()
    assert [call.result().status for call in late] == [p.Status.OK, p.Status.NOENT]
    assert (reader.size("sets/file"), reader.size("sets/new")) == (1, 0)


def test_a_checkpoint_is_a_few_entries_and_invalidates_nothing_else(nas, redis, writer, reader):
    populate(nas.path("/data/sets"), 50)
    populate(nas.path("/data/out/step"), 0)
    sets, out = reader.nfs.find("sets"), writer.nfs.inside("out/step")
    seen = epoch(reader.nfs, sets)
    file = out.create("part")
    for _ in range(10):
        for pending in [out.start_write(file, offset, b"x") for offset in range(100)]:
            succeeded(pending)
    writer.nfs.rename("out/step", "out/done")
    assert writer.nfs.call(p.MKDIR, dir=writer.nfs.find("sets"), name="0").status == p.Status.EXIST
    reader.wait_for_changes_from(writer)
    assert redis.run("XLEN", STREAM) < 100
    with no_nas_calls(reader.link):
        assert epoch(reader.nfs, sets) == seen


def test_refresh_reaches_hosts_that_do_not_know_a_handles_path(lab, nas, writer, reader):
    edited, _ = nas.put("/data/sets/a/edited"), nas.put("/data/sets/b/gone")
    nas.put("/data/sets/c/v/file")
    stray = nas.put("/data/sets/d/stray")
    for directory in "abc":
        epoch(reader.nfs, reader.nfs.find(f"sets/{directory}"))
    handle_without_path = reader.nfs.root[:4] + lab.direct().find("sets/d/stray")
    assert reader.nfs.attrs(handle_without_path).size == 0
    reader.set_canary()
    edited.write_bytes(b"1")
    stray.write_bytes(b"1")
    nas.path("/data/sets/b/gone").unlink()
    nas.path("/data/sets/c/v").rename(nas.path("/data/sets/c/old"))
    nas.put("/data/sets/c/v/file", b"1")

    paths = [f"{SETS}/{path}" for path in ("a/edited", "b/gone", "c/v", "d")]
    done = writer.daemon.run("nfsplus", "refresh", "--cluster", *paths)
    assert done.returncode == 0, done.stderr
    reader.wait_for_changes_from(writer)
    assert reader.size("sets/a/edited") == reader.size("sets/c/v/file") == 1
    assert reader.nfs.attrs(handle_without_path).size == 1
    with pytest.raises(NfsError, match="NOENT"):
        reader.size("sets/b/gone")
    assert not reader.has_rechecked()


def test_refresh_says_what_it_cannot_do(lab, nas, redis):
    nas.put("/data/sets/file")
    node = Peer(lab, redis, export("/home", lab.link(), path="/data/sets"))
    program = shutil.copy(programs.path_of("nfsplus"), node.daemon.home)
    words = [program, "-c", node.daemon.conf_file, "refresh", "--cluster", SETS]
    done = subprocess.run(words, user=65534, capture_output=True, text=True, timeout=WAIT_TIMEOUT)
    assert done.returncode == 1 and "only root" in done.stderr

    done = node.daemon.run("nfsplus", "refresh", "--cluster", "localhost:/home")
    assert done.returncode == 1 and "no cluster_name" in done.stderr
    assert node.daemon.run("nfsplus", "drop", "--cluster", SETS).returncode == 64

    redis.kill()
    done = node.daemon.run("nfsplus", "refresh", "--cluster", SETS)
    assert done.returncode == 1 and "the others could not be told" in done.stderr


def test_without_redis_there_is_no_invalidation(lab, nas):
    nas.put("/data/sets/file")
    data = export("/data", lab.link(), ttl="forever", cluster_name="data")
    (daemon,) = Memcached(lab, 1).start_hosts(lab, 1, data)
    daemon.mount().inside("sets").create("new")
    assert daemon.status()["cluster"]["invalidation"] == []
    done = daemon.run("nfsplus", "refresh", "--cluster", SETS)
    assert done.returncode == 1 and '"servers"' in done.stderr


def test_an_export_that_a_reload_adds_takes_part(lab, nas, redis, writer):
    nas.put("/data/file")
    other = redis.conf() + export("/home", lab.link(), path="/data/own")
    daemon = lab.proxy(other)
    daemon.configure(other + export("/data", lab.link(), ttl="forever", cluster_name="data"))
    assert daemon.run("nfsplus", "reload").returncode == 0
    wait_until(lambda: "following" in str(daemon.status()["cluster"]), "it to follow")
    nfs = daemon.mount()
    file = nfs.find("file")
    writer.append("file")
    wait_until(lambda: nfs.attrs(file).size == 1, "the change to show")

    daemon.configure(other)
    daemon.connections[-1].close()
    wait_until(lambda: daemon.run("nfsplus", "reload").returncode == 0, "the export to go")
    assert daemon.status()["cluster"]["invalidation"] == []
