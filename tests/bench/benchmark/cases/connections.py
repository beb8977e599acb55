"""The case in which many exports reach the same addresses."""

from dataclasses import replace

from harness.netlab import server_address

from ..connections import CLIENTS, busy_then_idle
from ..figures import Figure, at_most
from ..routes import PROXY, proxy_with
from .common import BIG, FOUR, Case

SERVERS = ", ".join(server_address(link + 1) for link in range(len(FOUR)))
MORE_EXPORTS = {
    f"export /e{number}": {"servers": SERVERS, "path": "/data", "cache": "no"}
    for number in range(1, CLIENTS)
}
ONE_EXPORT = replace(PROXY, name="one-export")

CASES = (
    Case(
        "busy-exports",
        f"{CLIENTS} clients read, each from an export of its own, with threads = 8",
        FOUR,
        BIG,
        busy_then_idle,
        (
            Figure("connections a link, at most", "busy", summary=max),
            Figure("  x one export", "busy", at_most(1), relative=True, bases=(ONE_EXPORT.name,)),
            Figure("connections a link, idle", "idle", at_most(1), summary=max),
        ),
        routes=(ONE_EXPORT, proxy_with(PROXY.name, MORE_EXPORTS)),
        conf={"proxy": {"threads": "8"}},
        rounds=1,
    ),
)
