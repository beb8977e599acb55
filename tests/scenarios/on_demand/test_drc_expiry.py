"""The duplicate request cache and the journal expire in real time. This takes seven minutes."""

import os
import signal
import time
from pathlib import Path

from harness import protocol as p
from harness.conf import export
from harness.wait import wait_until

# Linux retransmits after 60 s, and then waits 60 s longer each time.
RETRANSMISSIONS = 60, 180, 360
END = 400


class Case:
    """A daemon of its own, and a MKDIR whose directory has been removed again."""

    def __init__(self, lab, name, deliver=True):
        link = lab.link()
        self.path = lab.nas.path(f"/data/{name}")
        self.proxy = lab.proxy(export("/data", link, link_timeout="30s"))
        self.nfs = self.proxy.mount()
        hold = link.replies.hold(p.MKDIR)
        self.mkdir = self.nfs.start(p.MKDIR, dir=self.nfs.root, name=name)
        hold.wait()
        if not deliver:
            self.nfs.connection.close()
            self.nfs = self.proxy.resume(self.nfs)
            self.nfs.call(p.NULL)
        hold.lift()
        assert self.mkdir.outcome() == ("OK" if deliver else "closed")
        wait_until(lambda: self.proxy.status()["buffers"]["used"] == 0, "the reply")
        self.nfs.ok(p.RMDIR, dir=self.nfs.root, name=name)

    def restart(self):
        self.proxy.kill()
        self.proxy.start()
        self.nfs = self.proxy.resume(self.nfs)

    def repeat(self):
        """Sends the same MKDIR with the same XID, and returns whether it was carried out."""
        assert self.nfs.connection.repeat(self.mkdir.call).outcome() == "OK"
        return self.path.exists()


def test_an_xid_can_be_used_again_once_the_client_cannot_be_retrying(lab):
    expected = dict(
        idle=True,
        restarted_first=True,
        restarted_and_recalled=True,
        restarted_last=True,
        retransmitting=False,
        retransmitting_and_restarted=False,
        undelivered=False,
        stopped=False,
    )
    cases = {name: Case(lab, name, deliver=name != "undelivered") for name in expected}
    cases["restarted_first"].restart()
    cases["restarted_and_recalled"].restart()
    assert not cases["restarted_and_recalled"].repeat()

    began = time.monotonic()
    os.kill(cases["stopped"].proxy.pid, signal.SIGSTOP)
    try:
        for seconds in RETRANSMISSIONS:
            time.sleep(began + seconds - time.monotonic())
            assert not cases["retransmitting"].repeat()
            assert not cases["retransmitting_and_restarted"].repeat()
        time.sleep(began + END - time.monotonic())
        state = Path(f"/proc/{cases['stopped'].proxy.pid}/status").read_text()
        assert "(stopped)" in state, "something else has continued the daemon"
    finally:
        os.kill(cases["stopped"].proxy.pid, signal.SIGCONT)
    cases["restarted_last"].restart()
    cases["retransmitting_and_restarted"].restart()
    assert {name: case.repeat() for name, case in cases.items()} == expected
