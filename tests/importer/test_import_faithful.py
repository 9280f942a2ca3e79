"""An OpenAPI draft names what it cannot carry, and accepts all that the API does."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from homeiq_executor.importer.openapi.draft import draft
from homeiq_executor.tools.budget import Budget
from homeiq_executor.tools.call_context import CallContext
from homeiq_executor.tools.failures import CallRefused
from homeiq_executor.tools.kinds.http import HttpTool
from homeiq_executor.tools.variables import Variables

TEXT = {"type": "string"}
LIST = {"type": "array", "items": {"type": "integer"}}
OBJECT = {"type": "object", "properties": {"room": TEXT}}
SCHEMES = {"securitySchemes": {"user": {"type": "http", "scheme": "bearer"}}}


def drafted(operation, method="get", path="/a", url="https://api.test", paths=None, **root):
    """A draft of this operation, as api.it, beside a plain one."""
    paths = {path: {method: {"operationId": "it", **operation}}, "/b": {"get": {}}, **(paths or {})}
    return draft(json.dumps({"openapi": "3.1.0", "paths": paths, **root}), "api", url)


def warned(made):
    return "\n".join(made.warnings())


def tool_of(made):
    return HttpTool.model_validate(made.tools["api.it"], context=Variables())


def query(name, schema, **more):
    return {"name": name, "in": "query", "schema": schema, **more}


def body(schema, media_type="application/json", required=True):
    return {"requestBody": {"required": required, "content": {media_type: {"schema": schema}}}}


async def sent(house, operation, method, arguments, path="/a"):
    """What the stand-in saw of one call. It answers 401, since the draft has no token."""
    tool = tool_of(drafted(operation, method, path, house.url))
    checked = tool.checked(arguments, Budget())
    with pytest.raises(Exception, match="answered 401"):
        await tool.call(checked, CallContext(1000, None, None))
    return house.seen[-1]


@pytest.mark.parametrize(
    "parameter",
    [
        query("only", OBJECT, style="deepObject"),
        query("only", {}, style="deepObject"),
        query("only", OBJECT),
        query("only", LIST, style="pipeDelimited"),
        query("only", {"anyOf": [LIST, {"type": "null"}]}, style="spaceDelimited"),
        query("only", {"type": "array", "items": OBJECT}),
    ],
)
def test_a_filter_that_cannot_be_sent_is_named_and_a_write_without_it_is_left_out(parameter):
    read, write = (drafted({"parameters": [parameter]}, method) for method in ("get", "delete"))
    assert "api.it: a tool cannot put only in a query" in warned(read)
    assert "# Note: a tool cannot put only" in read.text()
    assert "input" not in read.tools["api.it"]
    assert "left out DELETE /a: a tool cannot put only" in warned(write)
    assert "api.it" not in write.tools


@pytest.mark.parametrize(
    ("operation", "said"),
    [
        ({"parameters": [{"name": "If-Match", "in": "header"}]}, "header If-Match is not sent"),
        ({"parameters": [{"name": "seen", "in": "cookie"}]}, "cookie seen is not sent"),
        ({"parameters": [query("apikey", TEXT)]}, "add apikey=${API_APIKEY} to `url`"),
        ({"parameters": [{"name": "X-Api-Key", "in": "header"}]}, "as ${API_API_KEY}"),
        ({"security": [{}, {"user": []}]}, "signing in is optional"),
        ({"parameters": [query("a", {"pattern": "(?!0)"})]}, "upstream checks a `pattern` rule"),
        (body({"properties": {"a": {"not": TEXT}}}), "upstream checks a `not` rule"),
        ({"responses": {"200": {"$ref": "other.yaml#/ok"}}}, "`output` is missing"),
        (
            {"responses": {"200": body({"items": {"$ref": "#/absent"}})["requestBody"]}},
            "`output` is missing, since #/absent leads nowhere",
        ),
    ],
)
def test_a_tool_is_drafted_with_a_warning_and_needs_no_variable(operation, said):
    made = drafted(operation, "post", components=SCHEMES)
    assert said in warned(made)
    assert "api.it" in made.tools
    assert not made.variables


def test_a_parameter_called_token_never_gets_the_bearer_token():
    optional, required = (
        drafted(
            {"parameters": [query("token", TEXT, required=required)]},
            components=SCHEMES,
            security=[{"user": []}],
        ).tools["api.it"]
        for required in (False, True)
    )
    assert optional["headers"] == required["headers"] == {"Authorization": "Bearer ${API_TOKEN}"}
    assert (optional["url"], optional["input"]["properties"]) == (
        "https://api.test/a",
        {"token": TEXT},
    )
    assert required["url"] == "https://api.test/a?token=${API_QUERY_TOKEN}"


def test_a_path_in_another_file_loses_only_itself():
    made = drafted({}, paths={"/c": {"$ref": "c.yaml"}})
    assert list(made.tools) == ["api.it", "api.get_b"]
    assert "left out /c: c.yaml is in another file" in warned(made)


def test_a_server_without_a_scheme_gets_https():
    made = drafted({}, url=None, servers=[{"url": "//api.test/v1"}])
    assert made.tools["api.it"]["url"] == "https://api.test/v1/a"
    assert "https is assumed" in warned(made)


async def test_a_list_in_a_path_is_sent_or_its_style_is_named(house):
    ids = {"name": "ids", "in": "path", "schema": LIST}
    seen = await sent(house, {"parameters": [ids]}, "get", {"ids": [1, 2]}, "/a/{ids}")
    assert seen.target == "/a/1,2"
    for other in ({"style": "matrix"}, {"style": "label"}, {"schema": OBJECT}):
        assert "cannot put ids in a path" in warned(
            drafted({"parameters": [ids | other]}, path="/a/{ids}")
        )


@pytest.mark.parametrize("media_type", ["application/merge-patch+json", "application/json"])
async def test_a_body_has_the_documents_media_type(house, media_type):
    seen = await sent(house, body(OBJECT, media_type), "patch", {"room": "hall"})
    assert (seen.headers.get_all("Content-Type"), seen.body) == ([media_type], b'{"room":"hall"}')


async def test_an_optional_body_is_sent_whole_or_not_at_all(house):
    schema = {"required": ["room"], "properties": {"room": TEXT, "note": TEXT}}
    optional = body(schema, required=False)
    assert (await sent(house, optional, "post", {})).body == b""
    assert (await sent(house, optional, "post", {"room": "a"})).body == b'{"room":"a"}'
    with pytest.raises(CallRefused, match="'room' is a dependency of 'note'"):
        await sent(house, optional, "post", {"note": "a"})


ID = {"type": "integer", "readOnly": True}
CLOSED = {"additionalProperties": False}


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"prefixItems": [TEXT], "items": {"type": "integer"}}, ["a", 1]),
        ({"prefixItems": [TEXT], "items": False}, ["a"]),
        (OBJECT | CLOSED | {"patternProperties": {"^x-": TEXT}}, {"x-a": "b"}),
        (OBJECT | {"patternProperties": {"^x-": TEXT}}, {"x-a": "b"}),
        ({"patternProperties": {"^x": TEXT}, "additionalProperties": LIST}, {"x": "b"}),
        (OBJECT | {"required": ["unlisted"]}, {"unlisted": 1}),
        ({"required": ["id"], "properties": {"id": ID}}, {}),
        ({"required": ["id"], "properties": {"id": {"allOf": [ID]}}}, {}),
        ({"allOf": [{"properties": {"id": ID, "a": TEXT}}, {"required": ["id"]}]}, {}),
        ({"properties": {"id": ID}, "anyOf": [{"required": ["id"]}, {"required": ["b"]}]}, {}),
        ({"items": {"properties": {"id": ID, "a": TEXT}} | CLOSED}, [{"id": 1}]),
    ],
)
def test_leaving_a_rule_out_does_not_tighten_a_schema(schema, value):
    nested = tool_of(drafted(body({"properties": {"inner": schema}}), "post"))
    assert nested.checked({"inner": value}, Budget()) == {"inner": value}
    whole = tool_of(drafted(body(schema), "post"))
    arguments = {"body": value} if whole.body else value
    assert whole.checked(arguments, Budget()) == arguments


SCHEMAS = st.recursive(
    st.sampled_from([True, False, TEXT, {"type": "null"}, {"maximum": 0}, {"required": ["a"]}]),
    lambda inner: st.fixed_dictionaries(
        {},
        optional={
            **dict.fromkeys(["items", "additionalProperties", "not"], inner),
            **dict.fromkeys(
                ["prefixItems", "allOf", "anyOf", "oneOf"], st.lists(inner, min_size=1, max_size=2)
            ),
            "patternProperties": st.fixed_dictionaries({"a": inner}),
        },
    ),
    max_leaves=5,
)
VALUES = [None, "a", 0, 1, [], ["a"], ["a", 1], [None, "a"], {}, {"a": 1}, {"a": "a", "b": 1}]


@given(SCHEMAS)
def test_a_draft_accepts_whatever_the_document_does(schema):
    tool = tool_of(drafted(body({"required": ["x"], "properties": {"x": schema}}), "post"))
    for value in filter(Draft202012Validator(schema).is_valid, VALUES):
        assert tool.checked({"x": value}, Budget()) == {"x": value}
