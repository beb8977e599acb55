"""Tests that the harness's injected faults work, since the other scenarios rely on them."""

import contextlib
import socket
import subprocess
import sys

import pytest

from harness import client, nas_quirks, programs, sockets
from harness.connection import Closed, Connection
from harness.protocol import GETATTR, MOUNT_PORT, NFS_PORT, NULL, READ, Status
from harness.wait import wait_until


@pytest.fixture
def mount(lab):
    """Mounts through a relay, with no daemon."""

    def connect(link, port):
        connection = Connection(sockets.connect(link.address, port))
        return lab.enter_context(contextlib.closing(connection))

    return lambda link: client.Client(
        connect(link, NFS_PORT), client.mount(connect(link, MOUNT_PORT), "/data")
    )


def test_a_held_reply_comes_only_when_let_go(link, mount):
    nfs = mount(link)
    hold = link.replies.hold(GETATTR)
    held = nfs.start(GETATTR, handle=nfs.root)
    hold.wait()
    nfs.call(NULL)
    assert not held.done
    hold.lift()
    assert held.result().status == Status.OK


def test_a_dropped_call_is_lost_and_a_delayed_one_is_not(link, mount):
    nfs = mount(link)
    link.calls.drop(NULL, times=1)
    link.calls.delay(0.05, NULL)
    dropped = nfs.start(NULL)
    nfs.call(NULL)
    assert not dropped.done
    assert link.count(NULL) == 2


def test_a_relay_that_refuses_resets_its_connections(link, mount):
    nfs = mount(link)
    link.refuse()
    with pytest.raises(Closed):
        nfs.call(NULL)
    with pytest.raises(ConnectionRefusedError):
        mount(link)
    link.listen()
    assert mount(link).root == nfs.root


@pytest.mark.parametrize("address", ["127.0.0.11", "fd00::11"])
def test_a_cut_link_gives_no_sign(lab, mount, address):
    link = lab.link(address=address)
    link.cut()
    with pytest.raises(TimeoutError):
        socket.create_connection((address, NFS_PORT), timeout=0.1)
    link.uncut()
    assert mount(link).root


def test_padded_handles_work(nas, link, mount):
    nas.put("/data/file", b"hello")
    nas_quirks.pad_handles(link, 64)
    link.replies.fragment(8, READ)
    nfs = mount(link)
    handle = nfs.entries(nfs.root)["file"].handle
    assert len(handle) == 64
    assert nfs.read(handle) == b"hello"


def test_nodes_share_handles_but_not_verifiers(lab):
    file = lab.direct().create("file")
    verifiers = {lab.direct(node=node).commit(file) for node in (lab.nas, lab.second_node)}
    lab.second_node.restart()
    verifiers.add(lab.direct(node=lab.second_node).commit(file))
    assert len(verifiers) == 3
    foreign = lab.direct(node=lab.other_nas).root
    assert lab.direct().call(GETATTR, handle=foreign).status == Status.STALE


def test_a_stale_handle_is_answered_while_its_inode_is_reused(lab, nas):
    file, nfs = nas.put("/data/file"), lab.direct()
    handle = nfs.find("file")
    file.unlink()
    churn = "import os, sys\nwhile True: os.mknod(sys.argv[1]); os.unlink(sys.argv[1])"
    reuser = lab.enter_context(subprocess.Popen([sys.executable, "-c", churn, file]))
    lab.callback(reuser.kill)
    wait_until(file.exists, "the file to be made again")
    assert {nfs.call(GETATTR, handle=handle).status for _ in range(3000)} == {Status.STALE}


@pytest.mark.parametrize(
    "report",
    [
        "==1==ERROR: AddressSanitizer: heap-use-after-free",
        "WARNING: ThreadSanitizer: data race",
        "a.c:1:2: runtime error: signed integer overflow",
    ],
)
def test_a_sanitizer_report_fails_a_test(report):
    with pytest.raises(AssertionError):
        programs.check_for_reports("nfsplusd", report)
