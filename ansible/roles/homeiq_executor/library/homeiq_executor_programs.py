"""Ansible module: adds a clone's programs to the host's, or takes the host's programs away."""

import base64
import contextlib
import os
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: homeiq_executor_programs
short_description: Move saved programs, with their state, to or from a host
description: Either way it is one transaction, and it can be repeated.
options:
  state_dir: {description: The service's STATE_DIR., type: path, required: true}
  add:
    description: A programs.db in base64. Without one, the host's own is emptied and returned.
    type: str
"""

_RETURNED = "programs.db.returned"


def _opened(path: Path) -> contextlib.AbstractContextManager[sqlite3.Connection]:
    """Open a database that must exist."""
    address = f"{path.as_uri()}?mode=rw"
    return contextlib.closing(sqlite3.connect(address, 30, isolation_level=None, uri=True))


def _column(db: sqlite3.Connection, query: str) -> list[str]:
    return [row[0] for row in db.execute(query)]


def add(store: Path, content: bytes) -> dict[str, object]:
    """Add the programs whose names the host lacks. The host's own are never changed."""
    with _opened(store / "programs.db") as db, _attached(db, store, content), db:
        ours, theirs = (_column(db, f"PRAGMA {one}.user_version")[0] for one in ("main", "clone"))
        if ours != theirs:
            raise sqlite3.DatabaseError(
                f"they have format {theirs}, and this release has format {ours}. Deploy without "
                "--bundle"
            )
        db.execute("BEGIN IMMEDIATE")
        both = "name IN (SELECT name FROM main.programs)"
        kept = _column(db, f"SELECT name FROM clone.programs WHERE {both} ORDER BY name")
        added = _column(db, f"SELECT name FROM clone.programs WHERE NOT {both} ORDER BY name")
        # Every table is keyed by a program's name. `programs` comes last, since `both` reads it.
        tables = "SELECT name FROM main.sqlite_master WHERE type = 'table' AND name != 'programs'"
        for table in [*_column(db, tables), "programs"]:
            names = _column(db, f"SELECT name FROM pragma_table_info('{table}') WHERE name != 'id'")
            columns = ", ".join(f'"{name}"' for name in names)
            db.execute(
                f"INSERT INTO main.{table} ({columns}) "
                f"SELECT {columns} FROM clone.{table} WHERE NOT {both} ORDER BY rowid"
            )
    (store / _RETURNED).unlink(missing_ok=True)
    return {"changed": bool(added), "added": added, "kept": kept}


@contextlib.contextmanager
def _attached(db: sqlite3.Connection, store: Path, content: bytes) -> Iterator[None]:
    with tempfile.TemporaryDirectory(dir=store, prefix="programs.db.arriving-") as scratch:
        (copy := Path(scratch, "programs.db")).write_bytes(content)
        db.execute("ATTACH ? AS clone", [str(copy)])
        yield


def take(store: Path) -> dict[str, object]:
    """The service must have stopped. A copy stays, so that a lost reply loses no program."""
    copy = store / _RETURNED
    with _opened(store / "programs.db") as db:
        if changed := bool(_column(db, "SELECT name FROM programs")) or not copy.exists():
            copy.unlink(missing_ok=True)
            copy.touch(0o600)
            with _opened(copy) as backup:
                db.backup(backup)
            db.executescript("PRAGMA foreign_keys = ON; DELETE FROM programs")
    return {"changed": changed, "content": base64.b64encode(copy.read_bytes()).decode()}


@contextlib.contextmanager
def _as_owner_of(folder: Path) -> Iterator[None]:
    """The service can plant links in its folder, so root must not open files there."""
    status, uid, gid = folder.stat(), os.geteuid(), os.getegid()
    os.setegid(status.st_gid)
    os.seteuid(status.st_uid)
    try:
        yield
    finally:
        os.seteuid(uid)
        os.setegid(gid)


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "state_dir": {"type": "path", "required": True},
            "add": {"type": "str", "no_log": True},
        }
    )
    outer, content = Path(module.params["state_dir"]), module.params["add"]
    inner = outer / "homeiq-executor-state"  # Where the store goes if STATE_DIR held other files
    store = inner if (inner / "programs.db").exists() else outer
    try:
        with _as_owner_of(outer):
            result = add(store, base64.b64decode(content)) if content else take(store)
    except (sqlite3.Error, OSError) as error:
        module.fail_json(msg=f"No program was moved to or from {store}: {error}")
    module.exit_json(**result)


if __name__ == "__main__":
    main()
