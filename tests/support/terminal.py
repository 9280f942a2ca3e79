"""A new user's two terminals in a clone."""

import contextlib
import subprocess

from tests.support.service import PATIENCE, ROOT, eventually


@contextlib.contextmanager
def running(folder, env):
    """Yields what scripts/run has printed, once it serves."""
    log = folder / "log"
    with (
        log.open("w") as file,
        subprocess.Popen(
            ROOT / "scripts/run", cwd=folder, env=env, stdout=file, stderr=file
        ) as run,
    ):
        try:
            eventually(lambda: "\ncurl " in log.read_text() or run.poll() is not None)
            assert run.poll() is None, log.read_text()
            yield log.read_text()
        finally:
            run.terminate()


def in_a_shell(line, folder, env):
    return subprocess.check_output(["bash", "-c", line], cwd=folder, env=env, timeout=PATIENCE)
