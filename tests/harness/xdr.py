"""XDR (RFC 4506) as combinators: a type is declared once, and both packs and unpacks.

Packing checks no maximum, so that tests can send what a real client would not, and a field that
is left out packs as zero, empty or absent. Unpacking is strict.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from enum import IntEnum
from types import SimpleNamespace
from typing import Any


class XdrError(Exception):
    pass


class Fields(SimpleNamespace):
    """The value of a struct or a union."""

    def walk(self) -> Iterator["Fields"]:
        """Yields this value and every struct within it."""
        yield self
        for value in vars(self).values():
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, Fields):
                    yield from item.walk()


class Reader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._at = 0

    def take(self, size: int) -> bytes:
        start, end = self._at, self._at + size + -size % 4
        if end > len(self._data):
            raise XdrError(f"{size} bytes wanted at offset {start} of {len(self._data)}")
        self._at = end
        return self._data[start:end][:size]

    def rest(self) -> bytes:
        start, self._at = self._at, len(self._data)
        return self._data[start:]


class Type(ABC):
    @abstractmethod
    def pack(self, value: Any) -> bytes:
        pass

    @abstractmethod
    def read(self, reader: Reader) -> Any:
        pass

    def unpack(self, data: bytes) -> Any:
        reader = Reader(data)
        value = self.read(reader)
        if extra := reader.rest():
            raise XdrError(f"{len(extra)} bytes left over")
        return value


class Unsigned(Type):
    def __init__(self, size: int, names: type[IntEnum] | None = None) -> None:
        self._size = size
        self._names = names

    def pack(self, value: int | None) -> bytes:
        return int(value or 0).to_bytes(self._size, "big")

    def read(self, reader: Reader) -> int:
        value = int.from_bytes(reader.take(self._size), "big")
        return self._names(value) if self._names else value


U32 = BOOL = Unsigned(4)
U64 = Unsigned(8)


class Fixed(Type):
    def __init__(self, size: int) -> None:
        self._size = size

    def pack(self, value: bytes | None) -> bytes:
        return value or bytes(self._size)

    def read(self, reader: Reader) -> bytes:
        return reader.take(self._size)


class Opaque(Type):
    def __init__(self, maximum: int = 2**32 - 1) -> None:
        self._maximum = maximum

    def pack(self, value: bytes | None) -> bytes:
        value = value or b""
        return U32.pack(len(value)) + value + bytes(-len(value) % 4)

    def read(self, reader: Reader) -> bytes:
        size = U32.read(reader)
        if size > self._maximum:
            raise XdrError(f"{size} bytes where at most {self._maximum} may be")
        return reader.take(size)


OPAQUE = Opaque()


class String(Type):
    def pack(self, value: str | None) -> bytes:
        return OPAQUE.pack((value or "").encode(errors="surrogateescape"))

    def read(self, reader: Reader) -> str:
        return OPAQUE.read(reader).decode(errors="surrogateescape")


STRING = String()


class Maybe(Type):
    def __init__(self, item: Type) -> None:
        self._item = item

    def pack(self, value: Any) -> bytes:
        return BOOL.pack(False) if value is None else BOOL.pack(True) + self._item.pack(value)

    def read(self, reader: Reader) -> Any:
        return self._item.read(reader) if BOOL.read(reader) else None


class Trailing(Maybe):
    """As Maybe, at the end of a message that may also stop short of it."""

    def read(self, reader: Reader) -> Any:
        rest = reader.rest()
        return Maybe(self._item).unpack(rest) if rest else None


class Array(Type):
    """A count, then the items."""

    def __init__(self, item: Type) -> None:
        self._item = item

    def pack(self, value: list[Any] | None) -> bytes:
        items = value or []
        return U32.pack(len(items)) + b"".join(map(self._item.pack, items))

    def read(self, reader: Reader) -> list[Any]:
        return [self._item.read(reader) for _ in range(U32.read(reader))]


class Chain(Type):
    """A linked list, as a Python list."""

    def __init__(self, item: Type) -> None:
        self._item = item

    def pack(self, value: list[Any] | None) -> bytes:
        links = (BOOL.pack(True) + self._item.pack(item) for item in value or [])
        return b"".join(links) + BOOL.pack(False)

    def read(self, reader: Reader) -> list[Any]:
        items = []
        while BOOL.read(reader):
            items.append(self._item.read(reader))
        return items


def _mapping(value: Fields | Mapping[str, Any] | None) -> dict[str, Any]:
    return dict(vars(value) if isinstance(value, Fields) else value or {})


class Struct(Type):
    def __init__(self, **fields: Type) -> None:
        self._fields = fields

    def pack(self, value: Fields | Mapping[str, Any] | None) -> bytes:
        given = _mapping(value)
        if unknown := given.keys() - self._fields.keys():
            raise XdrError(f"no field {unknown} among {list(self._fields)}")
        return b"".join(kind.pack(given.get(name)) for name, kind in self._fields.items())

    def read(self, reader: Reader) -> Fields:
        return Fields(**{name: kind.read(reader) for name, kind in self._fields.items()})


VOID = Struct()


class Union(Type):
    """A tag, and beside it the fields of the arm that it selects."""

    def __init__(self, tag: str, kind: Type, arms: Mapping[int, Struct], other: Struct = VOID):
        self._tag = tag
        self._kind = kind
        self._arms = arms
        self._other = other

    def pack(self, value: Fields | Mapping[str, Any] | None) -> bytes:
        given = _mapping(value)
        tag = given.pop(self._tag, 0)
        return self._kind.pack(tag) + self._arms.get(tag, self._other).pack(given)

    def read(self, reader: Reader) -> Fields:
        tag = self._kind.read(reader)
        return Fields(**{self._tag: tag}, **vars(self._arms.get(tag, self._other).read(reader)))
