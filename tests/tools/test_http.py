"""`kind: http`. The service runs on the stub network, so no test here can send a stray packet."""

import json
import random
from urllib.parse import unquote

from tests.tools.catalogue import NEVER, PRIVATE, PUBLIC, named
from tests.tools.files import documented
from tests.tools.helpers import call_each, do


def at(namespace, *addresses):
    return f"{namespace}.{named(*addresses)[0]}", {}


def test_the_manuals_example(tooled):
    assert tooled.value(documented("http", "python")) == "sensor.power"


def test_the_example_file_speaks_the_data_api(tooled, house):
    history = {"entity_id": "a", "start_time": "b", "end_time": "c", "fields": ["state"]}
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
        "/mcp/tools/search_events?start_time=2026-01-05T00%3A00%3A00%2B01%3A00&limit=5"
    )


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
    ]
    answers, _ = call_each(tooled, [do("raw", type=kind, body=body) for kind, body, _ in expected])
    assert answers == [value for _, _, value in expected]


def test_a_failure_names_its_cause_and_no_address(tooled):
    expected = {
        "labelled as JSON": do("raw", type="application/json", body='{"a":'),
        "over 64 levels": do("raw", type="application/json", body="[" * 1200),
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
