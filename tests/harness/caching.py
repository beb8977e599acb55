"""Helpers for the metadata cache's scenarios: rules, a tree walk, and counting calls to the NAS."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import protocol as p
from .client import Client
from .conf import rule
from .relay import Relay
from .wait import sleep_past, wait_until

TTLS_FOREVER = {"ttl": "forever", "dir_ttl": "forever"}
FOREVER = rule("/data/sets", **TTLS_FOREVER)
ONE_DAY = rule("/data/sets", ttl="1d", dir_ttl="1h")


def populate(directory: Path, count: int, width: int = 1) -> list[str]:
    """Creates empty files with numbers for names, and returns the names in sorted order."""
    directory.mkdir(parents=True, exist_ok=True)
    names = sorted(f"{number:0{width}}" for number in range(count))
    for name in names:
        os.mknod(directory / name, 0o644)
    return names


def epoch(nfs: Client, directory: bytes) -> dict[str, Any]:
    """Lists a tree and opens every file in it, as one pass of a job does. Returns the results."""
    seen: dict[str, Any] = {}
    for name in nfs.names(directory):
        found = nfs.ok(p.LOOKUP, dir=directory, name=name)
        attrs = nfs.attrs(found.handle)
        access = nfs.ok(p.ACCESS, handle=found.handle, access=p.MAY_ALL).access
        seen[name] = [attrs.fileid, attrs.size, attrs.mode, attrs.nlink, access]
        if attrs.type == p.DIRECTORY:
            seen[name].append(epoch(nfs, found.handle))
        elif attrs.type == p.SYMBOLIC_LINK:
            seen[name].append(nfs.ok(p.READLINK, handle=found.handle).target)
    return seen


@contextlib.contextmanager
def nas_calls(link: Relay) -> Iterator[list[str]]:
    """Yields a list that, after the block, names the NFS calls sent over `link`, except probes."""
    calls: list[str] = []
    first = len(link.log)
    yield calls
    for seen in link.log[first:]:
        call = seen.call
        if call.procedure.program in p.FILE_PROGRAMS and call.procedure != p.NULL:
            if call.procedure != p.GETATTR or call.credential.user.machine == "test":
                calls.append(call.procedure.name)


@contextlib.contextmanager
def no_nas_calls(link: Relay) -> Iterator[None]:
    with nas_calls(link) as calls:
        yield
    assert not calls, f"the NAS was asked {calls}"


def wait_until_cacheable(nfs: Client, *handles: bytes) -> None:
    """Has the daemon see these files, and waits until they are old enough for it to cache."""
    coarse = [nfs.attrs(handle).ctime.nanoseconds == 0 for handle in handles]
    sleep_past(2.1 if any(coarse) else 1.1)


def wait_for_clock_tick(path: Path) -> None:
    """Waits until the next change to `path` would give it a different ctime."""
    clock_realtime_coarse = 5
    changed = path.stat().st_ctime_ns
    wait_until(lambda: time.clock_gettime_ns(clock_realtime_coarse) > changed, "the clock")
