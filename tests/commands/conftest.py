import subprocess

import pytest

from tests.support.service import COMMAND, PATIENCE, TOKEN, environment


@pytest.fixture
def command(tmp_path):
    """Runs `homeiq-executor` in `tmp_path`, and gives its exit status, output and errors."""

    def run(*arguments, stdin=b"", **settings):
        done = subprocess.run(
            [*COMMAND, *arguments],
            input=stdin,
            cwd=tmp_path,
            env=environment("local", **{"EXECUTOR_API_TOKEN": TOKEN, "COLUMNS": 200, **settings}),
            capture_output=True,
            timeout=PATIENCE,
            check=False,
        )
        return done.returncode, done.stdout.decode(), done.stderr.decode()

    return run
