"""Turns a Python value into JSON, within a size and a depth."""

import array
import asyncio
import dataclasses
import datetime
import decimal
import enum
import fractions
import json
import math
import pathlib
import uuid
from collections import deque
from collections.abc import (
    AsyncGenerator,
    Callable,
    Coroutine,
    ItemsView,
    Iterable,
    Iterator,
    KeysView,
    Mapping,
    ValuesView,
)
from typing import Any

from executor_guest.run import package_values
from executor_guest.run.package_values import ColumnName, Members
from executor_protocol import frames
from executor_protocol.limits import MAX_VALUE_DEPTH

_MAX_DIGITS = 4300
_TOO_MANY_DIGITS = 10**_MAX_DIGITS
_SEQUENCES = (list, tuple, deque, range, array.array, KeysView, ValuesView, ItemsView, Iterator)
_CONTAINERS = (Mapping, Members, set, frozenset, *_SEQUENCES)
_AS_TEXT = (decimal.Decimal, fractions.Fraction, uuid.UUID, pathlib.PurePath)
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False)

# Gives the name of the file in which a value comes back, if it is a picture.
FileFor = Callable[[object], str | None]


class ResultError(Exception):
    """The value has no JSON form within the limits. The message completes "the result ..."."""


def to_json(value: object, max_bytes: int, file_for: FileFor | None = None) -> bytes:
    plain = _Converter(max_bytes, file_for).convert(value, 0)
    encoded = frames.well_formed(_ENCODER.encode(plain)).encode()
    if len(encoded) > max_bytes:
        raise too_large(max_bytes)
    return encoded


class TooLarge(ResultError):
    pass


def too_large(max_bytes: int) -> TooLarge:
    return TooLarge(
        f"it is over the limit of {max_bytes} bytes (MAX_RESULT_BYTES); summarise it first"
    )


class _Converter:
    """Counts a lower bound of the JSON's size as it goes, to give up early on a vast value."""

    def __init__(self, max_bytes: int, file_for: FileFor | None) -> None:
        self._file_for = file_for
        self._max_bytes = max_bytes
        self._left = max_bytes
        self._enclosing: set[int] = set()

    def convert(self, value: Any, depth: int) -> object:
        kind = type(value)
        if kind is str:
            self._spend(len(value) + 2)
        elif kind is int:
            if not -_TOO_MANY_DIGITS < value < _TOO_MANY_DIGITS:
                raise ResultError(f"it holds an integer of over {_MAX_DIGITS} digits")
            self._spend(value.bit_length() // 4 or 1)
        elif kind is float or kind is bool or value is None:
            self._spend(3)
            return None if kind is float and not math.isfinite(value) else value
        elif kind is list or kind is dict:
            return self._container(value, depth + 1)
        elif (unpacked := package_values.simpler(value)) is not value:
            return self.convert(unpacked, depth)
        elif _is_container(value):
            return self._container(value, depth + 1)
        else:
            name = self._file_for(value) if self._file_for else None
            return self.convert(name or _simpler(value), depth)
        return value

    def _spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise too_large(self._max_bytes)

    def _container(self, value: Any, depth: int) -> object:
        if id(value) in self._enclosing:
            raise ResultError("it contains itself; break the cycle")
        if depth > MAX_VALUE_DEPTH:
            raise ResultError(f"it is nested over {MAX_VALUE_DEPTH} levels deep; flatten it")
        self._spend(2)
        self._enclosing.add(id(value))
        converted: object
        if isinstance(value, Mapping):
            converted = self._members(value.items(), depth)
        elif isinstance(value, Members):
            converted = self._members(value.pairs, depth)
        elif _is_sqlite_row(value):
            converted = self._members(zip(value.keys(), value, strict=True), depth)
        elif isinstance(value, set | frozenset):
            converted = [self.convert(item, depth) for item in _sorted_if_possible(value)]
        elif isinstance(value, _SEQUENCES):
            converted = [self.convert(item, depth) for item in value]
        else:
            names = [field.name for field in dataclasses.fields(value)]
            converted = self._members(((name, getattr(value, name)) for name in names), depth)
        self._enclosing.remove(id(value))
        return converted

    def _members(self, items: Iterable[tuple[object, object]], depth: int) -> dict[str, object]:
        members: dict[str, object] = {}
        for key, item in items:
            name = frames.well_formed(key if type(key) is str else _key(key))
            if name in members:
                raise ResultError(
                    f"two keys both become {json.dumps(name[:100])} in JSON; rename one, or "
                    "return a list (for pandas, use reset_index)"
                )
            self._spend(len(name) + 2)
            members[name] = self.convert(item, depth)
        return members


def _is_container(value: object) -> bool:
    if isinstance(value, enum.Enum | type):
        return False
    return (
        isinstance(value, _CONTAINERS) or dataclasses.is_dataclass(value) or _is_sqlite_row(value)
    )


def _is_sqlite_row(value: object) -> bool:
    return (type(value).__module__, type(value).__name__) == ("sqlite3", "Row")


def _sorted_if_possible(items: Iterable[Any]) -> list[object]:
    try:
        return sorted(items)
    except (TypeError, ArithmeticError):
        return list(items)


def _simpler(value: object) -> object:
    pending = isinstance(value, asyncio.Future) and not value.done()
    if pending or isinstance(value, Coroutine | AsyncGenerator):
        raise ResultError(
            f"it holds a {type(value).__name__} that has not run; `await` it, or use `async for`"
        )
    match value:
        case enum.Enum():
            return value.value
        case str():
            return str.__str__(value)
        case int():
            return int.__int__(value)
        case float():
            return float.__float__(value)
        case datetime.date() | datetime.time():
            return value.isoformat()
        case datetime.timedelta():
            return value.total_seconds()
        case bytes() | bytearray():
            try:
                return value.decode()
            except UnicodeDecodeError:
                return repr(value)
    return str(value) if isinstance(value, _AS_TEXT) else repr(value)


def _key(key: object) -> str:
    if type(key) is not tuple and not isinstance(key, str):
        key = package_values.simpler(key)
    match key:
        case ColumnName():
            return "_".join(filter(None, map(_key, key)))
        case tuple() if type(key) is tuple:  # Such as a MultiIndex gives
            return str(tuple(map(_key_part, key)))
        case str():
            return str.__str__(key)
        case None | int() | float():
            return json.dumps(key)
        case datetime.date() | datetime.time():
            return key.isoformat()
    return str(key)


def _key_part(part: object) -> object:
    part = package_values.simpler(part)
    return part.isoformat() if type(part).__name__ == "Timestamp" else part  # type: ignore[attr-defined]
