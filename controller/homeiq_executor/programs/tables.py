"""programs.db. Each function takes a connection, and runs inside one transaction."""

import contextlib
import json
import re
from dataclasses import dataclass, field, replace
from sqlite3 import Connection

from pydantic import BaseModel

from executor_protocol.limits import MAX_STATE_BYTES
from homeiq_executor.programs.versions import Version
from homeiq_executor.schemas import LastRun
from homeiq_executor.store import salvage
from homeiq_executor.store.sqlitefile import Damaged, Schema

KEPT_VERSIONS = 10  # Of each program, beside its active one
_MIGRATIONS = (
    """
    CREATE TABLE programs (
        name TEXT PRIMARY KEY,
        active TEXT,                      -- A version, as JSON
        proposal TEXT,                    -- The same
        stopped TEXT,                     -- Why the active version must be approved again
        state TEXT NOT NULL DEFAULT '{}'
    );
    CREATE TABLE earlier (
        id INTEGER PRIMARY KEY,
        name TEXT NOT NULL REFERENCES programs ON DELETE CASCADE,
        sha256 TEXT NOT NULL,
        version TEXT NOT NULL
    )
    """,
)
# This is added to a file of format 1 as it is opened. An earlier release ignores it.
_ACTIVITY = """
    CREATE TABLE IF NOT EXISTS activity (
        name TEXT PRIMARY KEY REFERENCES programs ON DELETE CASCADE,
        activity TEXT NOT NULL
    )
"""
_SELECT = (
    "SELECT name, active, proposal, stopped, activity FROM programs LEFT JOIN activity USING (name)"
)
_STATE_LOST = "its state was lost when programs.db was damaged, so it would start with none"


class Activity(BaseModel):
    """What has happened to a program, beside its versions and its state."""

    paused: bool = False
    limit: str | None = None  # The limit that paused it, if the owner did not
    wake: float | None = None
    heard: float | None = None  # As in `subscriptions.Program`
    last_run: LastRun | None = None  # Without its result and files, which the store of runs has
    failure: str | None = None  # Of a triggered run, until a run succeeds
    missed: str | None = None  # The same, for a trigger that was missed
    told: list[str] = []  # The kinds of the alerts that the owner has had


@dataclass
class Saved:
    name: str
    active: Version | None = None
    proposal: Version | None = None
    stopped: str | None = None
    activity: Activity = field(default_factory=Activity)  # `put` leaves it alone.


def _saved(
    name: str, active: str | None, proposal: str | None, stopped: str | None, activity: str | None
) -> Saved:
    versions = (None if one is None else _version(one) for one in (active, proposal))
    return Saved(name, next(versions), next(versions), stopped, _activity(activity))


def _activity(text: str | bytes | None) -> Activity:
    try:
        return Activity.model_validate_json(text or "{}")
    except ValueError:
        raise Damaged from None


def _version(text: str) -> Version:
    if version := _version_if_whole(text):
        return version
    raise Damaged


def _version_if_whole(value: object) -> Version | None:
    try:
        return Version.model_validate_json(value) if isinstance(value, str | bytes) else None
    except ValueError:
        return None


def _state_if_whole(value: object) -> str | None:
    try:
        text = value.decode() if isinstance(value, bytes) else value
        return text if isinstance(text, str) and isinstance(json.loads(text), dict) else None
    except (ValueError, RecursionError):
        return None


def every(db: Connection) -> list[Saved]:
    return [_saved(*row) for row in db.execute(f"{_SELECT} ORDER BY name")]


def one(db: Connection, name: str) -> Saved:
    """Load one program. An unknown name gives a `Saved` with no versions."""
    row = db.execute(f"{_SELECT} WHERE name = ?", [name]).fetchone()
    return _saved(*row) if row else Saved(name)


def put(db: Connection, saved: Saved) -> None:
    """Insert or update a program. If it has no version left, delete it, its state and history."""
    if not (saved.active or saved.proposal):
        db.execute("DELETE FROM programs WHERE name = ?", [saved.name])
        return
    versions = [one.model_dump_json() if one else None for one in (saved.active, saved.proposal)]
    db.execute(
        "INSERT INTO programs (name, active, proposal, stopped) VALUES (?, ?, ?, ?) "
        "ON CONFLICT (name) DO UPDATE "
        "SET active = excluded.active, proposal = excluded.proposal, stopped = excluded.stopped",
        [saved.name, *versions, saved.stopped],
    )


def activate(db: Connection, saved: Saved, version: Version) -> None:
    """Make `version` active, and move the version that it replaces into the history."""
    name, replaced = saved.name, saved.active
    proposal = (
        None if saved.proposal and saved.proposal.sha256 == version.sha256 else saved.proposal
    )
    put(db, Saved(name, version, proposal))
    before = saved.activity
    note(
        db,
        name,
        paused=before.paused and not before.limit,  # A pause by the owner outlasts a version.
        limit=None,
        wake=before.wake if version.may_wake else None,
        heard=None,
        failure=None,
        missed=None,
    )
    if replaced:
        row = [name, replaced.sha256, replaced.model_dump_json()]
        db.execute("INSERT INTO earlier (name, sha256, version) VALUES (?, ?, ?)", row)
    db.execute("DELETE FROM earlier WHERE name = ? AND sha256 = ?", [name, version.sha256])
    db.execute(
        "DELETE FROM earlier WHERE id IN "
        "(SELECT id FROM earlier WHERE name = ? ORDER BY id DESC LIMIT -1 OFFSET ?)",
        [name, KEPT_VERSIONS],
    )


def activity(db: Connection, name: str) -> Activity:
    row = db.execute("SELECT activity FROM activity WHERE name = ?", [name]).fetchone()
    return _activity(row and row[0])


def note(db: Connection, name: str, **changes: object) -> None:
    """Change fields of a program's activity, unless the program is gone."""
    text = activity(db, name).model_copy(update=changes).model_dump_json()
    db.execute("REPLACE INTO activity SELECT name, ? FROM programs WHERE name = ?", [text, name])


def waking(db: Connection) -> list[Saved]:
    """The programs that have a time to wake."""
    rows = db.execute(f"{_SELECT} WHERE json_extract(activity, '$.wake')")
    return [_saved(*row) for row in rows]


def earlier(db: Connection, name: str) -> list[Version]:
    rows = db.execute("SELECT version FROM earlier WHERE name = ? ORDER BY id DESC", [name])
    return [_version(text) for (text,) in rows]


def state(db: Connection, name: str) -> str | None:
    row = db.execute("SELECT state FROM programs WHERE name = ?", [name]).fetchone()
    if row and not _state_if_whole(row[0]):
        raise Damaged
    return str(row[0]) if row else None


def set_state(db: Connection, name: str, text: str) -> bool:
    """Returns False if the program is gone."""
    return db.execute("UPDATE programs SET state = ? WHERE name = ?", [text, name]).rowcount > 0


def _check(db: Connection) -> None:
    """Read everything, so that damage shows at the start, and not at some program's next run."""
    if db.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]:
        raise Damaged
    db.execute(_ACTIVITY)
    for saved in every(db):
        earlier(db, saved.name)
        state(db, saved.name)


def _salvage(db: Connection, content: bytes) -> None:
    """Copy each version and state that is whole. A row's shape shows which table it is from.

    A program without its state could repeat a write, so it is stopped until it is approved again.
    """
    history, activities = [], {}
    for rowid, values in salvage.rows(content):
        match values:
            case [bytes(name), active, proposal, stopped, state] if re.fullmatch(rb"\w+", name):
                text = _state_if_whole(state)
                why = stopped.decode(errors="replace") if isinstance(stopped, bytes) else None
                versions = _version_if_whole(active), _version_if_whole(proposal)
                put(db, Saved(name.decode(), *versions, why if text else _STATE_LOST))
                set_state(db, name.decode(), text or "{}")
            case [None, bytes(name), bytes(), value] if version := _version_if_whole(value):
                row = rowid, version.sha256, version.model_dump_json(), name.decode("latin-1")
                history.append(row)
            case [bytes(name), bytes(noted)] if noted.startswith(b"{"):
                with contextlib.suppress(Damaged):
                    activities[name.decode("latin-1")] = _activity(noted)
    for saved in every(db):
        if saved.name in activities:
            note(db, saved.name, **dict(activities[saved.name]))
        elif saved.active and saved.active.when:  # It may have been paused.
            put(db, replace(saved, stopped=_STATE_LOST))
    db.executemany(
        "REPLACE INTO earlier SELECT ?, name, ?, ? FROM programs WHERE name = ?", history
    )


SCHEMA = Schema(_MIGRATIONS, _check, _salvage, free_bytes=4 * MAX_STATE_BYTES)
