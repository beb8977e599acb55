"""The faults, and the order that a seed gives them."""

import contextlib
import random
import time
from collections import Counter
from typing import Callable, Iterator, Optional

from .lab import LINKS, Lab
from .nas import Nas

# Every run has these, however short it is. None of them is long, or has a second fault within it.
OPENING = ["link cut", "link paused", "node stopped", "NAS crash", "kill -9"]
# To these come the NAS's `daemon_faults`.
DECK = ["link cut", "link cut", "replies lost", "replies lost", "three links cut", "all links cut"]
DECK += ["link paused", "link paused", "node stopped", "node stopped", "NAS crash"]
# What is done to how many links, and what undoes it.
LINK_FAULTS = {
    "link cut": ("cut", 1, "mend"),
    "replies lost": ("mute", 2, "mend"),
    "three links cut": ("cut", 3, "mend"),
    "all links cut": ("cut", 4, "mend"),
    "link paused": ("pause", 1, "resume"),
}
# After these, the NAS carries out calls that the daemon has long since sent elsewhere.
STALLS = ["link paused", "node stopped"]
SIGNALS = {"kill -9": "SIGKILL", "SIGTERM": "SIGTERM"}

# In seconds: less than link_timeout or more.
SHORT = (0.2, 4)
# The ranges that a stall's length is drawn from, with their weights.
STALL_LENGTHS = {SHORT: 75, (7, 15): 20, (30, 60): 5}


class Faults:
    """`tell` sends a command to the agent. `keep_synced` turns the workers' extra syncs on or off,
    and returns when they all know."""

    def __init__(
        self,
        seed: str,
        lab: Lab,
        nas: Nas,
        tell: Callable[[str], None],
        keep_synced: Callable[[bool], None],
        counts: Counter[str],
    ) -> None:
        self._dice = random.Random(seed)
        self._lab = lab
        self._nas = nas
        self._tell = tell
        self._keep_synced = keep_synced
        self._counts = counts
        self._kinds = self._deal()
        self._last: list[Optional[str]] = []

    def strike(self, room: float) -> None:
        """Brings about the next fault, and mends it. If there is `room` for two, a second one may
        happen meanwhile."""
        kind, second = next(self._kinds), None
        lasts = kind in LINK_FAULTS or kind in STALLS
        opening = self._counts.total() < len(OPENING)
        if lasts and not opening and self._dice.random() < 0.25 and room >= 2:
            second = self._dice.choice(["NAS crash", *self._nas.daemon_faults])

        # The daemon's copy of uncommitted data ends with it. If the NAS's copy is lost or out of
        # reach as well, the kernel must see a new write verifier, as on a direct mount whose NAS
        # restarts. Only then do the workers keep clear of the kernel's own faults.
        both = {kind, second, *self._last}
        needs_syncs = second in SIGNALS or ("NAS crash" in both and not both.isdisjoint(SIGNALS))
        self._last = [kind, second]
        if needs_syncs:
            self._keep_synced(True)
            if second not in SIGNALS:
                # The two faults follow each other, so it is enough to sync once between them.
                self._keep_synced(False)

        time.sleep(self._dice.uniform(0, 0.5))
        with self._noted(kind):
            if lasts:
                with self._outage(kind):
                    time.sleep(self._length(kind in STALLS and not opening))
                    if second:
                        with self._noted(second):
                            self._interrupt(second)
            else:
                self._interrupt(kind)
        if second in SIGNALS:
            self._keep_synced(False)

    def _deal(self) -> Iterator[str]:
        yield from self._dice.sample(OPENING, len(OPENING))
        deck = DECK + self._nas.daemon_faults
        while True:
            yield from self._dice.sample(deck, len(deck))

    def _length(self, may_be_long: bool) -> float:
        (bounds,) = self._dice.choices(list(STALL_LENGTHS), list(STALL_LENGTHS.values()))
        return self._dice.uniform(*(bounds if may_be_long else SHORT))

    @contextlib.contextmanager
    def _noted(self, kind: str) -> Iterator[None]:
        self._counts[kind] += 1
        self._lab.note(kind)
        yield
        self._lab.note(f"the end of: {kind}")

    @contextlib.contextmanager
    def _outage(self, kind: str) -> Iterator[None]:
        if kind == "node stopped":
            with self._nas.stopped(self._dice):
                yield
            return
        how, count, undo = LINK_FAULTS[kind]
        links = self._dice.sample(LINKS, count)
        self._lab.note(f"{how} {links}")
        for link in links:
            self._lab.netlab(how, link)
        yield
        for link in links:
            self._lab.netlab(undo, link)

    def _interrupt(self, kind: str) -> None:
        if crash := self._nas.crashes().get(kind):
            crash(self._dice)
        else:
            self._tell(SIGNALS.get(kind, kind))
