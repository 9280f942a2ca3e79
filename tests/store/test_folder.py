"""Which folder holds the store, and what else in it is left alone."""

import os
import shutil

import pytest

from homeiq_executor.store import folder
from tests.programs.keeping import keeping, run, save
from tests.store.helpers import with_mount
from tests.support.service import refused_start

INNER = "homeiq-executor-state"
STRAYS = ["programs.db.bak", "runs.db.old", "programs.db-wal", "runs.dbx", "notes.txt", INNER]


def owner_and_mode(*paths):
    return [(path.stat().st_uid, path.stat().st_mode) for path in paths]


def chosen(state_dir):
    with folder.claimed(state_dir) as found:
        return found


def test_backups_beside_the_store_hide_no_program_and_change_no_owner(house, tmp_path):
    tmp_path.chmod(0o755)
    before = owner_and_mode(tmp_path)
    with keeping(house, tmp_path, STATE_DIR=tmp_path) as service:
        save(service, "lasting", "42")
    copies = [tmp_path / "programs.db.bak", tmp_path / "programs.db", tmp_path / INNER / "a copy"]
    for copy in copies:
        shutil.copy(tmp_path / INNER / "runs.db", copy)
    before += owner_and_mode(*copies)
    with keeping(house, tmp_path, STATE_DIR=tmp_path) as service:
        assert run(service, "lasting").json()["return_value"] == 42
        assert f"{copies[1]} is ignored" in service.log
    assert owner_and_mode(tmp_path, *copies) == before


@pytest.mark.parametrize("stray", STRAYS)
def test_a_store_stays_where_it_is(tmp_path, stray):
    (tmp_path / "programs.db").touch()
    (tmp_path / stray).mkdir()
    assert chosen(tmp_path) == tmp_path


@pytest.mark.parametrize("stray", STRAYS[:-1])
def test_a_new_store_takes_over_no_folder_that_holds_anything(tmp_path, stray):
    tmp_path.chmod(0o755)
    (tmp_path / stray).touch()
    assert chosen(tmp_path) == tmp_path / INNER
    (tmp_path / INNER / "programs.db").touch()
    (tmp_path / stray).unlink()
    assert chosen(tmp_path) == tmp_path / INNER
    assert [path.stat().st_mode & 0o777 for path in (tmp_path, tmp_path / INNER)] == [0o755, 0o700]


def test_a_store_that_was_put_among_other_things_changes_no_owner_or_mode(tmp_path):
    tmp_path.chmod(0o755)
    for name in ("programs.db", "notes.txt"):
        (tmp_path / name).touch()
    before = owner_and_mode(tmp_path)
    assert chosen(tmp_path) == tmp_path
    if os.geteuid() == 0:
        assert "will not take it over" in refused_start(tmp_path, STATE_DIR=tmp_path)
    assert owner_and_mode(tmp_path) == before


def test_a_read_only_folder_gets_one_line(tmp_path):
    (state := tmp_path / "state").mkdir()
    command = with_mount(state, "ro,mode=700")
    [line] = refused_start(tmp_path, command=command, STATE_DIR=state).splitlines()
    assert f"STATE_DIR {state} cannot be used: it is read-only" in line
