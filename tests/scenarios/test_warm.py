"""nfsplus warm with data, and datasets, unpin and drop."""

import itertools
import json
import os
import shutil
import subprocess
import time

import pytest

from harness import blocks, nas_quirks, programs, rpc
from harness import protocol as p
from harness.blocks import MIB
from harness.caching import FOREVER
from harness.commands import command
from harness.conf import export, section
from harness.wait import WAIT_TIMEOUT, wait_until

SETS = "localhost:/data/sets"
A, B = SETS + "/a", SETS + "/b"


@pytest.fixture
def files(nas, link, rng):
    nas_quirks.age_files(link)
    sizes = {"a/empty": 0, "a/small": 100, "a/deep/block": MIB, "a/shard": 3 * MIB + 5, "b/x": 5000}
    contents = {name: rng.randbytes(size) for name, size in sizes.items()}
    for name, content in contents.items():
        nas.put(f"/data/sets/{name}", content)
    return contents


def start_proxy(lab, link, **cache):
    return lab.proxy(export("/data", link), FOREVER, section("cache", **cache))


@pytest.fixture
def proxy(lab, link, files, tmp_path):
    return start_proxy(lab, link, dirs=tmp_path / "cache", min_free="1M")


def as_nobody(proxy, *arguments):
    done = proxy.run_as_nobody("nfsplus", "--json", *arguments)
    return done.returncode, json.loads(done.stdout)


def datasets(proxy):
    return {dataset["path"]: dataset for dataset in command(proxy, "datasets")[1]["datasets"]}


def tags(proxy):
    return [pin["tag"] for dataset in datasets(proxy).values() for pin in dataset["pins"]]


def cached_share(proxy, path):
    return command(proxy, "warm", "--check", path)[1]["cached_share"]


@pytest.mark.threaded
def test_data_and_pins_outlast_a_kill_right_after(proxy, link, files):
    size = sum(map(len, files.values()))
    code, summary = command(proxy, "warm", "--pin=job-1", SETS)
    assert (code, summary["bytes"], summary["loaded_bytes"]) == (0, size, size)
    proxy.kill()
    proxy.start()
    dataset = datasets(proxy)["/data/sets"]
    assert (dataset["files"], dataset["cached_bytes"], tags(proxy)) == (5, size, ["job-1"])
    before = link.count(p.READ)
    nfs = proxy.mount()
    for name, content in files.items():
        if content:  # the kernel sends no READ for an empty file
            assert nfs.read(nfs.find(f"sets/{name}")) == content
    assert link.count(p.READ) == before
    assert "100.0%  pinned   /data/sets\n" in proxy.run("nfsplus", "datasets").stdout


def test_check_loads_nothing_and_a_second_warm_only_the_rest(proxy, link):
    code, summary = command(proxy, "warm", "--check", "--min", "1%", SETS)
    assert (code, summary["outcome"], summary["cached_bytes"]) == (7, "below_min", 0)
    assert link.count(p.READ) == 0 and not datasets(proxy)
    assert command(proxy, "warm", A)[0] == 0
    done = proxy.run("nfsplus", "warm", "--check", "--min", "95%", SETS)
    assert (done.returncode, done.stdout) == (0, "99.8% cached: 4.0M of 4.0M\n")
    before = link.count(p.READ)
    assert command(proxy, "warm", SETS)[0] == 0
    assert link.count(p.READ) == before + 1


def test_the_blocks_of_one_file_are_in_flight_together(proxy, link):
    held = link.replies.hold(p.READ)
    code, summary = command(proxy, "warm", "--background", A + "/shard")
    assert (code, summary["background"]) == (0, True)
    held.wait(2)
    assert datasets(proxy)["/data/sets/a/shard"]["loading"]
    held.lift()
    proxy.wait_for_log("warm-up of /data/sets/a/shard for uid 0 is done")
    assert cached_share(proxy, A + "/shard") == 1


def test_what_cannot_fit_is_refused_before_it_is_fetched(lab, nas, link, files):
    with nas.put("/data/sets/b/huge").open("wb") as huge:
        huge.truncate(29 * MIB)
    proxy = start_proxy(lab, link, block_memory="32M")
    held = link.replies.hold(p.READ)
    assert command(proxy, "warm", "--pin=a", "--background", A)[0] == 0
    code, summary = command(proxy, "warm", "--pin=b", "--background", B)
    assert (code, summary["misfit"]["setting"]) == (4, "block_memory")
    assert summary["misfit"]["pinned_bytes"] >= 4 * MIB and "29M" in summary["messages"][0]
    held.lift()
    proxy.wait_for_log("is done")
    assert list(datasets(proxy)) == ["/data/sets/a"]
    assert link.count(p.READ) == 6


def test_a_warm_up_evicts_what_is_not_pinned(lab, nas, link, files):
    for name in "cd":
        with nas.put(f"/data/sets/{name}").open("wb") as file:
            file.truncate(18 * MIB)
    proxy = start_proxy(lab, link, block_memory="32M")
    assert command(proxy, "warm", "--pin", A)[0] == 0
    for name in "cd":
        assert command(proxy, "warm", f"{SETS}/{name}")[0] == 0
    assert (
        cached_share(proxy, A)
        == cached_share(proxy, SETS + "/d")
        == 1
        > cached_share(proxy, SETS + "/c")
    )


def test_a_prolog_and_an_epilog_on_a_squashed_export(lab, nas, link):
    nas_quirks.age_files(link)
    file = nas.put("/squashed/home/set/file", b"data", 0o600)
    for path in (file, file.parent, file.parent.parent):
        shutil.chown(path, "daemon")
        path.chmod(0o700)
    proxy = lab.proxy(export("/squashed", link))
    path = "localhost:/squashed/home/set"
    assert command(proxy, "warm", path)[0] == 1
    for job in ("job-1", "job-2"):
        code, summary = command(proxy, "warm", "--user", "daemon", f"--pin={job}", path)
        assert (code, summary["loaded_bytes"]) == (0, 4)
    nfs = proxy.mount("/squashed").acting_as(rpc.user(1, 1))
    assert nfs.read(nfs.find("home/set/file")) == b"data" and link.count(p.READ) == 1

    link.go_silent()
    assert command(proxy, "unpin", "job-1")[1]["released"] == 1
    assert tags(proxy) == ["job-2"]
    code, summary = command(proxy, "unpin", "job-1")
    assert (code, summary["released"]) == (0, 0) and "no such pin" in summary["messages"][0]
    assert command(proxy, "unpin", path)[1]["released"] == 1
    assert not datasets(proxy)["/squashed/home/set"]["pinned"]


def test_a_link_that_only_the_user_may_read_is_followed(proxy):
    home = proxy.home / "home"
    home.mkdir(0o700)
    (home / "loop").symlink_to("loop")
    shutil.chown(home, "daemon")
    squashed = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
    warm = [*squashed, programs.path_of("nfsplus"), "-c", proxy.conf_file, "warm", home / "loop"]
    for user, words in [([], "not under a mount"), (["--user", "daemon"], "symbolic links")]:
        done = subprocess.run(warm + user, capture_output=True, text=True, timeout=WAIT_TIMEOUT)
        assert done.returncode == 1 and words in done.stderr


def test_a_timeout_leaves_the_pin_until_it_expires(proxy, link):
    held = link.replies.hold(p.READ)
    assert command(proxy, "warm", "--pin=long", "--pin-for", "1h", "--timeout", "2s", B)[0] == 5
    held.lift()
    proxy.wait_for_log("was interrupted")
    (pin,) = datasets(proxy)["/data/sets/b"]["pins"]
    assert 3500 < pin["expires_at"] - time.time() < 3602
    assert command(proxy, "warm", "--pin=long", "--pin-for", "1s", B)[0] == 0
    wait_until(lambda: not tags(proxy), "the pin to expire")


def test_a_pin_belongs_to_whoever_made_it(proxy):
    assert command(proxy, "warm", "--pin=roots", "--user", "nobody", A)[0] == 0
    assert command(proxy, "warm", B)[0] == 0
    assert [d["path"] for d in as_nobody(proxy, "datasets")[1]["datasets"]] == ["/data/sets/a"]
    assert as_nobody(proxy, "unpin", "roots")[0] == 1
    assert as_nobody(proxy, "warm", "--pin=own", B)[0] == 0
    code, summary = as_nobody(proxy, "drop", SETS)
    assert code == 0 and "others have pinned" in summary["messages"][0]
    assert (cached_share(proxy, A), cached_share(proxy, B), tags(proxy)) == (1, 0, ["roots"])
    assert command(proxy, "drop", SETS)[0] == 0
    assert cached_share(proxy, A) == 0 and not datasets(proxy)


def test_drop_of_a_file_and_of_a_directory_that_is_gone(proxy, nas, files):
    assert command(proxy, "warm", SETS)[0] == 0
    shutil.rmtree(nas.path("/data/sets/a"))
    for path, left in [(A, len(files["b/x"])), (B + "/x", 0)]:
        assert command(proxy, "drop", path)[0] == 0
        proxy.kill()
        proxy.start()
        assert datasets(proxy)["/data/sets"]["cached_bytes"] == left


def test_unreadable_files_are_left_out(proxy, nas, files):
    nas.put("/data/sets/b/secret", b"secret", 0o600)
    code, summary = as_nobody(proxy, "warm", B)
    assert (code, summary["unreadable"]) == (6, 1)
    assert summary["bytes"] == summary["loaded_bytes"] == len(files["b/x"])


def test_a_file_that_was_just_written_is_waited_for(lab, nas, link):
    nas.put("/data/sets/new", b"new")
    proxy = start_proxy(lab, link)
    code, summary = command(proxy, "warm", SETS)
    assert (code, summary["loaded_bytes"], summary["changing"]) == (0, 3, 0)


def test_a_file_that_keeps_changing_is_left_out(proxy, nas, link):
    edits = itertools.count(5001)
    link.calls.alter(lambda _: os.truncate(nas.path("/data/sets/b/x"), next(edits)), p.READ)
    code, summary = command(proxy, "warm", B)
    assert (code, summary["loaded_bytes"], summary["changing"]) == (0, 0, 1)


def test_a_long_list_is_one_dataset(proxy, nas, tmp_path):
    names = [f"b/{i:0200}" for i in range(300)]
    for name in names:
        nas.put(f"/data/sets/{name}", b"ab")
    listed = tmp_path / "list"
    listed.write_text("".join(f"{SETS}/{name}\n" for name in ["gone", *names]))
    code, summary = command(proxy, "warm", "--list", listed)
    assert (code, summary["loaded_bytes"], datasets(proxy)) == (1, 0, {})
    listed.write_text("".join(f"{SETS}/{name}\n" for name in names))
    code, summary = command(proxy, "warm", "--list", listed)
    assert (code, summary["loaded_bytes"], summary["messages"]) == (0, 600, [])
    (dataset,) = datasets(proxy).values()
    assert (dataset["path"], dataset["cached_bytes"]) == ("/data/sets/b", 600)
    assert dataset["selection"] and not dataset["loading"]


def test_a_slot_that_is_used_again_starts_empty(proxy):
    assert command(proxy, "warm", A)[0] == 0
    proxy.stop()
    (proxy.state_dir / "datasets.json").write_text("{")
    proxy.start()
    (aside,) = proxy.state_dir.glob("datasets.json.damaged-*")
    assert aside.read_text() == "{"
    proxy.wait_for_log(aside.name)
    assert command(proxy, "warm", "--pin", B)[0] == 0
    assert as_nobody(proxy, "drop", A)[0] == 0
    assert cached_share(proxy, A) == 0
    assert (proxy.state_dir / "datasets.json").stat().st_mode & 0o777 == 0o600


@pytest.mark.threaded
def test_warmed_data_goes_back_into_memory_after_a_restart(proxy, files):
    assert command(proxy, "warm", SETS)[0] == 0
    nfs = blocks.restart_and_mount(proxy)
    size = sum(map(len, files.values()))
    wait_until(lambda: blocks.stats(proxy)["memory_bytes"] > size, "the data to be in memory")
    from_disk = blocks.disk_total(proxy, "read_bytes")
    assert nfs.read(nfs.find("sets/a/shard")) == files["a/shard"]
    assert blocks.disk_total(proxy, "read_bytes") == from_disk
    assert blocks.stats(proxy)["misses"] == 0
