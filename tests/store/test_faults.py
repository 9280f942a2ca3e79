"""A kill, a full disk, and a locked, damaged or newer database. Code runs through all of them."""

import contextlib
import itertools
import json
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.programs.keeping import run, save
from tests.store.helpers import (
    DRAW,
    PNG,
    SWITCH,
    fetch,
    ids,
    keeping,
    listed,
    on_disk,
    opened,
    problems,
    seen_by,
    switching,
    wait_until_healthy,
    with_mount,
)
from tests.support.owner import sent
from tests.support.service import eventually


def test_a_kill_under_load_hides_no_write(house, tmp_path):
    numbers = itertools.count()

    def keep_writing(service, then):
        with contextlib.suppress(httpx.TransportError):
            while True:
                service.run(f"{switching(f'killed-{next(numbers)}.')}\n{then}", tools=[SWITCH])

    serving = keeping(house, tmp_path, MAX_CONCURRENT_EXECUTIONS=4)
    with serving as service, ThreadPoolExecutor(4) as threads:
        threads.submit(keep_writing, service, "import time; time.sleep(25)")
        eventually(lambda: sent(house, "killed-0."), "the first write")
        for _ in range(3):
            threads.submit(keep_writing, service, DRAW)
        eventually(lambda: len(sent(house, "killed-")) > 12, "writes")
        service.stop(signal.SIGKILL)
    with keeping(house, tmp_path) as service:
        for body in sent(house, "killed-"):
            [kept] = listed(service, q=json.loads(body)["tag"], effect="write")
            assert kept["outcome"] in ("success", "interrupted")
        assert listed(service, q="killed-0.")[0]["outcome"] == "interrupted"
        assert problems(service) == ""


def test_a_write_is_on_the_disk_when_the_house_gets_it(keeper, state, house):
    class Witness(list):
        def append(self, seen):
            super().append(b"witnessed" in on_disk(state))

    usual, house.seen = house.seen, Witness()
    try:
        keeper.run(switching("witnessed"), tools=[SWITCH])
        assert house.seen == [True]
    finally:
        house.seen = usual


def test_each_link_that_was_given_works_after_a_kill(house, tmp_path):
    with keeping(house, tmp_path) as service:
        [file] = service.run("open('big', 'wb').write(bytes(9_000_000))")["files"]
        service.stop(signal.SIGKILL)
    with keeping(house, tmp_path) as service:
        assert fetch(service, file["url"]).content == bytes(9_000_000)


def test_under_a_lock_code_runs_but_sends_no_write_and_gives_no_link(keeper, state, house):
    [earlier] = keeper.run(DRAW)["files"]
    with contextlib.closing(sqlite3.connect(state / "runs.db", timeout=300)) as other:
        other.execute("BEGIN EXCLUSIVE")
        [call] = keeper.run(switching("locked-out"), tools=[SWITCH])["tool_calls"]
        assert (call["outcome"], sent(house, "locked-out")) == ("refused", [])
        assert "runs.db is locked by another program" in problems(keeper)
        assert keeper.run(DRAW)["files"][0]["url"] is None
        assert fetch(keeper, earlier["url"]).content == PNG
    assert keeper.run(switching("let-in"), tools=[SWITCH])["success"]
    wait_until_healthy(keeper)


@pytest.fixture(scope="module")
def small_disk(house, tmp_path_factory):
    """A service whose STATE_DIR is a tmpfs of 8 MiB."""
    folder = tmp_path_factory.mktemp("small")
    (folder / "state").mkdir()
    command = [*with_mount(folder / "state", "size=8m"), "serve"]
    with keeping(house, folder, command=command) as service:
        yield service


def test_old_runs_make_room_on_a_small_disk_and_programs_can_be_saved(small_disk):
    service = small_disk
    write = service.run(switching("small-disk"), tools=[SWITCH])["run_id"]
    for number in range(12):
        code = "open('big', 'wb').write(bytes(700_000))\nprint('x' * 65_000)\n'y' * 130_000"
        reply = service.run(code)
        assert fetch(service, reply["files"][0]["url"]).content == bytes(700_000)
        save(service, f"p{number}", "state['all'] = 'z' * 65_000")
        assert run(service, f"p{number}").json()["success"]
    assert service.run("open('big', 'wb').write(bytes(9_000_000))")["files"][0]["url"] is None
    assert (ids(service, effect="write"), problems(service)) == ([write], "")


def test_while_the_disk_stays_full_writes_are_refused_and_then_it_heals(small_disk, house):
    service = small_disk
    [earlier] = service.run(DRAW)["files"]
    filler = seen_by(service, service.settings["STATE_DIR"]) / "filler"
    with filler.open("wb", buffering=0) as file:

        def refused():
            with contextlib.suppress(OSError):  # Deleted runs may have made room.
                while file.write(bytes(4096)):
                    pass
            tag = f"full-{file.tell()}-{time.time()}"
            return not service.run(switching(tag), tools=[SWITCH])["success"] and tag

        assert sent(house, eventually(refused, "a refusal")) == []
    assert "the disk is full" in problems(service)
    assert service.value("6 * 7") == 42
    assert fetch(service, earlier["url"]).content == PNG
    filler.unlink()
    assert service.run(switching("healed"), tools=[SWITCH])["success"]
    wait_until_healthy(service)


def test_a_damaged_file_is_set_aside_and_runs_are_kept_again(house, tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/runs.db").write_bytes(b"damaged" * 1000)
    with keeping(house, tmp_path) as service:
        [aside] = (tmp_path / "state").glob("runs.db.damaged-*[0-9a-f]")
        assert f"runs.db was damaged, and was set aside as {aside.name}" in problems(service)
        assert opened(service, service.run("1")["run_id"]).json()["result"] == "1"
    assert aside.read_bytes() == b"damaged" * 1000


def test_a_newer_file_is_left_alone_and_code_runs(house, tmp_path):
    (tmp_path / "state").mkdir()
    with contextlib.closing(sqlite3.connect(tmp_path / "state/runs.db")) as newer:
        newer.execute("PRAGMA user_version = 99")
    before = on_disk(tmp_path / "state")
    with keeping(house, tmp_path) as service:
        assert "runs.db has schema version 99" in problems(service)
        reply = service.run(switching("newer"), tools=[SWITCH])
        assert (reply["tool_calls"][0]["outcome"], sent(house, "newer")) == ("refused", [])
        refusal = opened(service, reply["run_id"])
        assert (refusal.status_code, "version 99" in refusal.text) == (503, True)
    assert (tmp_path / "state/runs.db").read_bytes() == before
