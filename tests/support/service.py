"""The real service as a child process, reached over HTTP on loopback."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx

from homeiq_executor.settings import Settings

ROOT = Path(__file__).resolve().parents[2]
TOKEN = "tests-only-Zq8vN2kXw5Lr7Tb1"
ADMIN_TOKEN = "tests-admin-Hc4Wd9Ns2Ky6"
COMMAND = [sys.executable, "-m", "homeiq_executor"]
ON_STUB_NETWORK = [sys.executable, "-P", Path(__file__).with_name("stub_network.py")]
# No test measures time. This only keeps one that hangs from hanging for ever.
PATIENCE = 300
_FROM_TIER = ("IMAGES_DIR", "ALLOW_UNSUPPORTED_FIRECRACKER", "BOOT_TIMEOUT", "START_TIMEOUT")


def environment(isolation, **settings):
    """This process's environment without a developer's own settings, and with these."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name.lower() not in Settings.model_fields or name in _FROM_TIER
    }
    chosen = {name: str(value) for name, value in settings.items()}
    # With a pool of 0, the packages' template starts only in the tests that import one.
    usual = {"START_TIMEOUT": "60", "PACKAGES_POOL_SIZE": "0"}
    return {**usual, **inherited, "ISOLATION": isolation, **chosen}


def refused_start(folder, isolation="local", command=COMMAND, **settings):
    """What `serve` says as it stops because of these settings."""
    done = subprocess.run(
        [*command, "serve"],
        env=environment(isolation, **{"EXECUTOR_API_TOKEN": TOKEN, "SERVICE_PORT": 0, **settings}),
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
    )
    assert done.returncode == 3, done.stderr
    return done.stderr


def eventually(check, what="the condition"):
    """Poll until `check` gives something true, and return that."""
    deadline = time.monotonic() + PATIENCE
    pause = 0.01
    while not (result := check()):
        assert time.monotonic() < deadline, f"{what} never came"
        time.sleep(pause := min(1.5 * pause, 0.5))
    return result


class Service:
    """A context manager. Settings are given as keywords, named as in the environment."""

    def __init__(self, isolation, command=(*COMMAND, "serve"), **settings):
        self.isolation = isolation
        self._command = command
        self.settings = {
            "EXECUTOR_API_TOKEN": TOKEN,
            "SERVICE_PORT": 0,
            "RATE_LIMIT_PER_MINUTE": 0,
            "QUEUE_TIMEOUT": PATIENCE,
            **settings,
        }

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            self.folder.chmod(0o755)  # A service that gives up root still looks here for faults.
            with (
                (self.folder / "stdout").open("w") as out,
                (self.folder / "stderr").open("w") as err,
            ):
                self.process = subprocess.Popen(
                    self._command,
                    env=environment(self.isolation, TMPDIR=self.folder, **self.settings),
                    cwd=self.folder,
                    stdin=subprocess.DEVNULL,
                    stdout=out,
                    stderr=err,
                )
            stack.callback(self.stop)
            self.url = eventually(self._listening_on, "the service's address")
            self.port = httpx.URL(self.url).port
            self.http = stack.enter_context(self.client())
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error):
        self._stack.close()

    def _listening_on(self):
        assert self.process.poll() is None, self.log
        found = re.search(r"Listening on (\S+)", self.log)
        return found and found[1]

    def client(self, token=TOKEN, kind=httpx.Client):
        return kind(
            base_url=self.url,
            headers={"X-Executor-Token": token} if token else {},
            timeout=PATIENCE,
            trust_env=False,
            verify=False,
            limits=httpx.Limits(max_connections=None),
        )

    @property
    def log(self):
        return (self.folder / "stderr").read_text()

    @property
    def stdout(self):
        return (self.folder / "stdout").read_text()

    def post(self, code, **fields):
        return self.http.post("/execute", json={"code": code, **fields})

    def load_packages(self):
        """Start their template, which takes an emulator some minutes."""
        if not self.pool()["packages"]["loaded"]:
            reply = self.http.post("/execute", json={"code": "import numpy"}, timeout=6 * PATIENCE)
            assert reply.status_code == 200, reply.text
        return self

    def run(self, code, **fields):
        """The reply to code that reached a sandbox."""
        response = self.post(code, **fields)
        assert response.status_code == 200, response.text
        return response.json()

    def value(self, code, **fields):
        """The result of code that succeeded."""
        reply = self.run(code, **fields)
        assert reply["success"], reply["traceback"] or reply["error"]
        return reply["return_value"]

    def pool(self):
        return self.http.get("/pool").json()

    def wait_for_pool(self, **wanted):
        """Wait until /pool shows these values; by default, until it is full and at rest."""

        def shows():
            pool = self.pool()
            if wanted:
                return pool if wanted.items() <= pool.items() else None
            return pool if pool["target"] <= pool["ready"] == len(pool["vms"]) else None

        return eventually(shows, f"a pool with {wanted or 'every sandbox ready'}")

    def wait_for_young_pool(self):
        """A full pool in which no sandbox is near the age at which the pool replaces it."""
        pool = self.wait_for_pool()
        while max(vm["age_seconds"] for vm in pool["vms"]) > 200:
            self.run("0")
            pool = self.wait_for_pool()
        return pool

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(PATIENCE)
