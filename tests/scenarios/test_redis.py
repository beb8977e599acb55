"""The daemon gets into the cluster's engine, follows it, does without it, and says which it is."""

import contextlib
import itertools
import json
import re
import socket
import socketserver
import subprocess
import threading
from pathlib import Path

import pytest

from harness import namespaces, programs
from harness.authority import Authority
from harness.blocks import MIB, Dataset
from harness.conf import export, section
from harness.prometheus import ADDRESS, Scrape, get
from harness.redis import SLOTS, Engine, private_file, wait_for_engine
from harness.wait import PATIENCE, wait_until

MANUAL = Path(__file__).parents[2] / "doc/cluster-setup.md"
DATA = "nfsplus:data:*"
HERE = "IP:127.0.0.1"
AMPLE = "10s"  # a timeout that no load on this machine runs into


class Host:
    """A daemon that shares /data through an engine. `settings` are those of [cluster]."""

    def __init__(self, lab, link, meter, engine, **settings):
        self._nas, self._link, self._meter, self._engine = lab.nas, link, meter, engine
        self._folders = itertools.count()
        self.daemon = lab.proxy(self._conf(settings), metrics=ADDRESS, threads=2)
        self.nfs = self.daemon.mount()

    def _conf(self, settings):
        shared = export("/data", self._link, cluster_name="fleet")
        return self._engine.conf(**{"timeout": AMPLE} | settings) + shared

    def reload(self, **settings):
        self.daemon.configure(self._conf(settings))
        return self.daemon.run("nfsplus", "reload", "--json")

    @property
    def cluster(self):
        return self.daemon.status()["cluster"]

    @property
    def warnings(self):
        return "\n".join(w for w in self.daemon.status()["warnings"] if "engine" in w)

    def slots(self):
        return {node["server"]: node["slots"] for node in self.cluster["nodes"]}

    def dataset(self, count=4):
        return Dataset(self._nas, f"set{next(self._folders)}", count)

    def hit_rate(self, dataset):
        assert self.daemon.run("nfsplus", "drop", "localhost:/data").returncode == 0
        return dataset.hit_rate(self.nfs, self._meter)

    def share(self, dataset):
        """Reads it until all of it comes from the engine."""

        hits = self.cluster["hits"]
        wait_until(lambda: self.hit_rate(dataset) == 1, "the engine to serve all of a dataset")
        assert self.cluster["hits"] >= hits + len(dataset.files)

    def works(self):
        wait_for_engine(self.daemon)
        self.share(self.dataset())

    def wait_for(self, state, reason):
        """Until a node is in that state. Reads must work all the while."""

        def reached():
            self.dataset(1).read(self.nfs)
            nodes = self.cluster["nodes"]
            return any(n["state"] == state and re.search(reason, n["reason"]) for n in nodes)

        wait_until(reached, f"a node to be {state}: {reason}")

    def doctor(self, check):
        return doctor(self.daemon, check)

    def shows(self, state, reason, level="problem"):
        """That the only node is out of use, wherever an admin may look."""
        self.wait_for(state, reason)
        assert self.cluster["state"] == "down"
        wait_until(lambda: re.search(reason, self.warnings), "a warning")
        wait_until(lambda: Scrape().value("nfsplus_cluster_node_state", state=state), "the metric")
        wait_until(lambda: re.search(f"{level}: .*{reason}", self.doctor("engine")), "the doctor")
        self.daemon.wait_for_log(f"engine at .* is out of use: .*{reason}")
        table = self.daemon.run("nfsplus-status")
        assert table.returncode == 0 and "cluster  down: 0 of 1 node up" in table.stdout
        assert get("/readyz")[0] == 200


def doctor(daemon, check):
    findings = json.loads(daemon.run("nfsplus", "doctor", "--json").stdout)["findings"]
    lines = [f"{f['level']}: {f['text']}; {f['mend']}" for f in findings if f["check"] == check]
    return "\n".join(lines)


@pytest.fixture
def join(lab, link, meter):
    return lambda engine, **settings: Host(lab, link, meter, engine, **settings)


def test_a_sound_engine_shows_in_status_metrics_watch_and_doctor(lab, join):
    engine = Engine(lab, maxmemory="64mb", maxmemory_policy="volatile-lru")
    host = join(engine)
    host.works()
    cluster, server = host.cluster, str(engine.nodes[0])
    assert (cluster["mode"], cluster["memory_limit"]) == ("standalone", 64 * MIB)
    assert (host.slots(), host.warnings) == ({server: SLOTS}, "")
    assert [cluster[count] for count in ("unanswered", "errors", "redirects")] == [0, 0, 0]
    scrape = Scrape()
    assert scrape.value("nfsplus_cluster_state", state="up") == 1
    assert scrape.value("nfsplus_cluster_node_state", server=server, state="up") == 1
    assert scrape.value("nfsplus_cluster_hits_total") == cluster["hits"]
    assert "cluster  up: 1 of 1 node up" in host.daemon.run("nfsplus-status").stdout
    watch = [programs.path_of("nfsplus-status"), "-c", host.daemon.conf_file, "--watch"]
    with subprocess.Popen(["timeout", str(PATIENCE), *watch], stdout=subprocess.PIPE) as process:
        line = next((line for line in process.stdout if line.startswith(b"cluster")), b"")
        process.terminate()
    assert re.search(rb"ok, .* of 64M", line)
    for check in ("cluster-keys", "engine", "engine-memory"):
        assert re.fullmatch("ok: .*", host.doctor(check))


def test_the_manuals_user_has_all_the_rights_that_are_needed(lab, join):
    (rights,) = re.findall(r"user nfsplus on >PASSWORD (.*)", MANUAL.read_text())
    engine = Engine(lab, primaries=2, password="secret", user="nfsplus", acl=rights)
    host = join(engine)
    dataset = host.dataset(12)
    host.share(dataset)
    source, target = sorted(engine.nodes, key=lambda node: -len(node.run("KEYS", DATA)))
    with engine.moving(engine.used_slots(source), source, target):
        host.share(dataset)
        host.dataset()
        assert host.daemon.run("nfsplus", "warm", "--cluster", "localhost:/data").returncode == 0
    assert host.daemon.run("nfsplus", "refresh", "--cluster", "localhost:/data").returncode == 0
    assert [node.run("ACL", "LOG") for node in engine.nodes] == [[], []]
    assert all(b"user=nfsplus" in node.run("CLIENT", "LIST") for node in engine.nodes)


@pytest.mark.parametrize(
    "password, settings, reason",
    [
        ("right", {"password_file": None}, "wants a password"),
        ("right", {}, "refuses the password"),
        ("hunter2", {"user": "stranger"}, "refuses the password"),
        ("", {}, "may have none"),
    ],
)
def test_a_refused_login_is_explained_and_a_reload_mends_it(lab, join, password, settings, reason):
    engine = Engine(lab, password=password)
    typed = private_file(engine.home / "typed", "hunter2")
    host = join(engine, **{"password_file": typed} | settings)
    host.shows("refused", reason)
    assert "hunter2" not in host.daemon.log + str(host.daemon.status())
    assert host.reload().returncode == 0
    host.works()


def test_a_password_that_is_changed_under_the_daemon_shows_for_good(lab, join):
    engine = Engine(lab, password="old", user="nfsplus")
    (node,) = engine.nodes
    host = join(engine)
    host.works()
    node.run("ACL", "SETUSER", "nfsplus", "resetpass", ">new")
    for line in node.run("CLIENT", "LIST").decode().splitlines():
        if "user=nfsplus" in line and "cmd=info" not in line:
            node.run("CLIENT", "KILL", "ID", line.split()[0].removeprefix("id="))
    host.wait_for("refused", "refuses the password")
    wait_until(
        lambda: b"user=nfsplus" not in node.run("CLIENT", "LIST"), "the probe to log in anew"
    )
    engine.password_file.write_bytes(b"\xef\xbb\xbfnew\r\n")
    assert host.reload().returncode == 0
    host.works()


@pytest.mark.threaded
def test_a_reload_moves_all_connections_to_a_new_user(lab, join):
    engine = Engine(lab, password="secret", user="first")
    (node,) = engine.nodes
    host = join(engine)
    host.works()
    node.run("ACL", "SETUSER", "second", "on", ">secret", "~*", "+@all")
    assert host.reload(user="second").returncode == 0
    node.run("ACL", "SETUSER", "first", "-@all")
    host.works()


@pytest.mark.parametrize(
    "fault, said",
    [
        (("ACL", "SETUSER", "default", "-set"), "NOPERM"),
        (("CONFIG", "SET", "min-replicas-to-write", 1), "NOREPLICAS"),
    ],
)
def test_an_engine_that_refuses_commands_is_quoted(lab, join, fault, said):
    engine = Engine(lab)
    host = join(engine)
    wait_for_engine(host.daemon)
    engine.nodes[0].run(*fault)
    host.dataset().read(host.nfs)
    wait_until(lambda: f"refuses commands: {said}" in host.warnings, "a warning")
    assert Scrape().value("nfsplus_cluster_errors_total") > 0
    assert said in host.doctor("daemon")


@pytest.mark.threaded
def test_a_cluster_works_under_tls_with_a_password(lab, join):
    engine = Engine(lab, primaries=2, tls="DNS:engine.test", password="secret")
    host = join(engine, servers=engine.nodes[0], tls_name="engine.test")
    wait_for_engine(host.daemon)
    host.share(Dataset(lab.nas, "large", 6, MIB))
    assert host.cluster["tls"] and len(host.slots()) == 2


@pytest.mark.parametrize(
    "mistake, reason",
    [
        ("another address", "IP address mismatch; check tls_name"),
        ("another name", "hostname mismatch; check tls_name"),
        ("another CA", "certificate is refused: .*; check tls_ca"),
        ("no certificate", "refuses this host's TLS .*; check tls_cert"),
    ],
)
def test_tls_that_does_not_check_out_is_not_used(lab, join, mistake, reason):
    engine = Engine(lab, tls=HERE)
    settings = {
        "another address": {"tls_name": "127.0.0.2"},
        "another name": {"tls_name": "engine.test"},
        "another CA": {"tls_ca": Authority(engine.home, "other").cert},
        "no certificate": {"tls_cert": None, "tls_key": None},
    }[mistake]
    host = join(engine, **settings)
    host.shows("untrusted", reason)
    assert engine.keys() == []
    assert host.reload().returncode == 0
    host.works()


def test_tls_on_one_side_only_is_pointed_at(lab, join):
    host = join(Engine(lab, tls=HERE), tls="no")
    host.wait_for("down", 'check "tls"')
    host.daemon.stop()
    host = join(Engine(lab), tls="yes", timeout="100ms")
    wait_until(lambda: '"tls" in [cluster]' in host.warnings, "a warning")


@pytest.mark.parametrize("tls", ["", HERE])
def test_an_absent_engine_is_used_once_it_comes_and_again_after_a_restart(lab, join, tls):
    engine = Engine(lab, tls=tls)
    engine.kill()
    host = join(engine)
    host.shows("down", "cannot connect: Connection refused")
    assert host.cluster["commands"] == 0
    engine.start()
    host.works()
    assert host.warnings == ""
    engine.nodes[0].restart()
    host.works()


def test_a_silent_engine_is_given_up_on_and_then_not_waited_for(lab, join):
    engine = Engine(lab)
    host = join(engine, timeout="250ms")
    host.works()
    with engine.nodes[0].stopped():
        host.shows("slow", "no reply within 0.25 s", "warning")
        before = host.cluster
        host.dataset().read(host.nfs)
        assert host.cluster["commands"] == before["commands"]
        assert host.cluster["skipped"] > before["skipped"]
    host.works()


def test_an_engine_that_passes_probes_but_stalls_on_writes_holds_no_read_up(lab, join):
    engine = Engine(lab)
    host = join(engine, timeout="100ms")
    engine.nodes[0].run("CLIENT", "PAUSE", 600_000, "WRITE")
    host.wait_for("slow", "no reply")
    wait_until(lambda: host.dataset(1).read(host.nfs) or host.cluster["unanswered"], "a miss")


def test_an_engine_whose_packets_are_lost_is_down(lab, join):
    engine = Engine(lab)
    host = join(engine, timeout="100ms")
    wait_for_engine(host.daemon)
    chain = "chain in { type filter hook input priority 0; tcp dport %d drop; }"
    namespaces.run("nft", "table inet engine { %s; }" % (chain % engine.nodes[0].port))
    host.shows("down", "cannot connect within 0.1 s")


def test_a_full_engine_shows_and_still_serves_what_it_has(lab, join):
    engine = Engine(lab, maxmemory="16mb", maxmemory_policy="noeviction")
    host = join(engine)
    old = host.dataset()
    host.share(old)
    engine.run("SETRANGE", "ballast", 16 * MIB, "x")
    host.dataset().read(host.nfs)
    wait_until(lambda: "is full at" in host.warnings, "a warning")
    assert Scrape().value("nfsplus_cluster_node_full") == 1
    assert re.search("warning: .* full", host.doctor("engine-memory"))
    host.share(old)


@pytest.mark.parametrize("password", ["", "secret"])
def test_an_engine_with_too_many_clients_says_so(lab, join, password):
    engine = Engine(lab, password=password, maxclients=2)
    address = engine.nodes[0].host, engine.nodes[0].port
    with contextlib.ExitStack() as crowd:
        for _ in range(6):
            crowd.enter_context(socket.create_connection(address))
        join(engine).shows("unfit", "too many clients; raise its maxclients")


@pytest.mark.parametrize(
    "reply, state, reason",
    [
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", "down", "no reply of Valkey or Redis"),
        (b"$999999999\r\n", "down", "too large"),
        (b":x\r\n", "down", "make no sense"),
        (b"+OK\r\n", "unfit", "INFO is not that of Valkey or Redis"),
        (b"-ERR \x1b[2J\xff\r\n", "unfit", r'it says "ERR \\x1b\[2J\\xff"'),
    ],
)
def test_a_server_that_is_no_engine_is_not_used(lab, join, reply, state, reason):
    class Stranger(socketserver.BaseRequestHandler):
        def handle(self):
            with contextlib.suppress(ConnectionError):
                while self.request.recv(4096):
                    self.request.sendall(reply)

    engine = Engine(lab)
    server = lab.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 6379), Stranger))
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    lab.callback(server.shutdown)
    join(engine, servers="127.0.0.1").wait_for(state, reason)


def test_a_name_is_used_once_it_resolves_at_whichever_address_works(lab, join):
    engine = Engine(lab, tls="DNS:engine.test")
    host = join(engine, servers=f"engine.test:{engine.nodes[0].port}")
    host.wait_for("down", "cannot resolve engine.test")
    namespaces.set_hosts({"engine.test": ["127.0.0.3", "::1"]})
    host.works()


def test_a_promoted_replica_takes_over_from_a_standalone_primary(lab, join):
    engine = Engine(lab, replicas=True)
    primary, replica = engine.nodes
    host = join(engine, servers=f"{replica}, {primary}")
    host.works()
    assert host.slots() == {str(primary): SLOTS}
    engine.fail_over(replica)
    host.works()
    assert host.slots() == {str(replica): SLOTS}


@pytest.mark.parametrize("announces", ["ip", "unknown-endpoint"])
def test_slots_that_move_are_followed(lab, join, announces):
    engine = Engine(lab, primaries=2, cluster_preferred_endpoint_type=announces)
    source, target = engine.nodes
    host = join(engine, servers=source)
    dataset = host.dataset(32)
    host.share(dataset)
    assert (host.cluster["mode"], host.cluster["redirects"]) == ("cluster", 0)
    moved, slots = len(source.run("KEYS", DATA)), engine.used_slots(source)
    with engine.moving(slots, source, target):
        host.share(dataset)
        assert host.cluster["redirects"] >= moved > 0
        assert host.slots()[str(source)] == SLOTS // 2
    host.share(dataset)
    wait_until(lambda: host.slots()[str(source)] == SLOTS // 2 - len(slots), "the new map")
    assert (host.cluster["errors"], host.cluster["unanswered"]) == (0, 0)


@pytest.mark.threaded
def test_a_cluster_of_three_goes_on_without_a_node_and_then_with_its_replica(lab, join):
    engine = Engine(lab, primaries=3, replicas=True, cluster_replica_no_failover="yes")
    doomed, heir = engine.nodes[0], engine.replicas[engine.nodes[0]]
    host = join(engine, servers=doomed)
    dataset = host.dataset(48)
    host.share(dataset)
    lost = len(doomed.run("KEYS", DATA))
    wait_until(lambda: len(heir.run("KEYS", DATA)) == lost, "the replica to have it all")
    doomed.kill()
    host.wait_for("down", "")
    assert host.cluster["state"] == "degraded" and f"{doomed} is down" in host.warnings
    assert host.hit_rate(dataset) == pytest.approx(1 - lost / 48)

    engine.fail_over(heir)
    wait_for_engine(host.daemon)
    assert str(heir) in host.slots() and str(doomed) not in host.slots()
    assert host.hit_rate(dataset) == 1


def test_slots_with_no_node_show(lab, join):
    engine = Engine(lab, primaries=1)
    engine.nodes[0].run("CLUSTER", "DELSLOTSRANGE", 0, 99)
    host = join(engine)
    wait_for_engine(host.daemon, "degraded")
    assert "100 slots of the cluster's engine have no node" in host.warnings
    assert "problem: some of its slots have no node" in host.doctor("engine")


def test_a_reload_takes_a_new_key_and_holds_back_new_servers(lab, join):
    engine = Engine(lab)
    host = join(engine)
    dataset = host.dataset()
    host.share(dataset)
    engine.key_file.write_text("not hex")
    refused = host.reload()
    assert refused.returncode != 0 and "64 hex digits" in refused.stdout + refused.stderr
    host.share(dataset)

    engine.key_file.write_text("AB" * 32 + "\r\n")
    assert "servers" in host.reload(servers="127.0.0.1:1").stdout
    host.share(dataset)
    assert len(engine.keys(DATA)) == 2 * len(dataset.files)


def test_joining_and_leaving_the_cluster_wait_for_a_restart(lab, link, join):
    engine = Engine(lab)
    host = join(engine)
    assert "tls" in host.reload(tls="yes").stdout
    host.daemon.configure(export("/data", link))
    assert "[cluster]" in host.daemon.run("nfsplus", "reload", "--json").stdout
    host.works()

    host.daemon.restart()
    assert "[cluster]" in host.reload().stdout
    assert "cluster" not in host.daemon.status()
    host.dataset().read(host.daemon.mount())


@pytest.mark.parametrize(
    "key, text, mode, said",
    [
        ("key_file", None, 0, "cannot read"),
        ("key_file", "ab" * 32, 0o640, "is open to others than root"),
        ("key_file", "ab" * 31, 0o600, "must hold 64 hex digits"),
        ("key_file", "ab" * 33, 0o600, "must hold 64 hex digits"),
        ("password_file", "\n", 0o600, "is empty"),
        ("password_file", "user\npassword\n", 0o600, "has several lines"),
        ("password_file", "x" * 513, 0o600, "more than 512 bytes"),
        ("tls_ca", "no certificate", 0o600, "tls_ca"),
    ],
)
def test_a_bad_file_stops_the_start_and_is_named(lab, link, key, text, mode, said):
    home = lab.disk()
    if text is not None:
        private_file(home / "bad", text).chmod(mode)
    settings = {"key_file": private_file(home / "key", "ab" * 32), key: home / "bad"}
    cluster = section("cluster", servers="127.0.0.1", **settings)
    daemon = lab.daemon(export("/data", link, cluster_name="fleet"), cluster)
    done = daemon.run("nfsplusd")
    assert done.returncode != 0 and said in done.stderr and str(home / "bad") in done.stderr
    assert re.search(f"problem: .*{said}", doctor(daemon, "cluster-keys"))
