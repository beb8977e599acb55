"""nfsplus warm, refresh and drop, and the cache's part of the status."""

import contextlib
import json
import os
import shutil
import socket
import subprocess

import pytest

from harness import programs, rpc
from harness import protocol as p
from harness.caching import FOREVER
from harness.commands import command
from harness.conf import export, section
from harness.terminal import Terminal
from harness.wait import WAIT_TIMEOUT, wait_until

SETS = "localhost:/data/sets"
WARM = ("warm", "--metadata-only")
NOBODY = 65534


def start_proxy(lab, link, *more):
    return lab.proxy(export("/data", link), FOREVER, *more)


@pytest.fixture
def proxy(lab, nas, link):
    nas.put("/data/sets/a/file", b"old")
    return start_proxy(lab, link)


def as_nobody(proxy, *arguments, groups="--clear-groups"):
    program = shutil.copy(programs.path_of("nfsplus"), proxy.home)
    become = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", groups]
    words = [*become, program, "-c", proxy.conf_file, *arguments]
    return subprocess.run(words, capture_output=True, text=True, timeout=WAIT_TIMEOUT)


def request(proxy, **fields):
    """Sends a request, and returns the reply as a file. Closing it ends the connection."""
    with socket.socket(socket.AF_UNIX) as control:
        control.settimeout(WAIT_TIMEOUT)
        control.connect(str(proxy.home / "control.sock"))
        control.sendall(json.dumps(fields).encode() + b"\n")
        return control.makefile()


def begin_warming(proxy):
    lines = request(proxy, command="warm", paths=[{"mount": "/data", "below": "sets"}])
    return lines, json.loads(lines.readline())


def metadata_calls(link):
    return sum(link.count(proc) for proc in (p.LOOKUP, p.ACCESS, p.READLINK, p.READDIRPLUS))


@pytest.mark.parametrize("below, count", [("", "3 items"), ("/a/file", "1 item")])
def test_a_terminal_is_told_how_much_was_warmed(lab, proxy, below, count):
    terminal = Terminal(lab)
    words = [programs.path_of("nfsplus"), "-c", proxy.conf_file, *WARM, SETS + below]
    subprocess.run(words, stderr=terminal.line, timeout=WAIT_TIMEOUT, check=True)
    assert f"warmed the metadata for {count} in " in terminal.until("\n")


def test_after_warm_an_open_costs_the_nas_nothing(proxy, nas, link):
    for i in range(1200):
        nas.put(f"/data/sets/b/{i}")
    nas.path("/data/sets/link").symlink_to("a/file")
    code, summary = command(proxy, *WARM, "--user", "nobody", SETS)
    assert (code, summary["files"], summary["messages"]) == (0, 1205, [])

    nfs = proxy.mount().acting_as(rpc.user(NOBODY, NOBODY, [NOBODY], socket.gethostname()))
    sets = nfs.find("sets")
    before = metadata_calls(link)
    directory = nfs.ok(p.LOOKUP, dir=sets, name="b").handle
    assert len(nfs.names(directory)) == 1200
    for i in range(0, 1200, 50):
        nfs.ok(p.ACCESS, handle=nfs.ok(p.LOOKUP, dir=directory, name=str(i)).handle, access=0x2D)
    nfs.ok(p.READLINK, handle=nfs.ok(p.LOOKUP, dir=sets, name="link").handle)
    assert metadata_calls(link) == before


@pytest.mark.parametrize("verb", ["refresh", "drop"])
@pytest.mark.parametrize("path", [SETS, SETS + "/a/file"])
def test_an_edit_shows_after(proxy, nas, nfs, verb, path):
    file = nfs.find("sets/a/file")
    nas.put("/data/sets/a/file", b"longer")
    assert nfs.attrs(file).size == 3
    done = proxy.run("nfsplus", verb, path)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert nfs.attrs(file).size == 6


def test_refreshing_what_is_gone_succeeds(proxy, nas, nfs):
    directory = nfs.find("sets/a")
    nfs.find("sets/a/file")
    nas.path("/data/sets/a/file").unlink()
    code, summary = command(proxy, "refresh", SETS + "/a/file")
    assert code == 0 and "not on the NAS" in summary["messages"][0]
    assert nfs.call(p.LOOKUP, dir=directory, name="file").status == p.Status.NOENT
    assert command(proxy, *WARM, SETS + "/a/file")[0] == 1


def test_drop_gives_the_memory_back(proxy, nas):
    for i in range(300):
        nas.put(f"/data/sets/a/{i}")
    assert command(proxy, *WARM, SETS)[0] == 0
    assert proxy.status()["cache"]["metadata"]["files"] > 300
    assert command(proxy, "drop", SETS)[0] == 0
    assert proxy.status()["cache"]["metadata"]["files"] < 5


def test_the_credential_is_the_callers_own(proxy, nas, link):
    nas.put("/data/sets/closed/secret").parent.chmod(0o700)
    groups = list(range(120, 100, -1))
    done = as_nobody(proxy, *WARM, SETS, groups="--groups=" + ",".join(map(str, groups)))
    assert done.returncode == 6
    assert f"{SETS}/closed: permission denied" in done.stderr and "secret" not in done.stderr
    who = link.seen(p.ACCESS)[-1].credential.user
    assert (who.uid, who.gid, who.groups) == (NOBODY, NOBODY, sorted(groups)[:16])

    done = as_nobody(proxy, *WARM, "--user", "root", SETS)
    assert done.returncode == 1 and "only root" in done.stderr


def test_a_list_may_be_long_and_hold_any_bytes(proxy, nas, tmp_path):
    names = [os.fsdecode(b'caf\xe9 "\\x41'), *map(str, range(1100))]
    for name in names:
        nas.put(f"/data/sets/a/{name}")
    listed = tmp_path / "list"
    listed.write_bytes(b"".join(os.fsencode(f"{SETS}/a/{name}\r\n") for name in names))
    code, summary = command(proxy, *WARM, "--list", listed)
    assert (code, summary["files"]) == (0, len(names))


def test_it_says_where_warming_is_of_no_use(lab, nas, link):
    nas.put("/data/code/file")
    nas.put("/data/sets/off/file")
    proxy = start_proxy(lab, link, section("rule off", path="/data/sets/off", cache="no"))
    for path, code, words in [
        ("localhost:/data/code", 0, "ttl is 0"),
        (SETS + "/off", 1, "not cached"),
        (SETS, 0, "left out"),
        ("localhost:/else", 1, "no such export"),
        ("/", 1, "not under a mount"),
    ]:
        done = proxy.run("nfsplus", *WARM, path)
        assert done.returncode == code and words in done.stderr


def test_a_tree_that_does_not_fit(lab, nas, link):
    for i in range(6000):
        nas.put(f"/data/sets/{i % 20}/{i:0200}")
    proxy = start_proxy(lab, link, section("cache", metadata_memory="1M"))
    code, summary = command(proxy, *WARM, SETS)
    assert (code, summary["outcome"]) == (4, "too_large")
    status = proxy.status()
    assert status["cache"]["metadata"]["bytes"] <= status["cache"]["metadata"]["limit"] == 1 << 20
    assert any("metadata_memory" in warning for warning in status["warnings"])


@pytest.mark.threaded
def test_a_timeout_cancels_the_task(proxy, link):
    held = link.replies.hold(p.READDIRPLUS)
    assert command(proxy, *WARM, "--timeout", "1s", SETS)[0] == 5
    held.wait()
    proxy.status()  # its reply shows that the daemon has seen the client disconnect
    held.lift()
    assert command(proxy, "refresh", SETS)[0] == 0
    assert link.count(p.READDIRPLUS) == 1


@pytest.mark.threaded
def test_tasks_are_bounded_and_end_with_the_daemon(proxy, link):
    link.replies.hold(p.READDIRPLUS)
    with contextlib.ExitStack() as stack:
        running = [begin_warming(proxy) for _ in range(17)]
        for lines, _ in running:
            stack.enter_context(lines)
        assert ["progress" in first for _, first in running] == [True] * 16 + [False]
        proxy.stop()
        assert "stopping" in json.loads(running[0][0].readlines()[-1])["error"]
    assert command(proxy, "drop", SETS)[0] == 3


def test_a_task_that_was_left_frees_its_place(proxy):
    for _ in range(16):
        request(proxy, command="warm", paths=[{"mount": "/data", "below": ""}]).close()
    wait_until(lambda: command(proxy, "refresh", SETS)[0] == 0, "room for a task")


def test_status_states_the_staleness(proxy):
    assert proxy.status()["exports"][0]["staleness"] == [
        {"path": "/data", "cache": True, "ttl_s": 0, "dir_ttl_s": 0},
        {"path": "/data/sets", "cache": True, "ttl_s": "forever", "dir_ttl_s": "forever"}
        | {"rule": "data-sets", "state": "matches", "reason": None, "real_path": None},
    ]
    table = proxy.run("nfsplus-status").stdout
    assert "/data/sets  other hosts' edits show only after a refresh" in table
    assert "\ncache  metadata " in table
