"""Reads the fenced examples and the tables of a page of the docs."""

import re
from typing import NamedTuple

from tests.support.service import ROOT

_FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)
_TABLE = re.compile(r"^\|(.*)\|\n\|[-|]+\|\n((?:\|.*\n)+)", re.M)


class Example(NamedTuple):
    place: str  # Such as docs/api.md:12
    language: str
    text: str
    shown: str | None  # The block that follows with nothing between, which shows the output


def examples(page, *languages):
    """The blocks in these languages, of a page named from the root of the repository."""
    text = (ROOT / page).read_text()
    blocks = list(_FENCE.finditer(text))
    found = []
    for block, following in zip(blocks, [*blocks[1:], None], strict=False):
        adjacent = following and not text[block.end() : following.start()].strip()
        line = text.count("\n", 0, block.start()) + 1
        if block[1] in languages:
            found.append(
                Example(f"{page}:{line}", *block.groups(), following[2] if adjacent else None)
            )
    return found


def rows(page, heading):
    """The cells of each row, in all tables whose first column has this heading."""
    return [
        [cell.strip() for cell in row.split("|")[1:-1]]
        for head, body in _TABLE.findall((ROOT / page).read_text())
        if head.split("|")[0].strip() == heading
        for row in body.splitlines()
    ]


def names(page, heading):
    """What is set as code in the first column of those tables."""
    return {name for row in rows(page, heading) for name in re.findall("`(.+?)`", row[0])}
