"""Namespaces and mounts, which keep tests apart from the machine and from each other.

Namespaces belong to a thread. The threads and processes that it starts later inherit them.
"""

import contextlib
import ctypes
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

_CLONE_NEWNS = 0x00020000
_CLONE_NEWNET = 0x40000000
MNT_FORCE, MNT_DETACH = 1, 2
_THREAD_NETWORK = "/proc/thread-self/ns/net"
_PRIVATE_ETC = {
    "hosts": "127.0.0.1 localhost\n::1 localhost\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\nservices: files\nrpc: files\n",
    "resolv.conf": "nameserver 127.0.0.1\n",
}

libc = ctypes.CDLL(None, use_errno=True)


def check_errno(result: int, what: str) -> None:
    """Raises OSError if a call through `libc` has failed."""
    if result != 0:
        raise OSError(ctypes.get_errno(), f"{what}: {os.strerror(ctypes.get_errno())}")


def run(*command: str) -> None:
    subprocess.run(command, check=True)


def make_mounts_private() -> None:
    check_errno(libc.unshare(_CLONE_NEWNS), "unshare")
    run("mount", "--make-rprivate", "/")


def isolate() -> None:
    """Gives this thread a network, a /run and a name service of its own. Needs CAP_SYS_ADMIN."""
    make_mounts_private()
    check_errno(libc.unshare(_CLONE_NEWNET), "unshare")
    run("mount", "-n", "-t", "tmpfs", "-o", "mode=755", "run", "/run")
    for name, text in _PRIVATE_ETC.items():
        private, public = Path("/run", name), Path("/etc", name)
        private.write_text(text)
        if public.exists():
            run("mount", "-n", "--bind", str(private), str(public))
    set_hosts({})


def mount(kind: str, path: Path | str, options: str = "", source: str = "test") -> None:
    names = source.encode(), os.fsencode(path), kind.encode()
    check_errno(libc.mount(*names, ctypes.c_ulong(0), options.encode()), f"mount {kind}")


def unmount(path: Path | str, flags: int = MNT_FORCE | MNT_DETACH) -> None:
    """With the default flags, it succeeds even if the mount is in use."""
    check_errno(libc.umount2(os.fsencode(path), flags), "umount")


def set_hosts(hosts: dict[str, list[str]]) -> None:
    """Gives each name these addresses, and forgets all other names but localhost."""
    lines = [f"{address} {name}\n" for name, addresses in hosts.items() for address in addresses]
    Path("/run/hosts").write_text(_PRIVATE_ETC["hosts"] + "".join(lines))


@contextlib.contextmanager
def _restoring_network() -> Iterator[None]:
    with open(_THREAD_NETWORK, "rb") as home:
        try:
            yield
        finally:
            check_errno(libc.setns(home.fileno(), _CLONE_NEWNET), "setns")


@contextlib.contextmanager
def in_named_network(name: str) -> Iterator[None]:
    """Moves this thread into a namespace of `ip netns` during the block."""
    with _restoring_network(), open(Path("/run/netns", name), "rb") as network:
        check_errno(libc.setns(network.fileno(), _CLONE_NEWNET), "setns")
        yield


class NetworkNamespace:
    """A new network namespace, which has only a loopback interface."""

    def __init__(self) -> None:
        with _restoring_network():
            check_errno(libc.unshare(_CLONE_NEWNET), "unshare")
            self._file = open(_THREAD_NETWORK, "rb")
            run("ip", "link", "set", "lo", "up")
        self.path = f"/proc/{os.getpid()}/fd/{self._file.fileno()}"  # for `ip link ... netns`

    def enter(self) -> None:
        """Moves this thread into the namespace, where it stays."""
        check_errno(libc.setns(self._file.fileno(), _CLONE_NEWNET), "setns")

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Sockets, threads and processes made in this block stay in the namespace."""
        with _restoring_network():
            self.enter()
            yield

    def close(self) -> None:
        self._file.close()
