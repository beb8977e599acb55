"""nfsplus doctor, on real interfaces, routes and file systems. Its checks have a unit test."""

import contextlib
import json
import os
import socket
from pathlib import Path

import pytest

from harness import namespaces
from harness.conf import export, section
from harness.namespaces import NetworkNamespace, run

SERVER, FIRST, SECOND = "198.18.0.9", "198.18.0.1", "198.18.0.2"
LEVELS = ["ok", "skipped", "note", "warning", "problem"]


def sh(commands):
    run("sh", "-ec", commands)


def sysctl(name, value):
    Path("/proc/sys/net/ipv4", name).write_text(str(value))


class Report:
    def __init__(self, done):
        self.findings = json.loads(done.stdout)["findings"]
        worst = max(LEVELS.index(finding["level"]) for finding in self.findings)
        assert done.returncode == max(worst - LEVELS.index("note"), 0)

    def of(self, check, subject=""):
        return [f for f in self.findings if f["check"] == check and subject in f["subject"]]

    def levels(self, check, subject=""):
        return [finding["level"] for finding in self.of(check, subject)]

    def text(self, check, subject=""):
        return "\n".join(f"{f['level']}: {f['text']}" for f in self.of(check, subject))


def doctor(daemon):
    return Report(daemon.run("nfsplus", "doctor", "--json"))


@pytest.fixture
def switch(lab):
    """Our interfaces a and b lead to one bridge in another namespace, where the server listens."""
    far = lab.enter_context(contextlib.closing(NetworkNamespace()))
    with open("/proc/thread-self/ns/net") as home, far.entered():
        sh("ip link add name sw type bridge")
        for name in "ab":
            here = f"/proc/{os.getpid()}/fd/{home.fileno()}"
            sh(f"ip link add to-{name} mtu 9000 type veth peer name {name} mtu 9000 netns {here}")
            sh(f"ip link set to-{name} master sw up")
        sh(f"ip link set sw mtu 9000 up; ip address add {SERVER}/24 dev sw")
        sh("ip address add fd00::9/64 dev sw nodad")
        address, family = ("::", 2049), socket.AF_INET6
        lab.enter_context(socket.create_server(address, family=family, dualstack_ipv6=True))
    for name in ("all", "a", "b"):
        for setting in ("rp_filter", "arp_ignore", "arp_filter"):
            sysctl(f"conf/{name}/{setting}", 0)
    sh(f"ip link set dev a up; ip link set dev b up; ip address add {FIRST}/24 dev a")
    return far


def test_mtu(lab, switch):
    sh("ip address add fd00::1/64 dev a nodad")
    daemon = lab.daemon(export("/data", SERVER, "fd00::9"))
    assert doctor(daemon).text("mtu").count("ok: packets of 9000 bytes") == 2

    with switch.entered():
        sh("ip link set sw mtu 1500")
    assert doctor(daemon).text("mtu").count("but the path takes only 1500") == 2

    with switch.entered():
        sh("ip link set sw mtu 9000; ip link set to-a mtu 1500")
    sh("ip link set dev a gso_max_segs 1")
    report = doctor(daemon)
    assert report.levels("link") == ["ok", "ok"]
    assert report.text("mtu").count("problem: small packets pass, but one of 9000 bytes") == 2


def test_following_the_advice_fixes_two_interfaces_on_one_subnet(lab, switch):
    sh(f"ip address add {SECOND}/24 dev b")
    daemon = lab.daemon(export("/data", SERVER))
    assert "note: b is on the same subnet as a" in doctor(daemon).text("return-path")

    daemon.configure(export("/data", SERVER, local=f"{FIRST}, {SECOND}"))
    report = doctor(daemon)
    assert "warning: b is on the same subnet as a and answers ARP" in report.text("return-path")
    assert "warning: calls leave by a" in report.text("return-path", SECOND)

    sysctl("conf/all/arp_ignore", 1)
    sysctl("conf/all/arp_announce", 2)
    sysctl("conf/b/rp_filter", 1)
    with switch.entered():
        sh("ip neighbour flush all")
    report = doctor(daemon)
    assert (report.levels("link", FIRST), report.levels("link", SECOND)) == (["ok"], ["problem"])
    (finding,) = report.of("return-path", SECOND)
    assert finding["level"] == "problem" and "rp_filter" in finding["text"]

    sh(finding["mend"].removeprefix("route by source:"))
    sh("ip link set dev b mtu 1500")
    report = doctor(daemon)
    assert report.levels("link") == report.levels("return-path") == ["ok", "ok"]
    assert report.text("mtu", SECOND) == "warning: b has an MTU of 1500, but a has 9000"


def test_links_without_a_daemon(lab, link):
    daemon = lab.daemon(
        export("/data", link, "127.0.0.99", "nowhere.invalid", SERVER),
        export("/more", SERVER, local=FIRST),
    )
    report = doctor(daemon)
    assert report.levels("daemon") == ["problem"]
    assert report.levels("link", link.address) == ["ok"]
    assert "refused" in report.text("link", "127.0.0.99")
    assert "problem: it has no address" in report.text("link", "nowhere.invalid")
    assert "add a route" in report.of("link", f"/data at {SERVER}")[0]["mend"]
    assert "take it out of local" in report.of("link", "/more")[0]["mend"]


def test_a_conf_file_that_was_not_reloaded(lab, link):
    daemon = lab.proxy(export("/data", link), locks="local")
    assert doctor(daemon).levels("conf") == ["ok"]
    daemon.configure(export("/data", link, read_only="yes"))
    assert doctor(daemon).text("conf") == "warning: it differs from what the daemon has read"
    assert daemon.run("nfsplus", "reload").returncode == 0
    assert doctor(daemon).levels("conf") == ["ok"]


def test_a_running_daemon_as_an_ordinary_user(lab):
    a, b = lab.links(2)
    disk = lab.disk("64m")
    daemon = lab.daemon(export("/data", a, b), section("cache", dirs=f"{disk}/1, {disk}/2"))
    daemon.start(wrapper=["setpriv", "--bounding-set=-ipc_lock"])
    daemon.wait_all_up()
    b.refuse()
    daemon.wait_for(b, "down", reason="refused")
    sysctl("ip_unprivileged_port_start", 80)

    report = Report(daemon.run_as_nobody("nfsplus", "doctor", "--json"))
    assert report.levels("daemon") == report.levels("link", a.address) == ["ok"]
    assert report.text("link", b.address).startswith("problem: it is down")
    assert "without CAP_IPC_LOCK" in report.text("capabilities")
    assert "problem: any user may bind ports from 80" in report.text("low-ports")
    assert report.levels("disk") == ["skipped", "skipped"]

    second = doctor(daemon).text("disk", f"{disk}/2")
    assert "it is in memory" in second and f"the same device as {disk}/1" in second


@pytest.mark.usefixtures("faulty_disk")  # for its check of /dev/fuse
def test_a_dead_disk_does_not_hang_it(lab, link):
    disk = lab.disk()
    with open("/dev/fuse", "r+b", buffering=0) as unanswered:
        options = f"fd={unanswered.fileno()},rootmode=40000,user_id=0,group_id=0"
        namespaces.mount("fuse", disk, options)
        try:
            report = doctor(lab.daemon(export("/data", link), section("cache", dirs=disk)))
        finally:
            namespaces.unmount(disk)
    assert report.text("disk") == "problem: it has not answered for 3 s"
