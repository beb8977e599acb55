"""The control socket, which any user may open: bad requests, floods, and leaks of file names."""

import contextlib
import json
import os
import select
import socket

import pytest

from harness import protocol as p
from harness.caching import FOREVER
from harness.conf import export
from harness.wait import WAIT_TIMEOUT, wait_until

ROOT, ALICE, EVE = 0, 1001, 1002
MAX_IDLE_CONNECTIONS = 64
STATUS = b'{"command": "status"}\n'
COMMANDS = "status view warm refresh drop measure enrol load unpin datasets".split()


@pytest.fixture
def connect_many(lab, proxy):
    """Opens many connections at once, as seteuid() waits for every thread and can be slow."""

    def connect_many(uid, count):
        controls = [lab.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(count)]
        os.setegid(uid)
        os.seteuid(uid)
        try:
            for control in controls:
                control.connect(str(proxy.home / "control.sock"))
                control.settimeout(WAIT_TIMEOUT)
        finally:
            os.seteuid(ROOT)
            os.setegid(ROOT)
        return controls

    return connect_many


@pytest.fixture
def connect(connect_many):
    return lambda uid=ROOT: connect_many(uid, 1)[0]


@pytest.fixture
def proxy(lab, link):
    return lab.proxy(export("/data", link), FOREVER)


def line_of(**fields):
    return json.dumps(fields).encode() + b"\n"


def outcome(control, request=b""):
    """Sends as much as the daemon accepts, and returns the first line that is not progress."""
    with control, control.makefile("rb") as lines:
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):
            control.sendall(request)
        return next(reply for reply in map(json.loads, lines) if "progress" not in reply)


def is_closed(control):
    poller = select.poll()
    poller.register(control, select.POLLRDHUP)
    return bool(poller.poll(0))


def below(*paths):
    return [{"mount": "/data", "below": path} for path in paths]


def test_bad_requests_are_refused(connect, rng):
    for request in (
        b"",
        b"status",
        b"[]",
        b'{"command": 7}',
        b'{"command": "status"',
        b'{"command": "status\\u0000"}',
        b'{"command": "\xff"}',
        b'{"command": "no such"}',
        b'{"command": "status", "x": 1e999}',
        b"[" * 60000,
        b'{"a":' * 12000,
        rng.randbytes(5000).replace(b"\n", b""),
    ):
        assert "error" in outcome(connect(EVE), request + b"\n"), request[:40]
    assert "64 KiB" in outcome(connect(EVE), b" " * (4 << 20))["error"]
    deep = b'{"command": "status", "x": ' + b"[" * 2000 + b"]" * 2000 + b"}\n"
    assert "exports" in outcome(connect(EVE), deep)


def test_fields_of_any_type_get_a_reply(connect, rng):
    odd = [None, True, -1, 0, 2**63 - 1, 0.5, "", "..", "/data", "\\x", "\\x00", "a/" * 3000, []]
    keys = "paths user uid gid groups mount below tag pin seconds warmup last selective".split()

    def value(depth):
        kind = rng.randrange(4 if depth < 2 else 1)
        if kind == 1:
            return [value(depth + 1) for _ in range(2)]
        if kind == 2:
            return {key: value(2) for key in rng.sample(keys, 3)}
        return below(rng.choice(odd)) if kind == 3 else rng.choice(odd)

    for _ in range(150):
        fields = {"paths": below(rng.choice(odd))} | {key: value(0) for key in rng.sample(keys, 2)}
        request = line_of(command=rng.choice(COMMANDS), **fields)
        assert outcome(connect(rng.choice([ROOT, EVE])), request)


def test_idle_and_dripping_clients_are_disconnected_but_a_command_is_not(connect, nas, link):
    nas.put("/data/sets/file")
    hold = link.replies.hold(p.LOOKUP)
    running, idle, dripping = connect(ALICE), connect(EVE), connect(EVE)
    running.sendall(line_of(command="warm", paths=below("sets")))

    def drip():
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):
            dripping.send(b" ")
        return is_closed(dripping)

    wait_until(drip, "the dripping client to be sent away")
    wait_until(lambda: is_closed(idle), "the idle client to be sent away")
    hold.lift()
    assert outcome(running)["result"]["notes"] == []


@pytest.mark.threaded
def test_a_flood_of_connections_evicts_only_those_of_the_same_user(
    proxy, connect, connect_many, nas, link
):
    nas.put("/data/sets/file")
    hold = link.replies.hold(p.LOOKUP)
    running = connect(ALICE)
    running.sendall(line_of(command="warm", paths=below("sets")))
    hold.wait()
    waiting = [connect(ROOT), connect(ALICE)]

    flood = connect_many(EVE, 5 * MAX_IDLE_CONNECTIONS)
    for never_reads in flood[:MAX_IDLE_CONNECTIONS]:
        with contextlib.suppress(BrokenPipeError):
            never_reads.send(STATUS)
    assert "exports" in outcome(connect(ROOT), STATUS)
    for control in waiting:
        assert "exports" in outcome(control, STATUS)
    assert sum(not is_closed(control) for control in flood) <= MAX_IDLE_CONNECTIONS
    hold.lift()
    assert outcome(running)["result"]["notes"] == []


def test_a_users_request_cannot_spoil_the_saved_pins(proxy, connect, nas):
    def pin(uid, name, mounts):
        nas.put(f"/data/{name}/file", b"data")
        request = line_of(command="measure", paths=below(name), warmup=0, mounts="MOUNTS")
        warmup = outcome(connect(uid), request.replace(b'"MOUNTS"', mounts))["result"]["warmup"]
        request = line_of(command="enrol", warmup=warmup, pin={})
        assert outcome(connect(uid), request)["result"]["enrolled"]

    pin(ROOT, "ours", b"[]")
    # Jansson reads 2,048 levels, and "mounts" lies deeper in datasets.json than in a request.
    pin(EVE, "theirs", b"[" * 2047 + b"]" * 2047)
    proxy.restart()
    datasets = outcome(connect(), line_of(command="datasets"))["result"]["datasets"]
    assert [each["path"] for each in datasets if each["pinned"]] == ["/data/ours", "/data/theirs"]


def test_no_reply_names_what_its_user_may_not_list(proxy, connect, nas):
    for directory, mode in ("closed", 0o700), ("blind", 0o711):
        nas.put(f"/data/sets/{directory}/secret-directory/secret-file", b"data")
        nas.put(f"/data/sets/{directory}/secret-file", b"data")
        nas.path(f"/data/sets/{directory}/secret-file").chmod(0o600)
        nas.path(f"/data/sets/{directory}").chmod(mode)
    for path in "", "/closed/secret-directory", "/blind/secret-directory":
        done = proxy.run("nfsplus", "warm", "--pin=job", f"localhost:/data/sets{path}")
        assert done.returncode == 0, done.stderr
    assert "secret" in str(outcome(connect(), line_of(command="datasets")))

    def ask(command, **fields):
        reply = outcome(connect(EVE), line_of(command=command, **fields))
        assert "secret" not in str(reply), command
        return reply

    for path in "sets", "sets/closed", "sets/blind":
        warmup = ask("measure", paths=below(path), warmup=0)["result"]["warmup"]
        assert ask("enrol", warmup=warmup, pin={"tag": "job"})["result"]["enrolled"]
        assert ask("load", warmup=warmup, paths=below(path), last=True)["result"]["unreadable"]
        for command in "warm", "datasets", "status", "view", "unpin", "refresh", "drop":
            assert "error" not in ask(command, paths=below(path))
    assert ask("unpin", tag="job")["result"] == {"released": 0, "remaining": []}
    for command in "trace", "profile":
        assert "root" in ask(command)["error"]
    assert "root" in ask("datasets", user={"uid": 0, "gid": 0, "groups": []})["error"]

    # In a directory that the user may not search, a right and a wrong guess get the same reply.
    for command in "warm", "measure", "refresh", "drop", "unpin":
        right, wrong = (
            ask(command, paths=below(f"sets/closed/{name}"))
            for name in ("secret-directory", "other")
        )
        assert right == wrong, command
