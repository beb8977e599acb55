"""The ways from the load generator to the NAS that are compared. Each starts afresh for a run."""

import contextlib
import functools
import socket
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from . import synthetic
from .daemon import Daemon
from .lab import MOUNT_PORT, NFS_PORT, Lab, local_address, server_address
from .process import service

LOOPBACK = "127.0.0.1"
PROXY_PORT = 294

Conf = Mapping[str, Mapping[str, str]]  # sections of nfsplus.conf
CACHE_DIR = "<cache>"  # in a Conf, stands for an empty folder on a disk


@dataclass(frozen=True)
class Setting:
    """What a route is started with."""

    lab: Lab
    folder: Path  # empty, and removed after the run
    link_count: int
    conf: Conf
    nfs_port: int = NFS_PORT  # the NAS's
    proxy_port: int = PROXY_PORT


@dataclass(frozen=True)
class Endpoint:
    server: str
    port: int
    mount_port: int
    pid: int | None = None  # of whatever stands between the client and the NAS
    daemon: Daemon | None = None


@dataclass(frozen=True)
class Route:
    name: str
    start: Callable[[Setting], contextlib.AbstractContextManager[Endpoint]]
    connections: int = 1


@contextlib.contextmanager
def _direct(setting: Setting) -> Iterator[Endpoint]:
    yield Endpoint(server_address(1), setting.nfs_port, MOUNT_PORT)


# HAProxy at its best, splicing. Its first connection takes link 1, as the direct route does.
_HAPROXY_CONF = """
global
    maxconn 256
    tune.pipesize 1048576
    stats socket {control}
defaults
    mode tcp
    balance roundrobin
    option splice-request
    option splice-response
    option nolinger
    timeout connect 5s
    timeout client 1m
    timeout server 1m
"""

# One failed check is enough, and it ends the link's sessions so that the client connects anew.
_HAPROXY_CHECKS = """\
    timeout connect 200ms
    option redispatch 1
    default-server check inter 200ms fall 1 rise 1 on-marked-down shutdown-sessions
"""


def _haproxy_listener(port: int, link_count: int, source_ports: str, checks: str = "") -> str:
    servers = (
        f"    server link{n} {server_address(n)}:{port} source {local_address(n)}:{source_ports}\n"
        for n in range(1, link_count + 1)
    )
    return f"listen port{port}\n    bind {LOOPBACK}:{port}\n{checks}" + "".join(servers)


def _haproxy_answers(control: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as sock, contextlib.suppress(OSError):
        sock.settimeout(1)
        sock.connect(str(control))
        sock.sendall(b"show info\n")
        return bool(sock.recv(1))
    return False


@contextlib.contextmanager
def _haproxy(setting: Setting, checks: str = "") -> Iterator[Endpoint]:
    conf, control = setting.folder / "haproxy.cfg", setting.folder / "control.sock"
    conf.write_text(
        _HAPROXY_CONF.format(control=control)
        + _haproxy_listener(setting.nfs_port, setting.link_count, "700-899", checks)
        + _haproxy_listener(MOUNT_PORT, 1, "680-699")
    )
    command = ["haproxy", "-db", "-f", str(conf)]
    log = setting.folder / "haproxy.log"
    with service(setting.lab, command, log, lambda: _haproxy_answers(control)) as pid:
        yield Endpoint(LOOPBACK, setting.nfs_port, MOUNT_PORT, pid)


def _proxy_conf(setting: Setting) -> str:
    servers = ", ".join(server_address(n) for n in range(1, setting.link_count + 1))
    sections = {
        "export /data": {"servers": servers, "cache": "no"},
        "proxy": {
            "port": str(setting.proxy_port),
            "rpcbind": "no",
            "control": str(setting.folder / "control.sock"),
            "state_dir": str(setting.folder / "state"),
        },
    }
    if setting.nfs_port != NFS_PORT:
        sections["export /data"] |= {"port": str(setting.nfs_port), "mount_port": str(MOUNT_PORT)}
    for name, keys in setting.conf.items():
        sections.setdefault(name, {}).update(keys)
    return "".join(
        f"[{name}]\n" + "".join(f"{key} = {value}\n" for key, value in keys.items())
        for name, keys in sections.items()
    )


@contextlib.contextmanager
def _proxy(setting: Setting) -> Iterator[Endpoint]:
    conf, cache = setting.folder / "nfsplus.conf", setting.folder / "cache"
    cache.mkdir(mode=0o700)
    conf.write_text(_proxy_conf(setting).replace(CACHE_DIR, str(cache)))
    daemon = Daemon(setting.lab, conf)
    with daemon.running:
        daemon.start()
        yield Endpoint(LOOPBACK, setting.proxy_port, setting.proxy_port, daemon.pid, daemon)


@contextlib.contextmanager
def _ceiling(setting: Setting) -> Iterator[Endpoint]:
    """One thread that answers in batches with canned bytes, where the daemon would be."""
    command = synthetic.synthnas_command(setting.lab, LOOPBACK, synthetic.Tree(1, 1))
    log = setting.folder / "ceiling.log"
    with service(setting.lab, command, log, lambda: "listening" in log.read_text()) as pid:
        yield Endpoint(LOOPBACK, synthetic.PORT, synthetic.PORT, pid)


def no_server(setting: Setting) -> contextlib.AbstractContextManager[Endpoint]:
    """For a driver that runs a program of its own."""
    return contextlib.nullcontext(Endpoint("", 0, 0))


def proxy_with(name: str, changes: Conf) -> Route:
    """nfsplusd, with other values for some of the case's settings."""

    def start(setting: Setting) -> contextlib.AbstractContextManager[Endpoint]:
        merged = {key: {**setting.conf.get(key, {}), **changes[key]} for key in changes}
        return _proxy(replace(setting, conf={**setting.conf, **merged}))

    return Route(name, start)


DIRECT = Route("direct", _direct)
HAPROXY = Route("haproxy", _haproxy)
# HAProxy balances connections, not calls, so it needs many to use every link.
HAPROXY_16 = Route("haproxy-16", _haproxy, connections=16)
PROXY = Route("nfsplus", _proxy)
CEILING = Route("ceiling", _ceiling)
FIO = Route("fio", no_server)

ROUTES = (DIRECT, HAPROXY, HAPROXY_16, PROXY)

# Only where a link fails: elsewhere, a check lost on a full link would cost HAProxy its sessions.
_checking_haproxy = functools.partial(_haproxy, checks=_HAPROXY_CHECKS)
FAILOVER_ROUTES = (
    DIRECT,
    replace(HAPROXY, start=_checking_haproxy),
    replace(HAPROXY_16, start=_checking_haproxy),
    PROXY,
)
