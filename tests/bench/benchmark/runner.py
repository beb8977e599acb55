"""Runs a case: every route once a round, in an order that changes from round to round."""

import contextlib
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from harness.errors import Failure
from harness.process import stop
from harness.protocol import NFS_PORT

from .cases import Case
from .client_guest import ClientGuest, client_guest
from .cluster import cluster_nas
from .datasets import BenchLab
from .delay import delayed_nas
from .drivers import Run, Sample
from .figures import Round
from .routes import PROXY, Route, RouteSetup
from .synthetic import synthetic_nas

DEFAULT_ROUNDS = 3
DEFAULT_SECONDS = 1.5


@dataclass(frozen=True)
class Plan:
    routes: list[str]
    rounds: int | None
    seconds: float
    verify: bool
    perf: Path | None

    def routes_of(self, case: Case) -> list[Route]:
        return [route for route in case.routes if route.name in self.routes]


@dataclass
class Result:
    case: Case
    routes: list[str]
    rounds: list[Round] = field(default_factory=list)
    failure: str | None = None


@contextlib.contextmanager
def _profiled(pid: int, output: Path) -> Iterator[None]:
    perf = subprocess.Popen(["perf", "record", "--quiet", "-g", "-p", str(pid), "-o", output])
    try:
        yield
        # perf exits with 0 if the process has ended.
        if perf.poll():
            raise Failure(f"perf ended early, with status {perf.returncode}")
    finally:
        stop(perf, signal.SIGINT)


def _run_once(
    lab: BenchLab, plan: Plan, case: Case, route: Route, guest: ClientGuest | None
) -> Sample:
    arguments = case.dataset.arguments() if case.dataset else []
    if plan.verify:
        arguments.append("--verify")
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=lab.home)))
        cluster = None
        if case.tree and case.detour_ms:
            nas = cluster_nas(lab, case.tree, len(case.links), case.detour_ms, directory)
            cluster = stack.enter_context(nas)
        elif case.tree:
            stack.enter_context(synthetic_nas(lab, case.tree, directory))
        if case.max_transfer:
            stack.enter_context(lab.transfers_limited(case.max_transfer))
        port = NFS_PORT
        if case.round_trip_ms:
            port = stack.enter_context(
                delayed_nas(lab, len(case.links), case.round_trip_ms, directory)
            )
        setup = RouteSetup(lab, directory, len(case.links), case.conf, port)
        endpoint = stack.enter_context(route.start(setup))
        if plan.perf and route.name == PROXY.name and endpoint.pid:
            stack.enter_context(_profiled(endpoint.pid, plan.perf))
        run = Run(
            lab,
            route.name,
            endpoint,
            route.connections,
            plan.seconds,
            arguments,
            cluster,
            guest,
            route.mount,
        )
        sample = case.drive(run)
    return sample


def _run_round(
    lab: BenchLab, plan: Plan, case: Case, routes: list[Route], guest: ClientGuest | None
) -> Round:
    round_ = {}
    for route in routes:
        try:
            round_[route.name] = _run_once(lab, plan, case, route, guest)
        except Failure as failure:
            raise Failure(f"over {route.name}: {failure}") from None
    return round_


def run_case(lab: BenchLab, plan: Plan, case: Case) -> Result:
    routes = plan.routes_of(case)
    result = Result(case, [route.name for route in routes])
    lab.shape(case.links)
    if case.dataset:
        lab.provide(case.dataset)
    try:
        with client_guest(
            lab, case.guest_mb
        ) if case.guest_mb else contextlib.nullcontext() as guest:
            for _ in range(plan.rounds or case.rounds or DEFAULT_ROUNDS):
                result.rounds.append(_run_round(lab, plan, case, routes, guest))
                routes.reverse()
    except Failure as failure:
        return Result(case, result.routes, failure=str(failure))
    return result
