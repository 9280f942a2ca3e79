"""Expiry, the size limit and search, on a store that is driven as a run drives it."""

import asyncio
import contextlib
import random
import sqlite3
import threading
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from homeiq_executor.execution.files import File
from homeiq_executor.settings import Settings
from homeiq_executor.store import tables
from homeiq_executor.store.database import StoreError
from homeiq_executor.store.runs import RunStore
from tests.store.helpers import on_disk, record_of
from tests.support.service import ADMIN_TOKEN, PATIENCE

MIB = 2**20
LARGE = b"x" * 100_000


def using(folder, steps, **chosen):
    async def main():
        store = RunStore(Settings(admin_token=ADMIN_TOKEN, **chosen), folder)
        async with asyncio.timeout(PATIENCE), store.running():
            return await steps(store)

    return asyncio.run(main())


async def keep(store, code, file=None, **fields):
    """Save a run as the executor does, and return its file's link."""
    record, link = record_of(code, **fields), None
    if file is not None:
        [link] = await store.save(record, [File("a.bin", len(file), bytearray(file))])
    await store.save(record)
    return link


async def kept(store, text="", **tags):
    """The code of each run, oldest first, and whether it has its file."""
    runs, before = [], None
    while True:
        found, before = await store.page(text, tags, before, 1000)
        runs += [(one.run.code, bool(one.kept_files)) for one in found]
        if not before:
            return runs[::-1]


async def until(check):
    while not check():
        await asyncio.sleep(0.01)


def test_an_expired_run_is_gone_from_the_disk(tmp_path):
    async def at_three_ages(store):
        for days, code in ((20, "ЖЩЮЯ"), (13, "recent"), (0, "new")):
            await keep(store, code, code.encode() * 9000, received=time.time() - days * 86_400)

    async def later(store):
        assert await kept(store) == [("recent", True), ("new", True)]
        await until(lambda: not any(t.encode() in on_disk(tmp_path) for t in ("ЩЮ", "щю")))

    using(tmp_path, at_three_ages, keep_runs_days=30)
    assert "щю".encode() in on_disk(tmp_path)
    using(tmp_path, later)


def test_the_oldest_files_make_room_and_their_runs_stay(tmp_path):
    async def steps(store):
        assert all([await keep(store, str(number), bytes(400_000)) for number in range(8)])
        assert await keep(store, "too large", bytes(2 * MIB)) is None
        return [has_file for _, has_file in await kept(store)]

    assert using(tmp_path, steps, state_max_bytes=2 * MIB) == [False] * 4 + [True] * 4 + [False]
    assert len(on_disk(tmp_path)) <= 2 * MIB


@pytest.mark.parametrize(
    "flood",
    [{"output": LARGE}, {"output": LARGE, "wrote": True}, {"file": LARGE * 3}],
    ids=["output", "writes", "files"],
)
def test_a_flood_evicts_only_its_own_oldest_runs(tmp_path, flood):
    async def steps(store):
        await keep(store, "write", b"small", caller="other", wrote=True)
        await keep(store, "read", b"small", caller="other")
        for number in range(40):
            await keep(store, str(number), **flood)
        assert await keep(store, "later", LARGE, caller="other")
        return await kept(store, caller="other"), await kept(store, caller="me")

    others, own = using(tmp_path, steps, state_max_bytes=2 * MIB)
    assert others == [("write", True), ("read", True), ("later", True)]
    whole = [int(code) for code, has_file in own if has_file == ("file" in flood)]
    assert whole == list(range(40 - len(whole), 40))
    assert 3 < len(whole) < 17
    assert len(on_disk(tmp_path)) <= 2 * MIB


@pytest.mark.parametrize("caller", ["me", "other"])
def test_runs_with_writes_go_last_even_if_they_are_the_largest_users(tmp_path, caller):
    async def steps(store):
        for _ in range(10):
            await keep(store, "write", caller=caller, output=LARGE, wrote=True)
        for _ in range(20):
            await keep(store, "read", output=LARGE)
        assert await keep(store, "file", bytes(MIB)) is None
        return len(await kept(store, "write")), len(await kept(store, "read"))

    writes, reads = using(tmp_path, steps, state_max_bytes=2 * MIB)
    assert (writes, 3 < reads < 8) == (10, True)


@pytest.mark.parametrize(("most", "links"), [(64, 2), (48, 1)])
def test_each_link_to_large_files_that_are_made_at_once_works(tmp_path, most, links):
    async def steps(store):
        file = bytes(30_000_000)
        urls = await asyncio.gather(*(keep(store, who, file, caller=who) for who in "ab"))
        for url in filter(None, urls):
            found = await store.find(url.split("/")[-3])
            assert b"".join([piece async for piece in store.read(found, 0)]) == file
        return len(list(filter(None, urls)))

    assert using(tmp_path, steps, state_max_bytes=most * MIB) == links


def test_a_lower_limit_applies_from_the_start(tmp_path):
    async def fill(store):
        for number in range(40):
            await keep(store, str(number), output=LARGE)

    async def wait(store):
        await until(lambda: len(on_disk(tmp_path)) <= MIB)
        return await kept(store)

    using(tmp_path, fill)
    assert using(tmp_path, wait, state_max_bytes=MIB)[-1] == ("39", False)


def test_without_a_folder_the_latest_runs_stay_in_memory():
    async def steps(store):
        for number in range(9):
            assert await keep(store, str(number), b"x") is None
        return await kept(store)

    assert using(None, steps, run_history=3) == [("6", False), ("7", False), ("8", False)]


def test_runs_do_not_pile_up_behind_a_slow_disk_and_a_search_does_not_wait(tmp_path, monkeypatch):
    put, disk_answers = tables.put, threading.Event()
    monkeypatch.setattr("homeiq_executor.store.database._GIVE_UP_SECONDS", PATIENCE)

    async def steps(store):
        await keep(store, "earlier")
        monkeypatch.setattr(tables, "put", lambda *all_: disk_answers.wait(PATIENCE) and put(*all_))
        saves = [asyncio.create_task(keep(store, "late", output=LARGE)) for _ in range(200)]
        saves.append(asyncio.create_task(keep(store, "write", wrote=True)))
        assert await kept(store) == [("earlier", False)]
        trouble = store.trouble
        disk_answers.set()
        ends = await asyncio.gather(*saves, return_exceptions=True)
        assert [end is None for end in ends] == [True] * 80 + [False] * 120 + [True]
        assert isinstance(ends[80], StoreError)
        assert "could not be kept: 120" in trouble
        await until(lambda: not store.trouble)

    using(tmp_path, steps)


def test_pages_of_runs_that_began_at_one_moment_leave_none_out(tmp_path):
    async def steps(store):
        now, seen, before = time.time(), [], None
        for number in range(5):
            await keep(store, str(number), received=now)
        for _ in range(5):
            [found], before = await store.page("", {}, before, 1)
            seen.append(found.run.code)
        return seen, before

    assert using(tmp_path, steps) == (list("43210"), None)


@pytest.mark.parametrize("damage", ["files = '{'", "code = NULL", "code = CAST(x'ff' AS TEXT)"])
def test_a_damaged_row_is_named_and_hides_no_other(tmp_path, damage):
    async def steps(store):
        for code in ("good", "bad"):
            await keep(store, code, b"file")
        with contextlib.closing(sqlite3.connect(tmp_path / "runs.db", PATIENCE)) as other, other:
            other.execute(f"UPDATE runs SET {damage} WHERE code = 'bad'")
        [bad, good], _ = await store.page("", {}, None, 9)
        assert (f"DELETE /runs/{bad.run.run_id}" in bad.run.error, good.run.code) == (True, "good")
        assert await store.forget(bad.run.run_id)
        return await kept(store), store.trouble

    assert using(tmp_path, steps) == ([("good", True)], None)


LETTERS = 'aAbß "*\n%_é😀\0'


@settings(max_examples=20)
@given(st.integers(), st.lists(st.text(LETTERS.replace("\n", ""), max_size=5), min_size=10))
def test_a_search_finds_exactly_the_runs_that_hold_the_text(seed, queries):
    chance = random.Random(seed)
    codes = ["".join(chance.choices(LETTERS, k=chance.randrange(30))) for _ in range(30)]

    async def steps(store):
        for code in codes:
            await keep(store, code)
        for query in (*queries, codes[0][3:15].replace("\n", "")):
            expected = [code for code in codes if query.casefold() in code.casefold()]
            assert [code for code, _ in await kept(store, query)] == expected

    using(None, steps)
