"""A kill, a full disk, and a locked, damaged or newer database. Code runs through all of them."""

import contextlib
import itertools
import json
import os
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from homeiq_executor.system import namespaces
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
    switching,
    wait_until_healthy,
)
from tests.support.owner import Owner, sent
from tests.support.service import ADMIN_TOKEN, COMMAND, Service, eventually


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
            [run] = listed(service, q=json.loads(body)["tag"], effect="write")
            assert run["outcome"] in ("success", "interrupted")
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


def test_under_a_lock_code_runs_and_links_work_and_nothing_is_lost(keeper, state):
    with contextlib.closing(sqlite3.connect(state / "runs.db", timeout=300)) as other:
        other.execute("BEGIN EXCLUSIVE")
        reply = keeper.run(f"{switching('locked')}\n{DRAW}", tools=[SWITCH])
        assert reply["success"]
        assert "runs.db is locked by another program" in problems(keeper)
        assert keeper.http.get("/health").json()["status"] == "degraded"
        assert fetch(keeper, reply["files"][0]["url"]).content == PNG
        assert ids(keeper, limit=1) == [reply["run_id"]]
    wait_until_healthy(keeper)
    assert reply["run_id"].encode() in on_disk(state)
    assert fetch(keeper, reply["files"][0]["url"]).content == PNG


def test_under_a_lock_a_long_chore_is_carried_out_whole(keeper, state, house):
    code = f"for _ in range(40): {switching('chore')}"  # Each wait for the lock takes 2 seconds.
    with contextlib.closing(sqlite3.connect(state / "runs.db", timeout=300)) as other:
        other.execute("BEGIN EXCLUSIVE")
        reply = keeper.run(code, tools=[SWITCH], timeout=60)
    assert (reply["error"], len(sent(house, "chore"))) == (None, 40)
    wait_until_healthy(keeper)


def test_a_full_disk_is_named_and_holds_bounded_memory(tmp_path):
    """The service gets a tmpfs of 2 MiB, in a mount namespace of its own."""
    tmp_path.chmod(0o755)
    unshare, uid = namespaces.program("unshare"), os.geteuid()
    as_root = ["--map-root-user"] if uid else []
    as_before = [unshare, f"--map-user={uid}", f"--map-group={os.getegid()}"] if uid else []
    mount = ["sh", "-c", 'mount -t tmpfs -o size=2m tmpfs "$0" && exec "$@"', tmp_path]
    command = [unshare, *as_root, "--mount", *mount, *as_before, *COMMAND, "serve"]
    settings = {"STATE_DIR": tmp_path, "ADMIN_TOKEN": ADMIN_TOKEN, "MAX_FILES_BYTES": "4MiB"}
    with Service("local", command, POOL_SIZE=1, **settings) as service:
        early = service.run(DRAW)
        large = [service.run("open('big', 'wb').write(bytes(4_000_000))") for _ in range(7)]
        eventually(lambda: "the disk is full" in problems(service), "the cause")
        urls = [reply["files"][0]["url"] for reply in large]
        assert [url is not None for url in urls] == [True] * 5 + [False] * 2
        assert "not kept: 2" in problems(service)
        assert fetch(service, urls[0]).content == bytes(4_000_000)
        assert fetch(service, early["files"][0]["url"]).content == PNG
        assert ids(service) == [reply["run_id"] for reply in reversed([early, *large])]
        with service.client(ADMIN_TOKEN) as admin:
            for reply in large:
                admin.delete(f"/runs/{reply['run_id']}").raise_for_status()
        wait_until_healthy(service)
        assert ids(service) == [early["run_id"]]

        filler = Path(f"/proc/{service.process.pid}/root{tmp_path}/filler")
        with pytest.raises(OSError, match="No space"):
            filler.write_bytes(bytes(2**21))
        late = service.run("print('x' * 60_000)")
        eventually(lambda: "the disk is full" in problems(service), "the cause")
        filler.unlink()
        wait_until_healthy(service)
        eventually(lambda: late["run_id"].encode() in on_disk(filler.parent), "the run on the disk")


def test_a_damaged_file_is_set_aside_and_runs_are_kept_again(house, tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/runs.db").write_bytes(b"damaged" * 1000)
    with keeping(house, tmp_path) as service:
        [aside] = (tmp_path / "state").glob("runs.db.damaged-*[0-9a-f]")
        assert f"runs.db was damaged, and was set aside as {aside.name}" in problems(service)
        assert opened(service, service.run("1")["run_id"]).json()["result"] == "1"
    assert aside.read_bytes() == b"damaged" * 1000


def test_a_damaged_row_is_named_and_can_be_deleted(keeper, state):
    run_id = keeper.run("1")["run_id"]
    with contextlib.closing(sqlite3.connect(state / "runs.db", timeout=300)) as other:
        damage = "UPDATE runs SET json = x'00' WHERE run_id = ? AND instr(json, 'success')"
        other.isolation_level = None
        eventually(lambda: other.execute(damage, [run_id]).rowcount, "the run on the disk")
    eventually(lambda: f"DELETE /runs/{run_id}" in Owner(keeper).ask("GET", "/runs").text)
    Owner(keeper).ask("DELETE", f"/runs/{run_id}").raise_for_status()
    assert run_id not in ids(keeper)


def test_a_newer_file_is_left_alone_and_code_runs(house, tmp_path):
    (tmp_path / "state").mkdir()
    with contextlib.closing(sqlite3.connect(tmp_path / "state/runs.db")) as newer:
        newer.execute("PRAGMA user_version = 99")
    before = on_disk(tmp_path / "state")
    with keeping(house, tmp_path) as service:
        assert "runs.db has schema version 99" in problems(service)
        refusal = opened(service, service.run(switching("newer"), tools=[SWITCH])["run_id"])
        assert (refusal.status_code, "version 99" in refusal.text) == (503, True)
    assert (tmp_path / "state/runs.db").read_bytes() == before
