"""Deletes runs and files, to keep runs.db within STATE_MAX_BYTES and to leave its disk some room.

Deleting needs disk space too, in the write-ahead log. So it goes in small steps, each of which is
committed: call these functions before anything else in a transaction.
"""

import contextlib
import os
import shutil
import time
from collections.abc import Sequence
from sqlite3 import Connection
from typing import NamedTuple

from homeiq_executor.store import sqlitefile
from homeiq_executor.store.tables import CHUNK_BYTES
from homeiq_executor.tools.callers import TRIGGER

_MIB = 2**20
LEAST_FREE_BYTES = _MIB // 2  # With less, no run is saved. The rest is for programs.
_RESERVE_BYTES = 8 * _MIB  # Old runs are deleted to keep this much of the disk free,
_FLOOR_BYTES = 32 * _MIB  # but others who fill the disk cannot shrink the store below this.
_LOG_BYTES = 384 * 1024  # The part of STATE_MAX_BYTES that is left for the write-ahead log
_WRITES_SHARE = 0.75  # Runs with writes go last, until they take this much of the room.
_FRESH_SECONDS = 600


class _Usage(NamedTuple):
    caller: str
    writes: float  # The bytes of its runs with writes
    reads: float  # Of its other runs
    files: float


def files_that_fit(db: Connection, max_bytes: int, caller: str, sizes: Sequence[int]) -> list[int]:
    """The indexes of the files to keep. No run with a write is deleted for a file.

    Nor is another caller's fresh file, unless that caller has more than an equal share.
    """
    limit, on_disk = max_bytes - _LOG_BYTES, _room_on_disk(db)
    space = min(limit * 0.75, on_disk / 2)  # A file is in the log and in the database at once.
    if _used(db) + sum(sizes) > limit or _used(db) + 2 * sum(sizes) > on_disk:
        writes = min(sum(one.writes for one in _usage(db)), _WRITES_SHARE * min(limit, on_disk))
        [(fresh, others)] = db.execute(
            "SELECT total(file_bytes), count(DISTINCT caller) FROM runs"
            " WHERE began > ? AND file_bytes AND caller != ?",
            [1e6 * (time.time() - _FRESH_SECONDS), caller],
        )
        for room, factor in ((limit, 1), (on_disk, 2)):
            left = room * 0.9 - writes
            space = min(space, max(left - fresh, left / (others + 1)) / factor)
    places = []
    for place, size in enumerate(sizes):
        if size <= space:
            places.append(place)
            space -= size
    return places


def make(db: Connection, max_bytes: int, size: int = 0, caller: str = "", spare: str = "") -> bool:
    """Make room for `size` more bytes of this caller's, sparing one run. True if it deleted any.

    A call deletes only some megabytes more than `size`, since a write to the house may wait for it.
    """
    used, limit, on_disk = _used(db), max_bytes - _LOG_BYTES, _room_on_disk(db)
    room, most = min(limit, on_disk), min(limit - size, on_disk - 2 * size)
    if used <= most:
        return False
    # Delete a little more, so that the next runs need not.
    target = max(most - min(room // 32, 2 * _MIB), used - 2 * size - 8 * _MIB)
    while (excess := _used(db) - target) > 0:
        usage = _usage(db)
        usage.sort(key=lambda one: -(one.reads + one.files + size * (one.caller == caller)))
        first = [(TRIGGER.name, "folded reads")] + [
            (one.caller, kind)
            for one in usage
            for kind in (["files", "reads"] if one.files > one.reads else ["reads", "files"])
        ]
        last = [(TRIGGER.name, "folded writes")]
        last += [(one.caller, "writes") for one in sorted(usage, key=lambda one: -one.writes)]
        too_many_writes = sum(one.writes for one in usage) > _WRITES_SHARE * room
        groups = last + first if too_many_writes else first + last
        if not any(_evict(db, owner, kind, spare, excess) for owner, kind in groups):
            break
    return _used(db) < used


def disk_takes(db: Connection, size: int) -> bool:
    return _disk(db)[0] >= LEAST_FREE_BYTES + 2 * size


def _evict(db: Connection, caller: str, kind: str, spare: str, most: int) -> bool:
    which = {"files": "file_bytes", "reads": "NOT wrote", "writes": "wrote"}
    which |= {"folded reads": "folded AND NOT wrote", "folded writes": "folded AND wrote"}
    condition = f"caller = ? AND {which[kind]} AND run_id != ?"
    return delete(db, condition, [caller, spare], most, only_files=kind == "files")


def delete(
    db: Connection,
    condition: str,
    values: Sequence[object],
    most: int = _RESERVE_BYTES,
    *,
    only_files: bool = False,
) -> bool:
    """Delete one step's worth of the oldest runs that meet the condition. False if none does."""
    step = step_bytes(db)
    budget = min(most, step)
    query = f"SELECT id, size, file_bytes FROM runs WHERE {condition} ORDER BY began LIMIT 1000"
    runs = db.execute(query, values).fetchall()
    for number, size, file_bytes in runs:
        # A file counts as kept while it has its first chunk, so that chunk goes first.
        some = "SELECT rowid FROM chunks WHERE run = ? ORDER BY number LIMIT ?"
        for _ in range(file_bytes // step):
            db.execute(f"DELETE FROM chunks WHERE rowid IN ({some})", [number, step // CHUNK_BYTES])
            flush(db)
        db.execute("DELETE FROM chunks WHERE run = ?", [number])
        change = "UPDATE runs SET file_bytes = 0" if only_files else "DELETE FROM runs"
        db.execute(f"{change} WHERE id = ?", [number])
        if (budget := budget - file_bytes - (0 if only_files else size)) <= 0:
            break
    flush(db)
    return bool(runs)


def keep_newest(db: Connection, most_runs: int, most_bytes: int) -> None:
    """For a database in memory."""
    db.execute(
        "DELETE FROM runs WHERE id IN (SELECT id FROM ("
        "  SELECT id, count(*) OVER newer AS place, sum(size) OVER newer AS total"
        "  FROM runs WINDOW newer AS (ORDER BY folded, began DESC)"
        ") WHERE place > ? OR (total > ? AND place > 1))",
        (most_runs, most_bytes),
    )


def flush(db: Connection) -> None:
    """Commit, and empty the log. That erases what was deleted, and gives its space back."""
    db.commit()
    if (path := _path(db)) and _size(f"{path}-wal"):
        sqlitefile.empty_log(db)
    db.execute("BEGIN IMMEDIATE")


def step_bytes(db: Connection) -> int:
    """How much one transaction may delete or move."""
    return CHUNK_BYTES * max(1, min(_disk(db)[0] // 8 // CHUNK_BYTES, 32))


def _usage(db: Connection) -> list[_Usage]:
    usage = db.execute(
        "SELECT caller, total(size * wrote), total(size * NOT wrote), total(file_bytes)"
        " FROM runs GROUP BY caller"
    ).fetchall()
    # Share out the indexes and the unused ends of pages among the rows.
    rows = sum(writes + reads for _, writes, reads, _ in usage) or 1
    scale = max(1, min((_used(db) - sum(files for *_, files in usage)) / rows, 2))
    return [
        _Usage(who, scale * writes, scale * reads, files) for who, writes, reads, files in usage
    ]


def _room_on_disk(db: Connection) -> int:
    """The size that the disk allows the database."""
    (free, total), path = _disk(db), _path(db)
    within_reach = free + _size(path) + _size(f"{path}-wal")
    floor = min(_FLOOR_BYTES, total // 4, max(_used(db), within_reach - 2 * LEAST_FREE_BYTES))
    return max(within_reach - min(_RESERVE_BYTES, total // 4), floor)


def _used(db: Connection) -> int:
    pages = "pragma_page_count, pragma_freelist_count, pragma_page_size"
    [(size,)] = db.execute(f"SELECT (page_count - freelist_count) * page_size FROM {pages}")
    return int(size)


def _disk(db: Connection) -> tuple[int, int]:
    """Its free and total bytes."""
    usage = shutil.disk_usage(_path(db) or "/")
    return usage.free, usage.total


def _path(db: Connection) -> str:
    """Empty for a database in memory."""
    return str(db.execute("PRAGMA database_list").fetchall()[0][2])


def _size(path: str) -> int:
    with contextlib.suppress(FileNotFoundError):
        return os.path.getsize(path)
    return 0
