"""`kind: http`. The service runs on the stub network, so no test here can send a stray packet."""

import json
import random
from urllib.parse import unquote

import jsonschema

from tests.support.calling import call_each, do
from tests.support.catalogue import NEVER, PRIVATE, PUBLIC, named
from tests.support.house import KEY


def at(namespace, *addresses):
    return f"{namespace}.{named(*addresses)[0]}", {}


def test_the_manuals_example(tooled):
    assert (
        tooled.value('tools["home.state"].run(entity_id="sensor.power")["entity_id"]')
        == "sensor.power"
    )


def test_the_example_file_speaks_the_data_api(tooled, house):
    history = {"entity_id": "a", "start_time": "-7d", "end_time": "now()", "fields": ["state"]}
    code = """
import data
await data.query_device_history(**history)
await data.search_events(start_time="2026-01-05T00:00:00+01:00", limit=5)
"""
    tooled.value(code, context={"history": history})
    first, second = house.seen[-2:]
    assert (first.method, first.target) == ("POST", "/mcp/tools/query_device_history")
    assert json.loads(first.body) == history
    assert (second.method, second.body) == ("POST", b"")
    assert second.target == (
        "/mcp/tools/search_events?start_time=2026-01-05T00%3A00%3A00%2B01%3A00"
        "&end_time=now%28%29&limit=5"
    )


def test_the_example_file_declares_the_shapes_that_the_data_api_has(tooled):
    span = {"entity_id": "sensor.power", "start_time": "-24h", "end_time": "now()"}
    calls = [
        ("data.get_devices", {}),
        ("data.query_device_history", span),
        ("data.search_events", {}),
    ]
    shapes = {tool["name"]: tool["output"] for tool in tooled.http.get("/tools").json()["tools"]}
    for (name, _), answer in zip(calls, call_each(tooled, calls)[0], strict=True):
        jsonschema.validate(answer, shapes[name])
        assert answer.keys() == shapes[name]["properties"].keys()


def test_the_example_file_keeps_flux_out_of_a_time(tooled):
    call = ("data.search_events", {"start_time": "-1h) |> count("})
    assert call_each(tooled, [call])[1] == ["refused"]


def test_a_path_value_cannot_change_the_path(tooled, house):
    values = ["..", ".", "", "a/b", "../admin", "a\\b", "%2e%2e", "a%2Fb", "a\r\nb", ["a"], None]
    before = len(house.seen)
    _, ends = call_each(tooled, [("house.do", {"action": "echo", "tag": tag}) for tag in values])
    assert ends == ["refused"] * len(values)
    assert len(house.seen) == before


def test_any_value_arrives_whole_in_its_own_place(tooled, house):
    seeded = random.Random(5)
    pieces = [*"?#&=;@:+ .é☃{}%", "{action}", "${DATA_API_KEY}", "%41"]
    values = ["v" + "".join(seeded.choices(pieces, k=5)) for _ in range(25)]
    answers, _ = call_each(tooled, [do("echo", value, **{value: value}) for value in values])
    assert [answer["query"] for answer in answers] == [{value: [value]} for value in values]
    paths = [seen.target.partition("?")[0].split("/") for seen in house.seen[-25:]]
    assert [list(map(unquote, path)) for path in paths] == [["", "do", "echo", v] for v in values]


def test_query_values_and_fixed_parameters(tooled):
    sent = [{"a": [1, 2.5], "b": True, "c": None}, {"scope": "all"}, {"a": {}}, {"a": "x" * 9000}]
    answers, ends = call_each(tooled, [("house.fixed", arguments) for arguments in sent])
    assert answers[0]["query"] == {"scope": ["public"], "a": ["1", "2.5"], "b": ["true"]}
    assert ends == ["ok", "refused", "refused", "refused"]


def test_the_body_is_parsed_if_it_is_json(tooled):
    expected = [
        ("application/json; charset=utf-8", '\ufeff{"a": "é"}', {"a": "é"}),
        ("application/problem+json", "42", 42),
        ("application/json", '[NaN, 1e999, "\\ud800"]', [None, None, "\ufffd"]),
        ("application/json", "", None),
        ("text/plain", "[1]", [1]),
        ("text/plain", "42", "42"),
        ("text/plain", '1,"error":null', '1,"error":null'),
        ("text/plain; charset=latin-1", "é", "Ã©"),
        ("text/plain; charset=unheard-of", "é", "é"),
        ("application/x-ndjson", '{"a": "\u2028"}\r\n\n2\n', [{"a": "\u2028"}, 2]),
        ("application/jsonl; charset=utf-8", "[1]", [[1]]),
        ("application/x-ndjson", "", []),
        ("image/svg+xml", "<svg/>", "<svg/>"),
    ]
    answers, _ = call_each(tooled, [do("raw", type=kind, body=body) for kind, body, _ in expected])
    assert answers == [value for _, _, value in expected]


def received(service, kind, body, tool="house.do"):
    code = "answer = tools[tool].run('bytes', 'x', type=kind, hex=body)\nrepr(answer)"
    return service.value(code, context={"tool": tool, "kind": kind, "body": body.hex()})


def test_what_is_not_text_arrives_as_its_bytes(tooled):
    csv = "Küche;21,5°\n"
    expected = [
        ("image/jpeg", b"\xff\xd8\xff\xe0\0\x10JFIF", None),
        ("application/pdf", b"%PDF-1.4 all ASCII", None),
        ("application/octet-stream", b"[1]", None),
        ("application/x-unheard-of", b"a\0b", None),
        ("text/csv", csv.encode("latin-1"), None),
        ("application/json", b'"\xe9"', None),
        ("text/plain; charset=hex", b"61", None),
        ("text/csv; charset=ISO-8859-1", csv.encode("latin-1"), csv),
        ("text/csv; charset=utf-16", csv.encode("utf-16"), csv),
    ]
    for kind, body, text in expected:
        assert received(tooled, kind, body) == repr(text or body), kind


def test_bytes_that_are_not_text_are_refused_by_name(tooled, house):
    before = len(house.seen)
    reply = tooled.run("tools['house.do'].run('echo', 'x', picture=[b'\\x89PNG'])")
    assert "`picture` holds bytes that are not UTF-8" in reply["error"]
    assert len(house.seen) == before


def test_python_spellings_and_none_apply_before_the_call(tooled):
    sent = {"name": "a", "from_": {"unit": "W"}, "count": None, "set": None}
    [answer], _ = call_each(tooled, [("house.strict", sent)])
    assert answer["json"] == {"name": "a", "from": {"unit": "W"}, "count": 3}


def test_a_declared_output_settles_what_text_is(tooled):
    texts = [received(tooled, "text/plain", body, "house.text") for body in (b"[6]", b"6", b"")]
    assert texts == ["'[6]'", "'6'", "''"]
    assert received(tooled, "text/plain", b"[6]", "house.picture") == "b'[6]'"


def test_a_secret_is_redacted_in_bytes_too(tooled):
    for encoding in ("latin-1", "utf-16"):
        answer = received(tooled, "text/csv", f"é,{KEY}".encode(encoding))
        assert answer == repr("é,[redacted]".encode(encoding))


def test_a_list_may_be_joined_with_commas(tooled):
    [answer], _ = call_each(tooled, [do("echo", tool="house.commas", a=["x", 2], b=[], c="y")])
    assert answer["query"] == {"a": ["x,2"], "c": ["y"]}


def test_a_failure_names_its_cause_and_no_address(tooled):
    expected = {
        "labelled as JSON": do("raw", type="application/json", body='{"a":'),
        "and is not": do("raw", type="application/x-ndjson", body="1\n2,3"),
        "over 64 levels deep": do("raw", type="application/json", body="[" * 1200),
        "compressed": do("gzip"),
        'answered 404: {"detail": "as asked"}': do("status", 404),
        "cannot be reached": ("house.down", {}),
        "cannot be resolved": ("house.unknown", {}),
    }
    answers, ends = call_each(tooled, list(expected.values()))
    assert ends == ["error"] * len(expected)
    for cause, answer in zip(expected, answers, strict=True):
        assert cause in answer
        assert "127.0.0.1" not in answer
        assert ".test" not in answer


def test_no_redirect_is_followed_and_no_cookie_kept(tooled, house):
    answers, ends = call_each(tooled, [do("status", 302), do("status", 307), *[do("echo")] * 2])
    assert ends == ["error", "error", "ok", "ok"]
    assert "a redirect" in answers[0]
    assert not house.asked("redirected")
    assert "Cookie" not in house.seen[-1].headers


def test_link_local_and_reserved_addresses_are_always_refused(tooled):
    log = len(tooled.log)
    answers, ends = call_each(tooled, [at("private", address) for address in NEVER])
    assert ends == ["refused"] * len(NEVER)
    assert all("never allowed" in answer for answer in answers)
    assert "stub: connect" not in tooled.log[log:]


def test_loopback_and_private_addresses_need_private_true(tooled, house):
    log, seen = len(tooled.log), len(house.seen)
    hosts = [*((address,) for address in PRIVATE), (PUBLIC, "10.7.7.7")]
    calls = [at(namespace, *host) for host in hosts for namespace in ("public", "publicmcp")]
    answers, ends = call_each(tooled, calls)
    assert ends == ["refused"] * len(calls)
    assert all("needs `private: true`" in answer for answer in answers)
    assert "stub: connect" not in tooled.log[log:]
    assert len(house.seen) == seen


def test_allowed_addresses_are_tried_in_turn(tooled):
    log = len(tooled.log)
    _, ends = call_each(tooled, [at("private", "10.7.7.8", "127.0.0.1"), at("public", PUBLIC)])
    assert ends == ["ok", "error"]
    assert "stub: connect 10.7.7.8" in tooled.log[log:]
    assert f"stub: connect {PUBLIC}" in tooled.log[log:]


def test_the_address_that_was_checked_is_the_one_that_is_used(tooled, house):
    # The name leads to loopback once, and to a link-local address from then on.
    assert call_each(tooled, [("house.rebinds", {})] * 2)[1] == ["ok", "refused"]
    assert tooled.log.count("stub: resolve rebinds.test") == 2
    [seen] = house.asked("/rebinds")
    assert seen.headers["Host"] == f"rebinds.test:{house.port}"


def test_a_certificate_is_checked_against_the_name(tooled, secure_house):
    answers, ends = call_each(tooled, [("house.secure", {}), ("house.misnamed", {})])
    assert ends == ["ok", "error"]
    assert "certificate is not trusted" in answers[1]
    assert [seen.target for seen in secure_house.seen] == ["/secure"]
