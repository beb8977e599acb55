"""Keeping tests apart from the machine and from each other.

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
_MNT_FORCE, _MNT_DETACH = 1, 2
_OWN_NETWORK = "/proc/thread-self/ns/net"
_OWN_ETC = {
    "hosts": "127.0.0.1 localhost\n::1 localhost\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\nservices: files\nrpc: files\n",
    "resolv.conf": "nameserver 127.0.0.1\n",
}

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int, what: str) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), f"{what}: {os.strerror(ctypes.get_errno())}")


def run(*command: str) -> None:
    subprocess.run(command, check=True)


def isolate() -> None:
    """Leaves the machine's network, /run and name service for good. Needs CAP_SYS_ADMIN."""
    _check(_libc.unshare(_CLONE_NEWNS | _CLONE_NEWNET), "unshare")
    run("mount", "--make-rprivate", "/")
    run("mount", "-n", "-t", "tmpfs", "-o", "mode=755", "run", "/run")
    for name, text in _OWN_ETC.items():
        ours, theirs = Path("/run", name), Path("/etc", name)
        ours.write_text(text)
        if theirs.exists():
            run("mount", "-n", "--bind", str(ours), str(theirs))
    set_hosts({})


def mount(kind: str, path: Path, options: str) -> None:
    _check(_libc.mount(b"test", bytes(path), kind.encode(), 0, options.encode()), f"mount {kind}")


def unmount(path: Path) -> None:
    """Even if it is in use."""
    _check(_libc.umount2(bytes(path), _MNT_FORCE | _MNT_DETACH), "umount")


def set_hosts(hosts: dict[str, list[str]]) -> None:
    """Gives each name these addresses, and forgets all other names but localhost."""
    lines = [f"{address} {name}\n" for name, addresses in hosts.items() for address in addresses]
    Path("/run/hosts").write_text(_OWN_ETC["hosts"] + "".join(lines))


@contextlib.contextmanager
def _coming_back() -> Iterator[None]:
    with open(_OWN_NETWORK, "rb") as home:
        try:
            yield
        finally:
            _check(_libc.setns(home.fileno(), _CLONE_NEWNET), "setns")


class NetworkNamespace:
    """A network of nothing but a loopback interface."""

    def __init__(self) -> None:
        with _coming_back():
            _check(_libc.unshare(_CLONE_NEWNET), "unshare")
            self._file = open(_OWN_NETWORK, "rb")
            run("ip", "link", "set", "lo", "up")

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Sockets, threads and processes made in this block stay in the namespace."""
        with _coming_back():
            _check(_libc.setns(self._file.fileno(), _CLONE_NEWNET), "setns")
            yield

    def close(self) -> None:
        self._file.close()
