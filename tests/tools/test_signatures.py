"""What a model meets: signatures, the search for tools, and the spelling of arguments."""

import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st

from homeiq_executor.tools.budget import Budget
from homeiq_executor.tools.failures import CallRefused
from homeiq_executor.tools.kinds.python import PythonTool
from homeiq_executor.tools.signatures import search, signature

TEXT, NULL = {"type": "string"}, {"type": "null"}


def tool(description="d", output=None, approval=False, **schema):
    fields = {"description": description, "output": output, "approval": approval}
    return PythonTool(kind="python", code="1", input=schema, **fields)


def refusal(checking, **arguments):
    with pytest.raises(CallRefused) as caught:
        checking.checked(arguments, Budget())
    return str(caught.value)


def shown(reply):
    return [line.split()[2].partition("(")[0] for line in reply.split("\n") if "async def" in line]


PANTRY = {
    **{
        f"pantry.get_stock_{thing}_{n}": tool(f"What is in the list of {thing} that is in stock")
        for thing in ("products", "locations", "entries")
        for n in range(10)
    },
    "pantry.get_stock": tool(
        "Returns all products which are currently in stock, " + "and more " * 9
    ),
    "pantry.listChores": tool("Jobs that are due"),
    "heat.get": tool("Raumtemperatur", properties={"batteryLevel": {}}),
    "lamp.turn_off": tool(),
    "lamp.turn_on": tool(),
}


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("what is in stock", "pantry.get_stock"),
        ("pantry.get_stock_entries_7", "pantry.get_stock_entries_7"),
        ("Which chore?", "pantry.listChores"),
        ("batteries", "heat.get"),
        ("temperatur", "heat.get"),
        ("turning on the lamps", "lamp.turn_on"),
        ('chores" OR (NEAR * \0 \ud800', "pantry.listChores"),
    ],
)
def test_the_best_match_comes_first(query, first):
    assert shown(search(PANTRY, query))[0] == first


def test_other_entries_are_ranked_with_the_tools():
    others = {"weekly_bill": "run_program weekly_bill()\n    # The cost of the week"}
    assert search(PANTRY, "what did the week cost", others) == others["weekly_bill"]
    assert search({}, "", others) == others["weekly_bill"]
    assert "weekly_bill" not in search(PANTRY, "lamp", others)


def test_a_reply_is_bounded_and_says_what_it_leaves_out():
    fields = {f"field_{n}": {"enum": [f"value_{k}" for k in range(200)]} for n in range(12)}
    vast = tool("Vast. " * 2000, {"type": "object", "properties": fields}, True, properties=fields)
    tools = {f"api.tool_{n}": vast for n in range(400)}
    reply = search(tools, "vast")
    assert len(reply) < 16_000
    for said in ("', ...]", "Search for its name alone", "owner's approval", " in all)"):
        assert said in reply
    assert "'value_29'" in search(tools, "api.tool_399")
    assert len(search(tools, "absent")) < 2_000
    wide = signature("a.b", tool(properties={f"argument_{n}": TEXT for n in range(500)}))
    assert len(wide) <= 1_500
    assert wide.endswith(", ...)")


LIMITED = tool(
    properties={
        "note": {"anyOf": [TEXT | {"maxLength": 5}, NULL]},
        "tags": {"type": "array", "maxItems": 2, "items": {"$ref": "#/$defs/tag"}},
        "level": {"allOf": [{"type": "number"}, {"exclusiveMinimum": 0}]},
        "when": {"oneOf": [{"type": "integer", "minimum": 1}, TEXT | {"minLength": 4}]},
        "room": {"type": "object", "properties": {"floor": {"maximum": 3}}},
    },
    **{"$defs": {"tag": TEXT | {"pattern": "^#"}}},
)


def test_limits_show_wherever_the_schema_has_them():
    assert search({"a.b": LIMITED}, "").splitlines()[2:] == [
        "async def a.b(*, note: str | None = ..., tags: list[str] = ..., level: float = ..., "
        "when: int | str = ..., room: {'floor': Any} = ...)",
        "    # d",
        "    # note: maxLength 5",
        "    # tags: maxItems 2",
        "    # tags[i]: pattern ^#",
        "    # level: exclusiveMinimum 0",
        "    # when: minimum 1, or minLength 4",
        "    # room['floor']: maximum 3",
    ]


def test_a_refusal_gives_the_limit():
    assert refusal(LIMITED, note="toolong").endswith("note: 'toolong' is too long (maxLength is 5)")
    assert refusal(LIMITED, note="x" * 9000).endswith("is too long (maxLength is 5)")
    assert refusal(LIMITED, tags=["#"] * 3).endswith("is too long (maxItems is 2)")
    assert refusal(LIMITED, when="now").endswith("is too short (minLength is 4)")
    assert refusal(LIMITED, note=1).endswith("not of type 'string'; 1 is not of type 'null'")


PAGED = tool(
    additionalProperties=False,
    required=["from"],
    properties={
        "from": TEXT,
        "page-size": {"type": "integer", "default": 10},
        "filter[name]": {"enum": ["a"]},
        "to": {"anyOf": [TEXT, NULL]},
    },
    approval={"unless": {"properties": {"page-size": {"maximum": 50}}}},
)


def test_a_parameter_has_a_spelling_that_python_allows():
    assert signature("a.b", PAGED) == (
        "a.b(from_: str, *, page_size: int = 10, filter_name: Literal['a'] = ..., "
        "to: str | None = ...)"
    )
    given = {"from_": "x", "page_size": 5, "filter[name]": "a"}
    assert PAGED.checked(given, Budget()) == {"from": "x", "page-size": 5, "filter[name]": "a"}
    assert "given twice" in refusal(PAGED, from_="x", **{"from": "y"})


async def test_the_approval_rule_sees_the_declared_name():
    assert (await PAGED.plan({"from_": "x", "page_size": 51}, Budget(), None)).why
    assert not (await PAGED.plan({"from_": "x", "page_size": 50}, Budget(), None)).why


def test_none_leaves_out_an_optional_argument_that_takes_no_null():
    given = {"from_": "x", "page_size": None, "filter_name": None, "to": None}
    assert PAGED.checked(given, Budget()) == {"from": "x", "page-size": 10, "to": None}
    assert "None is not of type 'string'" in refusal(PAGED, from_=None)
    assert "'misspelt' was unexpected" in refusal(PAGED, from_="x", misspelt=None)
    assert tool(additionalProperties=TEXT).checked({"a": None}, Budget()) == {}


@given(st.lists(st.text("aif_-.$1 µ²", max_size=3), unique=True, max_size=5))
def test_every_spelling_in_a_signature_reaches_its_own_parameter(names):
    numbered = tool(properties={name: {"const": n} for n, name in enumerate(names)})
    parameters = ast.parse(f"def {signature('f', numbered)}: pass").body[0].args
    given = {one.arg: one.annotation.slice.value for one in parameters.kwonlyargs}
    if more := parameters.kwarg and parameters.kwarg.annotation:
        given |= {k.value: v.slice.value for k, v in zip(more.keys, more.values, strict=True)}
    assert numbered.checked(given, Budget()) == {name: n for n, name in enumerate(names)}
