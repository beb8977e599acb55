"""SIGTERM finishes the calls in flight, but does not wait for ever."""

import pytest

from harness import protocol as p
from harness.conf import export


@pytest.fixture
def proxy(lab, links):
    return lab.proxy(export("/data", links, link_timeout="30s", write_fence="100ms"), threads=2)


@pytest.mark.threaded
def test_calls_in_flight_are_answered(proxy, links, nfs):
    file = nfs.create("file")
    hold = links.replies.hold(p.WRITE)
    writes = [proxy.resume(nfs).start_write(file, offset, b"x") for offset in range(4)]
    hold.wait(4)
    with proxy.stopping():
        hold.lift()
    assert {write.outcome() for write in writes} == {"OK"}


def test_a_call_in_flight_still_fails_over(proxy, links, nfs):
    loss = links.replies.drop(p.MKDIR, times=1)
    mkdir = nfs.start(p.MKDIR, dir=nfs.root, name="directory")
    link = links.link_that_carried(loss)
    with proxy.stopping():
        link.refuse()
    assert mkdir.outcome() == "OK"


def test_a_call_that_the_nas_does_not_answer_is_left_to_the_next_run(proxy, links, nfs):
    loss = links.replies.drop(p.MKDIR, times=1)
    mkdir = nfs.start(p.MKDIR, dir=nfs.root, name="directory")
    loss.wait()
    proxy.stop()
    assert mkdir.outcome() == "closed"
    proxy.start()
    assert proxy.connect().repeat(mkdir.call).outcome() == "OK"
