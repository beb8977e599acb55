"""The faults, and the order that a seed gives them."""

import contextlib
import random
import time
from collections import Counter
from typing import Iterator, Protocol

from harness.netlab import Netlab

from .log import Log
from .nas import LINKS, Nas

# Every run has these, however short it is. None of them is long, or has a second fault within it.
FIRST_FAULTS = ["link cut", "link paused", "node stopped", "NAS crash", "kill -9"]
# Then these and the NAS's `daemon_faults` and outages are shuffled and run, again and again.
LATER_FAULTS = 2 * ["link cut"] + 2 * ["replies lost"] + ["three links cut", "all links cut"]
LATER_FAULTS += ["link paused", "link paused", "node stopped", "NAS crash"]
# Each has a netlab command, the number of links that get it, and the command that undoes it.
LINK_FAULTS = {
    "link cut": ("cut", 1, "mend"),
    "replies lost": ("mute", 2, "mend"),
    "three links cut": ("cut", 3, "mend"),
    "all links cut": ("cut", 4, "mend"),
    "link paused": ("pause", 1, "resume"),
}
# After these, a server carries out calls that the daemon has long since given up.
STALLS = ["link paused", "node stopped", "memcached stopped", "Redis stopped"]
SIGNALS = {"kill -9": "SIGKILL", "SIGTERM": "SIGTERM"}
PEER_SIGNALS = {f"peer {kind}": name for kind, name in SIGNALS.items()}

# This range of seconds has lengths both below and above link_timeout.
SHORT = (0.2, 4)
# The ranges that a stall's length is drawn from, with their weights.
STALL_LENGTHS = {SHORT: 75, (7, 15): 20, (30, 60): 5}


class Client(Protocol):
    def order(self, daemon: str, order: str) -> object:
        ...

    def keep_synced(self, wanted: bool) -> None:
        """Turns the workers' extra syncs on or off, and returns when all have applied that."""

    def observe(self, during_fault: bool) -> None:
        ...


class Faults:
    def __init__(
        self,
        seed: str,
        lab: Netlab,
        log: Log,
        nas: Nas,
        client: Client,
        counts: Counter[str],
    ) -> None:
        self._rng = random.Random(seed)
        self._lab = lab
        self._log = log
        self._nas = nas
        self._client = client
        self._counts = counts
        self._kinds = self._sequence()
        self._last: list[str | None] = []

    def inject_next(self, remaining: float, progress: float) -> None:
        """Injects the next fault, and undoes it. If two or more faults are `remaining`, a second
        one may happen meanwhile. `progress` is the share of the run that is over."""
        is_first = self._counts.total() < len(FIRST_FAULTS)
        may_restart = is_first or progress < self._nas.restarts_until
        barred = {} if may_restart else SIGNALS | PEER_SIGNALS
        kind, second = next(kind for kind in self._kinds if kind not in barred), None
        is_outage = kind in LINK_FAULTS or kind in self._nas.outages()
        if is_outage and not is_first and self._rng.random() < 0.25 and remaining >= 2:
            seconds = ["NAS crash", *self._nas.daemon_faults]
            second = self._rng.choice([kind for kind in seconds if kind not in barred])

        # The daemon's copy of uncommitted data ends with it. If the NAS's copy is lost or out of
        # reach as well, the kernel must see a new write verifier, as on a direct mount whose NAS
        # restarts. Only then do the workers sync to avoid the kernel's own bugs.
        both = {kind, second, *self._last}
        needs_syncs = second in SIGNALS or ("NAS crash" in both and not both.isdisjoint(SIGNALS))
        self._last = [kind, second]
        if needs_syncs:
            self._client.keep_synced(True)
            if second not in SIGNALS:
                # The two faults follow each other, so it is enough to sync once between them.
                self._client.keep_synced(False)

        time.sleep(self._rng.uniform(0, 0.5))
        with self._recorded(kind):
            if is_outage:
                with self._outage(kind):
                    time.sleep(self._length(kind in STALLS and not is_first))
                    self._client.observe(during_fault=True)
                    if second:
                        with self._recorded(second):
                            self._interrupt(second)
            else:
                self._interrupt(kind)
        if second in SIGNALS:
            self._client.keep_synced(False)

    def _sequence(self) -> Iterator[str]:
        yield from self._rng.sample(FIRST_FAULTS, len(FIRST_FAULTS))
        kinds = [*LATER_FAULTS, *self._nas.daemon_faults, *self._nas.outages()]
        while True:
            yield from self._rng.sample(kinds, len(kinds))

    def _length(self, may_be_long: bool) -> float:
        (bounds,) = self._rng.choices(list(STALL_LENGTHS), list(STALL_LENGTHS.values()))
        return self._rng.uniform(*(bounds if may_be_long else SHORT))

    @contextlib.contextmanager
    def _recorded(self, kind: str) -> Iterator[None]:
        self._counts[kind] += 1
        self._log.note(kind)
        yield
        self._log.note(f"the end of: {kind}")

    @contextlib.contextmanager
    def _outage(self, kind: str) -> Iterator[None]:
        if outage := self._nas.outages().get(kind):
            with outage(self._rng):
                yield
            return
        how, count, undo = LINK_FAULTS[kind]
        links = self._rng.sample(LINKS, count)
        self._log.note(f"{how} {links}")
        for link in links:
            self._lab.netlab(how, link)
        yield
        for link in links:
            self._lab.netlab(undo, link)

    def _interrupt(self, kind: str) -> None:
        if crash := self._nas.crashes().get(kind):
            crash(self._rng)
        elif kind in SIGNALS:
            self._client.order("main", SIGNALS[kind])
        elif kind in PEER_SIGNALS:
            self._client.order("peer", PEER_SIGNALS[kind])
        else:
            for daemon in self._nas.settings:
                self._client.order(daemon, kind)
