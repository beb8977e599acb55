"""Runs each operation on two trees of one NAS, and stops at the first difference.

Both hosts mount the first tree directly. The first host reaches the second tree through NFS+.
"""

import collections
import contextlib
import os
import signal
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from harness import conf, namespaces
from harness.daemon import Daemon
from harness.errors import Failure
from harness.namespaces import NetworkNamespace
from harness.nas_profiles import Profile
from harness.process import output_of
from harness.wait import becomes_true

from . import nas, system, tree
from .imitation import POOL_NAME, Imitation
from .mounts import CHANGING_VERBS, Mount, Server, Undefined, error_name
from .operations import MOUNTS, Operation

# These are the drop-in's options that mounts.py does not give to every mount.
_THROUGH_DAEMON = "port=294,mountport=294,nconnect=4"
_DIRECT = "port=2049"
_EXPORT = "/data"


class Difference(Exception):
    def __init__(self, what: str, direct: str, tested: str) -> None:
        self.what, self.direct, self.tested = what, direct, tested


class Outcome(NamedTuple):
    history: list[tuple[Operation, str]]
    difference: Difference | None


class _Watchdog(threading.Thread):
    """Ends the calls of an operation that hangs, as "umount -f" does."""

    def __init__(self, points: list[str], seconds: float) -> None:
        super().__init__(daemon=True)
        self._points, self._seconds = points, seconds
        self._deadline: float | None = None
        self.fired = False
        self.start()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        self.fired, self._deadline = False, time.monotonic() + self._seconds
        try:
            yield
        finally:
            self._deadline = None

    def run(self) -> None:
        while True:
            time.sleep(0.5)
            deadline = self._deadline
            if deadline is not None and time.monotonic() > deadline:
                self.fired = True
                for point in self._points:
                    # An open descriptor keeps the mount, so that only its calls end.
                    with contextlib.suppress(OSError):
                        descriptor = os.open(point, os.O_PATH)
                        with contextlib.suppress(OSError):
                            namespaces.unmount(point, namespaces.MNT_FORCE)
                        os.close(descriptor)


def _configure(network: NetworkNamespace, *ip_commands: str) -> None:
    network.enter()
    output_of(["ip", "-batch", "-"], stdin="".join(f"{line}\n" for line in ip_commands))


def _nas_addresses(host: int) -> list[str]:
    return [f"198.19.{host}.2", f"198.19.{host}.3"]


def _make_hosts() -> tuple[NetworkNamespace, list[NetworkNamespace]]:
    namespaces.isolate()
    for directory in "/srv", "/mnt":
        namespaces.mount("tmpfs", directory)
    output_of(["modprobe", "-a", "nfsv3", "veth"])
    server, hosts = NetworkNamespace(), [NetworkNamespace(), NetworkNamespace()]
    for n, host in enumerate(hosts, 1):
        _configure(
            server,
            f"link add host{n} type veth peer name eth0 netns {host.path}",
            *(f"address add {address}/24 dev host{n}" for address in _nas_addresses(n)),
            f"link set host{n} up",
        )
        _configure(host, f"address add 198.19.{n}.1/24 dev eth0", "link set eth0 up")
    return server, hosts


class Comparison:
    def __init__(
        self, kind: str, profile: Profile | None, through_daemon: bool, timeout: float
    ) -> None:
        server, hosts = _make_hosts()
        self._servers = _nas_addresses(1)
        self._tick = profile.tick if profile else 1
        self._imitation: Imitation | None = None
        if profile:
            self._imitation = Imitation(profile, server, _nas_addresses(1) + _nas_addresses(2))
            server = self._imitation.network
            if profile.dns_pool:
                self._imitation.serve_name(hosts[0], self._servers)
                self._servers = [POOL_NAME]
        os.umask(0)
        os.setgroups([tree.TEAM])
        self.nas = nas.KINDS[kind](server)
        if profile:
            self.nas.allow_largest_transfers()  # the relays impose the profile's limits
        self.daemon: Daemon | None = None  # that of the latest round
        self.cache_counts: collections.Counter[str] = collections.Counter()
        self._first_host = hosts[0]
        self.counts: collections.Counter[str] = collections.Counter()
        self._through_daemon = through_daemon
        self._pairs: dict[str, list[Mount]] = {name: [] for name in MOUNTS}
        for number, top in enumerate(nas.TOPS):
            mounts: list[Mount] = []
            for name in MOUNTS:
                n = 1 if name.startswith("host1") else 2
                route = Server(hosts[n - 1], _nas_addresses(n)[0], str(top), _DIRECT, str(top))
                if through_daemon and number == 1 and n == 1:
                    route = Server(hosts[0], "127.0.0.1", _EXPORT, _THROUGH_DAEMON, str(top))
                self._pairs[name].append(Mount(f"/mnt/{number}/{name}", route, mounts))
        self._mounts = [mount for pair in self._pairs.values() for mount in pair]
        self._watchdog = _Watchdog([mount.point for mount in self._mounts], timeout)
        self._mounted_under: dict[str, nas.Settings] = {}
        self._last_change = 0
        self._may_have_cached: set[str] = set()

    def run(self, operations: list[Operation]) -> Outcome:
        """A round begins with new trees, a new daemon and nothing mounted."""
        self.nas.begin_round()
        if self._imitation:
            self._imitation.begin_round()
        if self._through_daemon:
            export = conf.export(_EXPORT, *self._servers, path=nas.TOPS[1])
            self.daemon = Daemon(export, timeout=60)
            self._start_daemon()
        history: list[tuple[Operation, str]] = []
        try:
            for operation in operations:
                history.append((operation, ""))
                history[-1] = operation, self._perform(operation)
                if self._imitation and (complaint := self._imitation.complaint()):
                    raise Difference("the size of a call", "within the limit", complaint)
            self._unmount_all()
            self._stop_daemon(signal.SIGTERM)
            direct, tested = map(tree.describe, nas.TOPS)
            if direct != tested:
                only = ("; ".join(sorted(lines)) for lines in (direct - tested, tested - direct))
                raise Difference("the NAS's disk at the end", *only)
        except Difference as difference:
            return Outcome(history, difference)
        finally:
            self._unmount_all()
            with contextlib.suppress(Difference):
                self._stop_daemon(signal.SIGKILL)
        return Outcome(history, None)

    def _unmount_all(self) -> None:
        with self._watchdog.watching():
            for mount in self._mounts:
                mount.unmount()
                mount.path = "."

    def _start_daemon(self) -> None:
        assert self.daemon
        self._first_host.enter()
        self.daemon.start()

    def _stop_daemon(self, how: signal.Signals) -> None:
        """Also adds the daemon's hits and misses to `cache_counts`."""
        if not (self.daemon and self.daemon.is_started):
            return
        # A daemon that has crashed or hangs gives no status, and stop() then reports that.
        with contextlib.suppress(Failure, OSError, ValueError):
            caches = self.daemon.status()["cache"]
            for cache in "blocks", "metadata":
                for name in "hits", "misses":
                    self.cache_counts[f"{cache} {name}"] += caches[cache][name]
        try:
            self.daemon.stop(how)
        except AssertionError as failure:
            raise Difference("the daemon's end", "ok", str(failure).partition(":\n")[0]) from None

    def do_wait(self, seconds: str) -> None:
        time.sleep(float(seconds))

    def do_forget(self) -> None:
        Path("/proc/sys/vm/drop_caches").write_text("2")

    def do_restart(self, how: str) -> None:
        if self._through_daemon:
            self._stop_daemon(signal.Signals[f"SIG{how}"])
            self._start_daemon()

    def do_set(self, name: str, value: str) -> None:
        self.nas.change(self.nas.settings._replace(**{name: int(value)}))

    def _perform(self, operation: Operation) -> str:
        if operation.actor == "admin":
            getattr(self, f"do_{operation.verb}")(*operation.arguments)
            result = "ok"
        else:
            try:
                result = self._perform_on_mounts(operation)
            except Undefined:
                result = "left out"
        self.counts[operation.verb] += 1
        self.counts[result if result == "left out" or result.startswith("E") else "succeeded"] += 1
        return result

    def _perform_on_mounts(self, operation: Operation) -> str:
        user, _, name = operation.actor.partition("@")
        verb, arguments, mount = operation.verb, operation.arguments, self._pairs[name][0]
        # The kernel keeps what the NAS has allowed, and does not notice a change of the exports.
        # Until the next mount, only what always goes to the NAS has a single right result.
        is_current = mount.mounted and self._mounted_under[name] == self.nas.settings
        file = None
        if verb in ("pread", "pwrite", "close"):
            file = mount.files.get(arguments[0])
            if (
                not file
                or verb != "close"
                and not file.direct
                and (file.outdated or not is_current)
            ):
                raise Undefined
        elif verb != "mount" and not (mount.mounted if verb == "probe" else is_current):
            if (result := self._compare("root", name, "mount", (mount.path,))) != "ok":
                return result
        result = self._compare(user, name, verb, arguments)
        if not (verb == "pread" and file and file.direct):
            self._may_have_cached.add(name)
        return result

    def _nas_ticks(self) -> int:
        return system.file_clock() // self._tick

    def _compare(self, user: str, name: str, verb: str, arguments: tuple[str, ...]) -> str:
        changes = verb in CHANGING_VERBS
        if changes and self._may_have_cached - {name}:
            # No client can notice a change that leaves the times as it has cached them.
            becomes_true(lambda: self._nas_ticks() > self._last_change, 2, interval=0.003)
            self._may_have_cached.clear()
        if verb == "mount":
            self._mounted_under[name] = self.nas.settings
        direct, tested = (self._result(user, mount, verb, arguments) for mount in self._pairs[name])
        if changes:
            self._last_change = self._nas_ticks()
        if direct != tested:
            raise Difference(" ".join([f"{user}@{name}", verb, *arguments]), direct, tested)
        return direct

    def _result(self, user: str, mount: Mount, verb: str, arguments: tuple[str, ...]) -> str:
        with self._watchdog.watching(), system.as_user(tree.USERS[user]):
            try:
                result: str | None = getattr(mount, f"do_{verb}")(*arguments)
            except OSError as error:
                result = error_name(error)
            except Undefined:
                result = "left out"
        if self._watchdog.fired:
            return f"a hang on {mount.point}"
        return "ok" if result is None else result
