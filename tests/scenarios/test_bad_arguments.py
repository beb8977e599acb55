"""A command that fails on its arguments changes nothing, and arguments that it must accept."""

import json

import pytest

from harness import nas_quirks
from harness import protocol as p
from harness.caching import FOREVER
from harness.commands import command, command_ok
from harness.conf import export, section

A, B = "/data/sets/a", "/data/sets/b"
UNMAPPED, NO_EXPORT, GONE, OFF, LOOP = "./x", "/else/x", f"{A}/gone", "/data/off", "/data/loop"
PADDING = "/." * 1000  # a few paths with this fill a request


@pytest.fixture
def proxy(lab, nas, link):
    nas_quirks.age_files(link)
    nas.put(f"{A}/file", b"old")
    nas.put(f"{B}/file", b"other")
    nas.put(f"{OFF}/file")
    nas.path(LOOP).symlink_to("loop")
    return lab.proxy(export("/data", link), FOREVER, section("rule off", path=OFF, cache="no"))


def datasets(proxy):
    return command_ok(proxy, "datasets")["datasets"]


def test_warm_pins_and_loads_nothing(proxy, link):
    code, summary = command(proxy, "warm", "--pin", "job1", A)
    assert code == 1 and "write --pin=job1" in summary["messages"][1]
    for bad in UNMAPPED, NO_EXPORT, GONE, OFF, LOOP:
        for options in ["--pin=job1"], ["--metadata-only"]:
            code, summary = command(proxy, "warm", *options, A, bad)
            assert code == 1 and summary["messages"][0].startswith(f"{bad}: ")
            assert summary["messages"][1:] == ["nothing has changed"]
    assert datasets(proxy) == [] and link.count(p.READ) == link.count(p.READDIRPLUS) == 0


def test_refresh_drop_and_unpin_leave_the_cache_and_the_pins(proxy, nas, nfs, tmp_path):
    command_ok(proxy, "warm", "--pin=job1", A)
    before, file = datasets(proxy), nfs.find("sets/a/file")
    nas.put(f"{A}/file", b"longer")
    late, binary = tmp_path / "late", tmp_path / "binary"
    late.write_text(f"{A}{PADDING}\n" * 30 + LOOP)
    binary.write_text(f"{A}{PADDING}\n" * 30 + "\0")
    lists = [["--list", path] for path in (late, binary, tmp_path / "absent")]
    for bad in [UNMAPPED], [NO_EXPORT], [LOOP], *lists:
        for verb in "refresh", "drop":
            assert command(proxy, verb, A, *bad)[0] == 1
    for operands in ["job1", UNMAPPED], [A, NO_EXPORT], [NO_EXPORT, "job1"]:
        assert command(proxy, "unpin", *operands)[0] == 1
    assert datasets(proxy) == before and nfs.attrs(file).size == 3


def test_a_user_whose_commands_fail_keeps_pins_and_may_go_on(proxy):
    def as_nobody(*arguments):
        return proxy.run_as_nobody("nfsplus", *arguments).returncode

    assert [as_nobody("warm", GONE) for _ in range(4)] == [1] * 4
    assert as_nobody("warm", "--pin=own", A) == 0
    command_ok(proxy, "warm", "--pin=roots", "--user", "nobody", B)
    assert as_nobody("unpin", "own", "roots") == 1
    assert [dataset["pinned"] for dataset in datasets(proxy)] == [True, True]


def test_commands_on_servers_change_no_link(lab, links):
    proxy = lab.proxy(export("/data", links))
    first, second = map(str, links.links)
    command_ok(proxy, "drain", second)
    for words in (
        ["drain", first],
        ["drain", first, "--timeout", "soon"],
        ["resume", second, "extra"],
        ["resume", "nowhere.invalid"],
        ["declare-dead", "nowhere.invalid"],
    ):
        assert proxy.run("nfsplus", *words).returncode in (1, 64)
    assert [link["state"] for link in proxy.links()] == ["up", "drained"]
    assert json.loads((proxy.state_dir / "drained.json").read_text())["servers"] == [second]


def test_the_path_that_datasets_prints_is_accepted(proxy):
    command_ok(proxy, "warm", "--pin", f"localhost:{A}")
    (path,) = (dataset["path"] for dataset in datasets(proxy))
    assert command_ok(proxy, "warm", "--check", path)["cached_bytes"] == 3
    assert command_ok(proxy, "unpin", path)["released"] == 1
    command_ok(proxy, "refresh", path)
    command_ok(proxy, "drop", path)
    assert datasets(proxy) == []


def test_a_user_needs_no_account(proxy, link):
    for user, path, gid in ("54321", A, 65534), ("54321:777", B, 777):
        assert command_ok(proxy, "warm", "--user", user, path)["loaded_bytes"] > 0
        who = link.seen(p.READ)[-1].credential.user
        assert (who.uid, who.gid, who.groups) == (54321, gid, [])
    for user in "no-such-name", "4294967295", "54321:", "1:2:3":
        code, summary = command(proxy, "warm", "--user", user, A)
        assert (code, summary["messages"]) == (1, [f"{user}: no such user"])
