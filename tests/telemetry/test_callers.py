"""A second caller, with tools: what is recorded of it, and what it may see."""

import pytest

from tests.support.service import Service
from tests.support.toolfiles import write

DASHBOARD_TOKEN = "tests-only-dashboard-Hq3nB8"
TOOL = {"kind": "python", "description": "One", "code": "1", "input": {"type": "object"}}
CODE = """
for name in ("granted.one", "withheld.one", "a context value"):
    try:
        tools[name].run()
    except ToolError:
        pass
"""


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    declared = {
        "tools": {"granted.one": TOOL, "withheld.one": TOOL},
        "callers": {"dashboard": {"token": DASHBOARD_TOKEN, "tools": ["granted.*"]}},
    }
    file = write(tmp_path_factory.mktemp("callers") / "tools.yml", declared)
    with Service("local", TOOLS_FILE=file, ENABLE_MCP_NETWORK_TOOLS=True, POOL_SIZE=0) as running:
        yield running


@pytest.fixture
def dashboard(service):
    with service.client(DASHBOARD_TOKEN) as client:
        yield client


def test_each_tool_call_is_audited_and_counted_but_a_made_up_name_is_not(dashboard, audited):
    entry = audited(dashboard.post("/execute", json={"code": CODE}).json()["request_id"])
    assert (entry["caller"], entry["outcome"]) == ("dashboard", "success")
    assert [(call["name"], call["outcome"]) for call in entry["tool_calls"]] == [
        ("granted.one", "ok"),
        ("withheld.one", "refused"),
        (None, "refused"),
    ]
    metrics = dashboard.get("/metrics").text
    assert 'executor_tool_calls_total{effect="read",outcome="ok"} 1.0' in metrics
    assert "granted.one" not in metrics
    assert "dashboard" not in metrics


@pytest.mark.parametrize("path", ["/pool", "/status"])
def test_only_the_operator_may_watch(service, dashboard, path):
    assert dashboard.get(path, auth=("dashboard", DASHBOARD_TOKEN)).status_code == 401
    assert service.http.get(path).status_code == 200
