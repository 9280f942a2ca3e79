"""`approval.unless` fails closed: a value that its rule says nothing about is asked about."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from typer.testing import CliRunner

from homeiq_executor.commands.tools import app
from homeiq_executor.tools.budget import Budget
from homeiq_executor.tools.kinds.python import PythonTool
from tests.support.service import ADMIN_TOKEN
from tests.support.toolfiles import write

LIGHT = {"pattern": r"^light\."}
LOCK = {"pattern": r"^lock\."}
LIGHTS = {"items": LIGHT}
SAMPLES = [None, True, 30, 2.5, "30", ["lock.front"], {"entity_id": "lock.front"}]


def on_x(rule, **definitions):
    return {"required": ["x"], "properties": {"x": rule}, "$defs": definitions}


def fields(unless):
    return {"kind": "python", "description": "d", "code": "1", "approval": {"unless": unless}}


def needs_approval(tool, value):
    return asyncio.run(tool.plan({"x": value}, Budget(), None)).why is not None


def asks(rule, value, **definitions):
    tool = PythonTool(**fields(on_x(rule, **definitions)), input={})
    return needs_approval(tool, value)


@pytest.mark.parametrize(
    ("rule", "unasked", "asked"),
    [
        (LIGHT, ["light.a"], ["lock.front", ["light.a"], *SAMPLES]),
        ({"maximum": 22}, [22, 2.5], [30, "30", "2", [2], True, None]),
        (LIGHTS, [["light.a"]], ["lock.front", [["lock.front"]], ["light.a", 1], {}]),
        (LIGHT | LIGHTS, ["light.a", ["light.a"]], [["lock.front"], 1]),
        (LIGHT | {"maxItems": 3}, ["light.a"], [["lock.front"]]),
        (LIGHT | {"type": ["string", "array", "null"]}, ["light.a", None], [["lock.front"]]),
        ({"enum": ["eco", 20], "maximum": 22}, ["eco", 20], ["20", 21]),
        ({"type": "integer"}, [1], [1.5, "1"]),
        ({}, SAMPLES, []),
        ({"anyOf": [LIGHT, LIGHTS]}, ["light.a", ["light.a"]], ["lock.front", *SAMPLES]),
        (
            {"oneOf": [LIGHT | {"type": "string"}, LIGHTS | {"type": "array"}]},
            ["light.a", ["light.a"]],
            [[["lock.front"]], *SAMPLES],
        ),
        ({"oneOf": [LIGHT, {"const": 1}]}, ["light.a"], SAMPLES),
        ({"not": LOCK}, ["light.a"], ["lock.front", ["lock.front"], 1]),
        ({"not": {"enum": ["lock.front"]}}, ["light.a"], ["lock.front", ["lock.front"], None]),
        ({"not": LOCK | {"type": "string"}}, ["light.a"], [["lock.front"]]),
        ({"not": {"type": "array"}}, ["a", 1], [["a"]]),
        ({"not": {"contains": LOCK}}, [["light.a"]], ["lock.front", [["lock.front"]]]),
        ({"contains": LIGHT}, [["light.a"]], ["lock.front", [["lock.front"]]]),
        ({"if": {"const": "unlock"}, "then": False}, ["lock"], ["unlock", ["unlock"]]),
        ({"if": LIGHT, "else": False}, ["light.a"], [["lock.front"]]),
        ({"if": {"type": "string"}, "then": LIGHT}, ["light.a"], [["lock.front"]]),
        (
            {"if": {"type": "string"}, "then": LIGHT, "else": LIGHTS},
            ["light.a", ["light.a"]],
            SAMPLES,
        ),
        ({"dependentSchemas": {"a": on_x(LIGHT)}}, [{"x": 1}], [{"a": 1, "x": ["lock.front"]}]),
    ],
)
def test_only_what_a_rule_speaks_of_goes_unasked(rule, unasked, asked):
    assert [value for value in unasked if asks(rule, value)] == []
    assert [value for value in asked if not asks(rule, value)] == []


# Each keyword that JSON Schema applies to one type alone, with a value that meets it
ONE_TYPE = [
    *((rule, "light.a") for rule in [LIGHT, {"minLength": 1}, {"maxLength": 9}, {"format": "a"}]),
    *(({word: 9}, 4) for word in ["maximum", "exclusiveMaximum"]),
    *(({word: 2}, 4) for word in ["minimum", "exclusiveMinimum", "multipleOf"]),
    *(({word: 1}, [1]) for word in ["minItems", "maxItems"]),
    *(({word: True}, [1]) for word in ["items", "contains", "uniqueItems"]),
    ({"prefixItems": [True]}, [1]),
    *(({word: 1}, {"a": 1}) for word in ["minProperties", "maxProperties"]),
    *(({word: {}}, {"a": 1}) for word in ["properties", "additionalProperties", "propertyNames"]),
    *(({word: {}}, {"a": 1}) for word in ["dependentRequired", "dependentSchemas"]),
    ({"required": ["a"]}, {"a": 1}),
]
# Ways to nest a rule, each with the way to nest its value
NESTINGS = [
    (lambda rule: {"allOf": [True, rule]}, lambda value: value),
    (lambda rule: {"anyOf": [False, rule]}, lambda value: value),
    (lambda rule: {"oneOf": [rule, False]}, lambda value: value),
    (lambda rule: {"not": {"not": rule}}, lambda value: value),
    (lambda rule: {"if": rule, "else": False}, lambda value: value),
    (lambda rule: {"if": True, "then": rule}, lambda value: value),
    (lambda rule: {"if": False, "else": rule}, lambda value: value),
    (lambda rule: {"items": rule}, lambda value: [value]),
    (lambda rule: {"contains": rule}, lambda value: [value]),
    (lambda rule: {"prefixItems": [True, rule]}, lambda value: [0, value]),
    (lambda rule: {"properties": {"a": rule}}, lambda value: {"a": value}),
    (lambda rule: {"additionalProperties": rule}, lambda value: {"b": value}),
]


@given(st.sampled_from(ONE_TYPE), st.lists(st.sampled_from(NESTINGS), max_size=4), st.booleans())
def test_a_value_of_another_type_asks_at_any_depth(case, nestings, by_reference):
    leaf, good = case
    kinds = (int, float) if isinstance(good, int) else (type(good),)
    values = [good, *(sample for sample in SAMPLES if type(sample) not in kinds)]
    rule = {"$ref": "#/$defs/leaf"} if by_reference else leaf
    for nest_rule, nest_value in nestings:
        rule, values = nest_rule(rule), list(map(nest_value, values))
    tool = PythonTool(**fields(on_x(rule, leaf=leaf)), input={})
    asked = [needs_approval(tool, value) for value in values]
    assert asked == [False] + [True] * (len(values) - 1)


RULES = st.recursive(
    st.sampled_from([*(rule for rule, _ in ONE_TYPE), {"const": 30}, {"type": "string"}]),
    lambda inner: (
        st.dictionaries(st.sampled_from(["not", "if", "then", "else", "items"]), inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["anyOf", "oneOf", "allOf"]), st.lists(inner, min_size=1, max_size=2)
        )
    ),
    max_leaves=5,
)


@given(RULES)
def test_whatever_json_schema_rejects_asks(rule):
    tool = PythonTool(**fields(on_x(rule)), input={})
    for value in [*SAMPLES, "light.a", [1]]:
        valid = Draft202012Validator(rule).is_valid(value)
        assert valid or needs_approval(tool, value)


def test_a_rule_that_cannot_be_decided_asks():
    rule = {"not": {"items": {"const": 1}}}
    assert not asks(rule, [1, 2])
    assert asks(rule, [1] * 200_000 + [2])


@pytest.mark.parametrize(
    ("unless", "warning"),
    [
        ({"not": on_x({"const": "unlock"})}, "is built on `not`"),
        (on_x({"anyOf": [{"items": {"not": LOCK}}]}), "is built on `not`"),
        (on_x({"$ref": "#/$defs/safe"}, safe={"not": LOCK}), "is built on `not`"),
        (on_x({"if": LOCK, "then": False}), "is built on `if`"),
        (on_x({"contains": LIGHT}), "uses `contains`"),
        (on_x({"format": "date"}), "uses `format`"),
        ({"required": ["not"], "properties": {"not": {"const": {"not": 1}}}}, None),
    ],
)
def test_tools_check_warns_of_a_rule_that_lets_too_much_through(tmp_path, unless, warning):
    path = write(tmp_path / "tools.yaml", {"tools": {"a.b": fields(unless) | {"input": {}}}})
    said = CliRunner().invoke(app, ["check", str(path)], env={"ADMIN_TOKEN": ADMIN_TOKEN})
    assert "is usable" in said.stdout
    assert f"approval.unless {warning}" in said.stderr if warning else "unless" not in said.stderr
