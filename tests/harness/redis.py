"""Real Redis servers for [cluster], standalone or Redis Cluster, in the lab's network namespace.

NFSPLUS_ENGINE names the server program, such as valkey-server. The default is redis-server.
"""

import contextlib
import itertools
import os
import secrets
import socket
import ssl
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from .authority import Authority
from .conf import section
from .engine import EngineNode, Owner
from .lab import Lab
from .wait import WAIT_TIMEOUT, wait_until

PROGRAM = os.environ.get("NFSPLUS_ENGINE", "redis-server")
SLOTS = 16384
DATA_KEYS = "nfsplus:data:*"  # matches the keys of the shared tier's chunks

_ports = itertools.cycle(range(7001, 8000))


class RedisError(Exception):
    """An error that Redis replied with."""


def _read_reply(stream: BinaryIO) -> Any:
    line = stream.readline()
    if not line:
        raise ConnectionResetError("Redis closed the connection")
    kind, rest = line[:1], line[1:-2]
    if kind == b"-":
        raise RedisError(rest.decode())
    if kind == b"+":
        return rest
    number = int(rest)
    if kind == b":":
        return number
    if number < 0:
        return None
    if kind == b"$":
        return stream.read(number + 2)[:-2]
    return [_read_reply(stream) for _ in range(number)]


def _fields(text: bytes) -> dict[str, str]:
    return dict(line.split(":", 1) for line in text.decode().splitlines() if ":" in line)


def private_file(path: Path, text: str) -> Path:
    path.touch(mode=0o600)
    path.write_text(text)
    return path


class Node(EngineNode):
    """One Redis server. A restart loses its data, but keeps its Redis Cluster configuration."""

    def __init__(self, redis: "Redis", settings: dict[str, object]) -> None:
        port = next(_ports)
        super().__init__("127.0.0.1", port, redis.home / str(port), [PROGRAM, "./conf"])
        self._redis = redis
        self.home.mkdir()
        own: dict[str, object] = {"port": self.port}
        if redis.authority:
            own = {"port": 0, "tls-port": self.port}
        lines = [f"{key} {value}\n" for key, value in [*own.items(), *settings.items()]]
        (self.home / "conf").write_text("".join(lines))

    def answers(self) -> bool:
        with contextlib.suppress(ConnectionError, RedisError):
            return bool(self.run("PING"))
        return False

    def run(self, *words: object) -> Any:
        """Runs one command. Strings are returned as bytes, and an error raises RedisError."""
        return self.run_all([words])[0]

    def run_all(self, commands: Iterable[Sequence[object]]) -> list[Any]:
        login = [("AUTH", self._redis.password)] if self._redis.password else []
        batch, out = [*login, *commands], bytearray()
        for words in batch:
            out += b"*%d\r\n" % len(words)
            for word in words:
                data = word if isinstance(word, bytes) else str(word).encode()
                out += b"$%d\r\n%s\r\n" % (len(data), data)
        with self._connect() as connection, connection.makefile("rb") as stream:
            connection.sendall(out)
            return [_read_reply(stream) for _ in batch][len(login) :]

    def _connect(self) -> socket.socket:
        connection = socket.create_connection((self.host, self.port), WAIT_TIMEOUT)
        if not self._redis.authority:
            return connection
        context = ssl.create_default_context(cafile=self._redis.authority.cert)
        context.check_hostname = False
        context.load_cert_chain(self._redis.identity.cert, self._redis.identity.key)
        return context.wrap_socket(connection)

    def info(self, part: str = "all") -> dict[str, str]:
        return _fields(self.run("INFO", part))

    @property
    def id(self) -> str:
        return str(self.run("CLUSTER", "MYID").decode())

    @property
    def is_primary(self) -> bool:
        return self.running and self.info("replication")["role"] == "master"

    def slots(self) -> list[int]:
        """Returns the hash slots that this node says it owns."""
        own = self.id.encode()
        ranges = [found for found in self.run("CLUSTER", "SLOTS") if found[2][2] == own]
        return [slot for first, last, *_ in ranges for slot in range(first, last + 1)]


class Redis:
    """A standalone Redis, or a Redis Cluster if `primaries` is set.

    Other keyword arguments are settings of the server, such as maxmemory="8mb".

    With `user`, the daemons log in as a user with the rights in `acl`. With `tls`, the nodes'
    certificate is for those names, as in "IP:127.0.0.1", and they require a client certificate.
    """

    def __init__(
        self,
        lab: Owner,
        primaries: int = 0,
        replicas: bool = False,
        password: str = "",
        user: str = "",
        acl: str = "~* +@all",
        tls: str = "",
        **settings: object,
    ) -> None:
        self.home = lab.disk()
        self.password, self.user = password, user
        self.clustered = primaries > 0
        self.key_file = private_file(self.home / "key", secrets.token_hex(32) + "\n")
        self.password_file = private_file(self.home / "password", password + "\n")
        self.authority = Authority(self.home) if tls else None
        common: dict[str, object] = {"bind": "127.0.0.1 -::1", "save": '""', "hz": 100}
        common |= {"repl-diskless-sync-delay": 0, "repl-diskless-load": "swapdb"}
        if password:
            common |= {"requirepass": password, "masterauth": password}
        if user:
            common["user"] = f"{user} on >{password} {acl}"
        if self.authority:
            self.identity = self.authority.issue(tls)
            common |= {"tls-cert-file": self.identity.cert, "tls-key-file": self.identity.key}
            common |= {"tls-ca-cert-file": self.authority.cert}
            common |= {"tls-cluster": "yes", "tls-replication": "yes"}
        if self.clustered:
            common |= {"cluster-enabled": "yes", "cluster-node-timeout": 1000}
            common |= {"cluster-require-full-coverage": "no", "cluster-replica-validity-factor": 0}
            common |= {"cluster-allow-replica-migration": "no", "repl-ping-replica-period": 1}
        common |= {key.replace("_", "-"): value for key, value in settings.items()}

        count = max(primaries, 1)
        self.nodes = [Node(self, common) for _ in range(2 * count if replicas else count)]
        self.replicas = dict(zip(self.nodes, self.nodes[count:]))  # the initial ones, by primary
        lab.callback(self.kill)
        for node in self.nodes:
            node.launch()
        self.start()
        if self.clustered:
            self._form_cluster(self.nodes[:count])
        for primary, replica in self.replicas.items():
            self._attach(replica, primary)
        self.wait_until_consistent()

    def _form_cluster(self, primaries: list[Node]) -> None:
        for number, node in enumerate(primaries):
            first, end = (SLOTS * n // len(primaries) for n in (number, number + 1))
            node.run("CLUSTER", "ADDSLOTSRANGE", first, end - 1)
            node.run("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
        for node, other in itertools.combinations(self.nodes, 2):
            node.run("CLUSTER", "MEET", other.host, other.port)

    def _attach(self, replica: Node, primary: Node) -> None:
        if self.clustered:
            known = primary.id.encode()
            wait_until(lambda: known in replica.run("CLUSTER", "NODES"), "the nodes to meet")
            replica.run("CLUSTER", "REPLICATE", known)
        else:
            replica.run("REPLICAOF", primary.host, primary.port)

    def wait_until_consistent(self) -> None:
        """Waits until the running nodes agree on the slot map, and the replicas are connected."""

        def is_consistent() -> bool:
            nodes = [node for node in self.nodes if node.running]
            if any(n.info("replication").get("master_link_status") == "down" for n in nodes):
                return False
            if not self.clustered:
                return True
            states = [_fields(node.run("CLUSTER", "INFO")) for node in nodes]
            maps = [[(r[0], r[1], r[2][2]) for r in n.run("CLUSTER", "SLOTS")] for n in nodes]
            return all(found == maps[0] for found in maps) and all(
                (state["cluster_state"], state["cluster_slots_ok"]) == ("ok", str(SLOTS))
                for state in states
            )

        wait_until(is_consistent, "the Redis nodes to agree")

    def start(self) -> None:
        for node in self.nodes:
            node.start()

    def kill(self) -> None:
        for node in self.nodes:
            node.kill()

    def conf(self, **settings: object) -> str:
        """Returns the [cluster] section for any daemon. A value of None leaves its key out."""
        defaults: dict[str, object] = {"servers": ", ".join(map(str, self.nodes))}
        defaults["key_file"] = self.key_file
        if self.password:
            defaults |= {"user": self.user or None, "password_file": self.password_file}
        if self.authority:
            defaults["tls_ca"] = self.authority.cert
            defaults |= {"tls_cert": self.identity.cert, "tls_key": self.identity.key}
        return section(
            "cluster", **{k: v for k, v in (defaults | settings).items() if v is not None}
        )

    @property
    def primaries(self) -> list[Node]:
        return [node for node in self.nodes if node.is_primary]

    def owner(self, key: object) -> Node:
        primaries = self.primaries
        if not self.clustered:
            return primaries[0]
        slot = primaries[0].run("CLUSTER", "KEYSLOT", key)
        return next(node for node in primaries if slot in node.slots())

    def run(self, command: str, key: object, *words: object) -> Any:
        return self.owner(key).run(command, key, *words)

    def keys(self, pattern: str = "*") -> list[bytes]:
        return [key for node in self.primaries for key in node.run("KEYS", pattern)]

    def used_slots(self, node: Node) -> set[int]:
        """Returns the hash slots in which `node` has keys."""
        return set(node.run_all(("CLUSTER", "KEYSLOT", key) for key in node.run("KEYS", "*")))

    def fail_over(self, replica: Node) -> None:
        """Promotes `replica` at once, whether or not its primary is running."""
        if self.clustered:
            replica.run("CLUSTER", "FAILOVER", "TAKEOVER")
        else:
            former = self.primaries
            replica.run("REPLICAOF", "NO", "ONE")
            for node in former:
                self._attach(node, replica)
        wait_until(lambda: replica.is_primary, f"{replica} to be promoted")

    @contextlib.contextmanager
    def moving(self, slots: Iterable[int], source: Node, target: Node) -> Iterator[None]:
        """Within the block the keys have moved but the slots have not, so clients get ASK."""
        slots, source_id, target_id = list(slots), source.id, target.id
        target.run_all(("CLUSTER", "SETSLOT", slot, "IMPORTING", source_id) for slot in slots)
        source.run_all(("CLUSTER", "SETSLOT", slot, "MIGRATING", target_id) for slot in slots)
        login = ["AUTH", self.password] if self.password else []
        migrate = ["MIGRATE", target.host, target.port, "", 0, 10000, "REPLACE", *login, "KEYS"]
        listings = source.run_all(("CLUSTER", "GETKEYSINSLOT", slot, 1 << 20) for slot in slots)
        source.run_all([*migrate, *keys] for keys in listings if keys)
        yield
        for node in dict.fromkeys([target, source, *self.primaries]):
            node.run_all(("CLUSTER", "SETSLOT", slot, "NODE", target_id) for slot in slots)

    def move_slots(self, slots: Iterable[int], source: Node, target: Node) -> None:
        with self.moving(slots, source, target):
            pass


def wait_for_redis(daemon: Any, state: str = "up") -> None:
    wait_until(lambda: daemon.status()["cluster"]["state"] == state, f"Redis to be {state}")


def start_hosts(
    lab: Lab, redis: Redis, count: int, *sections: str, **settings: object
) -> list[Any]:
    """Starts daemons that share Redis and its key file. `settings` are those of [proxy]."""
    daemons = [lab.proxy(redis.conf(), *sections, **settings) for _ in range(count)]
    for daemon in daemons:
        wait_for_redis(daemon)
    return daemons
