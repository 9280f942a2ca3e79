"""Unpacks a tool's table, which travels as columns because rows of JSON are three times as big."""

import sys
from typing import Any


def rows(tool: str, table: dict[str, Any]) -> list[dict[str, Any]]:
    """Each block has the cells that its rows share, and a list for each other column.

    A note says what the table lacks. It goes to stderr, where the code's author will see it.
    """
    for note in table["notes"]:
        print(f"Note from {tool}: {note}", file=sys.stderr)
    return [
        shared | dict(zip(columns, cells, strict=True))
        for shared, columns in table["blocks"]
        for cells in zip(*columns.values(), strict=True)
    ]
