"""One virtual NUC's life. The tests share it, and run in the order of their files' numbers.

A run of the playbook takes minutes there, so each is a fixture that several tests look at.
"""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from homeiq_executor.build.cache import Cache
from homeiq_executor.settings import load_settings
from tests.appliance.home import (
    ADDITIONS,
    VMS,
    Home,
    make_a_file,
    run_snippet,
    wait_for,
)
from tests.appliance.release import released_bundle
from tests.support.toolfiles import documented
from virtual_nuc.image import build_image
from virtual_nuc.machine import booted


@pytest.fixture(scope="session")
def home():
    """A bare virtual NUC, once `scripts/deploy` has put the latest release on it."""
    cache = Cache(load_settings().cache_dir, lambda text: "\t" in text or print(text))
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # Short, for SSH's control sockets
        with ThreadPoolExecutor(1) as thread:
            image = thread.submit(build_image, cache)
            bundle = released_bundle(Path(folder))
        image.result()
        with booted(cache) as nuc:
            home = Home(nuc, Path(folder))
            output = home.deployed(bundle=bundle)
            home.released = SimpleNamespace(
                bundle=bundle, output=output, name=home.running_release(), files=home.files()
            )
            home.set_up_house()
            yield home


def guides_options():
    """`Home.deploy` gives the host and the password. The guest has no network to be opened to."""
    line = documented("2. Put it on the NUC", "sh", "guide.md")
    return [*line.removeprefix("scripts/deploy you@nuc -K").split(), "--no-lan"]


@pytest.fixture(scope="session")
def upgrade(home):
    """To this checkout, with a run in flight. It takes the house along, and rotates ADMIN_TOKEN."""
    home.variables |= ADDITIONS
    before = SimpleNamespace(token=home.token(), admin=home.token("admin"))
    with ThreadPoolExecutor() as threads, home.http() as http:
        before.kept = make_a_file(http, "from the release")
        # The run goes to a frozen VM, so it lasts exactly until the service has begun to stop.
        wait_for(http, "/pool", lambda pool: pool["ready"] == len(pool["vms"]) == 1)
        freeze = home.nuc.run(f"ls {VMS}/*/cgroup.freeze").strip()
        home.nuc.run(f"echo 1 > {freeze}")
        run = threads.submit(run_snippet, http)
        wait_for(http, "/pool", lambda pool: pool["busy"] == 1)
        deploy = threads.submit(home.deployed, *guides_options(), "--rotate-admin-token", "-vvv")
        try:
            wait_for(http, "/health", lambda now: deploy.done() or now["status"] == "unhealthy")
        finally:
            home.nuc.run(f"echo 0 > {freeze}")
        run.exception()  # The tunnel stays open until the reply is in.
    return SimpleNamespace(before=before, run=run, output=deploy.result())


@pytest.fixture(scope="session")
def kept(home, upgrade):
    """The reply to a run that made a file, on the upgraded service."""
    with home.http() as http:
        return make_a_file(http, "kept")
