"""The client is told to write again when data may be lost, and only then."""

import pytest

from harness import disguise
from harness import protocol as p
from harness.conf import export
from harness.wait import wait_until


@pytest.fixture
def a(lab):
    return lab.link(lab.second_node)


@pytest.fixture
def b(lab):
    return lab.link()


@pytest.fixture
def proxy(lab, a, b):
    return lab.proxy(export("/data", a, b, routing="round-robin", write_fence="0s"))


def write_through(link, nfs, file):
    """Writes until the link has had a part of it. Returns the verifiers."""
    earlier, verifiers = link.count(p.WRITE), set()
    wait_until(
        lambda: verifiers.add(nfs.write(file, 0, b"data").verifier)
        or link.count(p.WRITE) > earlier,
        f"a write over {link}",
    )
    return verifiers


def test_a_link_that_is_back_before_the_commit_changes_nothing(proxy, a, nfs):
    file = nfs.create("file")
    verifiers = write_through(a, nfs, file)
    a.refuse()
    proxy.wait_for(a, "down")
    a.listen()
    proxy.wait_for(a, "up")
    assert verifiers == {nfs.commit(file)}
    assert a.count(p.COMMIT) == 1


def test_a_node_without_uncommitted_data_may_restart_or_die(proxy, a, b, nfs):
    file = nfs.create("file")
    verifiers = write_through(a, nfs, file) | {nfs.commit(file)}
    disguise.set_verifier(a, b"rebooted")
    verifiers |= write_through(a, nfs, file) | {nfs.commit(file)}
    a.refuse()
    proxy.wait_for(a, "down")
    verifiers |= write_through(b, nfs, file) | {nfs.commit(file)}
    assert len(verifiers) == 1


@pytest.mark.parametrize("committed", [False, True])
def test_an_address_floats_to_another_controller(nas, a, nfs, committed):
    file = nfs.create("file")
    (verifier,) = write_through(a, nfs, file)
    if committed:
        nfs.commit(file)
    a.node = nas
    a.reset()
    write_through(a, nfs, file)
    assert (nfs.commit(file) == verifier) == committed


def test_two_nodes_that_are_wrongly_joined_end_in_stable_writes(lab, a, b):
    proxy = lab.proxy(export("/data", f"{a}+{b}", routing="round-robin"), threads=1)
    nfs = proxy.mount()
    file = nfs.create("file")

    def write_and_commit():
        verifiers = write_through(a, nfs, file) | write_through(b, nfs, file)
        return verifiers == {nfs.commit(file)}

    wait_until(write_and_commit, "a commit after which nothing is written again")
    assert {link.seen(p.WRITE)[-1].args.stable for link in (a, b)} == {p.FILE_SYNC}
    proxy.wait_for_log(r'two nodes joined with "\+"')
