"""Tiers, and the service that a tier's tests share.

A test's marks choose its tiers, as `MARKS` lists them. One without such a mark is in `quick`.
"""

import contextlib
import os
import re
import signal
import socket
import subprocess
import time

import pytest
from hypothesis import HealthCheck, settings

from tests.support.house import House
from tests.support.images import make_images  # noqa: F401 - a fixture
from tests.support.service import COMMAND, PATIENCE, TOKEN, Service, environment
from tests.support.tooled import certificate, secure_house, tooled  # noqa: F401 - fixtures

TIERS = {
    "quick": "needs no VM, browser or database",
    "services": "needs Chromium, HAProxy, PostgreSQL or promtool",
    "guest_python": "runs on `local`, under the Python that a microVM has",
    "microvm": "needs real Firecracker",
    "home_assistant": "installs Home Assistant, and runs it in a network namespace",
    "appliance": "provisions a virtual NUC",
}

MARKS = {tier: {tier} for tier in TIERS} | {
    # On the local backend, and again on Firecracker
    "both": {"quick", "microvm"},
    # A test of the language. A microVM could change its outcome only through its version of
    # Python, and an emulated one takes seconds for each.
    "language": {"quick", "guest_python"},
}
# The most that a quick test may take with a core to itself, and the same again for its set-up and
# its teardown. No test measures time: this only ends one that hangs.
QUICK_SECONDS, SLOW_SECONDS = 60, 300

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
    for mark, chosen in MARKS.items():
        meanings = "; ".join(f"{tier}, which {TIERS[tier]}" for tier in sorted(chosen))
        config.addinivalue_line("markers", f"{mark}: is in {meanings}")
    config.addinivalue_line("markers", f"slow: is quick, but may take {SLOW_SECONDS} seconds")


def pytest_ignore_collect(collection_path, config):
    """Import only this tier's files: the others may need what it does not install."""
    tier = config.getoption("tier")
    if tier == "quick" or not collection_path.match("test_*.py"):
        return None
    marks = "|".join(mark for mark, chosen in MARKS.items() if tier in chosen)
    return None if re.search(rf"\bmark\.({marks})\b", collection_path.read_text()) else True


def tiers(item):
    return {tier for mark in item.iter_markers() for tier in MARKS.get(mark.name, ())} or {"quick"}


def pytest_collection_modifyitems(config, items):
    wanted = config.getoption("tier")
    config.hook.pytest_deselected(items=[item for item in items if wanted not in tiers(item)])
    items[:] = [item for item in items if wanted in tiers(item)]


@contextlib.contextmanager
def time_limit(seconds):
    """Fail where the main thread waits. The alarm repeats, since the clean-up may hang too."""
    began = time.monotonic()

    def check(*_):
        crowding = max(1, os.getloadavg()[0] / os.cpu_count())
        if time.monotonic() - began >= min(seconds * crowding, 2 * SLOW_SECONDS):
            pytest.fail(f"It took over {seconds} seconds, allowing for the machine's load")

    signal.signal(signal.SIGALRM, check)
    signal.setitimer(signal.ITIMER_REAL, seconds, seconds / 10)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    seconds = SLOW_SECONDS if item.get_closest_marker("slow") else QUICK_SECONDS
    with time_limit(seconds if item.config.getoption("tier") == "quick" else 0):
        return (yield)


pytest_runtest_setup = pytest_runtest_teardown = pytest_runtest_call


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


def _reserved_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved


# Bound but not listening: each refuses connections, and nobody else can take its port.
closed_socket = pytest.fixture(_reserved_port, scope="session", name="closed_socket")
mcp_socket = pytest.fixture(_reserved_port, scope="session", name="mcp_socket")


@pytest.fixture(autouse=True)
def _forget_earlier_requests(request):
    """The house is shared, so a test must not see what other tests sent to it."""
    if "house" in request.fixturenames and not request.node.get_closest_marker("home_assistant"):
        request.getfixturevalue("house").seen.clear()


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
