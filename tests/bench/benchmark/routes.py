"""The ways from a client to the NAS that are compared. Each starts afresh for a run."""

import contextlib
import functools
import socket
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from harness.conf import section
from harness.daemon import DEFAULT_PORT, Daemon
from harness.errors import Failure
from harness.netlab import local_address, server_address
from harness.process import STOP_TIMEOUT, with_log_tail
from harness.protocol import MOUNT_PORT, NFS_PORT

from . import synthetic
from .datasets import BenchLab

LOOPBACK = "127.0.0.1"

Conf = Mapping[str, Mapping[str, str]]  # sections of nfsplus.conf
CACHE_DIR = "<cache>"  # in a Conf, stands for an empty directory on a disk


@dataclass(frozen=True)
class RouteSetup:
    """What a route is started with."""

    lab: BenchLab
    directory: Path  # empty, and removed after the run
    link_count: int
    conf: Conf
    nfs_port: int = NFS_PORT  # the NAS's
    proxy_port: int = DEFAULT_PORT


@dataclass(frozen=True)
class Endpoint:
    server: str
    port: int
    mount_port: int
    pid: int | None = None  # of whatever stands between the client and the NAS
    daemon: Daemon | None = None


@dataclass(frozen=True)
class MountStyle:
    """How a guest's kernel mounts a route, beyond its address."""

    options: str = ""
    read_ahead_kb: int | None = None
    packed: bool = False  # programs get a SquashFS image that lies on the mount


@dataclass(frozen=True)
class Route:
    name: str
    start: Callable[[RouteSetup], contextlib.AbstractContextManager[Endpoint]]
    connections: int = 1
    mount: MountStyle = MountStyle()


@contextlib.contextmanager
def _direct(setup: RouteSetup) -> Iterator[Endpoint]:
    yield Endpoint(server_address(1), setup.nfs_port, MOUNT_PORT)


# HAProxy splices, which is its fastest mode. Its first connection takes link 1, as DIRECT does.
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

# One failed check is enough, and it ends the link's sessions so that the client reconnects.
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
def _haproxy(setup: RouteSetup, checks: str = "") -> Iterator[Endpoint]:
    conf, control = setup.directory / "haproxy.cfg", setup.directory / "control.sock"
    conf.write_text(
        _HAPROXY_CONF.format(control=control)
        + _haproxy_listener(setup.nfs_port, setup.link_count, "700-899", checks)
        + _haproxy_listener(MOUNT_PORT, 1, "680-699")
    )
    command = ["haproxy", "-db", "-f", str(conf)]
    log = setup.directory / "haproxy.log"
    with setup.lab.service(command, log, is_ready=lambda: _haproxy_answers(control)) as pid:
        yield Endpoint(LOOPBACK, setup.nfs_port, MOUNT_PORT, pid)


def _proxy_sections(setup: RouteSetup) -> dict[str, dict[str, str]]:
    servers = ", ".join(server_address(n) for n in range(1, setup.link_count + 1))
    sections = {"export /data": {"servers": servers, "cache": "no"}, "proxy": {"rpcbind": "no"}}
    if setup.nfs_port != NFS_PORT:
        sections["export /data"] |= {"port": str(setup.nfs_port), "mount_port": str(MOUNT_PORT)}
    for name, keys in setup.conf.items():
        sections.setdefault(name, {}).update(keys)
    return sections


@contextlib.contextmanager
def _proxy(setup: RouteSetup) -> Iterator[Endpoint]:
    cache = setup.directory / "cache"
    cache.mkdir(mode=0o700)
    sections = _proxy_sections(setup)
    settings = sections.pop("proxy")
    text = "".join(section(name, **keys) for name, keys in sections.items())
    daemon = Daemon(
        text.replace(CACHE_DIR, str(cache)),
        settings,
        port=setup.proxy_port,
        home=setup.directory,
        wrapper=setup.lab.command("run"),
        timeout=STOP_TIMEOUT,
    )
    try:
        daemon.start()
        daemon.wait_all_up()
        yield Endpoint(LOOPBACK, daemon.port, daemon.port, daemon.pid, daemon)
    except Failure as failure:
        raise with_log_tail(failure, daemon.log_file) from None
    finally:
        if daemon.is_started:
            daemon.stop()


@contextlib.contextmanager
def _ceiling(setup: RouteSetup) -> Iterator[Endpoint]:
    """Runs synthnas in the daemon's place: one thread that answers in batches with fixed bytes."""
    command = synthetic.synthnas_command(setup.lab, LOOPBACK, synthetic.Tree(1, 1))
    log = setup.directory / "ceiling.log"
    with setup.lab.service(command, log) as pid:
        yield Endpoint(LOOPBACK, synthetic.PORT, synthetic.PORT, pid)


def no_server(setup: RouteSetup) -> contextlib.AbstractContextManager[Endpoint]:
    """Starts nothing. This is for a driver that runs a program of its own."""
    return contextlib.nullcontext(Endpoint("", 0, 0))


def proxy_with(name: str, changes: Conf) -> Route:
    """Returns a route through nfsplusd with other values for some of the case's settings."""

    def start(setup: RouteSetup) -> contextlib.AbstractContextManager[Endpoint]:
        merged = {key: {**setup.conf.get(key, {}), **changes[key]} for key in changes}
        return _proxy(replace(setup, conf={**setup.conf, **merged}))

    return Route(name, start)


DIRECT = Route("direct", _direct)
HAPROXY = Route("haproxy", _haproxy)
# HAProxy balances connections, not calls, so it needs many to use every link.
HAPROXY_16 = Route("haproxy-16", _haproxy, connections=16)
PROXY = Route("nfsplus", _proxy)
CEILING = Route("ceiling", _ceiling)
FIO = Route("fio", no_server)

ROUTES = (DIRECT, HAPROXY, HAPROXY_16, PROXY)

# Only the cases with a failing link use checks, as one lost on a full link would end sessions.
_checking_haproxy = functools.partial(_haproxy, checks=_HAPROXY_CHECKS)
FAILOVER_ROUTES = (
    DIRECT,
    replace(HAPROXY, start=_checking_haproxy),
    replace(HAPROXY_16, start=_checking_haproxy),
    PROXY,
)
