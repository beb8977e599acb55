"""A host for the invalidation scenarios. It caches forever, so only invalidations show changes."""

from typing import Any

from . import protocol as p
from .conf import export
from .daemon import Daemon
from .lab import Lab
from .redis import Redis
from .wait import wait_until

STREAM, RECHECK_KEY = "nfsplus:{data}:news", "nfsplus:{data}:turn"
BUSY_ENTRIES, HEAVY_ENTRIES = 16, 300  # as in lease.c


class Peer:
    """A daemon with its own link to the NAS and, if Redis has a password, its own Redis user.

    set_canary() changes a file directly on the NAS. The daemon sees that change only after a full
    invalidation, which is what has_rechecked() detects.
    """

    def __init__(self, lab: Lab, redis: Redis, *sections: str, **settings: object) -> None:
        self.link = lab.link()
        self._redis, self._user = redis, f"node-{self.link}"
        # The canary is alone in its directory, as misses on other names would cause a listing.
        self._canary_path = f"own/cage-{self.link}/canary"
        self._canary = lab.nas.put(f"/data/{self._canary_path}")
        self._marker = lab.nas.put(f"/data/own/beacon-{self.link}")
        self.allow(f">{redis.password}", "on", "~*", "+@all")
        defaults = {"ttl": "forever", "dir_ttl": "forever", "cluster_name": "data"}
        login = {"user": self._user} if redis.password else {}
        sections = (
            redis.conf(**login),
            export("/data", self.link, **defaults | settings),
            *sections,
        )
        self.daemon: Daemon = lab.proxy(*sections, threads=2)
        self.wait_for("following")
        self.nfs = self.daemon.mount()

    @property
    def status(self) -> Any:
        (found,) = self.daemon.status()["cluster"]["invalidation"]
        return found

    def wait_for(self, state: str) -> None:
        wait_until(lambda: self.status["state"] == state, f"{self.link} to be {state}")

    def wait_for_warning(self, text: str) -> None:
        wait_until(lambda: text in str(self.daemon.status()["warnings"]), f"a warning of {text}")

    def allow(self, *rights: str) -> None:
        for node in self._redis.nodes:
            if node.running:
                node.run("ACL", "SETUSER", self._user, *rights)

    def disconnect_from_redis(self) -> None:
        self.allow("off")
        for node in self._redis.nodes:
            node.run("CLIENT", "KILL", "USER", self._user)
        self.wait_for("out_of_touch")

    def start(self) -> None:
        self.daemon.start()
        self.nfs = self.daemon.resume(self.nfs)

    def size(self, path: str) -> int:
        return int(self.nfs.attrs(self.nfs.find(path)).size)

    def append(self, path: str) -> None:
        self.nfs.write(self.nfs.find(path), self.size(path), b"+", p.FILE_SYNC)

    def wait_for_size(self, path: str, size: int) -> None:
        wait_until(lambda: self.size(path) == size, f"{self.link} to see {size} bytes in {path}")

    def wait_for_changes_from(self, other: "Peer") -> None:
        """Waits until this host has applied every change that `other` has made so far.

        Under a lease, that holds only for the changes that were published.
        """
        marker = f"own/{other._marker.name}"
        self.size(marker)
        other.append(marker)
        self.wait_for_size(marker, other._marker.stat().st_size)

    def enable_leases(self) -> None:
        conf, line = self.daemon.conf_file, "cluster_name = data\n"
        conf.write_text(conf.read_text().replace(line, line + "cluster_leases = yes\n"))
        assert self.daemon.run("nfsplus", "reload").returncode == 0

    def fill_stream(self, entries: int) -> None:
        """Makes the stream look busy with copies of an entry."""
        published = self.status["published"]
        self.append(f"own/{self._marker.name}")
        wait_until(lambda: self.status["published"] > published, "an entry to copy")
        ((_, fields),) = self._redis.run("XREVRANGE", STREAM, "+", "-", "COUNT", 1)
        for _ in range(entries):
            self._redis.run("XADD", STREAM, "*", *fields)

    def take_lease(self) -> None:
        """Writes until a lease is taken, for which the host needs `cluster_leases`."""
        self.fill_stream(2 * BUSY_ENTRIES)

        def is_leased() -> bool:
            self.append(f"own/{self._marker.name}")
            return bool(self.status["leased"])

        wait_until(is_leased, f"{self.link} to take a lease")

    def wait_until_published(self) -> None:
        wait_until(
            lambda: not self.status["backlog"] and not self.status["owes_recheck"],
            "the backlog to go",
        )

    def set_canary(self) -> None:
        self._canary.write_bytes(bytes(self.size(self._canary_path) + 1))

    def has_rechecked(self) -> bool:
        return self.size(self._canary_path) == self._canary.stat().st_size

    def wait_for_recheck(self) -> None:
        wait_until(self.has_rechecked, f"{self.link} to check everything")
