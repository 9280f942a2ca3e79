"""`homeiq-executor tools import`. fastapi.json is what FastAPI wrote for a small service."""

import copy
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from homeiq_executor.commands.tools import app
from homeiq_executor.errors import SetupError
from homeiq_executor.importer.drafts import Unusable
from homeiq_executor.importer.openapi.draft import draft
from homeiq_executor.tools.yamlfile import Document
from tests.support.house import KEY
from tests.support.service import PATIENCE, TOKEN, Service
from tests.support.toolfiles import write

FASTAPI = Path(__file__).with_name("openapi") / "fastapi.json"
HEATING = FASTAPI.with_name("heating.yaml")


def imported(path, *options):
    result = CliRunner().invoke(app, ["import", str(path), *options], catch_exceptions=False)
    assert result.exit_code == 0
    return result


def tools_of(result):
    return Document(result.stdout).value["tools"]


@pytest.fixture(scope="module")
def drafted(service, house, tmp_path_factory):
    """A service with three drafts, of which one is of the shared service's own API."""
    folder = tmp_path_factory.mktemp("drafts")
    own = write(folder / "own.json", service.http.get("/openapi.json").content)
    tools = {
        **tools_of(imported(own, "--namespace", "executor", "--url", service.url)),
        **tools_of(imported(FASTAPI, "--namespace", "rooms")),
        **tools_of(imported(HEATING, "--namespace", "heating", "--url", f"{house.url}/v1")),
    }
    with Service(
        "local",
        TOOLS_FILE=write(
            folder / "tools.yaml",
            {"tools": {name: tool | {"timeout": PATIENCE} for name, tool in tools.items()}},
        ),
        ENABLE_MCP_NETWORK_TOOLS=True,
        EXECUTION_TIMEOUT=PATIENCE,
        POOL_SIZE=1,
        EXECUTOR_EXECUTOR_TOKEN=TOKEN,
        ROOMS_URL=house.url,
        ROOMS_TOKEN=KEY,
        HEATING_API_KEY="heating-key",
    ) as running:
        yield running


def test_a_draft_of_our_own_api_runs_code(drafted):
    code = """
import executor
[(await executor.get_ready())["ready"], (await executor.post_execute("6 * 7"))["return_value"]]
"""
    assert drafted.value(code, tools=["executor.get_*", "executor.post_execute"]) == [True, 42]


def test_a_draft_of_a_fastapi_service_puts_each_argument_in_its_place(drafted, house):
    code = """
import rooms
await rooms.list_rooms(floor=[1, 2])
await rooms.change_room(7, "Hall", mode=None, notify=True)
await rooms.set_tags(7, ["warm"])
"""
    drafted.value(code, tools=["rooms.*", "rooms.change_room", "rooms.set_tags"])
    assert [(s.method, s.target, json.loads(s.body or "null")) for s in house.seen[-3:]] == [
        ("GET", "/rooms?limit=10&floor=1&floor=2", None),
        # Without the default of `target`, which would overwrite the room's own
        ("PATCH", "/rooms/7?notify=true", {"name": "Hall", "mode": None}),
        ("PUT", "/rooms/7/tags", ["warm"]),
    ]


def test_signatures_follow_the_document(drafted):
    listed = {
        tool["name"]: tool["signature"] for tool in drafted.http.get("/tools").json()["tools"]
    }
    mode = "Literal['on', 'off', None]"
    assert [listed[name] for name in listed if name.startswith("heating.")] == [
        "heating.get_zone(zone_id: str, *, fields: list[str] = ...)"
        f" -> {{'id': str, 'mode': {mode}, 'target': float}}",
        f"heating.import_(zone_id: str, *, mode: {mode} = ..., target: float = ...)",
        "heating.get_plan_png() -> bytes",
    ]


def test_anything_but_get_is_a_write_and_secrets_are_variables():
    result = imported(HEATING, "--namespace", "heat")
    zone, put, plan = tools_of(result).values()
    assert [tool["effect"] for tool in (zone, put, plan)] == ["read", "write", "read"]
    assert (zone["headers"], zone["lists"]) == ({"X-API-Key": "${HEAT_API_KEY}"}, "comma")
    assert put["input"]["properties"]["target"] == {"type": "number", "exclusiveMinimum": 5}
    assert plan["url"] == "https://eu.heating.test/v1/plan.png?api_key=${HEAT_API_KEY}"
    assert not plan.keys() & {"headers", "private", "input"}
    assert "# Set these variables: HEAT_API_KEY\n" in result.stdout


def test_what_cannot_be_a_tool_is_named():
    result = imported(FASTAPI)
    note = "POST /plans: its body is multipart/form-data, and a tool sends only JSON"
    assert note in result.stdout
    assert result.stderr.startswith(f"warning: left out {note}\n")


def test_a_documents_text_stays_text(tmp_path):
    operations = {"get": {"summary": "a\ncallers: {}"}, "head": {}}
    document = {
        "openapi": "3.1.0",
        "servers": [{"url": "https://api.test"}],
        "paths": {"/${HA_TOKEN}\ncallers: {x: 1}": {"head": {}}, "/${HA_TOKEN}": operations},
    }
    result = imported(write(tmp_path / "api.json", json.dumps(document)))
    content = Document(result.stdout).value
    assert list(content) == ["version", "tools"]
    assert content["tools"]["api.get_ha_token"]["url"] == "https://api.test/%24{HA_TOKEN}"


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: json.dumps(Document(text).value, indent="\t"),
    ],
)
def test_other_ways_to_save_the_document_give_the_same_draft(tmp_path, saved):
    path = write(tmp_path / "api", saved(HEATING.read_text()))
    assert imported(path).stdout == imported(HEATING).stdout


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("", [], "not an OpenAPI 3 document"),
        ("<!DOCTYPE html>", [], "not an OpenAPI 3 document"),
        ('{"swagger": "2.0"}', [], "convert it to OpenAPI 3"),
        ('{"openapi": "3.1.0",', [], "not JSON: .* line 1"),
        ("openapi: 3.1.0\npaths: [a]", [], "paths: Input should be"),
        ("openapi: 3.1.0\npaths: {/a: {get: {parameters: [$ref: b.yaml]}}}", [], "another file"),
        ("openapi: 3.1.0\npaths: {/a: {get: {}}}", ["--url", "nuc:80"], "http://host:port/path"),
        (
            "openapi: 3.1.0\npaths: {/a: {get: {parameters: [{name: a, in: Query}]}}}",
            [],
            "in: Input",
        ),
        ("openapi: 3.1.0", ["--namespace", "json"], "would shadow 'json'"),
    ],
)
def test_a_bad_document_is_refused_with_the_cause(tmp_path, content, options, cause):
    with pytest.raises(SetupError, match=cause):
        imported(write(tmp_path / "api", content), *options)


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


DOCUMENTS = [Document(path.read_text()).value for path in (HEATING, FASTAPI)]
PLACES = [(n, path) for n, document in enumerate(DOCUMENTS) for path in places(document) if path]
STRAYS = [None, True, 7, "", "a\nb", "{", [], [7], {}, {"$ref": "#/paths"}, {"$ref": "#/absent"}]


@given(st.sampled_from(PLACES), st.sampled_from(STRAYS))
def test_a_damaged_document_gives_a_draft_or_a_cause(place, stray):
    number, (*steps, last) = place
    document = parent = copy.deepcopy(DOCUMENTS[number])
    for step in steps:
        parent = parent[step]
    parent[last] = stray
    try:
        made = draft(json.dumps(document), "api", None)
    except Unusable:
        return
    assert Document(made.text()).value["tools"] == made.tools
