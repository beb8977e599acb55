"""The daemon stays within its memory, and runs even without the capabilities to protect it."""

import pytest

from harness import protocol as p
from harness.blocks import MIB
from harness.conf import export
from harness.wait import wait_until


# Runs the command with a private, fake cgroup tree that has a memory limit at its root.
IN_CGROUP = """
mount -n -t tmpfs cgroup /sys/fs/cgroup && mkdir /sys/fs/cgroup/memory &&
echo $0 | tee /sys/fs/cgroup/memory.max >/sys/fs/cgroup/memory/memory.limit_in_bytes && exec "$@"
"""


def test_four_times_the_limit_to_a_slow_nas_with_a_restart_on_the_way(lab, nas, link, rng):
    proxy = lab.proxy(export("/data", link, link_timeout="30s", write_fence="100ms"), buffers="8M")
    nfs = proxy.mount()
    file, blocks = nfs.create("file"), {n * MIB: rng.randbytes(MIB) for n in range(32)}
    content = b"".join(blocks.values())
    stuck = link.calls.drop(p.WRITE)
    for block in blocks.items():
        nfs.start_write(file, *block, p.FILE_SYNC)
    nfs.call(p.NULL)
    assert MIB < proxy.status()["buffers"]["used"] <= 8 * MIB
    assert link.count(p.WRITE) <= 8
    proxy.kill()

    stuck.lift()
    link.replies.delay(0.02, p.WRITE)
    proxy.start()
    nfs = proxy.resume(nfs)

    def drain():
        writes = {}
        for offset, data in blocks.items():
            writes[offset] = nfs.start_write(file, offset, data, p.FILE_SYNC)
            if len(writes) % 8 == 0:
                assert proxy.status()["buffers"]["used"] <= 8 * MIB
        for offset, write in writes.items():
            if write.outcome() != "JUKEBOX":
                assert write.outcome() == "OK"
                del blocks[offset]
        return not blocks

    wait_until(drain, "the backlog to drain")
    assert nas.path("/data/file").read_bytes() == content
    wait_until(lambda: proxy.status()["buffers"]["used"] == 0, "the buffers to be returned")


def test_missing_capabilities_are_said_once(lab, link):
    proxy = lab.daemon(export("/data", link), threads=4)
    without = "-sys_resource,-ipc_lock"
    proxy.start(["setpriv", f"--bounding-set={without}", f"--inh-caps={without}"])
    for n in range(4):
        proxy.mount().create(f"file{n}")
    proxy.stop()
    (warning,) = (line for line in proxy.log.splitlines() if "CAP_" in line)
    assert "PR_SET_IO_FLUSHER (needs CAP_SYS_RESOURCE" in warning


@pytest.mark.parametrize("memory, buffers", [(16, 8), (128, 32), (1024, 64)])
def test_buffers_fit_the_cgroup(lab, link, memory, buffers):
    proxy = lab.daemon(export("/data", link), buffers="64M")
    proxy.start(["unshare", "--mount", "sh", "-c", IN_CGROUP, str(memory * MIB)])
    assert proxy.status()["buffers"]["limit"] == buffers * MIB
    assert (f"buffers is lowered to {buffers}M" in proxy.log) == (buffers < 64)
