"""The NAS decides access, and credentials are trusted only from a reserved port."""

import os

import pytest

from harness import protocol as p
from harness import rpc
from harness.client import Client, succeeded
from harness.conf import export
from harness.protocol import Status

GROUPS = list(range(2001, 2017))


def test_a_right_that_only_the_16th_group_gives(lab, nas, nfs):
    os.chown(nas.put("/data/file", b"secret", mode=0o040), 0, GROUPS[15])
    for mount in (lab.direct(), nfs):
        file = mount.find("file")
        member = mount.acting_as(rpc.user(1000, 1000, GROUPS))
        outsider = mount.acting_as(rpc.user(1000, 1000, GROUPS[:15]))
        assert member.read(file) == b"secret"
        assert outsider.call(p.READ, handle=file, count=6).status == Status.ACCES


def test_two_users_calls_interleaved(nas, nfs):
    os.chown(nas.put("/data/file", b"secret", mode=0o600), 1000, 1000)
    file = nfs.find("file")
    users = [nfs.acting_as(rpc.user(uid, uid)) for uid in (1000, 1001)]
    reads = [user.start(p.READ, handle=file, count=6) for user in users * 100]
    assert [read.result().status for read in reads] == [Status.OK, Status.ACCES] * 100


def test_a_new_file_belongs_to_its_maker(nas, nfs):
    nas.path("/data").chmod(0o777)
    nfs.acting_as(rpc.user(1234, 5678)).create("file")
    stat = nas.path("/data/file").stat()
    assert (stat.st_uid, stat.st_gid) == (1234, 5678)


@pytest.mark.parametrize(
    "who",
    [rpc.user(2**32 - 2, 2**31, GROUPS[::-1], machine="m" * 255), rpc.user(5, 6, machine="")],
    ids=["largest", "smallest"],
)
def test_the_credential_arrives_whole_on_a_retry_too(link, nfs, who):
    hold = link.calls.hold(p.FSSTAT, times=1)
    pending = nfs.acting_as(who).start(p.FSSTAT, handle=nfs.root)
    hold.wait()
    link.reset()
    pending.result()
    assert [call.credential.user for call in link.seen(p.FSSTAT)] == [who.user] * 2


def test_no_credential_does_not_become_root(nas, link, nfs):
    nas.put("/data/file", b"secret", mode=0o600)
    file = nfs.find("file")
    try:
        assert nfs.acting_as(rpc.ANONYMOUS).call(p.READ, handle=file, count=6).status != Status.OK
    except rpc.RpcError as error:
        assert error.name.startswith("AUTH_")
    assert not link.seen(lambda call: call.procedure == p.READ and call.credential != rpc.ANONYMOUS)


def test_root_is_squashed_as_on_a_direct_mount(lab, nas, link):
    nas.put("/squashed/file", b"secret", mode=0o600)
    nas.path("/squashed").chmod(0o777)
    nfs = lab.proxy(export("/squashed", link)).mount("/squashed")
    assert nfs.call(p.READ, handle=nfs.find("file"), count=6).status == Status.ACCES
    assert nfs.attrs(nfs.create("new")).uid == 65534


def test_an_export_whose_root_is_closed_to_root_serves_its_owner(lab, nas, link):
    os.chown(nas.put("/squashed/home/file", b"mine").parent, 1000, 1000)
    nas.path("/squashed/home").chmod(0o700)
    nfs = lab.proxy(export("/home", link, path="/squashed/home")).mount("/home")
    owner = nfs.acting_as(rpc.user(1000, 1000))
    assert owner.read(owner.find("file")) == b"mine"


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_a_high_source_port_is_not_trusted(proxy, link, nfs, address):
    unprivileged = proxy.connect(address, reserved=False)
    with pytest.raises(rpc.RpcError, match="AUTH_TOOWEAK"):
        unprivileged.call(p.MKDIR, dir=nfs.root, name="directory")
    with pytest.raises(rpc.RpcError, match="AUTH_TOOWEAK"):
        unprivileged.call(p.GETATTR, handle=nfs.root)
    assert link.count(p.MKDIR) == 0
    assert succeeded(proxy.connect(address).start(p.GETATTR, handle=nfs.root))


@pytest.mark.parametrize("udp", [False, True], ids=["tcp", "udp"])
def test_a_high_source_port_may_look_but_not_mount(proxy, udp):
    unprivileged = proxy.connect(reserved=False, udp=udp)
    unprivileged.call(p.MOUNT_NULL)
    unprivileged.call(p.DUMP)
    assert [entry.path for entry in unprivileged.call(p.EXPORT)] == ["/data"]
    with pytest.raises(rpc.RpcError, match="AUTH_TOOWEAK"):
        unprivileged.call(p.MNT, path="/data")


def test_a_high_source_port_may_ping(proxy):
    assert proxy.connect(reserved=False).start(p.NULL, who=rpc.ANONYMOUS).body() == b""


def test_unprivileged_clients_lets_high_ports_in(lab, link):
    proxy = lab.proxy(export("/data", link), unprivileged_clients="yes")
    connection = proxy.connect(reserved=False)
    nfs = Client(connection, succeeded(connection.start(p.MNT, path="/data")).handle)
    assert nfs.attrs(nfs.root).type == p.DIRECTORY


@pytest.mark.parametrize("address", ["127.0.0.11", "fd00::11"])
def test_the_daemon_listens_on_localhost_alone(lab, address):
    proxy = lab.proxy(export("/data", lab.link(address=address)))
    with pytest.raises(ConnectionRefusedError):
        proxy.connect(address)
