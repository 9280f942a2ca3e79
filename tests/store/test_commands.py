"""homeiq-executor store backup, restore and delete-runs"""

import shutil
import signal
import subprocess

import pytest

from tests.programs.keeping import keeping, run, save
from tests.store.helpers import DRAW, PNG, fetch, ids, on_disk, problems
from tests.support.service import COMMAND, environment


def store(state, *arguments, answer=""):
    done = subprocess.run(
        [*COMMAND, "store", *map(str, arguments)],
        env=environment("local", STATE_DIR=state),
        cwd="/",
        input=answer,
        capture_output=True,
        text=True,
        check=False,
        umask=0,
    )
    return done.returncode, done.stdout + done.stderr


def test_a_backup_of_a_running_service_is_private_and_restores_all(house, tmp_path):
    state, backup = tmp_path / "state", tmp_path / "backups/monday"
    with keeping(house, tmp_path) as service:
        save(service, "count", "state['n'] = state.get('n', 0) + 1\nstate['n']")
        run(service, "count")
        [file] = service.run(DRAW, purpose="Backed up")["files"]
        assert store(state, "backup", backup)[0] == 0
        modes = {path.name: path.stat().st_mode & 0o777 for path in (backup, *backup.iterdir())}
        assert modes == {"monday": 0o700, "programs.db": 0o600, "runs.db": 0o600}
        assert "is not empty" in store(state, "backup", backup)[1]
        assert "Stop it" in store(state, "restore", backup, "--yes")[1]

        assert store(state, "delete-runs", answer="n\n")[0] == 1
        assert fetch(service, file["url"]).content == PNG
        assert store(state, "delete-runs", answer="y\n")[0] == 0
        assert (ids(service), problems(service)) == ([], "")
        assert b"Backed up" not in on_disk(state)
        assert run(service, "count").json()["return_value"] == 2
        service.stop(signal.SIGKILL)  # This leaves logs, which must not be applied to the copies.

    before = on_disk(state)
    cut = shutil.copytree(backup, tmp_path / "cut")
    (cut / "runs.db").write_bytes((cut / "runs.db").read_bytes()[:5000])
    assert "The backup was not restored" in store(state, "restore", cut, "--yes")[1]
    assert on_disk(state) == before

    assert store(state, "restore", backup, answer="y\n")[0] == 0
    assert {path.stat().st_uid for path in state.iterdir()} == {state.stat().st_uid}
    with keeping(house, tmp_path) as service:
        assert fetch(service, file["url"]).content == PNG
        assert (run(service, "count").json()["return_value"], problems(service)) == (2, "")


@pytest.mark.parametrize(("state", "cause"), [("", "is not set"), ("/absent", "holds neither")])
def test_a_backup_of_nothing_is_an_error(tmp_path, state, cause):
    status, output = store(state, "backup", tmp_path / "backup")
    assert (status, cause in output, list(tmp_path.iterdir())) == (3, True, [])
