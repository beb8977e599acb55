"""XDR (RFC 4506) as combinators: a type is declared once, and both packs and unpacks.

Packing checks no maximum, so that tests can send what a real client would not, and a field that
is left out packs as zero, empty or absent. Unpacking is strict.
"""

import itertools
import struct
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
            if isinstance(value, Fields):
                yield from value.walk()
            elif isinstance(value, list):
                for item in value:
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
        return self._data[start : start + size]

    def integers(self, layout: struct.Struct) -> tuple[int, ...]:
        try:
            values = layout.unpack_from(self._data, self._at)
        except struct.error as error:
            raise XdrError(error) from None
        self._at += layout.size
        return values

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
        self.code = {4: "I", 8: "Q"}[size]  # in the format strings of the struct module
        self.names = names
        self._layout = struct.Struct(f">{self.code}")

    def pack(self, value: int | None) -> bytes:
        return self._layout.pack(value or 0)

    def read(self, reader: Reader) -> int:
        (value,) = reader.integers(self._layout)
        return self.names(value) if self.names else value


U32 = BOOL = Unsigned(4)
U64 = Unsigned(8)
_FALSE, _TRUE = BOOL.pack(False), BOOL.pack(True)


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
        return b"".join([U32.pack(len(value)), value, bytes(-len(value) % 4)])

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
        return _FALSE if value is None else _TRUE + self._item.pack(value)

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
        links = (_TRUE + self._item.pack(item) for item in value or [])
        return b"".join(links) + _FALSE

    def read(self, reader: Reader) -> list[Any]:
        items = []
        while BOOL.read(reader):
            items.append(self._item.read(reader))
        return items


def _mapping(value: Fields | Mapping[str, Any] | None) -> Mapping[str, Any]:
    return vars(value) if isinstance(value, Fields) else value or {}


class Struct(Type):
    """Converts each run of integer fields in one step, as the scenarios spend much time here."""

    def __init__(self, **fields: Type) -> None:
        self._names = frozenset(fields)
        self._steps: list[tuple[list[str], struct.Struct | Type]] = []
        codes = {
            name: kind.code
            for name, kind in fields.items()
            if isinstance(kind, Unsigned) and not kind.names
        }
        for are_integers, run in itertools.groupby(fields, codes.__contains__):
            names = list(run)
            if are_integers:
                layout = struct.Struct(">" + "".join(codes[name] for name in names))
                self._steps.append((names, layout))
            else:
                self._steps += [([name], fields[name]) for name in names]

    def pack(self, value: Fields | Mapping[str, Any] | None) -> bytes:
        given = _mapping(value)
        if not self._names.issuperset(given):
            raise XdrError(f"no field {given.keys() - self._names} among {sorted(self._names)}")
        parts = []
        for names, kind in self._steps:
            if isinstance(kind, struct.Struct):
                parts.append(kind.pack(*[given.get(name) or 0 for name in names]))
            else:
                parts.append(kind.pack(given.get(names[0])))
        return b"".join(parts)

    def read(self, reader: Reader) -> Fields:
        value = Fields()
        fields = vars(value)
        for names, kind in self._steps:
            if isinstance(kind, struct.Struct):
                fields.update(zip(names, reader.integers(kind)))
            else:
                fields[names[0]] = kind.read(reader)
        return value


VOID = Struct()


class Union(Type):
    """A tag, and beside it the fields of the arm that it selects."""

    def __init__(self, tag: str, kind: Type, arms: Mapping[int, Struct], other: Struct = VOID):
        self._tag = tag
        self._kind = kind
        self._arms = arms
        self._other = other

    def pack(self, value: Fields | Mapping[str, Any] | None) -> bytes:
        given = dict(_mapping(value))
        tag = given.pop(self._tag, 0)
        return self._kind.pack(tag) + self._arms.get(tag, self._other).pack(given)

    def read(self, reader: Reader) -> Fields:
        tag = self._kind.read(reader)
        return Fields(**{self._tag: tag}, **vars(self._arms.get(tag, self._other).read(reader)))
