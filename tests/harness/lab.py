"""Starts what one scenario needs in a network namespace of its own, and cleans up after it."""

import contextlib
import itertools
import tempfile
from pathlib import Path

from . import client, namespaces
from .connection import Connection
from .daemon import DEFAULT_PORT, Daemon
from .fuse import FaultyDisk
from .ganesha import Ganesha
from .protocol import MOUNT_PORT, NFS_PORT
from .relay import USUAL_PORTS, RelayGroup, Relay
from .rpcbind import Rpcbind


class Servers:
    """NFS servers are slow to start, so they start on first use and outlive a test."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self._nodes: dict[tuple[str, int], Ganesha] = {}

    def node(
        self, nas: str, number: int, caches: bool = False, first_export_id: int = 1
    ) -> Ganesha:
        if (nas, number) not in self._nodes:
            home, storage = self.home / f"{nas}-node{number}", self.home / nas
            home.mkdir()
            storage.mkdir(exist_ok=True)
            self._nodes[nas, number] = Ganesha(
                home, storage, caches=caches, first_export_id=first_export_id
            )
        self._nodes[nas, number].start()
        return self._nodes[nas, number]

    def wipe(self) -> None:
        for node in self._nodes.values():
            node.wipe()

    def close(self) -> None:
        for node in self._nodes.values():
            node.kill()
        self.wipe()


class Lab(contextlib.ExitStack):
    def __init__(self, servers: Servers) -> None:
        super().__init__()
        self._servers = servers
        self._hosts = itertools.count(11)
        self._ports = itertools.count(DEFAULT_PORT)
        network = namespaces.NetworkNamespace()
        self.callback(network.close)
        self.enter_context(network.entered())
        self.callback(servers.wipe)
        self.callback(namespaces.set_hosts, {})
        # This stack is closed after all daemons, so they stop before the servers that they use.
        self._services = self.enter_context(contextlib.ExitStack())

    @property
    def nas(self) -> Ganesha:
        """The node that links lead to, unless told otherwise."""
        return self._servers.node("nas", 1)

    @property
    def second_node(self) -> Ganesha:
        """A second node of `nas`, with the same files and handles but its own write verifier."""
        return self._servers.node("nas", 2)

    @property
    def other_nas(self) -> Ganesha:
        """Another NAS, with the same export paths and other files.

        Both keep their files on one file system, so only its export IDs make each refuse the
        other's handles.
        """
        return self._servers.node("other", 1, first_export_id=101)

    @property
    def caching_nodes(self) -> list[Ganesha]:
        """Two nodes of another NAS, with Ganesha's default caches, which are not coherent."""
        return [self._servers.node("caching", number, caches=True) for number in (1, 2)]

    def own_node(self) -> Ganesha:
        """Returns a stopped node with the files of `nas`, whose exports a test may change."""
        node = Ganesha(self.disk(), self.nas.storage)
        self._services.callback(node.kill)
        return node

    def link(
        self,
        node: Ganesha | None = None,
        address: str | None = None,
        ports: dict[int, int] = USUAL_PORTS,
    ) -> Relay:
        """Starts a relay to a node. By default, the addresses count up from 127.0.0.11."""
        relay = Relay(address or f"127.0.0.{next(self._hosts)}", node or self.nas, ports)
        self._services.callback(_close_relay, relay)
        return relay

    def links(self, count: int) -> list[Relay]:
        return [self.link() for _ in range(count)]

    def link_group(self, count: int = 2) -> RelayGroup:
        return RelayGroup(self.links(count))

    def rpcbind(self) -> Rpcbind:
        return self._services.enter_context(contextlib.closing(Rpcbind()))

    def disk(self, size: str | None = None) -> Path:
        """Makes an empty directory. With a size, such as 8m, it is a file system of its own."""
        home = tempfile.TemporaryDirectory(prefix="disk-", dir=self._servers.home)
        path = Path(self._services.enter_context(home))
        path.chmod(0o755)
        if size:
            namespaces.mount("tmpfs", path, f"size={size},mode=755")
            self._services.callback(namespaces.unmount, path)
        return path

    def faulty_disk(self) -> FaultyDisk:
        return self._services.enter_context(contextlib.closing(FaultyDisk(self.disk())))

    def daemon(self, *exports: str, **settings: object) -> Daemon:
        """Returns a daemon that has not been started. `settings` are those of [proxy]."""
        daemon = Daemon("".join(exports), settings, port=next(self._ports))
        self.callback(daemon.close)
        return daemon

    def proxy(self, *exports: str, **settings: object) -> Daemon:
        """Returns a running daemon with all its links up."""
        daemon = self.daemon(*exports, **settings)
        daemon.start()
        daemon.wait_all_up()
        return daemon

    def direct(self, path: str = "/data", node: Ganesha | None = None) -> client.Client:
        """Mounts a node directly, with no daemon and no relay."""
        node = node or self.nas
        with contextlib.closing(Connection(node.connect(MOUNT_PORT))) as connection:
            root = client.mount(connection, path)
        connection = Connection(node.connect(NFS_PORT))
        self.callback(connection.close)
        return client.Client(connection, root)


def _close_relay(relay: Relay) -> None:
    relay.refuse()
    if relay.errors:
        raise ExceptionGroup(f"the relay on {relay} failed", relay.errors)
