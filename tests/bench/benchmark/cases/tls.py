"""RPC-with-TLS, to the harness's TLS terminator in front of the NAS. The direct route is plain."""

import contextlib
import sys
from collections.abc import Iterator

from harness.netlab import TOP, server_address

from ..drivers import load
from ..figures import at_least
from ..routes import DIRECT, LOOPBACK, PROXY, Endpoint, Route, RouteSetup, proxy_with
from .common import BIG, FOUR, P99, RATE, Case, cpu, speedup


@contextlib.contextmanager
def _under_tls(setup: RouteSetup) -> Iterator[Endpoint]:
    directory, log = setup.directory, setup.directory / "tls.log"
    command = [
        "env",
        f"PYTHONPATH={TOP}/tests",
        sys.executable,
        "-B",
        "-m",
        "harness.tls_terminator",
    ]
    command += [str(directory), LOOPBACK, *map(server_address, range(1, setup.link_count + 1))]
    keys = {"tls": "yes", "tls_ca": f"{directory}/ca.pem", "port": "22049", "mount_port": "22048"}
    with setup.lab.service(command, log, on_nas=True):
        with proxy_with(PROXY.name, {"export /data": keys}).start(setup) as endpoint:
            yield endpoint


_ROUTES = (DIRECT, Route("no-tls", PROXY.start), Route(PROXY.name, _under_tls))
_FIGURES = (RATE, speedup(at_least(3.5)), P99, cpu())

CASES = (
    Case(
        "tls",
        "1 MiB reads under TLS",
        FOUR,
        BIG,
        load("--work read --size 1M --depth 16 --verify"),
        _FIGURES,
        routes=_ROUTES,
    ),
    Case(
        "tls-write",
        "1 MiB writes to one file under TLS, COMMIT included",
        FOUR,
        None,
        load("--work write --file written --size 1M --depth 16"),
        _FIGURES,
        routes=_ROUTES,
    ),
)
