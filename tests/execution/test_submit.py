"""Every way in gives a run its own id and its audit line."""

import json

from tests.support import catalogue
from tests.support.service import eventually
from tests.support.toolfiles import write


def test_two_requests_with_one_id_are_two_runs(service):
    same = {"json": {"code": "1"}, "headers": {"X-Request-ID": "twice"}}
    replies = [service.http.post("/execute", **same).json() for _ in range(2)]
    marks = {f'"request_id":"twice","run_id":"{reply["run_id"]}"' for reply in replies}
    assert len(marks) == 2
    assert eventually(lambda: all(mark in service.stdout for mark in marks))


def test_the_command_and_its_python_tool_are_audited(command, tmp_path):
    tools = write(tmp_path / "tools.yaml", {"tools": {"own.double": catalogue.python("2 * hush")}})
    log = tmp_path / "audit.jsonl"
    code = "tools['own.double'].run(hush=21)"
    settings = {"TOOLS_FILE": tools, "ENABLE_MCP_NETWORK_TOOLS": True, "AUDIT_LOG": log}
    assert command("run", "-c", code, **settings)[:2] == (0, "42\n")
    lines = list(map(json.loads, log.read_text().splitlines()))
    assert [(line["route"], line["caller"], line["outcome"]) for line in lines] == [
        ("tool", "(python tool)", "success"),
        ("run", "operator", "success"),
    ]
    assert "hush" not in log.read_text()
