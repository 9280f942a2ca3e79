"""A program gets only the arguments that were approved, and keeps its own `state`."""

import pytest

from tests.programs.keeping import CLOCK, MODEL, ask, over_mcp, put, run, save, shown
from tests.support.owner import sent
from tests.support.service import TOKEN

WARM = {"properties": {"t": {"type": "integer", "maximum": 25, "default": 20}}}
HEAT = "import house\nawait house.plug(f\"heat-{min(context['t'], 200)}\")"


@pytest.mark.parametrize(
    "arguments", [{"context": {"t": 99}}, {"tt": 21}, {"min": 1}, {"house": 1}, {"trigger": {}}]
)
def test_an_undeclared_argument_is_refused(kept, house, arguments):
    save(kept, "heat", HEAT, input=WARM, tools=["house.plug"])
    refused = run(kept, "heat", arguments=arguments)
    assert refused.status_code == 422
    assert f"'{next(iter(arguments))}' is not one of its arguments" in refused.text
    assert "heat(*, t: int = 20" in refused.text
    assert over_mcp(kept, TOKEN, "run_program", name="heat", arguments=arguments)[0]
    assert not sent(house, "heat-")


def test_a_schema_may_allow_other_arguments_but_none_that_replaces_a_global(kept):
    schema = WARM | {"additionalProperties": True}
    save(kept, "open_ended", "[t, extra]", input=schema, tools=["house.plug"])
    assert run(kept, "open_ended", arguments={"extra": 1}).json()["return_value"] == [20, 1]
    for name in ("context", "state", "trigger", "tools", "min", "print", "ToolError", "house"):
        assert run(kept, "open_ended", arguments={"extra": 1, name: 1}).status_code == 422, name


def test_an_argument_may_be_declared_in_any_part_of_the_schema(kept):
    schema = {
        "required": ["a"],
        "allOf": [{"$ref": "#/$defs/more"}],
        "properties": {"max": {}},
        "$defs": {"more": {"properties": {"b": {"maximum": 3}}}},
    }
    save(kept, "parts", "[a, b, max]", input=schema)
    assert run(kept, "parts", arguments={"a": 1, "b": 2, "max": 3}).json()["return_value"] == [
        1,
        2,
        3,
    ]
    assert run(kept, "parts", arguments={"a": 1, "b": 4}).status_code == 422


@pytest.mark.parametrize(
    "rule",
    [
        {"type": "integer", "default": "010"},
        {"maximum": 25, "default": 99},
        {"enum": ["on", "off"], "default": True},
        {"items": {"type": "string"}, "default": [1]},
    ],
)
def test_a_default_that_breaks_its_rule_is_refused_when_saved(kept, rule):
    refused = put(kept, "bad_default", "days", input={"properties": {"days": rule}})
    assert (refused.status_code, "the default of `days`" in refused.text) == (422, True)


def test_neither_a_default_nor_an_unused_choice_is_a_way_round_a_rule(kept):
    schema = {
        "properties": {"room": {"default": "nursery"}, "t": {}},
        "if": {"properties": {"room": {"const": "nursery"}}, "required": ["room"]},
        "then": {"properties": {"t": {"maximum": 24}}},
        "anyOf": [{"required": ["t"]}, {"properties": {"mode": {"enum": ["eco"]}}}],
    }
    save(kept, "rules", "[room, t]", input=schema)
    assert run(kept, "rules", arguments={"t": 20}).json()["return_value"] == ["nursery", 20]
    for arguments in ({"t": 90}, {"t": 20, "mode": "boost"}):
        assert run(kept, "rules", arguments=arguments).status_code == 422


def test_a_default_of_null_marks_an_optional_argument(kept):
    save(
        kept,
        "optional",
        "[room]",
        input={"properties": {"room": {"type": "string", "default": None}}},
    )
    assert run(kept, "optional").json()["return_value"] == [None]


@pytest.mark.parametrize(
    "code",
    [
        'for state in [{"entity_id": "light.a"}]: pass',
        "for _, state in {}.items(): pass",
        "state = tools['house.do'].run('echo', 'x')",
        "if context:\n    state = context",
        "state = dict(context)",
        "state = dict(**context)",
        "state = {**context, 'n': 1}",
        "state = context | {'n': 1}",
        "state, other = {}, {}",
        "state = []",
        "state += 1",
        "del state",
        "[(state := row) for row in [{}]]",
        "with open('a') as state: pass",
        "try: pass\nexcept Exception as state: pass",
        "match {}:\n    case {**state}: pass",
        "match {}:\n    case state: pass",
        "import json as state",
        "def state(): pass",
        "class state: pass",
        "def f(row):\n    global state\n    state = row",
    ],
)
def test_code_that_would_replace_its_state_is_refused_when_saved(kept, code):
    refused = put(kept, "rebinds", code, tools=["house.do"])
    assert (refused.status_code, "would replace `state`" in refused.text) == (422, True)


@pytest.mark.parametrize(
    "code",
    [
        "state = {}",
        "state |= {'a': 1}",
        "if not state:\n    state = {'n': 0}",
        "state = {'n': 0} | state",
        "state = context | state | {'n': 0}",
        "state = {**context, **state}",
        "state = {key: value for key, value in state.items() if value}",
        "[state for state in [1, 2]]",
        "def f(state):\n    for state in state: pass\nf([1])",
    ],
)
def test_code_that_keeps_its_own_dict_is_saved_and_runs(kept, code):
    save(kept, "keeps_it", code)
    assert run(kept, "keeps_it").json()["success"]


@pytest.mark.parametrize("query", ["dry_run=true", "dry_run", "dry-run=1", "dryRun=false"])
def test_dry_run_in_a_url_is_refused(kept, house, query):
    code = "tools['house.plug'].run('from-the-url')"
    save(kept, "plugs", code, tools=["house.plug"])
    plain = ask(kept, TOKEN, "POST", f"/execute?{query}", code=code, tools=["house.plug"])
    program = ask(kept, TOKEN, "POST", f"/programs/plugs/run?{query}")
    call = {"name": "run_program", "arguments": {"name": "plugs"}}
    mcp = ask(
        kept, TOKEN, "POST", f"/mcp?{query}", jsonrpc="2.0", id=1, method="tools/call", params=call
    )
    assert [one.status_code for one in (plain, program, mcp)] == [422] * 3
    assert not sent(house, "from-the-url")


def test_one_callers_proposal_does_not_replace_anothers(kept):
    assert put(kept, "daily_shared", "'first'", MODEL).status_code == 202
    assert put(kept, "daily_shared", "'second'", CLOCK).status_code == 409
    assert shown(kept, "daily_shared")["proposal"]["code"] == "'first'"
