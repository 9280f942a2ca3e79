"""The tables of runs.db, and the way to them from version 1."""

import contextlib
from sqlite3 import Connection

from homeiq_executor.store import room, tables
from homeiq_executor.store.kept import PastRun
from homeiq_executor.store.sqlitefile import Schema

_MIGRATIONS = (
    # A file that was made as version 1 also has a search index.
    """
    CREATE TABLE runs (id INTEGER PRIMARY KEY, run_id TEXT, link_key BLOB, json BLOB);
    CREATE TABLE chunks (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        file INTEGER NOT NULL,
        number INTEGER NOT NULL,
        data BLOB NOT NULL,
        UNIQUE (run, file, number)
    )
    """,
    """
    DROP TRIGGER IF EXISTS unindex;
    DROP TABLE IF EXISTS trigrams;
    PRAGMA legacy_alter_table = ON;  -- So that `chunks` refers to the new `runs`
    ALTER TABLE runs RENAME TO old_runs;
    CREATE TABLE runs (  -- What a search reads comes first, and the long texts last.
        id INTEGER PRIMARY KEY,
        run_id TEXT NOT NULL UNIQUE,
        began INTEGER NOT NULL UNIQUE,  -- In microseconds. It orders runs, and marks a page's end.
        caller TEXT NOT NULL,
        wrote INTEGER NOT NULL,         -- Whether it called a write tool
        size INTEGER NOT NULL,          -- Of this row
        file_bytes INTEGER NOT NULL DEFAULT 0,
        link_key BLOB NOT NULL,
        tags BLOB NOT NULL,             -- A line for each filter that it matches
        search BLOB NOT NULL,           -- What `q` looks in, case-folded
        request_id TEXT, time TEXT, outcome TEXT, seconds REAL, dry_run INTEGER,
        purpose TEXT, program TEXT, program_sha256 TEXT,
        context_keys TEXT, truncated TEXT, cut TEXT, tool_calls TEXT, notes TEXT,  -- JSON lists
        files TEXT, files_omitted TEXT,                                            -- The same
        error TEXT, refusal TEXT, code TEXT, stdout TEXT, stderr TEXT, result TEXT
    );
    CREATE INDEX usage ON runs (caller, wrote, began, size, file_bytes)
    """,
    # A triggered run is `folded` once its program has ten newer ones. Only a search then lists it.
    """
    ALTER TABLE runs ADD COLUMN folded INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX listed ON runs (began) WHERE NOT folded;
    CREATE INDEX triggered ON runs (program, began) WHERE caller = 'trigger' AND NOT folded
    """,
)


def _convert_old_runs(db: Connection) -> None:
    """Move the rows of version 1 in small transactions, which a nearly full disk has room for.

    After a kill or a fault, the next opening goes on from there. Files stay where they are.
    """
    names = {name for (name,) in db.execute("SELECT name FROM sqlite_schema")}
    if "old_runs" not in names:
        return
    # The search index goes first, which frees room. Dropping it needs its rows up to id 10.
    for table, column in (("search_data", "block"), ("search_content", "c0"), ("old_runs", "json")):
        while table in names and (ids := _next_batch(db, table, column)):
            with db:
                db.execute("BEGIN IMMEDIATE")
                for number in ids:
                    if table == "old_runs":
                        _convert(db, number)
                    db.execute(f"DELETE FROM {table} WHERE id = ?", [number])
    db.executescript("BEGIN IMMEDIATE; DROP TABLE IF EXISTS search; DROP TABLE old_runs; COMMIT")


def _next_batch(db: Connection, table: str, column: str) -> list[int]:
    ids, budget = [], room.step_bytes(db)
    with contextlib.closing(db.cursor()) as rows:
        for number, size in rows.execute(f"SELECT id, length({column}) FROM {table} WHERE id > 10"):
            ids.append(number)
            if (budget := budget - size) <= 0:
                break
    return ids


def _convert(db: Connection, number: int) -> None:
    """A row's id was the millisecond at which its run began."""
    query = "SELECT run_id, link_key, CAST(json AS BLOB) FROM old_runs WHERE id = ?"
    [(run_id, link_key, text)] = db.execute(query, [number])
    try:
        run = PastRun.model_validate_json(text)
    except ValueError:
        run = tables.damaged_run(run_id, 1000 * number, text.decode(errors="replace"))
    [(size,)] = db.execute("SELECT total(length(data)) FROM chunks WHERE run = ?", [number])
    row = tables.row_of(run, 1000 * number)
    tables.insert(db, row | {"id": number, "link_key": link_key, "file_bytes": int(size)})


SCHEMA = Schema(_MIGRATIONS, _convert_old_runs, free_bytes=room.LEAST_FREE_BYTES)
