"""An upstream MCP server's tools, drafted by `tools import --mcp`, and what their answers become.

The server here writes the protocol by hand, so that it can send what the SDK's would not.
"""

import base64
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from homeiq_executor.commands.tools import app
from homeiq_executor.errors import SetupError
from homeiq_executor.tools.kinds.mcp_messages import LargeMessages
from homeiq_executor.tools.yamlfile import Document
from tests.support.service import PATIENCE, Service
from tests.support.stub import in_a_thread
from tests.support.toolfiles import write

SECRET = "upstream-Kd7Vn2Xq"
PNG = b"\x89PNG\0\xff"
ANY = {"type": "object", "additionalProperties": True}
READS = {"annotations": {"readOnlyHint": True}}
ROOMS = {"type": "array", "items": {"$ref": "#/$defs/Room"}}
DEFINITIONS = {"$defs": {"Room": {"type": "object", "properties": {"id": {"type": "integer"}}}}}
PAGES = [
    [
        {"name": "say", "description": f"Echoes {SECRET}", "inputSchema": ANY, **READS},
        {"name": "set-Rooms", "inputSchema": ANY | DEFINITIONS | {"properties": {"to": ROOMS}}},
    ],
    [
        {
            "name": "listRooms",
            "inputSchema": ANY,
            "outputSchema": ANY | DEFINITIONS | {"properties": {"result": ROOMS}},
            **READS,
        },
        {"name": "import", "inputSchema": {"type": "object"}, "annotations": {"title": "Import"}},
        {"name": "far", "inputSchema": ANY | {"properties": {"a": {"$ref": "https://a.test"}}}},
    ],
]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["Authorization"] != f"Bearer {SECRET}":
            return self.send(401)
        arguments = message.get("params", {}).get("arguments", {})
        match message["method"]:
            case "initialize":
                about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "a", "version": "1"}}
                result = json.dumps({"protocolVersion": "2025-06-18", **about})
            case "tools/list":
                later = message.get("params", {}).get("cursor")
                page = {"tools": PAGES[1]} if later else {"tools": PAGES[0], "nextCursor": "more"}
                result = json.dumps(page)
            case "tools/call" if count := arguments.get("records"):
                records = ",".join(['{"at":"2026-01-05T00:00:00","watts":1.5}'] * count)
                result = f'{{"content":[],"structuredContent":{{"rows":[{records}]}}}}'
            case "tools/call":
                result = json.dumps({"content": [], **arguments["result"]})
            case other:
                return self.send(202 if other.startswith("notifications/") else 400)
        reply = f'{{"result":{result},\r\n"jsonrpc":"2.0","id":{json.dumps(message["id"])}}}'
        if not arguments.get("events"):
            return self.send(200, reply)
        log = {"jsonrpc": "2.0", "method": "notifications/message", "params": ["x"] * 400_000}
        lines = reply.replace("\n", "\ndata: ")
        events = f"data: {json.dumps(log)}\n\n: ping\n\nevent: message\r\ndata: {lines}\r\n\r\n"
        return self.send(200, events, "text/event-stream")

    def send(self, status, body="", media_type="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", media_type)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *parts):
        pass


@pytest.fixture(scope="module")
def url():
    with in_a_thread(ThreadingHTTPServer(("127.0.0.1", 0), Handler)) as origin:
        yield f"{origin}/mcp"


def imported(*options, **variables):
    arguments = ["import", "--namespace", "up", *options]
    return CliRunner().invoke(app, arguments, env=variables, catch_exceptions=False)


@pytest.fixture(scope="module")
def draft(url):
    return imported("--mcp", url, "--header", f"Authorization: Bearer {SECRET}")


@pytest.fixture(scope="module")
def drafted(draft, tmp_path_factory):
    tools = Document(draft.stdout).value["tools"]
    shapes = {
        "up.picture": {"type": "string", "format": "binary"},
        "up.text": {"type": "string"},
        "up.numbers": {"type": "array", "items": {"type": "number"}},
    }
    tools |= {name: tools["up.say"] | {"output": shape} for name, shape in shapes.items()}
    content = {"tools": {name: tool | {"timeout": PATIENCE} for name, tool in tools.items()}}
    with Service(
        "local",
        TOOLS_FILE=write(tmp_path_factory.mktemp("mcp") / "tools.yaml", content),
        ENABLE_MCP_NETWORK_TOOLS=True,
        EXECUTION_TIMEOUT=PATIENCE,
        POOL_SIZE=1,
        UP_TOKEN=SECRET,
    ) as service:
        yield service


def test_a_draft_has_every_page_and_trusts_only_the_read_only_hint(draft, url):
    tools = Document(draft.stdout).value["tools"]
    assert {name: (tool["tool"], tool["effect"]) for name, tool in tools.items()} == {
        "up.say": ("say", "read"),
        "up.set_rooms": ("set-Rooms", "write"),
        "up.list_rooms": ("listRooms", "read"),
        "up.import_": ("import", "write"),
    }
    assert "the server's own word" in draft.stdout
    assert "warning: left out far: https://a.test is in another file" in draft.stderr
    assert SECRET not in draft.output
    assert tools["up.set_rooms"]["input"]["properties"]["to"]["items"]["type"] == "object"
    own = imported("--mcp", url, "--header", "Authorization: Bearer ${MINE}", MINE=SECRET)
    assert own.stdout == draft.stdout.replace("UP_TOKEN", "MINE")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "answered 401; give its token as --header"),
        (["--header", "Bearer a"], "--header 'Name: value'"),
        (["--header", "A: ${UNSET_NAME}"], "UNSET_NAME} is not set"),
        (["api.json"], "not both"),
    ],
)
def test_an_import_that_fails_names_the_remedy(url, options, cause):
    with pytest.raises(SetupError, match=re.escape(cause)):
        imported("--mcp", url, *options)


def texts(*given):
    return {"content": [{"type": "text", "text": text} for text in given]}


def picture(content=PNG):
    encoded = base64.b64encode(content).decode()
    return {"content": [{"type": "image", "data": encoded, "mimeType": "image/png"}]}


def received(service, cases):
    code = """
_ = []
for name, result in cases:
    try:
        _.append(repr(tools[name].run(result=result)))
    except ToolError as error:
        _.append(str(error))
"""
    return service.value(code, context={"cases": [(name, result) for name, result, _ in cases]})


def test_an_answer_has_the_shape_that_output_declares(drafted):
    one = {"id": 1}
    cases = [
        *(("up.list_rooms", texts(*[json.dumps(one)] * n), [one] * n) for n in range(3)),
        ("up.list_rooms", texts(json.dumps([one])), [one]),
        ("up.list_rooms", {"structuredContent": {"result": [one]}}, [one]),
        ("up.numbers", texts("1.5"), [1.5]),
        ("up.text", texts("[1]"), "[1]"),
        ("up.picture", picture(), PNG),
        ("up.say", texts(json.dumps(one)), one),
        ("up.say", picture(), picture()["content"][0]),
    ]
    assert received(drafted, cases) == [repr(value) for _, _, value in cases]


def test_a_picture_beside_structured_content_is_bytes(drafted):
    def beside(structured, content=PNG):
        return picture(content) | {"structuredContent": structured}

    cases = [
        ("up.say", beside({"a": 1}), {"a": 1, "attachments": [PNG]}),
        ("up.say", beside({"attachments": 1}), {"attachments": 1, "attachments_": [PNG]}),
        ("up.say", beside({}, PNG + SECRET.encode()), {"attachments": [PNG + b"[redacted]"]}),
    ]
    assert received(drafted, cases) == [repr(value) for _, _, value in cases]


def test_an_error_always_has_a_message(drafted):
    cases = [
        ("up.say", {"isError": True, "structuredContent": {"é": 4}}, 'said: {"é": 4}'),
        ("up.say", {"isError": True}, "gave no reason"),
        ("up.picture", texts("no camera"), "is one file, and the upstream sent 0"),
    ]
    for said, (_, _, cause) in zip(received(drafted, cases), cases, strict=True):
        assert said.endswith(cause)


@pytest.mark.parametrize("events", [False, True])
def test_a_large_answer_leaves_the_controller_under_300_mib(drafted, events):
    code = "len(tools['up.say'].run(records=records, events=events)['rows'])"
    assert drafted.value(code, context={"records": 190_000, "events": events}) == 190_000
    refused = drafted.run(code, context={"records": 525_600, "events": events})
    assert "the limit is 500000; ask for less" in refused["error"]
    status = Path(f"/proc/{drafted.process.pid}/status").read_text()
    peak = int(re.search(r"VmHWM:\s*(\d+)", status)[1])
    assert peak < 300 * 1024


@given(st.sampled_from([b"\n", b"\r", b"\r\n"]), st.lists(st.integers(0, 60), max_size=6))
async def test_events_read_the_same_wherever_they_are_cut(ending, cuts):
    stream = b"id: 1\ndata: [1,\ndata:2]\n\n: ping\n\ndata:\n\n".replace(b"\n", ending)

    async def chunks():
        places = sorted(cuts)
        for start, end in zip([0, *places], [*places, None], strict=True):
            yield stream[start:end]

    passed = b"".join([part async for part in LargeMessages().in_events(chunks())])
    assert passed.replace(b" ", b"") == b"id:1\ndata:[1,2]\n\n:ping\n\ndata:\n\n"
