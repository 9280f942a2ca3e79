"""Reads the rows of a damaged SQLite file from its pages, as sqlite.org/fileformat.html gives them.

SQLite reaches a row only through the schema on the first page and the inner pages of the row's
table, so one damaged page can hide every row. Here each leaf page is read on its own. Our files
hold no stale rows to mistake for live ones, since deleted rows are overwritten.
"""

import contextlib
import struct
from collections.abc import Iterator

Value = int | bytes | None

_PAGE_BYTES = 4096
_TABLE_LEAF = 13
_INTEGER_BYTES = (0, 1, 2, 3, 4, 6, 8, 8, 0, 0)  # By serial type


def rows(content: bytes) -> Iterator[tuple[int, list[Value]]]:
    """Yield the rowid and values of each row of any table. Text comes as bytes.

    A value whose overflow page is damaged comes cut short or changed, so check each value.
    """
    pages = [content[start : start + _PAGE_BYTES] for start in range(0, len(content), _PAGE_BYTES)]
    for page in pages:
        if page[0] == _TABLE_LEAF:
            for index in range(int.from_bytes(page[3:5])):
                with contextlib.suppress(IndexError, struct.error):
                    [offset] = struct.unpack_from(">H", page, 8 + 2 * index)
                    size, offset = _varint(page, offset)
                    rowid, offset = _varint(page, offset)
                    yield rowid, _values(_payload(page[offset:], size, pages))


def _payload(cell: bytes, size: int, pages: list[bytes]) -> bytes:
    """Join the part of a row that is in its cell with the parts on its overflow pages."""
    most, least = _PAGE_BYTES - 35, (_PAGE_BYTES - 12) * 32 // 255 - 23
    if size <= most:
        return cell[:size]
    local = least + (size - least) % (_PAGE_BYTES - 4)
    local = local if local <= most else least
    parts, seen = [cell[:local]], set()
    number = int.from_bytes(cell[local : local + 4])
    while 0 < number <= len(pages) and number not in seen:
        seen.add(number)
        parts.append(pages[number - 1][4:])
        number = int.from_bytes(pages[number - 1][:4])
    return b"".join(parts)[:size]


def _values(payload: bytes) -> list[Value]:
    header_bytes, offset = _varint(payload, 0)
    start = header_bytes
    values: list[Value] = []
    while offset < header_bytes:
        kind, offset = _varint(payload, offset)
        end = start + ((kind - 12) // 2 if kind >= 12 else _INTEGER_BYTES[kind])
        if kind >= 12:
            values.append(payload[start:end])
        elif kind >= 8:  # The constants 0 and 1
            values.append(kind - 8)
        else:
            values.append(int.from_bytes(payload[start:end], signed=True) if kind else None)
        start = end
    return values


def _varint(data: bytes, offset: int) -> tuple[int, int]:
    """Return the number at `offset`, and the offset after it."""
    number = 0
    for index in range(offset, offset + 8):
        number = number << 7 | data[index] & 0x7F
        if data[index] < 0x80:
            return number, index + 1
    return number << 8 | data[offset + 8], offset + 9
