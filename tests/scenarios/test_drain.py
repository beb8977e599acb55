"""drain returns once a server may be switched off, and resume brings it back."""

import json

import pytest

from harness import namespaces
from harness import protocol as p
from harness.client import succeeded
from harness.conf import export
from harness.wait import sleep_past, wait_until


@pytest.fixture
def proxy(lab, a, b):
    return lab.proxy(export("/data", a, b, routing="round-robin", link_timeout="1m"))


def run_for_server(proxy, command, server, *options):
    return proxy.run("nfsplus", command, str(server), *options)


def write_to_both(nfs, file):
    return {nfs.write(file, n, b"x").verifier for n in range(4)}


@pytest.mark.threaded
def test_a_drained_controller_may_die(nas, proxy, a, nfs):
    file = nfs.create("file")
    verifiers = write_to_both(nfs, file)
    assert a.count(p.WRITE) > 0
    assert run_for_server(proxy, "drain", a).returncode == 0
    assert a.count(p.COMMIT) == 1

    before = a.count(p.WRITE)
    verifiers |= write_to_both(nfs, file)
    assert a.count(p.WRITE) == before
    a.refuse()
    assert verifiers == {nfs.commit(file)}
    assert proxy.link(a)["state"] == "drained"
    assert proxy.run("nfsplus-status").returncode == 0

    a.listen()
    assert run_for_server(proxy, "resume", a).returncode == 0
    proxy.wait_for(a, "up")
    wait_until(lambda: write_to_both(nfs, file) and a.count(p.WRITE) > before, "a write to it")


def test_it_waits_for_a_call_in_flight(proxy, a, nfs):
    file = nfs.create("file")
    held = a.replies.hold(p.WRITE)
    writes = [nfs.start_write(file, n, b"x", p.FILE_SYNC) for n in range(2)]
    held.wait()
    done = run_for_server(proxy, "drain", a, "--timeout", "500ms", "--json")
    assert (done.returncode, json.loads(done.stdout)["outcome"]) == (5, "timed_out")
    assert "1 call in flight" in done.stderr
    held.lift()
    assert run_for_server(proxy, "drain", a).returncode == 0
    assert [succeeded(write).count for write in writes] == [1, 1]


def test_it_waits_for_the_commit(proxy, a, nfs):
    file = nfs.create("file")
    verifiers = write_to_both(nfs, file)
    held = a.calls.hold(p.COMMIT)
    done = run_for_server(proxy, "drain", a, "--timeout", "1s")
    assert done.returncode == 5 and "1 file uncommitted" in done.stderr
    held.lift()
    assert run_for_server(proxy, "drain", a).returncode == 0
    assert verifiers == {nfs.commit(file)}


def test_it_outlasts_a_reload_and_a_restart(proxy, a, b):
    assert run_for_server(proxy, "drain", a).returncode == 0
    assert proxy.run("nfsplus", "reload").returncode == 0
    proxy.kill()
    proxy.start()
    proxy.wait_for(b, "up")
    nfs = proxy.mount()
    write_to_both(nfs, nfs.create("file"))
    assert (proxy.link(a)["state"], a.count(p.WRITE)) == ("drained", 0)

    assert run_for_server(proxy, "resume", a).returncode == 0
    proxy.restart()
    proxy.wait_all_up()


def test_the_stored_format(proxy, a, b):
    proxy.stop()
    (proxy.state_dir / "drained.json").write_text(f'{{"format": 1, "servers": ["{a}"]}}')
    proxy.start()
    proxy.wait_for(b, "up")
    assert proxy.link(a)["state"] == "drained"


def test_a_server_that_leaves_the_conf_file_is_forgotten(proxy, a, b):
    assert run_for_server(proxy, "drain", a).returncode == 0
    for servers in ([b], [a, b]):
        proxy.configure(export("/data", *servers, link_timeout="1m"))
        assert proxy.run("nfsplus", "reload").returncode == 0
    proxy.wait_for(a, "up")


@pytest.mark.parametrize("to_name", [True, False])
def test_it_outlasts_another_spelling(lab, a, b, to_name):
    namespaces.set_hosts({"controller": [str(a)]})
    first, second = (a, "controller") if to_name else ("controller", a)
    proxy = lab.proxy(export("/data", first, b))
    proxy.wait_for(a, "up")
    assert run_for_server(proxy, "drain", first).returncode == 0
    proxy.configure(export("/data", second, b))
    assert proxy.run("nfsplus", "reload").returncode == 0
    sleep_past(0.6)
    assert proxy.link(a)["state"] == "drained"
    proxy.restart()
    proxy.wait_for(a, "drained")


def test_it_outlasts_a_reload_while_the_name_does_not_resolve(lab, a, b):
    namespaces.set_hosts({"controller": [str(a)]})
    proxy = lab.proxy(export("/data", "controller", b))
    proxy.wait_for(a, "up")
    assert run_for_server(proxy, "drain", a).returncode == 0
    namespaces.set_hosts({})
    proxy.restart()
    assert proxy.run("nfsplus", "reload").returncode == 0
    proxy.stop()
    assert str(a) in (proxy.state_dir / "drained.json").read_text()


def test_a_removed_server_is_not_drained_until_its_replacement_is_up(lab, a, b):
    successor, more = lab.link(), export("/more", a, b)
    successor.refuse()
    proxy = lab.proxy(export("/data", a), more)
    proxy.configure(export("/data", successor) + more)
    assert proxy.run("nfsplus", "reload").returncode == 0
    done = run_for_server(proxy, "drain", a)
    assert done.returncode == 1 and "/data has no other link up" in done.stderr


def test_the_last_link_is_not_drained(proxy, a, b, nfs):
    assert run_for_server(proxy, "drain", a).returncode == 0
    done = run_for_server(proxy, "drain", b)
    assert done.returncode == 1 and "/data has no other link up" in done.stderr
    nfs.create("file")


def test_status_warns_of_an_export_that_is_left_with_drained_servers(lab, a, b):
    proxy = lab.proxy(export("/data", a, b), locks="local")
    assert run_for_server(proxy, "drain", a).returncode == 0
    assert proxy.status()["warnings"] == []
    proxy.configure(export("/data", a))
    assert proxy.run("nfsplus", "reload").returncode == 0
    assert "/data: all its servers are drained" in proxy.status()["warnings"][0]
    proxy.restart()
    assert "/data: all its servers are drained" in proxy.status()["warnings"][0]
    assert run_for_server(proxy, "resume", a).returncode == 0
    assert proxy.status()["warnings"] == []


@pytest.mark.parametrize("command", ["drain", "resume"])
@pytest.mark.parametrize("server", ["::1", "", "no\x1b[2Jhost"])
def test_an_unknown_server(proxy, command, server):
    done = run_for_server(proxy, command, server)
    assert done.returncode == 1 and "no export has that server" in done.stderr
    assert "\x1b" not in done.stderr
