"""What /execute takes and what it answers, at the default settings."""

import json
import re

import pytest

from executor_guest.policy.rules import GUARD_NAMES

MIB = 2**20


def nested(levels):
    """A context that is so many levels deep, counting itself."""
    return {"deep": json.loads("[" * (levels - 1) + "]" * (levels - 1))}


def refusal(response):
    assert list(response.json()) == ["detail"]
    return response.status_code, response.json()["detail"]


@pytest.mark.both
def test_a_reply_has_every_field_of_the_contract(service):
    response = service.post("print('hi')\n_ = watts * 2", context={"watts": 21}, unknown="ignored")
    reply = response.json()
    assert reply.pop("execution_time") > 0
    assert reply.pop("memory_used_mb") >= 0
    assert re.fullmatch("[0-9a-f]{32}", reply.pop("run_id"))
    assert reply == {
        "success": True,
        "stdout": "hi\n",
        "stderr": "",
        "return_value": 42,
        "error": None,
        "error_kind": None,
        "traceback": None,
        "truncated": [],
        "tool_calls": [],
        "files": [],
        "files_omitted": [],
        "isolation": "microvm" if service.isolation == "firecracker" else "process",
        "request_id": response.headers["X-Request-ID"],
        "program": None,
        "program_sha256": None,
        "dry_run": False,
        "planned": [],
        "note": None,
        "notes": [],
    }
    phases = re.findall(r"(\w+);dur=[\d.]+", response.headers["Server-Timing"])
    assert phases == ["check", "queue", "sandbox", "run"]


def test_code_that_fails_gets_200_and_keeps_its_output(service):
    reply = service.run("print('so far', end='')\ncontext['power']", context=None)
    assert (reply["success"], reply["stdout"]) == (False, "so far")
    assert (reply["error_kind"], reply["error"]) == ("exception", "KeyError: 'power'")
    assert "line 2" in reply["traceback"]


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("", "Code payload is empty"),
        (" \r\n\t", "Code payload is empty"),
        ("#" * 10_001, "Code payload is 10001 bytes; limit is 10000 bytes"),
        ("#" + "é" * 5000, "Code payload is 10001 bytes; limit is 10000 bytes"),
        ("x = 1\ndef f(:", "Code failed to parse (line 2)"),
        ("x = 1\ny = '\0'", "Code failed to parse (line 2)"),
        ("x = 1\ny = '\ud800'", "Code failed to parse (line 2)"),
        ("a;" * 2000, "Code is too complex"),
        ("(" * 4000 + ")" * 4000, "Code is too complex"),
        ("1" + "+1" * 4900, "Code is too complex"),
        ("-" * 9000 + "1", "Code is too complex"),
        ("\nimport os", "Import of 'os' is not permitted (line 2)"),
        ("from . import x", "Relative imports are not permitted (line 1)"),
        ("eval('1')", "Use of 'eval' is not allowed (line 1)"),
        ("x.__dict__", "Attribute '__dict__' is not allowed (line 1)"),
    ],
    ids=lambda value: ascii(value[:24]),
)
def test_refused_code_gets_400_with_the_text_of_the_contract(service, code, text):
    status, detail = refusal(service.http.post("/execute", content=json.dumps({"code": code})))
    assert (status, detail[: len(text)]) == (400, text)


def test_code_may_be_as_long_as_the_limit(service):
    assert service.value("7 #".ljust(10_000, "x")) == 7


@pytest.mark.parametrize(
    ("fields", "kind", "place"),
    [
        ({}, "missing", ["code"]),
        ({"code": None}, "string_type", ["code"]),
        ({"code": ["1"]}, "string_type", ["code"]),
        ({"code": "1", "context": [1]}, "dict_type", ["context"]),
        ({"code": "1", "context": "{}"}, "dict_type", ["context"]),
        ({"code": "1", "timeout": 0}, "greater_than", ["timeout"]),
        ({"code": "1", "timeout": "5"}, "float_type", ["timeout"]),
        ({"code": "1", "timeout": True}, "float_type", ["timeout"]),
        ({"code": "1", "timeout": float("nan")}, "finite_number", ["timeout"]),
        ({"code": "1", "timeout": 10**400}, "float_type", ["timeout"]),
        ({"code": "1", "tools": "data.*"}, "list_type", ["tools"]),
        ({"code": "1", "tools": ["a", 1]}, "string_type", ["tools", 1]),
        ({"code": "1", "tools": ["a"] * 257}, "too_long", ["tools"]),
        ([], "model_type", []),
    ],
)
def test_a_wrong_shape_gets_422_that_names_the_field(service, fields, kind, place):
    status, (problem,) = refusal(service.http.post("/execute", content=json.dumps(fields)))
    assert (status, problem["type"], problem["loc"]) == (422, kind, ["body", *place])
    assert list(problem) == ["type", "loc", "msg"]


@pytest.mark.parametrize("key", ["__builtins__", "__name__", "tools", *sorted(GUARD_NAMES)])
def test_context_cannot_replace_builtins_guards_or_tools(service, key):
    status, detail = refusal(service.post("1", context={"fine": 1, key: {}}))
    assert status == 400
    assert detail.startswith(f"Context key '{key}' is reserved")


def test_context_is_plain_data_whatever_it_looks_like(service):
    data = {"__class__": "os.system", "__reduce__": ["eval", "1"], "tools": {"py/object": "x"}}
    context = {"data": data, "sensor.power": 5, "": None, "big": 10**40, "text": "'\"\\\0é😀"}
    code = "[context, data is context['data'], type(data) is dict]"
    assert service.value(code, context=context) == [context, True, True]


def test_a_key_named_context_wins(service):
    assert service.value("[context, other]", context={"context": 1, "other": 2}) == [1, 2]


@pytest.mark.language
def test_nan_and_lone_surrogates_reach_the_code_as_python_reads_them(service):
    body = rb"""{"code": "ascii(context)", "context": {"\ud800": ["\udc00", NaN, -Infinity]}}"""
    reply = service.http.post("/execute", content=body).json()
    assert reply["return_value"] == r"{'\ud800': ['\udc00', nan, -inf]}"


def test_context_may_be_32_levels_deep_and_no_more(service):
    assert service.value("context", context=nested(32)) == nested(32)
    status, detail = refusal(service.post("1", context=nested(33)))
    assert (status, detail) == (400, "Context nesting is over 32 levels: flatten it")


def test_context_may_hold_200000_containers_and_no_more(service):
    assert service.value("len(rows)", context={"rows": [[]] * 199_998}, tools=[]) == 199_998
    for rows in (199_999, 1_000_000):
        status, detail = refusal(service.post("1", context={"rows": [[]] * rows}))
        assert (status, detail) == (413, "Context is too large; limit is 200000 arrays and objects")


@pytest.mark.both
def test_context_may_be_4_mib_and_no_more(service):
    room = 4 * MIB - len('{"text":""}')
    assert service.value("len(text)", context={"text": "x" * room}) == room
    status, detail = refusal(service.post("1", context={"text": "x" * (room + 1)}))
    assert status == 413
    assert detail == "Context is 4194305 bytes; limit is 4194304 bytes (MAX_CONTEXT_BYTES)"


def test_a_request_may_shorten_its_timeout(service):
    reply = service.run("import time\ntime.sleep(600)", timeout=0.25)
    assert reply["error_kind"] == "timeout"
    assert "timeout" in reply["error"]
    assert "0.25 seconds" in reply["error"]
