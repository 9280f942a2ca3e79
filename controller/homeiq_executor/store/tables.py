"""Writes and finds the rows of runs.db. Each function runs inside one transaction."""

import json
import secrets
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from sqlite3 import Connection
from typing import Any, NamedTuple

from executor_protocol.frames import well_formed
from homeiq_executor.store.kept import EPOCH, PastRun
from homeiq_executor.store.sqlitefile import error_code
from homeiq_executor.tools.callers import TRIGGER

Row = dict[str, Any]

CHUNK_BYTES = 2**16
MICROSECOND = timedelta(microseconds=1)
_MAX_PAGE_BYTES = 4 * 2**20
_FIELDS = tuple(PastRun.model_fields)  # Each has a column.
_LISTS = ("context_keys", "truncated", "cut", "tool_calls", "notes", "files", "files_omitted")
_FOLD_OLDER = """
    UPDATE runs SET folded = 1 WHERE id IN (
        SELECT id FROM runs WHERE program = ? AND caller = 'trigger' AND NOT folded
        ORDER BY began DESC LIMIT -1 OFFSET 10
    )
"""


class Query(NamedTuple):
    text: str
    tags: Mapping[str, str]  # By the filter's name: caller, tool, effect, program or request_id
    began: range
    limit: int


@dataclass
class Found:
    run: PastRun
    began: int
    link_key: bytes = b""
    kept_files: set[int] = field(default_factory=set)  # Indexes in `run.files`

    @property
    def moment(self) -> datetime:
        return EPOCH + self.began * MICROSECOND


def has_write(run: PastRun) -> bool:
    return not run.dry_run and any(call.effect == "write" for call in run.tool_calls)


def row_of(run: PastRun, began: int) -> Row:
    row = run.model_dump()
    row |= {name: json.dumps(row[name], ensure_ascii=False) for name in _LISTS}
    row |= {name: well_formed(value) for name, value in row.items() if isinstance(value, str)}
    tags = {("caller", run.caller), ("program", run.program), ("request_id", run.request_id)}
    for call in run.tool_calls:
        effect = None if run.dry_run and call.effect == "write" else call.effect
        namespace = call.name.partition(".")[0]
        tags |= {("tool", call.name), ("tool", f"{namespace}.*"), ("effect", effect)}
        if effect == "write" and call.sent:
            tags.add(("effect", "sent"))
    arguments = [call.arguments for call in run.tool_calls]
    row["tags"] = b"".join(_tag(name, value) for name, value in tags if value)
    texts = _texts([run.code, run.purpose, run.caller, run.program, arguments])
    row["search"] = _folded("\n".join(texts))
    values = (value.encode() if isinstance(value, str) else value for value in row.values())
    size = sum(len(value) for value in values if isinstance(value, bytes))
    return row | {"began": began, "wrote": has_write(run), "size": size}


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(part)
    elif value is not None:
        yield str(value)


def _folded(text: str) -> bytes:
    return text.casefold().encode(errors="surrogatepass")


def _tag(name: str, value: str) -> bytes:
    return f"\n{name}={json.dumps(value)}".encode()


def insert(db: Connection, row: Row) -> None:
    marks = ", ".join("?" * len(row))
    db.execute(f"INSERT INTO runs ({', '.join(row)}) VALUES ({marks})", list(row.values()))


def put(db: Connection, row: Row, contents: Mapping[int, bytearray]) -> bytes:
    """Insert or update a run, with the contents of its files by index. Return its link key."""
    query = "SELECT id, began, link_key, files, file_bytes FROM runs WHERE run_id = ?"
    row = row | {"file_bytes": sum(map(len, contents.values()))}
    if earlier := db.execute(query, [row["run_id"]]).fetchone():
        number, row["began"], row["link_key"], files, file_bytes = earlier
        if row["files"] == "[]":
            row |= {"files": files, "file_bytes": file_bytes}
        else:
            db.execute("DELETE FROM chunks WHERE run = ?", [number])
        columns = ", ".join(f"{name} = ?" for name in row)
        db.execute(f"UPDATE runs SET {columns} WHERE id = ?", [*row.values(), number])
    else:
        while db.execute("SELECT 1 FROM runs WHERE began = ?", [row["began"]]).fetchone():
            row["began"] += 1
        row["link_key"] = secrets.token_bytes(32)
        insert(db, row)
        if row["caller"] == TRIGGER.name:
            db.execute(_FOLD_OLDER, [row["program"]])
    for place, data in contents.items():
        for start in range(0, len(data) or 1, CHUNK_BYTES):
            values = place, start // CHUNK_BYTES, data[start : start + CHUNK_BYTES], row["run_id"]
            db.execute("INSERT INTO chunks SELECT id, ?, ?, ? FROM runs WHERE run_id = ?", values)
    return bytes(row["link_key"])


def chunk(db: Connection, run_id: str, place: int, number: int) -> bytes | None:
    found = db.execute(
        "SELECT data FROM chunks JOIN runs ON run = id WHERE (run_id, file, number) = (?, ?, ?)",
        (run_id, place, number),
    ).fetchone()
    return bytes(found[0]) if found else None


def find(db: Connection, run_id: str, oldest: int, live: Found | None = None) -> Found | None:
    """A run that is `live` wins over its row, but for its files."""
    query = "SELECT id, began, link_key FROM runs WHERE run_id = ? AND began >= ?"
    if not (keys := db.execute(query, [run_id, oldest]).fetchone()):
        return live
    number, began, link_key = keys
    try:
        [values] = db.execute(f"SELECT {', '.join(_FIELDS)} FROM runs WHERE id = ?", [number])
        row = dict(zip(_FIELDS, values, strict=True))
        run = PastRun.model_validate(row | {name: json.loads(row[name]) for name in _LISTS})
    except (ValueError, TypeError, sqlite3.OperationalError) as error:
        if error_code(error):  # A fault of the file, and not of this row's text
            raise
        run = damaged_run(run_id, began)
    if live:
        run = live.run.model_copy(update={"files": run.files})
    query = "SELECT file FROM chunks WHERE run = ? AND number = 0 AND file < ?"
    kept = {place for (place,) in db.execute(query, [number, len(run.files)])}
    return Found(run, began, link_key, kept)


def damaged_run(run_id: str, began: int, remains: str = "") -> PastRun:
    """Stands in a list for a run that cannot be read, so that the others can be."""
    blank: Row = {name: [] if name in _LISTS else "" for name in _FIELDS}
    blank |= {"seconds": 0, "dry_run": False, "program": None, "program_sha256": None}
    known = {
        "run_id": run_id,
        "time": (EPOCH + began * MICROSECOND).isoformat(timespec="milliseconds"),
        "outcome": "internal_error",
        "error": f"This kept run is damaged. Remove it with DELETE /runs/{run_id}",
        "stderr": remains,
    }
    return PastRun.model_validate(blank | known)


def page(db: Connection, query: Query, live: Sequence[Found]) -> tuple[list[Found], bool]:
    """The newest matches, live runs included, and whether there are more."""
    parts = [("tags", _tag(*tag)) for tag in query.tags.items()]
    parts += [("search", _folded(query.text))] if query.text else []
    stored = db.execute(
        "SELECT began, run_id FROM runs WHERE began >= ? AND began < ?"
        + ("".join(f" AND instr({column}, ?)" for column, _ in parts) or " AND NOT folded")
        + " ORDER BY began DESC LIMIT ?",
        [query.began.start, query.began.stop, *(p for _, p in parts), query.limit + len(live) + 1],
    )
    live_by_id = {one.run.run_id: one for one in live}
    matches = [match for match in stored if match[1] not in live_by_id]
    for one in live:
        row = row_of(one.run, one.began)
        if one.began in query.began and all(part in row[column] for column, part in parts):
            matches.append((one.began, one.run.run_id))
    found: list[Found] = []
    total = 0
    for _, run_id in sorted(matches, reverse=True)[: query.limit]:
        match = find(db, run_id, 0, live_by_id.get(run_id))
        assert match
        if (total := total + len(match.run.model_dump_json().encode())) > _MAX_PAGE_BYTES and found:
            break
        found.append(match)
    return found, len(found) < len(matches)
