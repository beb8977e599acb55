"""Compares a reply from the daemon with the NAS's reply to the same call."""

from operator import attrgetter
from typing import Any

from harness import protocol as p
from harness.xdr import Fields

# Reads change atime, and write-back changes `used`. The daemon may replace the other fields.
IGNORED_FIELDS = {"atime", "used", "fsid", "cookie", "verifier"}


class ReplyComparator:
    """Converts the NAS's handles and times to those that the daemon returns."""

    def __init__(self, nas_root: bytes, proxy_root: bytes, age: int) -> None:
        self._before, found, self._after = proxy_root.partition(nas_root)
        assert found, "the proxy's handle does not hold the NAS's"
        self._age = age

    def arguments(self, args: dict[str, Any]) -> dict[str, Any]:
        return {k: self._handle(v) if k in p.HANDLE_FIELDS else v for k, v in args.items()}

    def difference(self, ours: Any, theirs: Any, field: str = "result") -> str | None:
        """Describes how the replies differ, or returns None. Absent attributes match any."""
        if field in IGNORED_FIELDS or (field.endswith("attrs") and None in (ours, theirs)):
            return None
        if field == "entries":
            ours, theirs = (sorted(side, key=attrgetter("name")) for side in (ours, theirs))
            names = [[entry.name for entry in side] for side in (ours, theirs)]
            if names[0] != names[1]:
                return f"names: {names[0]}, but the NAS says {names[1]}"
            for entry in ours + theirs:
                if entry.name == "..":
                    entry.handle = None  # the proxy withholds it, as it may lead out of the export
            parts = [(a.name, self.difference(a, b)) for a, b in zip(ours, theirs)]
        elif field in ("mtime", "ctime") and self._age:
            aged = Fields(seconds=theirs.seconds - self._age, nanoseconds=theirs.nanoseconds)
            return self.difference(ours, aged)
        elif isinstance(ours, Fields):
            fields = vars(ours).keys() & vars(theirs).keys()
            parts = [(f, self.difference(vars(ours)[f], vars(theirs)[f], f)) for f in fields]
        else:
            theirs = self._handle(theirs) if field == "handle" and theirs else theirs
            return None if ours == theirs else f"{ours!r:.80}, but the NAS says {theirs!r:.80}"
        return "; ".join(f"{name}: {text}" for name, text in parts if text) or None

    def _handle(self, handle: bytes) -> bytes:
        return self._before + handle + self._after
