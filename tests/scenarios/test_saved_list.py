"""trace and profile save the files that were read as a list, which warm loads in its order."""

import json
import signal
import subprocess

import pytest

from harness import protocol as p
from harness import rpc
from harness.caching import FOREVER
from harness.conf import export
from harness.nas_quirks import age_files
from harness.tracing import Tracer, tracing
from harness.wait import wait_until

ADA = rpc.user(4001, 4001)
ODD_NAME = b"a\nb\xff\\\r".decode(errors="surrogateescape")
INCOMPLETE = 8


@pytest.fixture(autouse=True)
def files(nas, link):
    for name in "sets/a", "sets/b", "sets/c", "sets/unread", "live/a":
        nas.put(f"/data/{name}", name.encode())
    age_files(link)


@pytest.fixture
def saved(tmp_path):
    return tmp_path / "list"


def read(nfs, *paths):
    for path in paths:
        nfs.read(nfs.find(path))


def paths_in(saved):
    return [line.removeprefix("localhost:/data/") for line in saved.read_text().splitlines()]


@pytest.mark.parametrize("command", ["trace", "profile"])
def test_the_list_warms_another_host(lab, nas, link, saved, command):
    deep = "/".join(["sets", *["d" * 200] * 6, "file"])
    names = ["sets/c", f"sets/{ODD_NAME}", "live/a", deep, "sets/a"]
    nas.put(f"/data/{names[1]}", b"odd")
    nas.put(f"/data/{deep}", b"deep")
    saved.write_text("an earlier list\n" * 1000)
    proxy = lab.proxy(export("/data", link), FOREVER)
    nfs = proxy.mount()
    read(nfs, "sets/c")  # so that it is a hit
    with tracing(proxy, command, "--save-list", str(saved)) as trace:
        nfs.find("sets/unread")
        read(nfs, *names, "sets/c", "live/a")
    odd_line = r"\localhost:/data/sets/a\x0ab\xff\\\x0d"
    assert paths_in(saved) == ["sets/c", odd_line, "live/a", deep, "sets/a"]
    assert "listed 5 files" in trace.errors

    other = lab.proxy(export("/data", link), FOREVER)
    assert other.run("nfsplus", "warm", "--list", str(saved)).returncode == 0
    reads = link.count(p.READ)
    read(other.mount(), *names)
    assert link.count(p.READ) == reads


def test_a_recording_of_nothing_keeps_the_earlier_list(proxy, saved):
    saved.write_text("localhost:/data/sets/a\n")
    with tracing(proxy, "profile", "--save-list", str(saved)) as trace:
        pass
    assert paths_in(saved) == ["sets/a"] and "page cache" in trace.errors


@pytest.mark.parametrize("how", ["terminal", "pipe"])
def test_the_list_is_saved_when_the_output_goes_away(proxy, nfs, saved, how):
    tracer = Tracer(proxy, "trace", "--save-list", str(saved), out=subprocess.PIPE)
    with tracer.process as process:
        try:
            assert "Ctrl-C" in process.stderr.readline()
            read(nfs, "sets/a")
            if how == "terminal":
                process.send_signal(signal.SIGHUP)
            else:
                process.stdout.close()
            wait_until(lambda: nfs.find("sets") and process.poll() is not None, "its exit")
        finally:
            process.kill()
    assert paths_in(saved) == ["sets/a"]


def test_warm_loads_in_the_order_of_the_list(lab, nas, link, saved, rng):
    names = [f"many/{number}" for number in range(300)]
    for name in names:
        nas.put(f"/data/{name}", b"x")
    rng.shuffle(names)
    saved.write_text("".join(f"localhost:/data/{name}\n" for name in names))
    proxy = lab.proxy(export("/data", link, connections=1, ttl="forever"), threads=1)
    direct = lab.direct()
    places = {direct.find(name): place for place, name in enumerate(names)}
    assert proxy.run("nfsplus", "warm", "--list", str(saved)).returncode == 0
    loaded = [places[call.args.handle] for call in link.seen(p.READ)]
    assert sorted(loaded) == list(range(300))
    # The NAS may answer the 64 calls in flight in any order.
    assert all(place < position + 64 for position, place in enumerate(loaded))
    assert link.count(p.MNT) + link.count(p.EXPORT) < 30


def test_the_filters_apply_and_the_list_can_be_piped(proxy, nfs):
    filters = "--user", "4001", "--path", "localhost:/data/sets/"
    with tracing(proxy, "trace", *filters, "--save-list", "-") as trace:
        listed = nfs.entries(nfs.find("sets"))
        read(nfs, "sets/a")
        read(nfs.acting_as(ADA), "live/a")
        nfs.acting_as(ADA).read(listed["b"].handle)
    assert trace.text == "localhost:/data/sets/b\n"


def test_the_list_has_the_names_that_the_files_have_at_the_end(proxy, nfs, saved):
    with tracing(proxy, "profile", "--json", "--save-list", str(saved)) as profile:
        read(nfs, "sets/a", "sets/b", "sets/c", "live/a")
        nfs.ok(p.REMOVE, dir=nfs.find("sets"), name="a")
        nfs.rename("sets/b", "sets/moved")
        nfs.rename("sets/unread", "sets/c")
        nfs.ok(p.RENAME, dir=nfs.root, name="live", to_dir=nfs.root, to_name="done")
    assert paths_in(saved) == ["sets/moved", "sets/c", "done/a"]
    assert json.loads(profile.text)["list"] == dict(files=3, removed=1, unknown=0, lost_calls=0)


def test_a_file_with_no_known_path_is_reported(proxy, nfs, saved):
    early = nfs.find("sets/a")
    arguments = "profile", "--timeout", "2s", "--save-list", str(saved)
    with tracing(proxy, *arguments, code=INCOMPLETE) as profile:
        nfs.read(early)
        read(nfs, "sets/b")
    assert paths_in(saved) == ["sets/b"]
    assert "lacks 1 file whose path is not known" in profile.errors


def test_what_was_read_before_the_daemon_stopped_is_saved(proxy, nfs, saved):
    with tracing(proxy, "profile", "--save-list", str(saved), code=3):
        read(nfs, "sets/b")
        proxy.stop()
    assert paths_in(saved) == ["sets/b"]


def test_a_list_that_cannot_be_written_or_read(proxy, nfs, saved):
    result = proxy.run("nfsplus", "trace", "--save-list", str(saved / "list"))
    assert result.returncode == 1 and "No such file or directory" in result.stderr
    with tracing(proxy, "profile", "--save-list", "/dev/full", code=74) as profile:
        read(nfs, "sets/a")
        profile.process.send_signal(signal.SIGINT)
    assert "No space left" in profile.errors
    saved.write_text("\\localhost:/data/sets/\\n\n")
    result = proxy.run("nfsplus", "warm", "--list", str(saved))
    assert result.returncode == 1 and "another escape" in result.stderr
