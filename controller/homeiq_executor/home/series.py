"""Reads entities' recorded changes, with their units.

A row's unit is among its attributes, which make Home Assistant's answer many times larger. So the
range is read in slices, and only the wanted columns of each slice are kept.
"""

import functools
import itertools
import operator
from typing import Any

import msgspec

from homeiq_executor.home.house import Entity, Json
from homeiq_executor.home.session import HomeSession
from homeiq_executor.home.tables import require_room
from homeiq_executor.home.times import HOUR, Range

COMMAND = "history/history_during_period"
# Home Assistant leaves out a change at exactly the start, so the start is moved by this much.
INSTANT = 0.000_002
OWN_COLUMNS = ("entity_id", "name", "unit", "time", "state", "value", "seconds")
_SAME_UNIT = ""  # A row without attributes or without a value keeps the unit before it.
_NO_VALUE = frozenset(["unavailable", "unknown"])
_SLICE_BYTES = 8_000_000
_GROWTH = 16  # A slice is at most so many times as long as the one before.


class _Row(msgspec.Struct, gc=False):
    s: str | None  # The state. None from an entity's removal until it is back, as in a reload.
    lu: float
    a: msgspec.Raw = msgspec.Raw(b"{}")


class Series(msgspec.Struct):
    times: list[float]
    columns: list[list[Any]]  # The states, the units, and each attribute that was asked for
    recorded: list[str]  # The names of all its attributes

    def without_repeats(self) -> "Series":
        differs: Any = itertools.repeat(False, len(self.times) - 1)
        for column in self.columns:
            if column.count(column[0]) < len(column):
                differs = map(operator.or_, differs, map(operator.ne, column, column[1:]))
        if all(kept := [True, *differs]):
            return self
        times, *columns = (
            list(itertools.compress(one, kept)) for one in (self.times, *self.columns)
        )
        return Series(times, columns, self.recorded)


def _series(rows: list[_Row], wanted: list[str]) -> Series:
    states = ["unavailable" if row.s is None else row.s for row in rows]
    units: list[Any] = []
    others: list[list[Any]] = [[] for _ in wanted]
    recorded: Json = {}
    # Long runs of rows have the same attributes.
    for raw, run in itertools.groupby(map(operator.attrgetter("a"), rows)):
        attributes, count = msgspec.json.decode(raw) or {}, len(list(run))
        units += [attributes.get("unit_of_measurement") if attributes else _SAME_UNIT] * count
        for column, name in zip(others, wanted, strict=True):
            column += [attributes.get(name)] * count
        recorded |= attributes
    if not _NO_VALUE.isdisjoint(states):
        pairs = zip(states, units, strict=True)
        units = [_SAME_UNIT if state in _NO_VALUE else unit for state, unit in pairs]
    found = Series([row.lu for row in rows], [states, units, *others], list(recorded))
    return found.without_repeats()


def _digest(wanted: list[str], result: bytes) -> bytes:
    """The result's size and its number of changes, and each entity's series."""
    rows = msgspec.json.decode(result, type=dict[str, list[_Row]])
    found = {name: _series(some, wanted) for name, some in rows.items() if some}
    return msgspec.json.encode((len(result), sum(len(one.times) for one in found.values()), found))


async def read(
    session: HomeSession, entities: list[Entity], wanted: list[str], asked: Range
) -> list[msgspec.Raw]:
    """Give slices for `joined`. The newest is read first, as it is the likeliest to be full."""
    bare = not wanted and not any(one.unit or one.domain == "sensor" for one in entities)
    slices: list[msgspec.Raw] = []
    end, seconds, changes = asked.end, 4 * HOUR / min(len(entities), 16), 0
    await session.expect_much()
    while end > asked.start:
        start = end - seconds if end - seconds > asked.start + 1 else asked.start
        result = await session.unparsed(
            COMMAND,
            functools.partial(_digest, wanted),
            start_time=session.clock.text(start + INSTANT, "microseconds"),
            end_time=session.clock.text(end + 2 * INSTANT * bool(slices), "microseconds"),
            entity_ids=[entity.id for entity in entities],
            no_attributes=bare,
            minimal_response=bare,
            significant_changes_only=bare,
        )
        size, count, found = msgspec.json.decode(result, type=tuple[int, int, msgspec.Raw])
        slices.insert(0, found)
        changes += max(0, count - len(entities))  # Each begins with the state from before.
        cells = changes * (len(OWN_COLUMNS) + len(wanted))
        require_room(
            cells, session.context.max_bytes, (asked.end - start) / (asked.end - asked.start)
        )
        end, seconds = start, max(60, seconds * min(_GROWTH, _SLICE_BYTES / size))
    return slices


def joined(slices: list[msgspec.Raw], entities: list[Entity]) -> dict[str, Series]:
    """Each entity's changes, for those that have any rows."""
    parts = [msgspec.json.decode(one, type=dict[str, Series]) for one in slices]
    found = {}
    for entity in entities:
        if own := [part[entity.id] for part in parts if entity.id in part]:
            whole, *later = own
            for one in later:
                whole.times += one.times
                whole.recorded += one.recorded
                for column, more in zip(whole.columns, one.columns, strict=True):
                    column += more
            if _SAME_UNIT in (units := whole.columns[1]):
                before = entity.unit
                units[:] = [before := before if unit == _SAME_UNIT else unit for unit in units]
            found[entity.id] = whole.without_repeats()
    return found
