"""One SQLite file: its versions, and the faults of a disk."""

import asyncio
import contextlib
import shutil
import sqlite3
import threading

import pytest

from homeiq_executor.store import database, sqlitefile
from homeiq_executor.store.database import Database, StoreError

FIRST = "CREATE TABLE notes (text TEXT)"
SECOND = "ALTER TABLE notes ADD COLUMN stars DEFAULT 3"


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "RETRY_SECONDS", 0.01)
    monkeypatch.setattr(sqlitefile, "LOCK_SECONDS", 0.01)
    return tmp_path / "odd ?#% name.db"


def using(path, migrations, steps):
    async def main():
        db = Database(path, sqlitefile.Schema(migrations))
        try:
            await db.open()
            return await steps(db)
        finally:
            await db.close()

    return asyncio.run(main())


def add(db, text="milk"):
    return db.write(lambda c: c.execute("INSERT INTO notes (text) VALUES (?)", [text]).rowcount)


def notes(db):
    return db.read(lambda c: c.execute("SELECT * FROM notes").fetchall())


async def recovered(db):
    while db.trouble:
        await asyncio.sleep(0.01)


def test_a_migration_keeps_the_rows(path):
    using(path, [FIRST], add)
    assert using(path, [FIRST, SECOND], notes) == [("milk", 3)]


def test_a_migration_that_fails_changes_nothing(path):
    using(path, [FIRST], add)
    with pytest.raises(StoreError):
        using(path, [FIRST, f"{SECOND}; DROP TABLE missing"], notes)
    assert using(path, [FIRST], notes) == [("milk",)]


def test_an_exception_rolls_the_work_back(path):
    def work(connection):
        connection.execute("INSERT INTO notes VALUES ('half')")
        raise KeyError

    async def steps(db):
        with pytest.raises(KeyError):
            await db.write(work)
        return await notes(db), db.trouble

    assert using(path, [FIRST], steps) == ([], None)


def test_a_newer_schema_is_refused_by_name_and_untouched(path):
    async def as_after_a_crash(db):
        await add(db)
        for suffix in ("", "-wal"):
            shutil.copy(f"{path}{suffix}", path.with_name(f"newer.db{suffix}"))

    using(path, [FIRST, SECOND], as_after_a_crash)
    files = [path.with_name("newer.db"), path.with_name("newer.db-wal")]
    before = [file.read_bytes() for file in files]
    with pytest.raises(StoreError, match=r"newer\.db has schema version 2.* only version 1"):
        using(files[0], [FIRST], add)
    assert [file.read_bytes() for file in files] == before


@pytest.mark.parametrize("start", [0, 100, 8192], ids=["header", "schema", "table"])
def test_a_damaged_file_is_set_aside_each_time(path, start):
    async def steps(db):
        await add(db, "new")
        return await notes(db), db.trouble

    damaged = set()
    for filler in (b"\xfe", b"\xfd"):
        using(path, [FIRST], add)
        path.write_bytes(path.read_bytes()[:start].ljust(path.stat().st_size, filler))
        damaged.add(path.read_bytes())
        rows, trouble = using(path, [FIRST], steps)
        assert rows == [("new",)]
        assert "was damaged, and was set aside as" in trouble
    assert damaged <= {file.read_bytes() for file in path.parent.glob("*.damaged-*")}


def test_a_lock_is_trouble_until_it_is_gone(path):
    async def steps(db):
        with contextlib.closing(sqlite3.connect(path)) as other:
            other.execute("BEGIN EXCLUSIVE")
            with pytest.raises(StoreError, match="locked"):
                await add(db)
            assert await notes(db) == []
            assert "locked by another program" in db.trouble
        await recovered(db)
        return await add(db)

    assert using(path, [FIRST], steps) == 1


def test_a_hung_disk_is_given_up_on(path, monkeypatch):
    answers = threading.Event()

    async def steps(db):
        monkeypatch.setattr(database, "_GIVE_UP_SECONDS", 0.05)
        for work in (db.write(lambda _: answers.wait()), add(db)):
            with pytest.raises(StoreError, match="too slow"):
                await work
        assert "too slow" in db.trouble
        monkeypatch.setattr(database, "_GIVE_UP_SECONDS", 300)
        answers.set()
        await recovered(db)
        return await notes(db)

    assert using(path, [FIRST], steps) == []


def test_a_file_that_is_removed_meanwhile_is_made_again(path):
    async def steps(db):
        await add(db, "old")
        path.unlink()
        await add(db, "new")
        return {file.stat().st_mode & 0o777 for file in path.parent.iterdir()}

    assert using(path, [FIRST], steps) == {0o600}
    assert using(path, [FIRST], notes) == [("new",)]


def test_a_check_fails_while_the_disk_is_full_and_passes_as_soon_as_it_has_room(path, monkeypatch):
    async def steps(db):
        await db.check_writable()
        full = shutil.disk_usage(path)._replace(free=100_000)
        with monkeypatch.context() as disk:
            disk.setattr(shutil, "disk_usage", lambda _path: full)
            with pytest.raises(StoreError, match="the disk is full"):
                await db.check_writable()
        await db.check_writable()
        return db.trouble

    assert using(path, [FIRST], steps) is None
