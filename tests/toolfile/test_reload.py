"""SIGHUP, on a service of its own, since each test changes its tools."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import catalogue
from tests.support.calling import audit_line, call_each, do
from tests.support.catalogue import READER, WIDE
from tests.support.service import PATIENCE, Service, eventually
from tests.support.toolfiles import write


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write(tmp_path_factory.mktemp("reload") / "tools.yaml", {"tools": {}})


@pytest.fixture(scope="module")
def service(path):
    settings = {"EXECUTION_TIMEOUT": PATIENCE, "POOL_SIZE": 1, **catalogue.SECRETS}
    with Service("local", TOOLS_FILE=path, ENABLE_MCP_NETWORK_TOOLS=True, **settings) as running:
        yield running


@pytest.fixture
def reload(service, path):
    """Gives the line that the log gains."""

    def run(content):
        write(path, content)
        known = len(service.log)
        service.process.send_signal(signal.SIGHUP)
        return eventually(
            lambda: [line for line in service.log[known:].split("\n")[:-1] if "tools file" in line]
        )[0]

    return run


def listed(service, token):
    response = service.http.get("/tools", headers={"X-Executor-Token": token})
    return [tool["name"] for tool in response.json()["tools"]] if response.is_success else None


def content(house, tool, token):
    callers = {"someone": {"token": token, "tools": ["house.*"]}}
    return {"tools": {tool: catalogue.doing(house)}, "callers": callers}


def test_sighup_replaces_the_tools_and_the_callers(service, house, reload):
    line = reload(content(house, "house.old", READER))
    assert line.endswith("Reloaded the tools file. Tools: 1. Callers: 1.")
    assert (listed(service, READER), listed(service, WIDE)) == (["house.old"], None)
    reload(content(house, "house.new", WIDE))
    assert (listed(service, READER), listed(service, WIDE)) == (None, ["house.new"])
    calls = [do("echo", tool="house.old"), do("echo", tool="house.new")]
    assert call_each(service, calls)[1] == ["refused", "ok"]


def test_a_bad_file_changes_nothing(service, house, reload):
    reload(content(house, "house.kept", READER))
    line = reload("tools:\n  house.broken: {kind: http}")
    assert "The tools file was not reloaded: " in line
    assert "line 2: tools/house.broken/url: Field required" in line
    assert listed(service, READER) == ["house.kept"]


def test_a_run_in_flight_keeps_its_tools_and_their_redaction(service, house, reload):
    reload(content(house, "house.do", READER))
    calls = [do("release", "in-flight"), do("leak", 200)]
    with ThreadPoolExecutor() as threads:
        run = threads.submit(call_each, service, calls)
        eventually(lambda: house.asked("in-flight"), "the first call")
        reload({"tools": {}})
        house.released["in-flight"].set()
        answers, ends = run.result()
    assert ends == ["ok", "ok"]
    assert answers[1][0] == "Bearer [redacted]"
    reply = service.run("1")
    audit_line(service, reply["request_id"])
    assert service.stdout.split("\n")[-3].count('"name":"house.do"') == 2
