"""Counts from the daemons' status what they have used, and checks that nothing went unused."""

from collections import Counter
from typing import Any

KERNEL = "files revalidated in the kernel"


def used_features(status: Any) -> dict[str, int]:
    (export,) = status["exports"]
    cluster, blocks = status["cluster"], status["cache"]["blocks"]
    (stream,) = cluster["invalidation"]
    return {
        "metadata hits": status["cache"]["metadata"]["hits"],
        "block hits": blocks["hits"],
        "block misses": blocks["misses"],
        "bytes from cache disks": sum(disk["read_bytes"] for disk in blocks["disks"]),
        "bytes prefetched": blocks["prefetched_bytes"],
        "written bytes kept": blocks["kept_written_bytes"],
        "bytes from the tier": cluster["hit_bytes"],
        "bytes stored in the tier": cluster["stored_bytes"],
        "shared metadata hits": cluster["metadata"]["hits"],
        "shared metadata stored": cluster["metadata"]["stored"],
        "invalidations published": stream["published"],
        "invalidations received": stream["received"],
        "changes withheld under a lease": stream["withheld"],
        "checks under a lease": stream["lease_checks"],
        "bytes written again": export["rewritten_bytes"],
        "most fences seen": export["fences"],
        "most calls seen behind fences": len(export["held"]),
        "ms under a limit": int(1000 * sum(limit["delayed_s"] for limit in status["limits"])),
        "locks taken": status.get("nas_locks", {}).get("taken", 0),
        KERNEL: status["kernel_cache"]["revalidated"],
    }


def damaged_values(status: Any) -> int:
    """No fault alters a value, so only a daemon can have stored a wrong one."""
    cluster = status["cluster"]
    (stream,) = cluster["invalidation"]
    return int(cluster["rejected"] + cluster["metadata"]["rejected"] + stream["unreadable"])


class FeatureCounts:
    """The counts of one daemon, over all its restarts."""

    def __init__(self) -> None:
        self._by_process: dict[int, Counter[str]] = {}
        self._names: list[str] = []

    def add(self, pid: int, counts: dict[str, int]) -> None:
        self._by_process[pid] = self._by_process.get(pid, Counter()) | Counter(counts)
        self._names = list(counts)

    def totals(self) -> dict[str, int]:
        totals = {}
        for name in self._names:
            each = [counts[name] for counts in self._by_process.values()]
            totals[name] = max(each) if name.startswith("most") else sum(each)
        return totals
