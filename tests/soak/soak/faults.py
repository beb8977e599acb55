"""The faults, and the order that a seed gives them."""

import random
import time
from collections import Counter
from typing import Callable, Iterator

from .lab import LINKS, Lab
from .nas import Nas

# Every run has these, however short it is.
OPENING = ["link cut", "NAS crash", "kill -9"]
# To these come the NAS's `daemon_faults`.
DECK = ["link cut", "link cut", "replies lost", "replies lost", "three links cut", "all links cut"]
DECK += ["NAS crash"]
# What is done to how many links.
LINK_FAULTS = {
    "link cut": ("cut", 1),
    "replies lost": ("mute", 2),
    "three links cut": ("cut", 3),
    "all links cut": ("cut", 4),
}


class Faults:
    def __init__(
        self, seed: str, lab: Lab, nas: Nas, tell: Callable[[str], None], counts: Counter[str]
    ) -> None:
        self._dice = random.Random(seed)
        self._lab = lab
        self._nas = nas
        self._tell = tell
        self._counts = counts
        self._kinds = self._deal()

    def strike(self) -> None:
        """Brings about the next fault, and mends it."""
        time.sleep(self._dice.uniform(0, 0.5))
        self._inflict(next(self._kinds))

    def _deal(self) -> Iterator[str]:
        yield from self._dice.sample(OPENING, len(OPENING))
        deck = DECK + self._nas.daemon_faults
        while True:
            yield from self._dice.sample(deck, len(deck))

    def _inflict(self, kind: str) -> None:
        self._counts[kind] += 1
        self._lab.note(kind)
        if kind in LINK_FAULTS:
            self._break_links(*LINK_FAULTS[kind])
        elif crash := self._nas.crashes().get(kind):
            crash(self._dice)
        else:
            self._tell("SIGKILL" if kind == "kill -9" else kind)
        self._lab.note(f"the end of: {kind}")

    def _break_links(self, how: str, count: int) -> None:
        """For less than link_timeout or for more, and at times with a second fault meanwhile."""
        links = self._dice.sample(LINKS, count)
        self._lab.note(f"{how} {links}")
        for link in links:
            self._lab.netlab(how, link)
        time.sleep(self._dice.uniform(0.2, 4))
        if self._counts.total() > len(OPENING) and self._dice.random() < 0.25:
            self._inflict(self._dice.choice(["NAS crash", *self._nas.daemon_faults]))
        for link in links:
            self._lab.netlab("mend", link)
