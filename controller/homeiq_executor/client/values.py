"""A request's Python values as JSON. Each takes the form that it would have in a result."""

import dataclasses
import datetime
import decimal
import enum
import fractions
import json
import pathlib
import uuid
from collections import deque
from collections.abc import Mapping, Set, ValuesView
from typing import Any

_AS_TEXT = (decimal.Decimal, fractions.Fraction, uuid.UUID, pathlib.PurePath)


def to_json(fields: Mapping[str, object]) -> bytes:
    """Raises `TypeError`, which says where the value is that has no JSON form."""
    try:
        text = json.dumps(fields, separators=(",", ":"))
    except TypeError:  # Most requests are plain JSON, and are spared the slow conversion.
        plain = {name: _plain(value, name) for name, value in fields.items()}
        text = json.dumps(plain, separators=(",", ":"))
    return text.encode()


def _plain(value: Any, where: str) -> object:
    match value:
        case enum.Enum():
            return _plain(value.value, where)
        case None | str() | int() | float():
            return value
        case datetime.date() | datetime.time():
            return value.isoformat() if value == value else None  # pandas has NaT.
        case datetime.timedelta():
            return value.total_seconds()
        case Mapping():
            return _members(value, where)
        case set() | frozenset() if len({type(item) for item in value}) == 1:
            return _plain(sorted(value), where)
        case list() | tuple() | deque() | range() | Set() | ValuesView():
            return [_plain(item, f"{where}[{index}]") for index, item in enumerate(value)]
    kind = type(value)
    if isinstance(value, _AS_TEXT):
        return str(value)
    if dataclasses.is_dataclass(kind):
        return _plain(dataclasses.asdict(value), where)
    if kind.__module__ == "numpy" and hasattr(value, "tolist") and value.dtype.char not in "gG":
        # In nanoseconds, `tolist` would give a time as a bare integer.
        timed = value.dtype.kind in "mM"
        return _plain(
            (value.astype(f"{value.dtype.kind}8[us]") if timed else value).tolist(), where
        )
    raise TypeError(
        f"{where} is of the type {kind.__name__}, which has no JSON form. "
        "Convert it to lists and dicts, or send it in `files`."
    )


def _members(mapping: Mapping[Any, Any], where: str) -> dict[str, object]:
    members: dict[str, object] = {}
    for key, item in mapping.items():
        plain = _plain(key, f"A key of {where}")
        name = plain if isinstance(plain, str) else json.dumps(plain)
        if name in members or isinstance(plain, list | dict):
            raise TypeError(f"The key {key!r} of {where} has no text of its own in JSON")
        members[name] = _plain(item, f"{where}[{key!r}]")
    return members
