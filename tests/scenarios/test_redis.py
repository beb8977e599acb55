"""The daemon logs in to Redis, follows its topology, works without it, and reports its state."""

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
from harness.redis import DATA_KEYS, SLOTS, Redis, private_file, wait_for_redis
from harness.wait import WAIT_TIMEOUT, wait_until

MANUAL = Path(__file__).parents[2] / "doc/redis.md"
LOCAL_CERT_NAMES = "IP:127.0.0.1"
LONG_TIMEOUT = "10s"  # long enough for a heavily loaded machine


class Host:
    """A daemon that shares /data through Redis. `settings` are those of [cluster]."""

    def __init__(self, lab, link, meter, redis, **settings):
        self._nas, self._link, self._meter, self._redis = lab.nas, link, meter, redis
        self._directories = itertools.count()
        self.daemon = lab.proxy(self._conf(settings), metrics=ADDRESS, threads=2)
        self.nfs = self.daemon.mount()

    def _conf(self, settings):
        shared = export("/data", self._link, cluster_name="fleet")
        return self._redis.conf(**{"timeout": LONG_TIMEOUT} | settings) + shared

    def reload(self, **settings):
        self.daemon.configure(self._conf(settings))
        return self.daemon.run("nfsplus", "reload", "--json")

    @property
    def cluster(self):
        return self.daemon.status()["cluster"]

    @property
    def warnings(self):
        return "\n".join(w for w in self.daemon.status()["warnings"] if "Redis" in w)

    def slots(self):
        return {node["server"]: node["slots"] for node in self.cluster["nodes"]}

    def dataset(self, count=4):
        return Dataset(self._nas, f"set{next(self._directories)}", count)

    def hit_rate(self, dataset):
        assert self.daemon.run("nfsplus", "drop", "localhost:/data").returncode == 0
        return dataset.hit_rate(self.nfs, self._meter)

    def wait_until_shared(self, dataset):
        """Reads the dataset until all of it comes from Redis."""

        hits = self.cluster["hits"]
        wait_until(lambda: self.hit_rate(dataset) == 1, "Redis to serve all of a dataset")
        assert self.cluster["hits"] >= hits + len(dataset.files)

    def assert_works(self):
        wait_for_redis(self.daemon)
        self.wait_until_shared(self.dataset())

    def wait_for(self, state, reason):
        """Waits until a Redis node is in `state`. Reads must work meanwhile."""

        def reached():
            self.dataset(1).read(self.nfs)
            nodes = self.cluster["nodes"]
            return any(n["state"] == state and re.search(reason, n["reason"]) for n in nodes)

        wait_until(reached, f"a node to be {state}: {reason}")

    def doctor(self, check):
        return doctor(self.daemon, check)

    def assert_reported(self, state, reason, level="problem"):
        """Asserts that status, metrics, doctor and the log all report the only node as unusable."""
        self.wait_for(state, reason)
        assert self.cluster["state"] == "down"
        wait_until(lambda: re.search(reason, self.warnings), "a warning")
        wait_until(lambda: Scrape().value("nfsplus_cluster_node_state", state=state), "the metric")
        wait_until(lambda: re.search(f"{level}: .*{reason}", self.doctor("engine")), "the doctor")
        self.daemon.wait_for_log(f"Redis at .* is out of use: .*{reason}")
        table = self.daemon.run("nfsplus-status")
        assert table.returncode == 0 and "cluster  down: 0 of 1 node up" in table.stdout
        assert get("/readyz")[0] == 200


def doctor(daemon, check):
    findings = json.loads(daemon.run("nfsplus", "doctor", "--json").stdout)["findings"]
    lines = [f"{f['level']}: {f['text']}; {f['mend']}" for f in findings if f["check"] == check]
    return "\n".join(lines)


@pytest.fixture
def start_host(lab, link, meter):
    return lambda redis, **settings: Host(lab, link, meter, redis, **settings)


def test_a_healthy_redis_shows_in_status_metrics_watch_and_doctor(lab, start_host):
    redis = Redis(lab, maxmemory="64mb", maxmemory_policy="volatile-lru")
    host = start_host(redis)
    host.assert_works()
    cluster, server = host.cluster, str(redis.nodes[0])
    assert (cluster["mode"], cluster["memory_limit"]) == ("standalone", 64 * MIB)
    assert (host.slots(), host.warnings) == ({server: SLOTS}, "")
    assert [cluster[count] for count in ("unanswered", "errors", "redirects")] == [0, 0, 0]
    scrape = Scrape()
    assert scrape.value("nfsplus_cluster_state", state="up") == 1
    assert scrape.value("nfsplus_cluster_node_state", server=server, state="up") == 1
    assert scrape.value("nfsplus_cluster_hits_total") == cluster["hits"]
    assert "cluster  up: 1 of 1 node up" in host.daemon.run("nfsplus-status").stdout
    watch = [programs.path_of("nfsplus-status"), "-c", host.daemon.conf_file, "--watch"]
    with subprocess.Popen(
        ["timeout", str(WAIT_TIMEOUT), *watch], stdout=subprocess.PIPE
    ) as process:
        line = next((line for line in process.stdout if line.startswith(b"cluster")), b"")
        process.terminate()
    assert re.search(rb"ok, .* of 64M", line)
    for check in ("cluster-keys", "engine", "engine-memory"):
        assert re.fullmatch("ok: .*", host.doctor(check))


def test_the_manuals_user_has_all_the_rights_that_are_needed(lab, start_host):
    (rights,) = re.findall(r"user nfsplus on >PASSWORD (.*)", MANUAL.read_text())
    redis = Redis(lab, primaries=2, password="secret", user="nfsplus", acl=rights)
    host = start_host(redis)
    dataset = host.dataset(12)
    host.wait_until_shared(dataset)
    source, target = sorted(redis.nodes, key=lambda node: -len(node.run("KEYS", DATA_KEYS)))
    with redis.moving(redis.used_slots(source), source, target):
        host.wait_until_shared(dataset)
        host.dataset()
        assert host.daemon.run("nfsplus", "warm", "--cluster", "localhost:/data").returncode == 0
    assert host.daemon.run("nfsplus", "refresh", "--cluster", "localhost:/data").returncode == 0
    assert [node.run("ACL", "LOG") for node in redis.nodes] == [[], []]
    assert all(b"user=nfsplus" in node.run("CLIENT", "LIST") for node in redis.nodes)


@pytest.mark.parametrize(
    "password, settings, reason",
    [
        ("right", {"password_file": None}, "wants a password"),
        ("right", {}, "refuses the password"),
        ("hunter2", {"user": "stranger"}, "refuses the password"),
        ("", {}, "may have none"),
    ],
)
def test_a_refused_login_is_explained_and_a_reload_fixes_it(
    lab, start_host, password, settings, reason
):
    redis = Redis(lab, password=password)
    typed = private_file(redis.home / "typed", "hunter2")
    host = start_host(redis, **{"password_file": typed} | settings)
    host.assert_reported("refused", reason)
    assert "hunter2" not in host.daemon.log + str(host.daemon.status())
    assert host.reload().returncode == 0
    host.assert_works()


def test_a_password_that_is_changed_under_the_daemon_shows_for_good(lab, start_host):
    redis = Redis(lab, password="old", user="nfsplus")
    (node,) = redis.nodes
    host = start_host(redis)
    host.assert_works()
    node.run("ACL", "SETUSER", "nfsplus", "resetpass", ">new")
    for line in node.run("CLIENT", "LIST").decode().splitlines():
        if "user=nfsplus" in line and "cmd=info" not in line:
            node.run("CLIENT", "KILL", "ID", line.split()[0].removeprefix("id="))
    host.wait_for("refused", "refuses the password")
    wait_until(
        lambda: b"user=nfsplus" not in node.run("CLIENT", "LIST"), "the probe to log in anew"
    )
    redis.password_file.write_bytes(b"\xef\xbb\xbfnew\r\n")
    assert host.reload().returncode == 0
    host.assert_works()


@pytest.mark.threaded
def test_a_reload_moves_all_connections_to_a_new_user(lab, start_host):
    redis = Redis(lab, password="secret", user="first")
    (node,) = redis.nodes
    host = start_host(redis)
    host.assert_works()
    node.run("ACL", "SETUSER", "second", "on", ">secret", "~*", "+@all")
    assert host.reload(user="second").returncode == 0
    node.run("ACL", "SETUSER", "first", "-@all")
    host.assert_works()


@pytest.mark.parametrize(
    "fault, message",
    [
        (("ACL", "SETUSER", "default", "-set"), "NOPERM"),
        (("CONFIG", "SET", "min-replicas-to-write", 1), "NOREPLICAS"),
    ],
)
def test_the_error_is_quoted_when_redis_refuses_commands(lab, start_host, fault, message):
    redis = Redis(lab)
    host = start_host(redis)
    wait_for_redis(host.daemon)
    redis.nodes[0].run(*fault)
    host.dataset().read(host.nfs)
    wait_until(lambda: f"refuses commands: {message}" in host.warnings, "a warning")
    assert Scrape().value("nfsplus_cluster_errors_total") > 0
    assert message in host.doctor("daemon")


@pytest.mark.threaded
def test_a_cluster_works_under_tls_with_a_password(lab, start_host):
    redis = Redis(lab, primaries=2, tls="DNS:redis.test", password="secret")
    host = start_host(redis, servers=redis.nodes[0], tls_name="redis.test")
    wait_for_redis(host.daemon)
    host.wait_until_shared(Dataset(lab.nas, "large", 6, MIB))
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
def test_tls_that_does_not_check_out_is_not_used(lab, start_host, mistake, reason):
    redis = Redis(lab, tls=LOCAL_CERT_NAMES)
    settings = {
        "another address": {"tls_name": "127.0.0.2"},
        "another name": {"tls_name": "redis.test"},
        "another CA": {"tls_ca": Authority(redis.home, "other").cert},
        "no certificate": {"tls_cert": None, "tls_key": None},
    }[mistake]
    host = start_host(redis, **settings)
    host.assert_reported("untrusted", reason)
    assert redis.keys() == []
    assert host.reload().returncode == 0
    host.assert_works()


def test_tls_on_one_side_only_is_pointed_at(lab, start_host):
    host = start_host(Redis(lab, tls=LOCAL_CERT_NAMES), tls="no")
    host.wait_for("down", 'check "tls"')
    host.daemon.stop()
    host = start_host(Redis(lab), tls="yes", timeout="100ms")
    wait_until(lambda: '"tls" in [cluster]' in host.warnings, "a warning")


@pytest.mark.parametrize("tls", ["", LOCAL_CERT_NAMES])
def test_an_absent_redis_is_used_once_it_comes_and_again_after_a_restart(lab, start_host, tls):
    redis = Redis(lab, tls=tls)
    redis.kill()
    host = start_host(redis)
    host.assert_reported("down", "cannot connect: Connection refused")
    assert host.cluster["commands"] == 0
    redis.start()
    host.assert_works()
    wait_until(lambda: host.warnings == "", "the next poll for invalidations")
    redis.nodes[0].restart()
    host.assert_works()


def test_a_silent_redis_is_given_up_on_and_then_not_waited_for(lab, start_host):
    redis = Redis(lab)
    host = start_host(redis, timeout="250ms")
    host.assert_works()
    with redis.nodes[0].stopped():
        host.assert_reported("slow", "no reply within 0.25 s", "warning")
        before = host.cluster
        host.dataset().read(host.nfs)
        assert host.cluster["commands"] == before["commands"]
        assert host.cluster["skipped"] > before["skipped"]
    host.assert_works()


def test_no_read_waits_when_redis_passes_probes_but_stalls_on_writes(lab, start_host):
    redis = Redis(lab)
    host = start_host(redis, timeout="100ms")
    redis.nodes[0].run("CLIENT", "PAUSE", 600_000, "WRITE")
    host.wait_for("slow", "no reply")
    wait_until(lambda: host.dataset(1).read(host.nfs) or host.cluster["unanswered"], "a miss")


def test_redis_is_down_when_its_packets_are_lost(lab, start_host):
    redis = Redis(lab)
    host = start_host(redis, timeout="100ms")
    wait_for_redis(host.daemon)
    chain = "chain in { type filter hook input priority 0; tcp dport %d drop; }"
    namespaces.run("nft", "table inet redis { %s; }" % (chain % redis.nodes[0].port))
    host.assert_reported("down", "cannot connect within 0.1 s")


def test_a_full_redis_shows_and_still_serves_what_it_has(lab, start_host):
    redis = Redis(lab, maxmemory="16mb", maxmemory_policy="noeviction")
    host = start_host(redis)
    old = host.dataset()
    host.wait_until_shared(old)
    redis.run("SETRANGE", "ballast", 16 * MIB, "x")
    host.dataset().read(host.nfs)
    wait_until(lambda: "is full at" in host.warnings, "a warning")
    assert Scrape().value("nfsplus_cluster_node_full") == 1
    assert re.search("warning: .* full", host.doctor("engine-memory"))
    host.wait_until_shared(old)


@pytest.mark.parametrize("password", ["", "secret"])
def test_status_says_when_redis_has_too_many_clients(lab, start_host, password):
    redis = Redis(lab, password=password, maxclients=2)
    address = redis.nodes[0].host, redis.nodes[0].port
    with contextlib.ExitStack() as connections:
        for _ in range(6):
            connections.enter_context(socket.create_connection(address))
        start_host(redis).assert_reported("unfit", "too many clients; raise its maxclients")


@pytest.mark.parametrize(
    "reply, state, reason",
    [
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", "down", "not RESP2"),
        (b"$999999999\r\n", "down", "too large"),
        (b":x\r\n", "down", "malformed reply"),
        (b"+OK\r\n", "unfit", "INFO is not that of Valkey or Redis"),
        (b"-ERR \x1b[2J\xff\r\n", "unfit", r'it says "ERR \\x1b\[2J\\xff"'),
    ],
)
def test_a_server_that_is_not_redis_is_not_used(lab, start_host, reply, state, reason):
    class NotRedis(socketserver.BaseRequestHandler):
        def handle(self):
            with contextlib.suppress(ConnectionError):
                while self.request.recv(4096):
                    self.request.sendall(reply)

    redis = Redis(lab)
    server = lab.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 6379), NotRedis))
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    lab.callback(server.shutdown)
    start_host(redis, servers="127.0.0.1").wait_for(state, reason)


@pytest.mark.threaded
def test_a_name_is_used_once_it_resolves_at_whichever_address_works(lab, start_host):
    redis = Redis(lab, tls="DNS:redis.test")
    host = start_host(redis, servers=f"redis.test:{redis.nodes[0].port}")
    host.wait_for("down", "cannot resolve redis.test")
    namespaces.set_hosts({"redis.test": ["127.0.0.3", "::1"]})
    host.assert_works()


def test_a_promoted_replica_takes_over_from_a_standalone_primary(lab, start_host):
    redis = Redis(lab, replicas=True)
    primary, replica = redis.nodes
    host = start_host(redis, servers=f"{replica}, {primary}")
    host.assert_works()
    assert host.slots() == {str(primary): SLOTS}
    redis.fail_over(replica)
    host.assert_works()
    assert host.slots() == {str(replica): SLOTS}


@pytest.mark.parametrize("announces", ["ip", "unknown-endpoint"])
def test_slots_that_move_are_followed(lab, start_host, announces):
    redis = Redis(lab, primaries=2, cluster_preferred_endpoint_type=announces)
    source, target = redis.nodes
    host = start_host(redis, servers=source)
    dataset = host.dataset(32)
    host.wait_until_shared(dataset)
    assert (host.cluster["mode"], host.cluster["redirects"]) == ("cluster", 0)
    moved, slots = len(source.run("KEYS", DATA_KEYS)), redis.used_slots(source)
    with redis.moving(slots, source, target):
        host.wait_until_shared(dataset)
        assert host.cluster["redirects"] >= moved > 0
        assert host.slots()[str(source)] == SLOTS // 2
    host.wait_until_shared(dataset)
    wait_until(lambda: host.slots()[str(source)] == SLOTS // 2 - len(slots), "the new map")
    assert (host.cluster["errors"], host.cluster["unanswered"]) == (0, 0)


@pytest.mark.threaded
def test_a_cluster_of_three_goes_on_without_a_node_and_then_with_its_replica(lab, start_host):
    redis = Redis(lab, primaries=3, replicas=True, cluster_replica_no_failover="yes")
    victim, replica = redis.nodes[0], redis.replicas[redis.nodes[0]]
    host = start_host(redis, servers=victim)
    dataset = host.dataset(48)
    host.wait_until_shared(dataset)
    lost = len(victim.run("KEYS", DATA_KEYS))
    wait_until(lambda: len(replica.run("KEYS", DATA_KEYS)) == lost, "the replica to have it all")
    victim.kill()
    host.wait_for("down", "")
    assert host.cluster["state"] == "degraded" and f"{victim} is down" in host.warnings
    assert host.hit_rate(dataset) == pytest.approx(1 - lost / 48)

    redis.fail_over(replica)
    wait_for_redis(host.daemon)
    assert str(replica) in host.slots() and str(victim) not in host.slots()
    assert host.hit_rate(dataset) == 1


def test_slots_with_no_node_show(lab, start_host):
    redis = Redis(lab, primaries=1)
    redis.nodes[0].run("CLUSTER", "DELSLOTSRANGE", 0, 99)
    host = start_host(redis)
    wait_for_redis(host.daemon, "degraded")
    assert "100 slots of the Redis Cluster have no node" in host.warnings
    assert "problem: some of its slots have no node" in host.doctor("engine")


def test_a_reload_takes_a_new_key_and_holds_back_new_servers(lab, start_host):
    redis = Redis(lab)
    host = start_host(redis)
    dataset = host.dataset()
    host.wait_until_shared(dataset)
    redis.key_file.write_text("not hex")
    refused = host.reload()
    assert refused.returncode != 0 and "64 hex digits" in refused.stdout + refused.stderr
    host.wait_until_shared(dataset)

    redis.key_file.write_text("AB" * 32 + "\r\n")
    assert "servers" in host.reload(servers="127.0.0.1:1").stdout
    host.wait_until_shared(dataset)
    assert len(redis.keys(DATA_KEYS)) == 2 * len(dataset.files)


def test_joining_and_leaving_the_cluster_wait_for_a_restart(lab, link, start_host):
    redis = Redis(lab)
    host = start_host(redis)
    assert "tls" in host.reload(tls="yes").stdout
    host.daemon.configure(export("/data", link))
    assert "[cluster]" in host.daemon.run("nfsplus", "reload", "--json").stdout
    host.assert_works()

    host.daemon.restart()
    assert "[cluster]" in host.reload().stdout
    assert "cluster" not in host.daemon.status()
    host.dataset().read(host.daemon.mount())


@pytest.mark.parametrize(
    "key, text, mode, message",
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
def test_a_bad_file_stops_the_start_and_is_named(lab, link, key, text, mode, message):
    home = lab.disk()
    if text is not None:
        private_file(home / "bad", text).chmod(mode)
    settings = {"key_file": private_file(home / "key", "ab" * 32), key: home / "bad"}
    cluster = section("cluster", servers="127.0.0.1", **settings)
    daemon = lab.daemon(export("/data", link, cluster_name="fleet"), cluster)
    done = daemon.run("nfsplusd")
    assert done.returncode != 0 and message in done.stderr and str(home / "bad") in done.stderr
    assert re.search(f"problem: .*{message}", doctor(daemon, "cluster-keys"))
