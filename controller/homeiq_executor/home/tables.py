"""Answers with many rows. They travel as columns, and the guest makes a list of dicts of them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from homeiq_executor.tools.answers import Verbatim
from homeiq_executor.tools.call_context import Noted
from homeiq_executor.tools.failures import ToolFailure

_BYTES_PER_CELL = 8  # So that the default limit allows no more rows than a default guest can hold


@dataclass
class Table:
    # Each block has the cells that its rows share, and a list for each other column.
    blocks: list[tuple[dict[str, Any], dict[str, list[Any]]]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # What the rows lack

    def add(self, rows: Iterable[dict[str, Any]], **shared: object) -> "Table":
        rows = list(rows)
        names = dict.fromkeys(name for row in rows for name in row)
        return self.add_columns({name: [row.get(name) for row in rows] for name in names}, **shared)

    def add_columns(self, columns: dict[str, list[Any]], **shared: object) -> "Table":
        self.blocks.append((shared, columns))
        return self

    def packed(self, max_bytes: int) -> Noted:
        cells = sum(
            (len(shared) + len(columns)) * len(next(iter(columns.values()), ()))
            for shared, columns in self.blocks
        )
        encoded = msgspec.json.encode(self.blocks)
        size = max(len(encoded), cells * _BYTES_PER_CELL)
        if size > max_bytes:
            raise too_much(size / max_bytes)
        return Noted(Verbatim(encoded), self.notes)


def require_room(cells: float, max_bytes: int, share: float = 1) -> None:
    """For an answer that is not made yet. The cells are those of this share of the range."""
    if cells * _BYTES_PER_CELL > max_bytes:
        raise too_much(cells * _BYTES_PER_CELL / share / max_bytes)


def too_much(times_the_limit: float) -> ToolFailure:
    percent = max(1, math.floor(90 / max(times_the_limit, 1)))
    return ToolFailure(
        f"the answer is {times_the_limit:.1f} times too large (MAX_TOOL_RESULT_BYTES). Ask for at "
        f"most {percent}% of this in one call: a shorter range, fewer entities, or statistics "
        "with a longer period"
    )
