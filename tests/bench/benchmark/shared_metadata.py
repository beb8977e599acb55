"""What a new host, and hosts that start together, cost the NAS in calls. See memcached.py."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from .datasets import Dataset
from .drivers import Driver, Run, Sample
from .epochs import LOADERS, daemon_of, loadgen_on, prefixed, warm
from .fleet import from_nas, list_on_all, shared_epoch
from .memcached import daemons, nodes_for

USER = "--uid 1001 --gid 1001"

Filler = Callable[[Sequence[Run], Sequence[Dataset]], None]


def _read_all(host: Run, parts: Sequence[Dataset], user: str = "", lists: bool = False) -> None:
    for seed, part in enumerate(parts):
        if lists:
            loadgen_on(host, part, f"--work list {user}")
        loadgen_on(host, part, f"--work train --verify --seed {seed} {LOADERS} {user}")


def _costs(hosts: Sequence[Run], parts: Sequence[Dataset]) -> Sample:
    """Counts all that the hosts have sent since they started, their mounts included."""
    calls = sum(daemon_of(host).nas_calls() for host in hosts)
    return {
        "calls_per_file": calls / sum(part.files for part in parts),
        "nas_percent": 100 * from_nas(hosts) / sum(part.size for part in parts),
    }


def by_warming(hosts: Sequence[Run], parts: Sequence[Dataset]) -> None:
    for part in parts:
        warm(daemon_of(hosts[0]), part.path, "--cluster")


def by_reading(hosts: Sequence[Run], parts: Sequence[Dataset]) -> None:
    """A job has run for two epochs, as a busy node is not given every value in the first."""
    for number in range(2):
        shared_epoch(hosts, parts, number)


def new_hosts(parts: Sequence[Dataset], fill: Filler) -> Driver:
    """Root has filled the tier, so the first host that reads as a user asks about each file."""
    readers = {
        "by_name": ("", False),
        "listing": ("", True),
        "first_user": (USER, False),
        "user": (USER, False),
    }

    def drive(run: Run) -> Sample:
        sample: Sample = {}
        with nodes_for(run.lab, sum(part.size for part in parts)) as tier:
            with daemons(run, tier, 2) as hosts:
                list_on_all(hosts, *parts)
                fill(hosts, parts)
            for name, (user, lists) in readers.items():
                with daemons(run, tier, 1) as hosts:
                    _read_all(hosts[0], parts, user, lists)
                    sample |= prefixed(name, _costs(hosts, parts))
        return sample

    return drive


def together(count: int, parts: Sequence[Dataset]) -> Driver:
    """Every host opens every file, in the same order, with nothing in the tier but the data."""

    def drive(run: Run) -> Sample:
        sample: Sample = {}
        with nodes_for(run.lab, sum(part.size for part in parts)) as tier:
            with daemons(run, tier, 1) as hosts:
                list_on_all(hosts, *parts)
                by_warming(hosts, parts)
            for name, size in {"one": 1, "all": count}.items():
                with daemons(run, tier, size) as hosts, ThreadPoolExecutor(size) as pool:
                    daemon_of(hosts[0]).nfsplus("refresh", "localhost:/data")
                    list(pool.map(lambda host: _read_all(host, parts), hosts))
                    sample |= prefixed(name, _costs(hosts, parts))
        return sample | {"times_one": sample["all.calls_per_file"] / sample["one.calls_per_file"]}

    return drive
