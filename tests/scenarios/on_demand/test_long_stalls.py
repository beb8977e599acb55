"""Fences hold through stalls of minutes."""

import pytest

from harness import protocol as p
from harness.client import succeeded
from harness.conf import export
from harness.wait import sleep_past, wait_until


@pytest.mark.parametrize("answers_probes", [False, True])
def test_a_write_that_a_node_sits_on_for_five_minutes_undoes_nothing(lab, nas, answers_probes):
    stalled, other = lab.links(2)
    stored = nas.put("/data/file")
    nfs = lab.proxy(export("/data", stalled, other, routing="round-robin")).mount()
    file = nfs.find("file")
    stuck, silence = stalled.calls.hold(p.WRITE, times=1), stalled.go_silent()
    wait_until(
        lambda: nfs.write(file, 0, b"old", p.FILE_SYNC) and stuck.matched, "a write to stall"
    )
    if answers_probes:
        silence.lift()
    later = nfs.start_write(file, 0, b"new", p.FILE_SYNC)
    sleep_past(300)
    assert not later.done
    stuck.lift()
    silence.lift()
    succeeded(later)
    assert stored.read_bytes() == b"new"
