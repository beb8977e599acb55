"""Reading the conf file, starting and stopping."""

import re
import socket

import pytest

from harness import programs
from harness import protocol as p
from harness.conf import export


@pytest.mark.parametrize("program", ["nfsplusd", "nfsplus", "nfsplus-status"])
@pytest.mark.parametrize("option", ["--help", "--version"])
def test_help_and_version(lab, program, option):
    done = programs.run(program, option)
    assert done.returncode == 0
    assert "nfsplus" in done.stdout


def test_check_prints_the_settings_and_touches_nothing(lab, link):
    daemon = lab.daemon(export("/data", link, link_timeout="1500ms"))
    with socket.create_server(("127.0.0.1", daemon.port)):
        done = daemon.run("nfsplusd", "--check")
    assert done.returncode == 0
    assert re.search(r"routing *= adaptive", done.stdout) and link.address in done.stdout
    assert not link.peers and not daemon.state_dir.exists()
    daemon.conf_file.write_text(done.stdout)
    assert daemon.run("nfsplusd", "--check").stdout == done.stdout


@pytest.mark.parametrize("options", [[], ["--check"]], ids=["start", "check"])
@pytest.mark.parametrize(
    "line, words",
    [
        ("routnig = adaptive", ["routnig", '"routing"']),
        ("routing = round-robbin", ["round-robbin", '"round-robin"']),
        ("servers = 127.0.0.12", ["servers"]),
        ("port = 70000", ["70000"]),
    ],
)
def test_a_mistake_is_named_and_stops_the_start(lab, link, options, line, words):
    daemon = lab.daemon(export("/data", link) + line + "\n")
    number = len(daemon.conf_file.read_text().splitlines())
    done = daemon.run("nfsplusd", *options)
    assert done.returncode != 0
    for word in [f"{daemon.conf_file}:{number}:", *words]:
        assert word in done.stderr
    assert not link.peers


@pytest.mark.parametrize(
    "text, limit",
    [(export("/data", "127.0.1.0-127.0.2.0"), "256"), ("# filler\n" * 120_000, "1 ?M|1048576")],
    ids=["257 links", "over 1 MiB"],
)
def test_a_limit_is_stated(lab, text, limit):
    done = lab.daemon(text).run("nfsplusd")
    assert done.returncode != 0
    assert re.search(limit, done.stderr)


def test_a_missing_conf_file(lab):
    done = programs.run("nfsplusd", "-c", "/run/absent.conf")
    assert done.returncode != 0
    assert "/run/absent.conf" in done.stderr


def test_a_conf_file_as_people_save_it(lab):
    a, b = lab.links(2)
    daemon = lab.daemon(
        "[Export /data/]  ; the datasets\n"
        f"\tSERVERS\t=\t{a}, {b},  # both controllers\n"
        'Path = "/data/"\n'
        "Read_Only = YES\n"
    )
    daemon.conf_file.write_text("\ufeff" + daemon.conf_file.read_text(), "utf-8", newline="\r\n")
    daemon.start()
    daemon.wait_for(a, "up")
    daemon.wait_for(b, "up")
    nfs = daemon.mount("/data")
    assert nfs.call(p.MKDIR, dir=nfs.root, name="directory").status == p.Status.ROFS


def test_a_line_of_5000_characters(lab):
    a, b = lab.links(2)
    proxy = lab.proxy(export("/data", a, " " * 5000 + b.address))
    assert [link["server"] for link in proxy.links()] == [a.address, b.address]


@pytest.mark.parametrize("length", [200, 1000])
def test_long_export_names_that_differ_only_at_the_end(lab, nas, link, length):
    names = {path: "/" + path[1].rjust(length - 1, "n") for path in ("/data", "/more")}
    proxy = lab.proxy(*(export(name, link, path=path) for path, name in names.items()))
    proxy.restart()
    for path, name in names.items():
        nas.put(f"{path}/file", path.encode())
        nfs = proxy.mount(name)
        assert nfs.read(nfs.find("file")) == path.encode()


def test_the_port_is_taken(lab, link):
    daemon = lab.daemon(export("/data", link))
    with socket.create_server(("127.0.0.1", daemon.port)):
        done = daemon.run("nfsplusd")
    assert done.returncode != 0
    assert re.search(rf"\b{daemon.port}\b.*(in use|taken)", done.stderr)


def test_a_second_start_leaves_the_running_daemon_alone(proxy, link, nfs):
    assert proxy.run("nfsplusd").returncode != 0
    assert proxy.link(link)["state"] == "up"
    assert nfs.attrs(nfs.root)


def test_without_rpcbind_only_a_writable_export_draws_a_warning_about_locks(lab, link):
    lab.proxy(export("/data", link)).wait_for_log("locks cannot be served: rpcbind is not running")
    assert lab.proxy(export("/data", link), locks="local").status()["warnings"] == []
    assert lab.proxy(export("/data", link, read_only="yes")).status()["warnings"] == []


@pytest.mark.threaded
def test_sigterm_does_not_wait_for_ever(lab):
    held, dead = lab.links(2)
    proxy = lab.proxy(export("/data", held), export("/more", dead), threads=2)
    data, more = proxy.mount("/data"), proxy.mount("/more")
    hold = held.replies.hold(p.FSSTAT)
    dead.refuse()
    calls = [nfs.start(p.FSSTAT, handle=nfs.root) for nfs in (more, data)]
    hold.wait()
    proxy.stop()
    for nfs in (data, more):
        nfs.connection.wait_closed()
    assert all(call.reply.exception() for call in calls), "an error was made up"
