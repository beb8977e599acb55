"""Makes a link fail repeatedly, to trigger the daemon's flap damping."""

import re
import time

from .daemon import Daemon
from .relay import Relay
from .wait import wait_until


def flap_until_held_down(
    proxy: Daemon, link: Relay, at_least: int = 0, export: str | None = None
) -> tuple[float, int]:
    """Takes the link away briefly until it is held down for `at_least` seconds.

    Returns a time from before the hold-down began, and the hold-down's length in seconds.
    """
    before, length = time.monotonic(), 0

    def flap() -> bool:
        nonlocal before, length
        asked, status = time.monotonic(), proxy.link(link, export)
        hold = re.match(r"held out for (\d+) s: it keeps failing", status["reason"])
        if hold and int(hold[1]) >= at_least:
            length = int(hold[1])
            return True
        before = asked
        if hold or status["state"] == "up":
            link.refuse()
            proxy.wait_for(link, "down", reason="^(?!held out)")
            link.listen()
        return False

    wait_until(flap, f"{link} to be held out")
    return before, length
