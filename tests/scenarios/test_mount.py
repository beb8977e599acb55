"""The MOUNT protocol, and finding the daemon through rpcbind."""

import socket
import subprocess

import pytest

from harness import protocol as p
from harness import rpc
from harness.client import NfsError, mount
from harness.conf import export
from harness.nas_quirks import mount_only
from harness.protocol import Status
from harness.wait import WAIT_TIMEOUT

FIXED_PORTS = {"port": p.NFS_PORT, "mount_port": p.MOUNT_PORT}


def output_of(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=WAIT_TIMEOUT)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
@pytest.mark.parametrize("udp", [False, True], ids=["tcp", "udp"])
def test_mount_and_unmount(nas, proxy, nfs, address, udp):
    nas.put("/data/directory/file")
    connection = proxy.connect(address, udp=udp)
    result = connection.call(p.MNT, path="/data")
    assert result.handle == nfs.root
    assert rpc.AUTH_SYS in result.flavors
    assert mount(connection, "/data/directory") == nfs.find("directory")
    connection.call(p.UMNT, path="/data")
    connection.call(p.UMNTALL)
    assert nfs.names(nfs.root) == ["directory"]


def test_paths_below_an_export(lab, nas, proxy, nfs):
    nas.put("/data/a/b/file")
    connection = proxy.connect()
    for path in ["a/b", "a/b/", "/a//b", "a/./b"]:
        assert mount(connection, f"/data/{path}") == nfs.find("a/b"), path
    assert mount(connection, "/data/") == nfs.root
    for mount_with_dots in lab.direct, proxy.mount:  # Ganesha's mountd takes no ".."
        with pytest.raises(NfsError, match="ACCES"):
            mount_with_dots("/data/a/b/../b")


def test_symbolic_links_where_the_nas_mounts_no_subdirectories(nas, link, proxy, nfs):
    mount_only(link, "/data")
    nas.put("/data/a/b/file")
    nas.path("/data/shortcut").symlink_to("a/b")
    nas.path("/data/a/sibling").symlink_to("../a/b")
    for path in ["shortcut", "a/sibling"]:
        assert proxy.mount(f"/data/{path}").root == nfs.find("a/b"), path


def test_dots_in_a_link_lead_up_from_where_the_link_before_them_leads(nas, link, proxy, nfs):
    mount_only(link, "/data")
    for directory in ("runs/7", "runs/best", "best"):
        nas.put(f"/data/{directory}/file")
    nas.path("/data/current").symlink_to("runs/7")
    connection = proxy.connect()
    for number, target in enumerate(["current/../best", "/data/best/../current/./../7/../best/"]):
        nas.path(f"/data/link{number}").symlink_to(target)
        assert mount(connection, f"/data/link{number}") == nfs.find("runs/best"), target
    assert mount(connection, "/data/current/../best") == nfs.find("runs/best")
    nas.path("/data/out").symlink_to("current/../../..")
    with pytest.raises(NfsError, match="ACCES"):
        proxy.mount("/data/out")


@pytest.mark.parametrize(
    "path, statuses",
    [
        ("/data/absent", {Status.NOENT}),
        ("/data/file", {Status.NOTDIR}),
        ("/data/file/below", {Status.NOTDIR}),
        ("/data/loop", set(Status) - {Status.OK}),
        ("/database", {Status.NOENT, Status.ACCES}),
        ("/more", {Status.NOENT, Status.ACCES}),
        ("/", {Status.NOENT, Status.ACCES}),
        ("", {Status.NOENT, Status.ACCES, Status.INVAL}),
    ],
)
def test_paths_that_cannot_be_mounted(nas, link, proxy, path, statuses):
    mount_only(link, "/data")
    nas.put("/data/file")
    nas.put("/data/base/file")
    nas.path("/data/loop").symlink_to("loop")
    with pytest.raises(NfsError) as caught:
        proxy.mount(path)
    assert caught.value.status in statuses


def test_a_cached_loop_at_the_end_of_a_long_path(lab, nas, link):
    """Each turn of the loop walks the whole path again, and no call waits for the NAS."""
    mount_only(link, "/data")
    directory = "/data" + "/a" * 400
    nas.put(f"{directory}/file")
    nas.path(f"{directory}/loop").symlink_to("loop")
    proxy = lab.proxy(export("/data", link, ttl="forever", dir_ttl="forever"))
    with pytest.raises(NfsError) as caught:
        proxy.mount(f"{directory}/loop")
    assert caught.value.status == Status.INVAL


def test_the_longest_export_name_wins(lab, nas, link):
    nas.put("/data/inner/from-data")
    nas.put("/more/from-more")
    proxy = lab.proxy(export("/data", link), export("/data/inner", link, path="/more"))
    nfs = proxy.mount("/data/inner")
    assert nfs.names(nfs.root) == ["from-more"]


@pytest.fixture
def data(lab):
    """An export whose link leaves port 111 to the host's rpcbind."""
    link = lab.link(ports={port: port for port in FIXED_PORTS.values()})
    return export("/data", link, **FIXED_PORTS)


def test_stock_tools_find_us_through_rpcbind(lab, nas, data):
    nas.put("/data/directory/file.txt")
    lab.rpcbind()
    lab.proxy(data)
    assert "/data" in output_of("showmount", "-e", "localhost").split()
    assert "directory" in output_of("nfs-ls", "nfs://127.0.0.1/data").split()
    assert "file.txt" in output_of("nfs-ls", "nfs://127.0.0.1/data/directory").split()


def test_registration_lasts_as_long_as_the_daemon(lab, data):
    rpcbind = lab.rpcbind()
    proxy = lab.proxy(data)
    services = [
        (p.NFS_PROGRAM, 3, socket.IPPROTO_TCP),
        (p.MOUNT_PROGRAM, 3, socket.IPPROTO_TCP),
        (p.MOUNT_PROGRAM, 3, socket.IPPROTO_UDP),
    ]
    assert [rpcbind.port_of(*service) for service in services] == [proxy.port] * 3
    proxy.stop()
    assert [rpcbind.port_of(*service) for service in services] == [0] * 3


def test_what_a_killed_daemon_left_registered_is_taken_over(lab, data):
    rpcbind = lab.rpcbind()
    proxy = lab.proxy(data, rpcbind="yes")
    proxy.kill()
    proxy.start()
    assert rpcbind.port_of(p.NFS_PROGRAM) == proxy.port
    proxy.stop()
    assert rpcbind.port_of(p.NFS_PROGRAM) == 0


def test_another_nfs_server_keeps_its_registration(lab, data):
    rpcbind = lab.rpcbind()
    rpcbind.register(p.NFS_PROGRAM, 2049)
    proxy = lab.proxy(data)
    assert proxy.mount().root
    assert (rpcbind.port_of(p.NFS_PROGRAM), rpcbind.port_of(p.MOUNT_PROGRAM)) == (2049, 0)
    proxy.stop()
    assert rpcbind.port_of(p.NFS_PROGRAM) == 2049


def test_rpcbind_no(lab, data):
    rpcbind = lab.rpcbind()
    lab.proxy(data, rpcbind="no")
    assert rpcbind.port_of(p.NFS_PROGRAM) == rpcbind.port_of(p.NLM_PROGRAM, 4) == 0


def test_rpcbind_yes_does_not_start_without_one(lab, data):
    done = lab.daemon(data, rpcbind="yes").run("nfsplusd")
    assert done.returncode != 0
    assert "rpcbind" in done.stderr


def test_the_drop_in_names_our_port(lab, data):
    daemon = lab.daemon(data)
    daemon.configure(data, port=345)
    done = daemon.run("nfsplus", "mount-config")
    assert {"port=345", "mountport=345", "lock=true"} <= set(done.stdout.lower().split())
