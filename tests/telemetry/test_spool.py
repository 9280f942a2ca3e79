"""The audit log's way to its file, through each thing that can befall the file."""

import asyncio
import contextlib
import json
import os
import resource
import shutil
import threading
from pathlib import Path

import pytest

from homeiq_executor.events import Finished
from homeiq_executor.record import Origin, Record
from homeiq_executor.settings import Settings
from homeiq_executor.telemetry.audit import AuditLog
from homeiq_executor.telemetry.destination import File
from homeiq_executor.telemetry.observer import Telemetry
from homeiq_executor.telemetry.spool import MAX_HELD_BYTES, Spool
from tests.support.service import eventually


@pytest.fixture
def path(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs/audit.log"


@pytest.fixture
def file(path):
    with contextlib.closing(File(path)) as opened:
        yield opened


def tear(file, line, *, at):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (at, usual[1]))
    try:
        with pytest.raises(OSError, match="File too large"):
            file.write(line)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def entries(path):
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]]


def test_a_torn_line_is_finished_when_there_is_room(file, path):
    tear(file, b"0123456789\n", at=4)
    assert path.read_bytes() == b"0123"
    file.write(b"0123456789\n")
    file.write(b"next\n")
    assert path.read_bytes() == b"0123456789\nnext\n"


@pytest.mark.parametrize(
    "make_room",
    [
        lambda path: path.rename(path.with_suffix(".1")),
        lambda path: (path.rename(path.with_suffix(".1")), path.touch()),
        lambda path: path.unlink(),
        lambda path: os.truncate(path, 0),
        lambda path: (shutil.rmtree(path.parent), path.parent.mkdir()),
    ],
    ids=["renamed", "renamed and created", "deleted", "emptied", "folder remade"],
)
def test_a_torn_line_starts_again_in_a_file_that_is_new(file, path, make_room):
    tear(file, b"0123456789\n", at=4)
    make_room(path)
    file.write(b"0123456789\n")
    assert path.read_bytes() == b"0123456789\n"


def test_a_line_torn_by_a_crash_does_not_spoil_the_next(path):
    path.write_bytes(b"whole\nto")
    with contextlib.closing(File(path)) as file:
        file.write(b"next\n")
    assert path.read_bytes() == b"whole\nto\nnext\n"


def test_the_renamed_file_is_kept_until_a_new_one_can_be_opened(file, path):
    old = path.rename(path.with_suffix(".1"))
    path.mkdir()
    file.write(b"first\n")
    assert file.trouble == "cannot be reopened, so the old file grows: Is a directory"
    path.rmdir()
    file.write(b"second\n")
    assert (old.read_bytes(), path.read_bytes(), file.trouble) == (b"first\n", b"second\n", None)


def test_a_full_disk_holds_a_bounded_backlog_and_then_owns_up_to_the_rest(path):
    path.symlink_to("/dev/full")
    spool = Spool(File(path), lambda lines: b"lost %d\n" % lines)
    lines = [b"%01023d\n" % number for number in range(5000)]
    kept = MAX_HELD_BYTES // 1024
    for line in lines:
        spool.put(line)
    eventually(lambda: spool.trouble == "cannot be written: No space left on device")
    assert (spool.held_bytes, spool.lost) == (MAX_HELD_BYTES, 5000 - kept)
    path.unlink()
    eventually(lambda: not spool.held_bytes)
    spool.put(b"later\n")
    spool.close()
    assert spool.trouble is None
    assert path.read_bytes() == b"".join(lines[:kept]) + b"lost %d\nlater\n" % (5000 - kept)


def test_closing_on_a_full_disk_ends_and_says_what_was_lost(caplog):
    spool = Spool(File(Path("/dev/full")), bytes)
    spool.put(b"one\n")
    spool.put(b"two\n")
    spool.close()
    assert "2 audit lines were never written" in caplog.text


def refused(request_id, source):
    return Finished(Record(Origin(request_id, source, "/execute", status=401), 0, "refused"))


def test_no_thread_starts_before_the_first_record(path):
    before = set(threading.enumerate())
    with contextlib.closing(Telemetry(Settings(audit_log=path))):
        assert path.exists()
        assert set(threading.enumerate()) <= before


async def test_strangers_are_summed_up_when_their_window_ends(path):
    with contextlib.closing(AuditLog(File(path), window_seconds=0)) as audit:
        for number in range(1000):
            audit.observe(refused("id", f"source-{number}"))
        await asyncio.sleep(0.01)
        audit.observe(refused("in-the-next-window", "source"))
        eventually(lambda: len(entries(path)) == 12)
    *_, summary, later = entries(path)
    assert (summary["event"], summary["requests"]) == ("unauthenticated", 990)
    assert (len(summary["sources"]), summary["sources"]["others"]) == (11, 980)
    assert later["request_id"] == "in-the-next-window"
