"""The OpenAPI document only gains."""

import pytest

from tests.released.gains import breaks
from tests.released.owner import LATEST

GONE = object()
REQUEST = "components schemas ExecuteRequest"
REPLY = "components schemas ExecuteReply"
OUTCOME = "components schemas ToolCall properties outcome"


def released_with(place, value):
    """The released document, with a value set, removed, or added to the end of a list."""
    node = document = LATEST.json("openapi.json")
    *way, last = [int(key) if key in ("0", "1") else key for key in place.split()]
    for key in way:
        node = node[key]
    if value is GONE:
        del node[last]
    elif last == "+":
        node.append(value)
    else:
        node[last] = value
    return document


def test_todays_document_only_gains(service):
    assert breaks(LATEST.json("openapi.json"), service.http.get("/openapi.json").json()) == []


@pytest.mark.parametrize(
    ("place", "value", "noticed"),
    [
        ("paths /pool", GONE, "GET /pool is gone"),
        ("paths /execute post responses 429", GONE, "429 as application/json is gone"),
        (f"{REQUEST} properties timeout", GONE, "request.timeout is gone"),
        (f"{REPLY} properties stderr", GONE, "200.stderr is gone"),
        (OUTCOME, GONE, "200.tool_calls[].outcome is gone"),
        (f"{REPLY} required 0", GONE, "200.success may be missing"),
        (f"{REPLY} properties stdout type", "array", "200.stdout was string, and is array"),
        (f"{REPLY} properties error anyOf +", {"type": "object"}, "is string or null or object"),
        (f"{REQUEST} properties tools anyOf 1", GONE, "tools was array or null, and is array"),
        (f"{REQUEST} properties tools anyOf 0 items type", "object", "tools[] was string"),
        (f"{REQUEST} required +", "timeout", "request.timeout is newly required"),
        (f"{REQUEST} required +", "language", "request.language is newly required"),
        (f"{REQUEST} additionalProperties", False, "request refuses unknown fields"),
        (f"{REQUEST} properties tools anyOf 0 maxItems", 255, "tools has a tighter maxItems"),
        (f"{REQUEST} properties code minLength", 1, "code has a tighter minLength"),
        (f"{REQUEST} properties code pattern", "x", "code has a new pattern"),
        (f"{REQUEST} properties code enum", ["x"], "code takes fewer values"),
        (f"{REPLY} properties error_kind anyOf 0 enum +", "disk", "error_kind has other values"),
        (f"{REPLY} properties truncated items enum +", "files", "truncated[] has other values"),
        (f"{OUTCOME} enum +", "denied", "outcome has other values"),
        (f"{OUTCOME} enum", GONE, "outcome has other values: any"),
        ("components schemas SandboxView properties state enum +", "stuck", "state has other"),
        ("paths /health get security", [{"token": []}], "GET /health wants other credentials"),
        ("paths /pool get security 1", GONE, "GET /pool wants other credentials"),
        ("paths /pool get parameters", [{"name": "n", "required": True}], "n is newly required"),
        ("components securitySchemes token name", "X-Key", "scheme token has changed"),
    ],
)
def test_the_check_notices_a_break(place, value, noticed):
    found = breaks(LATEST.json("openapi.json"), released_with(place, value))
    assert found  # One for each route that uses the schema
    assert all(noticed in sentence for sentence in found)


@pytest.mark.parametrize(
    ("place", "value"),
    [
        ("paths /new", {"get": {"responses": {}}}),
        ("paths /execute post summary", "Other words"),
        ("paths /execute post responses 200 content text/csv", {}),
        ("paths /execute post responses 418", {"description": "A new status"}),
        ("paths /execute post security +", {"basic": []}),
        (f"{REQUEST} properties language", {"type": "string"}),
        (f"{REQUEST} properties context anyOf +", {"type": "string"}),
        (f"{REQUEST} properties tools anyOf 0 maxItems", 257),
        (f"{REPLY} properties colour", {"type": "string", "enum": ["red"]}),
        (f"{REPLY} required +", "colour"),
    ],
)
def test_the_check_lets_a_gain_pass(place, value):
    assert breaks(LATEST.json("openapi.json"), released_with(place, value)) == []
