"""A service that keeps programs, and the callers that propose and run them."""

import json

from tests.support import catalogue
from tests.support.owner import door_tools
from tests.support.service import ADMIN_TOKEN, PATIENCE, TOKEN, Service
from tests.support.toolfiles import write

MODEL, CLOCK, STRANGER = "model-Hq7Zr2Vx9Kc4Wn", "clock-Ty5Bm8Ld3Pf6Sg", "stranger-Ne4Jw9Ua2Rk7"


def tools_file(house):
    plug = catalogue.http(
        f"{house.url}/do/echo/plug", effect="write", method="POST", input={"required": ["to"]}
    )
    wipe = catalogue.http(
        f"{house.url}/do/echo/{{shelf}}",
        effect="write",
        method="DELETE",
        input={"required": ["shelf"], "properties": {"ids": {"type": "array"}}},
        approval={"unless": {"properties": {"ids": {"items": {"pattern": "^tmp_"}}}}},
    )
    return {
        "tools": door_tools(house) | {"house.plug": plug | {"audit": ["to"]}, "door.wipe": wipe},
        "callers": {
            "model": {"token": MODEL, "tools": ["house.*", "door.unlock"], "programs": ["*"]},
            "clock": {"token": CLOCK, "tools": [], "programs": ["daily_*"]},
            "stranger": {"token": STRANGER, "tools": ["house.do"]},
        },
    }


def keeping(house, folder, isolation="local", **settings):
    usual = {
        "TOOLS_FILE": write(folder / "tools.yaml", tools_file(house)),
        "STATE_DIR": folder / "state",
        "ENABLE_MCP_NETWORK_TOOLS": True,
        "ADMIN_TOKEN": ADMIN_TOKEN,
        "APPROVAL_TIMEOUT": PATIENCE,
        "POOL_SIZE": 1,
        "MAX_QUEUED_EXECUTIONS": 8,
    }
    return Service(isolation, **usual | catalogue.SECRETS | settings)


def ask(service, token, method, path, /, **body):
    headers = {"X-Executor-Token": token}
    content = json.dumps(body) if body else None
    return service.http.request(method, path, content=content, headers=headers)


def put(service, name, code, token=ADMIN_TOKEN, **fields):
    fields = {"code": code, "description": "A test's program"} | fields
    return ask(service, token, "PUT", f"/programs/{name}", **fields)


def save(service, name, code, **fields):
    """Make it active, and give its hash."""
    response = put(service, name, code, **fields)
    assert response.status_code == 200, response.text
    return response.json()["sha256"]


def decide(service, name, sha256, verb="approve"):
    return ask(service, ADMIN_TOKEN, "POST", f"/programs/{name}/{verb}", sha256=sha256)


def run(service, name, token=TOKEN, **fields):
    return ask(service, token, "POST", f"/programs/{name}/run", **fields)


def shown(service, name, token=ADMIN_TOKEN):
    return ask(service, token, "GET", f"/programs/{name}").json()


def over_mcp(service, token, tool, **arguments):
    params = {"name": tool, "arguments": arguments}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    result = ask(service, token, "POST", "/mcp", **message).json()["result"]
    return result.get("isError", False), result["content"][0]["text"]


def audited(service, **wanted):
    lines = map(json.loads, service.stdout.split("\n")[:-1])
    return [line for line in lines if wanted.items() <= line.items()]


def kept_runs(service, name):
    return ask(service, ADMIN_TOKEN, "GET", f"/runs?program={name}").json()
