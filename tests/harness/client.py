"""An NFS client for one mounted export, with helpers for common sequences of calls."""

from collections.abc import Iterator
from typing import Any

from . import protocol as p
from .connection import Connection, Pending
from .rpc import ROOT, Credential
from .xdr import Fields

MAX_TRANSFER = 1 << 20


class NfsError(Exception):
    def __init__(self, procedure: p.Procedure, status: p.Status) -> None:
        super().__init__(f"{procedure.name}: {status.name}")
        self.status = status


def succeeded(pending: Pending) -> Any:
    """Returns the result of a call. Raises NfsError unless its status is OK."""
    result = pending.result()
    if result.status != p.Status.OK:
        raise NfsError(pending.call.procedure, result.status)
    return result


def mount(connection: Connection, path: str) -> bytes:
    handle: bytes = succeeded(connection.start(p.MNT, path=path)).handle
    return handle


class Client:
    """start(), call() and lookup() return NFS errors. The other methods raise NfsError."""

    def __init__(self, connection: Connection, root: bytes, who: Credential = ROOT) -> None:
        self.connection = connection
        self.root = root
        self.who = who

    def acting_as(self, who: Credential) -> "Client":
        """Returns a client that sends another credential over the same connection."""
        return Client(self.connection, self.root, who)

    def start(self, procedure: p.Procedure, **args: Any) -> Pending:
        return self.connection.start(procedure, who=self.who, **args)

    def call(self, procedure: p.Procedure, **args: Any) -> Any:
        return self.start(procedure, **args).result()

    def ok(self, procedure: p.Procedure, **args: Any) -> Any:
        return succeeded(self.start(procedure, **args))

    def find(self, path: str) -> bytes:
        handle = self.root
        for name in path.split("/"):
            handle = self.ok(p.LOOKUP, dir=handle, name=name).handle
        return handle

    def lookup(self, directory: bytes, name: str) -> Any:
        """Returns the result of a LOOKUP, whatever its status."""
        return self.call(p.LOOKUP, dir=directory, name=name)

    def inside(self, path: str) -> "Client":
        """Returns a client for the same user, whose root is the directory at `path`."""
        return Client(self.connection, self.find(path), self.who)

    def attrs(self, handle: bytes) -> Any:
        return self.ok(p.GETATTR, handle=handle).attrs

    def create(self, name: str, mode: int = 0o644) -> bytes:
        how = {"mode": p.GUARDED, "attrs": {"mode": mode}}
        handle: bytes = self.ok(p.CREATE, dir=self.root, name=name, how=how).handle
        return handle

    def rename(self, old: str, new: str) -> None:
        """Both paths must have a directory part."""
        (source, name), (target, to_name) = old.rsplit("/", 1), new.rsplit("/", 1)
        self.ok(
            p.RENAME, dir=self.find(source), name=name, to_dir=self.find(target), to_name=to_name
        )

    def read(self, handle: bytes, size: int = MAX_TRANSFER) -> bytes:
        """Reads the whole file, in READs of `size` bytes."""
        content = bytearray()
        while True:
            result = self.ok(p.READ, handle=handle, offset=len(content), count=size)
            content += result.data
            if result.eof:
                return bytes(content)
            assert result.data, "a READ gave neither data nor eof"

    def start_write(
        self, handle: bytes, offset: int, data: bytes, stable: int = p.UNSTABLE
    ) -> Pending:
        return self.start(
            p.WRITE, handle=handle, offset=offset, count=len(data), stable=stable, data=data
        )

    def write(self, handle: bytes, offset: int, data: bytes, stable: int = p.UNSTABLE) -> Any:
        result = succeeded(self.start_write(handle, offset, data, stable))
        assert result.count == len(data), "a short write"
        return result

    def commit(self, handle: bytes) -> bytes:
        """Returns the write verifier."""
        verifier: bytes = self.ok(p.COMMIT, handle=handle).verifier
        return verifier

    def pages(self, procedure: p.Procedure, directory: bytes, maxcount: int) -> Iterator[Fields]:
        """Yields the results of READDIR or READDIRPLUS, up to the first with eof."""
        args: dict[str, Any] = {"dir": directory, "maxcount": maxcount}
        if procedure == p.READDIRPLUS:
            args["dircount"] = maxcount
        while True:
            page = self.ok(procedure, **args)
            yield page
            if page.eof:
                return
            assert page.entries, "a page with neither entries nor eof"
            args.update(cookie=page.entries[-1].cookie, verifier=page.verifier)

    def entries(self, directory: bytes) -> dict[str, Fields]:
        """Returns the entries that READDIRPLUS lists, by name."""
        pages = self.pages(p.READDIRPLUS, directory, 32768)
        return {entry.name: entry for page in pages for entry in page.entries}

    def names(self, directory: bytes) -> list[str]:
        return sorted(self.entries(directory).keys() - {".", ".."})
