"""What a release stored opens whole. Never change a sample to make a test pass.

The samples named 3a5db4e come from one service of that commit. It saved and ran programs, ran code
that wrote, failed, was refused and made files, and was killed during its last run. After a restart
it gave the answers in the JSON file, and then both databases were dumped table by table.
"""

import asyncio
import contextlib
import json
import random
import shutil
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import pytest

from homeiq_executor.settings import Settings
from homeiq_executor.store import links
from homeiq_executor.store.runs import RunStore
from tests.programs.keeping import CLOCK, decide, keeping, run, save, shown
from tests.store.helpers import (
    PNG,
    fetch,
    listed,
    on_disk,
    problems,
    seen_by,
    wait_until_healthy,
    with_mount,
)
from tests.support.service import ADMIN_TOKEN, Service

SAMPLES = Path(__file__).with_name("stored")
ANSWERS = json.loads((SAMPLES / "answers-3a5db4e.json").read_text())
FILES = {"chart.png": PNG, "empty": b"", "Küche (1).csv": b"0123456789" * 6600}
FOR_GOOD = 36_500  # Days


def load(sample, folder, copies=0):
    """`copies` adds so many more runs, each a copy of the first, as older rows."""
    folder.mkdir(0o700, exist_ok=True)
    with contextlib.closing(sqlite3.connect(folder / f"{sample.partition('-')[0]}.db")) as db:
        db.executescript((SAMPLES / sample).read_text())
    with contextlib.closing(sqlite3.connect(folder / "runs.db" if copies else "")) as db, db:
        for number in range(copies):
            db.execute(
                "INSERT INTO runs SELECT id - 1, :id, link_key, CAST(replace(json, run_id, :id) AS"
                " BLOB) FROM runs ORDER BY id LIMIT 1",
                {"id": f"{number:032x}"},
            )
            text = random.Random(number).randbytes(100).hex()
            db.execute("INSERT INTO search (rowid, text) SELECT min(id), ? FROM runs", [text])


def as_then(now, then):
    """`now` without the fields that the release did not have. Links are always new."""
    if isinstance(then, dict):
        return {key: then[key] if key == "url" else as_then(now[key], then[key]) for key in then}
    if isinstance(then, list) and len(now) == len(then):
        return list(map(as_then, now, then))
    return now


def using(folder, steps):
    async def main():
        store = RunStore(Settings(keep_runs_days=FOR_GOOD), folder)
        async with store.running():
            return await steps(store)

    return asyncio.run(main())


async def everything(store):
    runs, before = [], None
    while before or not runs:
        found, before = await store.page("", {}, before, 1000)
        for one in found:
            places = sorted(one.kept_files)
            files = [[piece async for piece in store.read(one, place)] for place in places]
            runs.append((one, files))
    return runs, store.trouble


def test_what_3a5db4e_stored(house, tmp_path):
    for sample in ("runs-3a5db4e.sql", "programs-3a5db4e.sql"):
        load(sample, tmp_path / "state")
    with keeping(house, tmp_path, KEEP_RUNS_DAYS=FOR_GOOD) as service:
        runs = listed(service)
        assert as_then(runs, ANSWERS["runs"]) == ANSWERS["runs"]
        files = runs[1]["files"]
        assert {file["name"]: fetch(service, file["url"]).content for file in files} == FILES
        assert listed(service, q="VORDERTÜR", effect="write", tool="door.*") == [runs[5]]
        assert listed(service, q="daily_pl") == listed(service, program="daily_plug") == runs[6:]
        assert listed(service, caller="clock") == runs[7:]
        for name, then in ANSWERS["programs"].items():
            assert as_then(shown(service, name), then) == then
        again = run(service, "daily_plug", CLOCK).json()
        assert (again["return_value"], listed(service)[0]["run_id"]) == (2, again["run_id"])
        assert problems(service) == ""
    with contextlib.closing(sqlite3.connect(tmp_path / "state/programs.db")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)  # The release still opens it.


def test_its_links_work_and_a_deleted_run_leaves_no_trace(tmp_path, monkeypatch):
    load("runs-3a5db4e.sql", tmp_path)
    monkeypatch.setattr(time, "time", lambda: ANSWERS["asked_at"])

    async def steps(store):
        for file in ANSWERS["runs"][1]["files"]:
            run_id, token, name = file["url"].split("/")[-3:]
            found = await store.find(run_id)
            pieces = store.read(found, links.place_of(found.link_key, token, name))
            assert b"".join([piece async for piece in pieces]) == FILES[file["name"]]
        for index in (1, 5):
            assert await store.forget(ANSWERS["runs"][index]["run_id"])
        assert [text for text in ("tür", "0123456789") if text.encode() in on_disk(tmp_path)] == []

    using(tmp_path, steps)


def test_a_row_that_was_damaged_stops_no_migration(tmp_path):
    load("runs-3a5db4e.sql", tmp_path)
    with contextlib.closing(sqlite3.connect(tmp_path / "runs.db")) as db, db:
        db.execute("UPDATE runs SET json = '{remains' WHERE instr(json, 'Let me in')")
    runs, _ = using(tmp_path, everything)
    assert [one.run.run_id for one, _ in runs] == [then["run_id"] for then in ANSWERS["runs"]]
    assert runs[5][0].run.stderr == "{remains"


# Opens runs.db, and is killed just before its nth statement.
MIGRATE = """
import os, sqlite3, sys, pathlib, itertools
from homeiq_executor.store import room, schema, sqlitefile
room.step_bytes = lambda db: 2000
connect = sqlite3.connect
for line in sys.stdin:
    last, path = line.split()
    if os.fork() == 0:
        count = itertools.count()
        def traced(*arguments, **options):
            db = connect(*arguments, **options)
            db.set_trace_callback(lambda _: next(count) == int(last) and os.kill(os.getpid(), 9))
            return db
        sqlite3.connect = traced
        sqlitefile.SqliteFile(pathlib.Path(path), schema.SCHEMA).run(lambda db: None, "BEGIN")
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def test_a_migration_that_is_killed_at_any_statement_loses_nothing(tmp_path):
    load("runs-3a5db4e.sql", released := tmp_path / "released")
    expected = using(shutil.copytree(released, tmp_path / "whole"), everything)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", MIGRATE], **pipes) as migrator:
        for statement in range(1000):
            folder = shutil.copytree(released, tmp_path / str(statement))
            print(statement, folder / "runs.db", file=migrator.stdin, flush=True)
            status = int(migrator.stdout.readline())
            assert using(folder, everything) == expected, statement
            if status != -9:
                break
    assert (status, statement > 50) == (0, True)


@pytest.mark.parametrize("free", [0, 300_000])
def test_a_migration_on_a_full_disk_loses_nothing_and_ends_with_little_room(tmp_path, free):
    tmp_path.chmod(0o755)
    load("runs-3a5db4e.sql", released := tmp_path / "released", copies=990)
    assert (released / "runs.db").stat().st_size > 4 * free
    (state := tmp_path / "state").mkdir()
    fill = f"cp {released}/runs.db $0; head -c {free} /dev/zero >$0/gap; cp /dev/zero $0/filler"
    command = with_mount(state, "size=8m,mode=700", f"{fill}; rm $0/gap")
    settings = {"STATE_DIR": state, "ADMIN_TOKEN": ADMIN_TOKEN, "KEEP_RUNS_DAYS": FOR_GOOD}
    with Service("local", [*command, "serve"], POOL_SIZE=1, **settings) as service:
        if free:
            assert len(listed(service, limit=1000)) == 998
        else:
            assert "the disk is full" in problems(service)
        (seen_by(service, state) / "filler").unlink()
        wait_until_healthy(service)
        runs = listed(service, limit=1000)
        assert (len(runs), as_then(runs[:8], ANSWERS["runs"])) == (998, ANSWERS["runs"])
        assert {
            one["name"]: fetch(service, one["url"]).content for one in runs[1]["files"]
        } == FILES


def test_programs_of_schema_version_1(house, tmp_path):
    load("programs-1.sql", tmp_path / "state")
    with keeping(house, tmp_path) as service:
        program = shown(service, "daily_count")
        active, proposal, [earlier] = program["active"], program["proposal"], program["versions"]
        assert (program["state"], active["writes"]) == (
            {"runs": 41, "room": "Küche"},
            ["house.plug"],
        )
        assert (earlier["description"], proposal["by"]) == ("The first version", "model")
        assert run(service, "daily_count", CLOCK).json()["return_value"] == 42
        fields = {name: active[name] for name in ("code", "description", "input", "tools")}
        assert save(service, "copy", **fields) == active["sha256"]
        assert decide(service, "daily_count", proposal["sha256"]).status_code == 200
        assert run(service, "daily_count", CLOCK).json()["return_value"] == "proposed"
