"""What the service works out for the console: sample calls, and the tools that code names."""

import pytest

from homeiq_executor.api.page.naming import dotted_names
from homeiq_executor.api.page.samples import sample_call
from homeiq_executor.tools.tool import Tool


class Described(Tool):
    async def call(self, *_arguments):
        raise AssertionError("A sample calls nothing")


def sample(rule, **more):
    schema = {"required": ["x"], "properties": {"x": rule}, **more}
    return sample_call("a.b", Described(kind="-", description="-", effect="read", input=schema))


@pytest.mark.parametrize(
    "rule",
    [
        {"type": "string", "pattern": r"^[a-z_]+\.[a-z0-9_]+$"},
        {"type": "string", "pattern": r"^(\d{2}:){2}[0-5]\d(Z|[+-]\d{4})?$"},
        {"type": "string", "pattern": r"^#[^g-z]{6}$"},
        {"type": "string", "pattern": r"^\w+-\d+$", "minLength": 8, "maxLength": 9},
        {"type": "string", "pattern": "^on$", "examples": ["off"]},
        {"type": "string", "minLength": 12},
        {"type": "string", "maxLength": 2},
        {"type": "integer", "exclusiveMinimum": 10, "multipleOf": 4},
        {"type": "integer", "exclusiveMaximum": -3},
        {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 0.5},
        {"type": "array", "minItems": 3, "uniqueItems": True, "items": {"pattern": "^[A-F]$"}},
        {"type": "array", "minItems": 2, "uniqueItems": True, "items": {"enum": ["a", "b"]}},
        {"type": "array", "prefixItems": [{"type": "boolean"}], "items": False},
        {"allOf": [{"type": "integer"}, {"minimum": 5}]},
        {"type": "object", "oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        {"type": ["null", "object"], "required": ["x"], "properties": {"x": {"$ref": "#"}}},
    ],
)
def test_a_sample_passes_its_tool_s_schema(rule):
    assert sample(rule).problem is None


def test_a_sample_that_cannot_be_found_says_so():
    assert "bad argument x" in sample({"type": "string", "pattern": r"^\p{Greek}$"}).problem


@pytest.mark.parametrize(
    ("code", "named"),
    [
        ("import home\nawait home.notify('x')", True),
        ("import home as h\nsend = h.notify", True),
        ("from home import state, notify as tell\nawait tell('x')", True),
        ("from home import *\nawait notify('x')", True),
        ("tools['home.notify'].run('x')", True),
        ("tools.get('home.notify')", True),
        ("import home  # home.notify\nprint('home.notify')", False),
        ("import home\nmy.home.notify()", False),
    ],
)
def test_code_names_a_tool_by_using_it(code, named):
    assert ("home.notify" in dotted_names(code)) is named
