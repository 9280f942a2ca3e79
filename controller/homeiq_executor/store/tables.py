"""The tables of runs.db, and every statement on them. All of this runs on the database's thread.

A run's row id is the millisecond at which it began, so one order serves paging, search and expiry.

`search` is a trigram index over each run's code, purpose and audited arguments. It gives the runs
that hold all of a query's trigrams, newest first, and `instr` then checks for the query itself.
Each other filter is a tag: one more trigram, of characters that ordinary text never holds. So any
mix of filters is a single walk of one index.
"""

import hashlib
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from sqlite3 import Connection
from typing import NamedTuple

from homeiq_executor.store.database import StoreError
from homeiq_executor.store.kept import PastRun

MIGRATIONS = (
    """
    CREATE TABLE runs (
        id INTEGER PRIMARY KEY,
        run_id TEXT NOT NULL UNIQUE,
        link_key BLOB NOT NULL,
        json BLOB NOT NULL
    );
    CREATE TABLE chunks (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        file INTEGER NOT NULL,
        number INTEGER NOT NULL,
        data BLOB NOT NULL,
        UNIQUE (run, file, number)
    );
    CREATE VIRTUAL TABLE search USING fts5(
        text, tokenize = 'trigram case_sensitive 1', detail = none, columnsize = 0
    );
    CREATE VIRTUAL TABLE trigrams USING fts5vocab(search, instance);
    CREATE TRIGGER unindex AFTER DELETE ON runs BEGIN DELETE FROM search WHERE rowid = old.id; END
    """,
)
CHUNK_BYTES = 2**16
_MAX_PAGE_BYTES = 4 * 2**20
_RESERVE_BYTES = 2**18
# A query of one or two characters uses the index if it occurs fewer times than this. A commoner
# query scans the runs instead.
_RARE = 5000
# The last range is the private-use plane from which `_tag` takes its characters.
_UNSEARCHABLE = re.compile("[\0\ud800-\udfff\U000f0000-\U000fffff]")


class Row(NamedTuple):
    id: int
    run_id: str
    link_key: bytes
    json: bytes
    text: str


class Query(NamedTuple):
    text: str
    tags: Mapping[str, str]  # By the filter's name: caller, tool, effect or program
    ids: range
    limit: int


@dataclass
class Found:
    run: PastRun
    link_key: bytes
    kept_files: set[int]  # The indexes in `run.files` of the files whose content is kept


def row_of(millisecond: int, link_key: bytes, run: PastRun) -> Row:
    tags = {("caller", run.caller), ("program", run.program)}
    for call in run.tool_calls:
        effect = None if run.dry_run and call.effect == "write" else call.effect
        namespace = call.name.partition(".")[0]
        tags |= {("tool", call.name), ("tool", f"{namespace}.*"), ("effect", effect)}
    texts = [run.code, run.purpose, *_texts([call.arguments for call in run.tool_calls])]
    # Pad the text with two characters, so that each of its characters starts a trigram. Queries of
    # one or two characters rely on that.
    text = _folded("\n".join(filter(None, texts))) + "\n\n"
    text += "".join(_tag(name, value) for name, value in tags if value)
    return Row(millisecond, run.run_id, link_key, run.model_dump_json().encode(), text)


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(part)
    elif value is not None:
        yield str(value)


def _folded(text: str) -> str:
    return _UNSEARCHABLE.sub("\ufffd", text.casefold())


def _tag(name: str, value: str) -> str:
    digest = hashlib.sha256(f"{name}={value}".encode(errors="replace")).digest()
    return "".join(chr(0xF0000 + int.from_bytes(digest[i : i + 2]) % 0xFFFE) for i in (0, 2, 4))


def put_runs(db: Connection, rows: Iterable[Row]) -> None:
    for row in rows:
        number = row.id
        taken = "SELECT 1 FROM runs WHERE id = ? AND run_id != ?"
        while db.execute(taken, (number, row.run_id)).fetchone():  # The clock was set back.
            number += 1
        db.execute(
            "INSERT INTO runs VALUES (?, ?, ?, ?)"
            " ON CONFLICT (run_id) DO UPDATE SET json = excluded.json",
            (number, row.run_id, row.link_key, row.json),
        )
        [(number,)] = db.execute("SELECT id FROM runs WHERE run_id = ?", (row.run_id,))
        db.execute("REPLACE INTO search (rowid, text) VALUES (?, ?)", (number, row.text))


def put_files(db: Connection, run_id: str, contents: Mapping[int, bytearray]) -> bool:
    """Store a run's files, or return False if the disk lacks room.

    Some space is kept in reserve, since SQLite needs free space even to delete rows.
    """
    [(_, _, path), *_] = db.execute("PRAGMA database_list")
    needed = 2 * sum(map(len, contents.values()))  # In the write-ahead log, and then in the file
    if shutil.disk_usage(path).free < needed + _RESERVE_BYTES:
        return False
    db.executemany(
        "REPLACE INTO chunks SELECT id, ?, ?, ? FROM runs WHERE run_id = ?",
        (
            (place, start // CHUNK_BYTES, data[start : start + CHUNK_BYTES], run_id)
            for place, data in contents.items()
            for start in range(0, len(data) or 1, CHUNK_BYTES)
        ),
    )
    return True


def chunk(db: Connection, run_id: str, place: int, number: int) -> bytes | None:
    found = db.execute(
        "SELECT data FROM chunks JOIN runs ON run = id WHERE (run_id, file, number) = (?, ?, ?)",
        (run_id, place, number),
    ).fetchone()
    return bytes(found[0]) if found else None


def find(db: Connection, run_id: str, oldest: int, unwritten: Row | None) -> Found | None:
    if unwritten:
        return _found(db, unwritten.id, unwritten.link_key, unwritten.json)
    query = "SELECT id, link_key, json FROM runs WHERE run_id = ? AND id >= ?"
    found = db.execute(query, (run_id, oldest)).fetchone()
    return _found(db, *found) if found else None


def _found(db: Connection, number: int, link_key: bytes, json: bytes) -> Found:
    try:
        run = PastRun.model_validate_json(json)
    except ValueError:
        [(run_id,)] = db.execute("SELECT run_id FROM runs WHERE id = ?", (number,))
        raise StoreError(f"A kept run is damaged. Remove it with DELETE /runs/{run_id}") from None
    query = "SELECT file FROM chunks WHERE run = ? AND number = 0"
    stored = {place for (place,) in db.execute(query, (number,))} if run.files else set()
    return Found(run, link_key, stored)


def page(db: Connection, query: Query, unwritten: Iterable[Row]) -> tuple[list[Found], bool]:
    """The newest matches, unwritten rows included, and whether there are more."""
    text, tags = _folded(query.text), [_tag(*tag) for tag in query.tags.items()]
    waiting = {
        row.id: (row.link_key, row.json)
        for row in unwritten
        if row.id in query.ids and all(part in row.text for part in (text, *tags))
    }
    stored = _matching(db, text, tags, query.ids, query.limit + 1)
    numbers = sorted({*waiting, *stored}, reverse=True)
    found: list[Found] = []
    size, one = 0, "SELECT link_key, json FROM runs WHERE id = ?"
    for number in numbers[: query.limit]:
        key, json = waiting.get(number) or db.execute(one, (number,)).fetchone()
        if (size := size + len(json)) > _MAX_PAGE_BYTES and found:
            break
        found.append(_found(db, number, key, json))
    return found, len(found) < len(numbers)


def _matching(db: Connection, text: str, tags: list[str], ids: range, limit: int) -> list[int]:
    trigrams = {text[start : start + 3] for start in range(len(text) - 2)}
    terms = [_quoted(term) for term in (*trigrams, *tags)]
    if 0 < len(text) < 3:
        starting = "SELECT term FROM trigrams WHERE term BETWEEN ? AND ? LIMIT ?"
        uses = db.execute(starting, (text, text + "\U0010ffff" * 2, _RARE)).fetchall()
        if not uses:
            return []
        if len(uses) < _RARE:
            terms.append(f"({' OR '.join(_quoted(term) for (term,) in set(uses))})")
    conditions = ["rowid >= :start", "rowid < :stop"]
    conditions += ["search MATCH :terms"] if terms else []
    conditions += ["instr(text, :text)"] if text else []
    query = f"SELECT rowid FROM search WHERE {' AND '.join(conditions)} ORDER BY rowid DESC"
    values = {"start": ids.start, "stop": ids.stop, "terms": " AND ".join(terms), "text": text}
    return [number for (number,) in db.execute(f"{query} LIMIT {limit:d}", values)]


def _quoted(term: str) -> str:
    return '"' + term.replace('"', '""') + '"'


def forget(db: Connection, run_id: str) -> bool:
    return db.execute("DELETE FROM runs WHERE run_id = ?", (run_id,)).rowcount > 0


def expire(db: Connection, oldest: int) -> bool:
    """Delete a batch of runs whose ids are below `oldest`. Call it until it returns False."""
    some = "SELECT id FROM runs WHERE id < ? ORDER BY id LIMIT 500"
    return db.execute(f"DELETE FROM runs WHERE id IN ({some})", (oldest,)).rowcount > 0


def keep_newest(db: Connection, most_runs: int, most_bytes: int) -> None:
    db.execute(
        "DELETE FROM runs WHERE id IN (SELECT id FROM ("
        "  SELECT id, count(*) OVER newer AS place, sum(length(json)) OVER newer AS size"
        "  FROM runs WINDOW newer AS (ORDER BY id DESC)"
        ") WHERE place > ? OR (size > ? AND place > 1))",
        (most_runs, most_bytes),
    )


def used_bytes(db: Connection) -> int:
    pages = "pragma_page_count, pragma_freelist_count, pragma_page_size"
    [(size,)] = db.execute(f"SELECT (page_count - freelist_count) * page_size FROM {pages}")
    return int(size)


def drop_oldest_files(db: Connection, spare: str) -> bool:
    """Delete the files of the oldest run that has any, other than the run `spare`."""
    spared = "SELECT id FROM runs WHERE run_id = ?"
    oldest = f"SELECT run FROM chunks WHERE run NOT IN ({spared}) ORDER BY run LIMIT 1"
    return db.execute(f"DELETE FROM chunks WHERE run = ({oldest})", (spare,)).rowcount > 0


def end_of_oldest_tenth(db: Connection, spare: str) -> int:
    """Return the id below which the oldest tenth of the runs lies.

    The run `spare` and the newest run are never below it.
    """
    tenth = "SELECT id FROM runs ORDER BY id LIMIT 1 OFFSET (SELECT count(*) / 10 + 1 FROM runs)"
    query = f"SELECT min(id) FROM runs WHERE id = ({tenth}) OR run_id = ?"
    return int(db.execute(query, (spare,)).fetchone()[0] or 0)


def start_compacting(db: Connection) -> None:
    """Begin to merge the index into one segment. Only that drops a deleted run's trigrams."""
    db.execute("INSERT INTO search (search, rank) VALUES ('merge', -500)")


def compact(db: Connection) -> bool:
    """Go on with the merge. Call it until it returns False."""
    before = db.total_changes
    db.execute("INSERT INTO search (search, rank) VALUES ('merge', 500)")
    return db.total_changes - before > 1
