"""The driver that mounts every export of a large NAS through one section of the conf file.

It starts an NFS-Ganesha of its own with that many exports, behind a relay that counts the calls.
"""

import contextlib
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from harness import client
from harness import protocol as p
from harness.conf import export
from harness.daemon import Daemon
from harness.errors import Failure
from harness.ganesha import Ganesha
from harness.namespaces import NetworkNamespace
from harness.process import STOP_TIMEOUT, cpu_seconds, memory_mb, with_log_tail
from harness.relay import Relay
from harness.wait import wait_until

from .drivers import Driver, Run, Sample
from .epochs import prefixed

FEW, MANY = 200, 2000

_TOP = "vol"
_IDLE_SECONDS = 8


@contextlib.contextmanager
def _nas(home: Path, count: int, nested: bool) -> Iterator[Relay]:
    storage = home / "storage"
    storage.mkdir()
    node = Ganesha(home, storage)
    exports = [node.export(1, _TOP)] if nested else []
    for number in range(count):
        node.put(f"{_TOP}/{number}/file", str(number).encode())
        exports.append(node.export(number + 2, f"{_TOP}/{number}"))
    with contextlib.ExitStack() as stack:
        stack.callback(node.kill)
        node.serve(*exports)
        relay = Relay("127.0.0.11", node)
        stack.callback(relay.refuse)
        yield relay


def _mount_all(daemon: Daemon, count: int) -> list[bytes]:
    """Mounts each export and reads a file in it. Returns the files' handles."""
    connection, files = daemon.connect(), []
    for number in range(count):
        nfs = client.Client(connection, client.mount(connection, f"/nas/{number}"))
        nfs.ok(p.FSINFO, handle=nfs.root)
        files.append(nfs.find("file"))
        nfs.read(files[-1])
    return files


def _check_handles(daemon: Daemon, files: list[bytes]) -> None:
    nfs = client.Client(daemon.connect(), b"")
    for number, file in enumerate(files):
        if nfs.read(file) != str(number).encode():
            raise Failure(f"the handle from export {number} leads to another file")


def _measure(daemon: Daemon, relay: Relay, count: int) -> Sample:
    def calls() -> int:
        return relay.count(lambda call: call.procedure.number != 0)

    _mount_all(daemon, 1)  # what the first mount sets up is no cost of each export
    memory, cpu, start = memory_mb(daemon.pid, "VmRSS"), cpu_seconds(daemon.pid), time.monotonic()
    files = _mount_all(daemon, count)
    sample = {
        "mount_ms": 1e3 * (time.monotonic() - start) / count,
        "cpu_ms": 1e3 * (cpu_seconds(daemon.pid) - cpu) / count,
        "export_lists": relay.count(p.EXPORT),
    }
    before = calls()
    time.sleep(_IDLE_SECONDS)
    sample["idle_calls"] = calls() - before
    sample["peak_mb"] = memory_mb(daemon.pid, "VmHWM")
    sample["kb_each"] = 1e3 * (memory_mb(daemon.pid, "VmRSS") - memory) / count

    start = time.monotonic()
    daemon.restart()
    sample["restart_s"] = time.monotonic() - start
    _check_handles(daemon, files)

    connection, (saved,) = daemon.connect(), daemon.state_dir.glob("exports/*.json")
    for number in range(count):
        connection.call(p.UMNT, path=f"/nas/{number}")
    wait_until(lambda: '"mounts"' not in saved.read_text(), "the exports to go", STOP_TIMEOUT)
    return sample


def _run(run: Run, count: int, nested: bool) -> Sample:
    with contextlib.ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=run.lab.home)))
        network = stack.enter_context(contextlib.closing(NetworkNamespace()))
        stack.enter_context(network.entered())
        relay = stack.enter_context(_nas(home, count, nested))
        conf = export("/nas", relay, path=f"/{_TOP}")
        daemon = Daemon(conf, {"rpcbind": "no"}, home=home, timeout=STOP_TIMEOUT)
        try:
            daemon.start()
            daemon.wait_all_up()
            sample = _measure(daemon, relay, count)
        except Failure as failure:
            raise with_log_tail(failure, daemon.log_file) from None
        finally:
            for connection in daemon.connections:
                connection.close()
            if daemon.is_started:
                daemon.stop()
    return sample


def many_exports(nested: bool) -> Driver:
    """With `nested`, the NAS also exports the directory above the others, so it is no prefix."""

    def drive(run: Run) -> Sample:
        few, many = _run(run, FEW, nested), _run(run, MANY, nested)
        growth = {key: many[key] / few[key] for key in ("cpu_ms", "kb_each")}
        return many | prefixed("growth", growth)

    return drive
