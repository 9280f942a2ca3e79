"""Tiers, and the service that a tier's tests share.

A test's marker names its tier; one without a marker is in `quick`. A test marked `both` runs in
`quick` on the local backend, and again in `microvm` on Firecracker.
"""

import re
import subprocess

import pytest
from hypothesis import HealthCheck, settings

from tests.support.images import make_images  # noqa: F401 - a fixture
from tests.support.service import COMMAND, PATIENCE, TOKEN, Service, environment
from tests.tools.house import House

TIERS = {
    "quick": "needs no VM, browser or database",
    "services": "needs Chromium, HAProxy, PostgreSQL or promtool",
    "microvm": "needs real Firecracker",
    "home_assistant": "installs Home Assistant, and runs it in a network namespace",
    "appliance": "provisions a virtual NUC",
}

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--tier", choices=TIERS, default="quick")


def pytest_configure(config):
    for tier, meaning in TIERS.items():
        config.addinivalue_line("markers", f"{tier}: {meaning}")
    config.addinivalue_line("markers", "both: runs on both backends")


def pytest_ignore_collect(collection_path, config):
    """Import only this tier's files: the others may need what it does not install."""
    tier = config.getoption("tier")
    if tier == "quick" or not collection_path.match("test_*.py"):
        return None
    marks = "microvm|both" if tier == "microvm" else tier
    return None if re.search(rf"\bmark\.({marks})\b", collection_path.read_text()) else True


def pytest_collection_modifyitems(config, items):
    def tiers(item):
        marks = {mark.name for mark in item.iter_markers()}
        return {"quick", "microvm"} if "both" in marks else marks & set(TIERS) or {"quick"}

    wanted = config.getoption("tier")
    config.hook.pytest_deselected(items=[item for item in items if wanted not in tiers(item)])
    items[:] = [item for item in items if wanted in tiers(item)]


@pytest.fixture(scope="session")
def isolation(request):
    return "firecracker" if request.config.getoption("tier") == "microvm" else "local"


@pytest.fixture(scope="session")
def service(isolation):
    """Default settings, but for a fixed time zone and no rate limit. Leave it as you found it."""
    # An emulated host needs many seconds just to touch 100 MB.
    slow = {"EXECUTION_TIMEOUT": 280, "MAX_CPU_PERCENT": 100, "QUEUE_TIMEOUT": 1500}
    # The tier's image has this module, and a second template with packages would take minutes.
    more = slow | {"EXTRA_IMPORTS": "astral"} if isolation == "firecracker" else {}
    with Service(isolation, EXECUTION_TIMEZONE="Asia/Tokyo", **more) as running:
        yield running


@pytest.fixture(scope="session")
def with_packages(service):
    """The same service, once its second template has started."""
    return service.load_packages()


@pytest.fixture(scope="session")
def strict():
    with Service("local", ALLOWED_IMPORTS="strict", POOL_SIZE=2) as running:
        yield running


@pytest.fixture(scope="session")
def house():
    with House() as running:
        yield running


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
