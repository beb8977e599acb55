"""Every form of `servers` and `local` creates the expected links."""

import contextlib
import socket

import pytest

from harness import namespaces, network
from harness import protocol as p
from harness.conf import export
from harness.wait import wait_until


def pairs_in_use(proxy, links):
    """Returns the (local, server) address pairs that carry a user's calls."""
    nfs = proxy.mount()
    for _ in range(32):
        nfs.ok(p.FSSTAT, handle=nfs.root)
    return {
        (seen.peer.address, link.address)
        for link in links
        for seen in link.log
        if seen.call.procedure == p.FSSTAT
    }


def servers_in_use(proxy, links):
    return {server for _, server in pairs_in_use(proxy, links)}


@pytest.mark.slow
def test_a_host_name_is_resolved_again_within_a_minute(lab):
    old, new = lab.links(2)
    namespaces.set_hosts({"nas.test": [old.address]})
    proxy = lab.proxy(export("/data", "nas.test", routing="round-robin"))
    namespaces.set_hosts({"nas.test": [new.address]})
    wait_until(lambda: new.peers, "the new address to be tried", timeout=90)
    proxy.wait_for(new, "up")
    assert servers_in_use(proxy, [old, new]) == {old.address, new.address}


@pytest.mark.parametrize(
    "text, expected",
    [
        ("127.0.0.11, 127.0.0.13,", "127.0.0.11 127.0.0.13"),
        ("127.0.0.11 127.0.0.12", "127.0.0.11 127.0.0.12"),
        ("127.0.0.11~127.0.0.13", "127.0.0.11 127.0.0.13"),
        ("127.0.0.11,\n\t127.0.0.12", "127.0.0.11 127.0.0.12"),
        ("127.0.0.11-127.0.0.13", "127.0.0.11 127.0.0.12 127.0.0.13"),
        ("127.0.0.12-13", "127.0.0.12 127.0.0.13"),
        ("127.0.0.11+127.0.0.12, 127.0.0.13", "127.0.0.11 127.0.0.12 127.0.0.13"),
        ("fd00::11", "fd00::11"),
        ("fd00::11-fd00::12, 127.0.0.11", "fd00::11 fd00::12 127.0.0.11"),
        ("one.test", "127.0.0.11"),
        ("all-of-them.test", "127.0.0.12 127.0.0.13 fd00::11"),
        ("one.test, 127.0.0.11, 127.0.0.12", "127.0.0.11 127.0.0.12"),
    ],
)
def test_servers(lab, text, expected):
    links = lab.links(3) + [lab.link(address="fd00::11"), lab.link(address="fd00::12")]
    namespaces.set_hosts(
        {"one.test": ["127.0.0.11"], "all-of-them.test": ["127.0.0.12", "127.0.0.13", "fd00::11"]}
    )
    proxy = lab.proxy(export("/data", text, routing="round-robin"))
    for server in expected.split():
        proxy.wait_for(server, "up")
    assert sorted(link["server"] for link in proxy.links()) == sorted(expected.split())
    assert servers_in_use(proxy, links) == set(expected.split())


@pytest.mark.parametrize("local", ["127.0.0.2, 127.0.0.3", "127.0.0.2-3", "127.0.0.2~127.0.0.3"])
def test_every_local_address_pairs_with_every_server(lab, local):
    links = lab.links(2)
    proxy = lab.proxy(export("/data", *links, local=local, routing="round-robin"))
    pairs = {(ours, link.address) for ours in ("127.0.0.2", "127.0.0.3") for link in links}
    assert {(link["local"], link["server"]) for link in proxy.links()} == pairs
    assert pairs_in_use(proxy, links) == pairs


def test_addresses_pair_within_their_family(lab):
    links = [lab.link(), lab.link(address="fd00::11")]
    network.add_address("fd00::2")
    proxy = lab.proxy(export("/data", *links, local="127.0.0.2, fd00::2", routing="round-robin"))
    assert pairs_in_use(proxy, links) == {("127.0.0.2", "127.0.0.11"), ("fd00::2", "fd00::11")}


def test_a_local_address_that_appears_late(lab):
    link = lab.link(address="fd00::11")
    proxy = lab.daemon(export("/data", link, local="fd00::2"))
    proxy.start()
    proxy.wait_for(link, "down", reason="(?i)address")
    network.add_address("fd00::2")
    proxy.wait_for(link, "up")


@pytest.mark.threaded
def test_a_host_name_that_resolves_late(lab, link):
    proxy = lab.daemon(export("/data", "nas.test"))
    proxy.start()
    proxy.wait_for_log("nas.test")
    assert proxy.run("nfsplus-status").returncode == 2
    namespaces.set_hosts({"nas.test": [link.address]})
    proxy.wait_for(link, "up")
    assert proxy.mount().root


def test_ports_come_from_the_nas_rpcbind(lab):
    link = lab.link(ports={111: p.PORTMAP_PORT, 3049: p.NFS_PORT, 3050: p.MOUNT_PORT})
    moved = {p.NFS_PORT: 3049, p.MOUNT_PORT: 3050}

    def move(message):
        port = p.GETPORT.result.unpack(message.data[-4:])
        message.data = message.data[:-4] + p.GETPORT.result.pack(moved[port])

    link.replies.touch(move, p.GETPORT)
    assert servers_in_use(lab.proxy(export("/data", link)), [link]) == {link.address}


def test_ports_from_the_conf_file_need_no_rpcbind(lab):
    link = lab.link(ports={3049: p.NFS_PORT, 3050: p.MOUNT_PORT})
    proxy = lab.proxy(export("/data", link, port=3049, mount_port=3050))
    assert servers_in_use(proxy, [link]) == {link.address}


def source_ports(link):
    return {peer.port for peer in link.peers if peer.server_port != p.PORTMAP_PORT}


def test_connections_come_from_reserved_ports(link, nfs):
    nfs.write(nfs.create("file"), 0, bytes(1 << 20))
    assert source_ports(link) and source_ports(link) <= set(range(665, 1024))


def test_no_reserved_port_is_free(lab, link):
    proxy = lab.daemon(export("/data", link))
    with contextlib.ExitStack() as taken:
        for port in range(665, 1024):
            taken.enter_context(socket.create_server(("", port)))
        proxy.start()
        proxy.wait_for(link, "down", reason="reserved")
        assert not source_ports(link)
    proxy.wait_for(link, "up")
