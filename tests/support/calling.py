"""Ways to call tools through a running service."""

import contextlib
import http.client
import json

from tests.support.service import PATIENCE, TOKEN, eventually

_EACH = """
_ = []
for name, arguments in calls:
    try:
        _.append(tools[name].run(**arguments))
    except ToolError as error:
        _.append(f"ToolError: {error}")
"""


def call_each(service, calls, token=TOKEN, **fields):
    """Make (name, arguments) calls in one run. Gives each answer or error, and each outcome."""
    response = service.http.post(
        "/execute",
        json={"code": _EACH, "context": {"calls": calls}, **fields},
        headers={"X-Executor-Token": token},
    )
    reply = response.json()
    assert reply.get("success"), reply
    return reply["return_value"], outcomes(reply)


def outcomes(reply):
    return [call["outcome"] for call in reply["tool_calls"]]


def do(action, tag="x", *, tool="house.do", **arguments):
    """A call to one of the stand-in's behaviours."""
    return tool, {"action": action, "tag": str(tag), **arguments}


def audit_line(service, request_id):
    def written():
        lines = [json.loads(line) for line in service.stdout.split("\n")[:-1]]
        return next((line for line in lines if line.get("request_id") == request_id), None)

    return eventually(written, "the audit line")


@contextlib.asynccontextmanager
async def mcp_client(url, headers=None, mode="auto"):
    """The SDK's own client."""
    import httpx2
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    headers = headers or {"Authorization": f"Bearer {TOKEN}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=PATIENCE, trust_env=False) as session,
        Client(streamable_http_client(url, http_client=session), mode=mode) as client,
    ):
        yield client


@contextlib.contextmanager
def hanging_up(service, path, body, headers=None):
    """Send a request, and close the connection at the end of the block without reading."""
    headers = {"X-Executor-Token": TOKEN, "Accept": "application/json", **(headers or {})}
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", service.port)) as connection:
        connection.request("POST", path, json.dumps(body), headers)
        yield
