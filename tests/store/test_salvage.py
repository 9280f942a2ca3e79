"""Damage to programs.db costs only what was on the damaged page."""

import asyncio
import contextlib
import json
import random
import sqlite3

import pytest

from homeiq_executor.programs import tables
from homeiq_executor.programs.versions import Version
from homeiq_executor.store import salvage
from homeiq_executor.store.database import Database
from tests.programs.keeping import ask, decide, keeping, run, shown
from tests.store.helpers import problems, wait_until_healthy
from tests.support.service import ADMIN_TOKEN

PAGE = 4096


def version(code):
    fields = {"by": "(admin)", "time": "2026-01-01", "description": "Küche", "signature": "f()"}
    return Version(code=code, sha256=code[-64:], input={}, tools=[], writes=[], **fields)


def fill(db, count=30):
    """Each program takes a page. Every tenth has a state that overflows into more pages."""
    for number in range(count):
        name = f"p{number:02}"
        for code in ("'earlier'", f"# {'x' * 2200}\nstate['n']"):
            tables.activate(db, tables.one(db, name), version(code))
        state = {"n": number, "more": "y" * (0 if number % 10 else 12_000)}
        tables.set_state(db, name, json.dumps(state))


def content(db):
    return {
        saved.name: (saved, tables.state(db, saved.name), tables.earlier(db, saved.name))
        for saved in tables.every(db)
    }


def using(path, work):
    async def main():
        database = Database(path, tables.SCHEMA)
        try:
            return await database.write(work), database.trouble
        finally:
            await database.close()

    return asyncio.run(main())


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    path = tmp_path_factory.mktemp("whole") / "programs.db"
    using(path, fill)
    return path.read_bytes(), using(path, content)[0]


def zeroed(data, offset):
    start = offset - offset % PAGE
    return data[:start] + bytes(PAGE) + data[start + PAGE :]


def test_no_page_costs_more_than_one_program(whole, tmp_path):
    data, programs = whole
    for offset in range(0, len(data), PAGE):
        (folder := tmp_path / str(offset)).mkdir()
        (folder / "programs.db").write_bytes(damaged := zeroed(data, offset))
        found, trouble = using(folder / "programs.db", content)
        changed = [name for name in programs if found.get(name, ())[:2] != programs[name][:2]]
        assert len(changed) <= 1, offset
        assert all(name not in found or found[name][0].stopped for name in changed)
        if b"'earlier'" not in data[offset : offset + PAGE]:
            assert all(found[name][2] == programs[name][2] for name in found)
        [copy] = folder.glob("programs.db.damaged-*")
        assert (copy.read_bytes() == damaged, copy.name in trouble) == (True, True)


def test_the_readable_programs_run_and_health_is_degraded_until_the_owner_acts(
    whole, house, tmp_path
):
    data = zeroed(whole[0], whole[0].index(b'{"n": 7,'))
    data = zeroed(data, data.index(b"y" * 4092))
    (tmp_path / "state").mkdir()
    (tmp_path / "state/programs.db").write_bytes(data)
    with keeping(house, tmp_path) as service:
        listed = ask(service, ADMIN_TOKEN, "GET", "/programs").json()
        assert [one["name"] for one in listed] == [f"p{n:02}" for n in range(30) if n != 7]
        assert run(service, "p08").json()["return_value"] == 8
        assert shown(service, "p08")["versions"][0]["code"] == "'earlier'"
        [stopped] = [one for one in listed if one["status"] == "stopped"]
        assert "its state was lost" in run(service, stopped["name"]).text
        assert decide(service, stopped["name"], stopped["sha256"]).status_code == 200
    with keeping(house, tmp_path) as service:
        [copy] = (tmp_path / "state").glob("programs.db.damaged-*")
        assert f"programs.db was damaged, and was set aside as {copy.name}" in problems(service)
        copy.unlink()
        wait_until_healthy(service)


@pytest.mark.parametrize("value", ["'{'", "'[]'", "''", "7", "CAST(x'ff' AS TEXT)"])
@pytest.mark.parametrize("column", ["active", "proposal", "state"])
def test_one_bad_row_hides_no_other(whole, tmp_path, column, value):
    (path := tmp_path / "programs.db").write_bytes(whole[0])
    using(path, lambda db: db.execute(f"UPDATE programs SET {column} = {value} WHERE name = 'p03'"))
    found, trouble = using(path, content)
    assert "was damaged" in trouble
    assert ("p03" in found) == (column != "active")
    assert found | {"p03": None} == whole[1] | {"p03": None}


def test_what_only_the_log_held_at_a_kill_is_salvaged_too(whole, tmp_path):
    (path := tmp_path / "programs.db").write_bytes(whole[0])
    (killed := tmp_path / "killed").mkdir()
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
        tables.set_state(db, "p05", '{"n": "latest"}')
        (killed / "programs.db-wal").write_bytes((tmp_path / "programs.db-wal").read_bytes())
    (killed / "programs.db").write_bytes(zeroed(whole[0], 0))
    found, _ = using(killed / "programs.db", content)
    assert (len(found), found["p05"][1]) == (30, '{"n": "latest"}')


def test_a_repair_that_was_interrupted_between_its_renames_is_finished(whole, tmp_path):
    (tmp_path / "programs.db.new").write_bytes(whole[0])
    assert using(tmp_path / "programs.db", content)[0] == whole[1]


def test_pages_give_the_rows_that_sqlite_gives_and_noise_raises_nothing():
    chance = random.Random(1)
    rows = {
        chance.getrandbits(chance.randrange(1, 64)): [
            chance.choice([None, 0, 1, chance.randrange(-(2**63), 2**63) >> chance.randrange(64)]),
            chance.randbytes(chance.choice([9, 4050, 8150, 20_000]) + chance.randrange(20)),
        ]
        for _ in range(100)
    }
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.executescript("PRAGMA secure_delete = ON; CREATE TABLE t (a, b)")
        for rowid, values in rows.items():
            db.execute("INSERT INTO t (rowid, a, b) VALUES (?, ?, ?)", [rowid, *values])
        data = bytearray(db.serialize())
    assert dict(salvage.rows(bytes(data))) == rows
    for _ in range(30):
        for _ in range(500):
            data[chance.randrange(len(data))] = chance.choice([13, 255, chance.randrange(256)])
        assert list(salvage.rows(bytes(data[: chance.randrange(len(data) // 2, len(data))])))
