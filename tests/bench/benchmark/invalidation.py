"""Measures how long a change through one daemon takes to show at another, with ttl = forever."""

import sys

from harness.netlab import TOP

from .drivers import Driver, Run, Sample, sample_of
from .fleet import fleet


def delays(changes: int) -> Driver:
    def drive(run: Run) -> Sample:
        python = "env", f"PYTHONPATH={TOP}/tests", sys.executable, "-B", TOP / "tests/bench/lag.py"
        with fleet(run, 2, read_only=False) as (_, hosts):
            ports = (host.endpoint.port for host in hosts)
            return sample_of(run.lab.netlab("run", *python, *ports, changes))

    return drive
