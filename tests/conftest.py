"""Tiers, and the service that a tier's tests share.

A test's marker names its tier; one without a marker is in `quick`. A test marked `both` runs in
`quick` on the local backend, and again in `microvm` on Firecracker. In tests/guest it also runs in
`guest_python`, which is enough for those that `SAME_IN_A_MICROVM` lists.
"""

import json
import re
import socket
import subprocess

import pytest
from hypothesis import HealthCheck, settings

from tests.support.house import House
from tests.support.images import make_images  # noqa: F401 - a fixture
from tests.support.service import COMMAND, PATIENCE, ROOT, TOKEN, Service, environment
from tests.support.tooled import certificate, secure_house, tooled  # noqa: F401 - fixtures

TIERS = {
    "quick": "needs no VM, browser or database",
    "services": "needs Chromium, HAProxy, PostgreSQL or promtool",
    "guest_python": "runs on `local`, under the Python that a microVM has",
    "microvm": "needs real Firecracker",
    "home_assistant": "installs Home Assistant, and runs it in a network namespace",
    "appliance": "provisions a virtual NUC",
}

# Tests of the language, by the start of their ids under tests/guest. A microVM could change their
# outcome only through its version of Python, and an emulated one takes seconds for each.
SAME_IN_A_MICROVM = (
    "test_cases.py::test_ordinary_python_",
    "test_cases.py::test_household_program_",
    "test_cases.py::test_edge_of_the_api",
    "test_differential.py::",
    "test_errors.py::test_traceback_",
    "test_errors.py::test_unusual_endings_",
    "test_package_values.py::",
    "test_policy.py::",
    "test_reachable.py::",
    "test_results.py::",
)
# These cases stay there. They use the guest's memory limit, its disks or its working folder.
CASES_FOR_A_MICROVM = {
    *("memory-by-small-objects", "host-file", "anomaly-isolation-forest", "uploaded-csv"),
    *(
        json.loads(line)["id"]
        for path in (ROOT / "tests/cases").glob("*.jsonl")
        if path.stem in ("results", "full")
        for line in path.read_text().splitlines()
    ),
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
    if tier == "guest_python" and collection_path.parent.name != "guest":
        return True
    marks = f"{tier}|both" if tier in ("microvm", "guest_python") else tier
    return None if re.search(rf"\bmark\.({marks})\b", collection_path.read_text()) else True


def tiers(item):
    marks = {mark.name for mark in item.iter_markers()}
    if "both" not in marks:
        return marks & set(TIERS) or {"quick"}
    if not item.nodeid.startswith("tests/guest/"):
        return {"quick", "microvm"}
    repeats = item.nodeid.removeprefix("tests/guest/").startswith(SAME_IN_A_MICROVM)
    if repeats and item.name.partition("[")[2].removesuffix("]") not in CASES_FOR_A_MICROVM:
        return {"quick", "guest_python"}
    return {"quick", "guest_python", "microvm"}


def pytest_collection_modifyitems(config, items):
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
