"""Reading and parsing a body that may be anything."""

import gzip
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from homeiq_executor.errors import Refused
from homeiq_executor.execution import intake
from homeiq_executor.settings import Settings
from tests.support.raw import answer, begun

LIMIT = (4 + 1 + 48) * 2**20
TOO_LARGE = (
    413,
    f"The body is too large; limit is {LIMIT} bytes (MAX_CONTEXT_BYTES and MAX_FILES_BYTES)",
)
REFUSED_CODE = b'{"code": "import os"}'  # A 400 shows that the body was read, and costs no run.

unhurried = settings(suppress_health_check=[HealthCheck.too_slow])
tricky_text = st.text(st.sampled_from('[]{}"\\,:a\0é😀\ud800\u2028'), max_size=8)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | tricky_text,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(tricky_text, inner, max_size=4),
    max_leaves=12,
)


def inside(value):
    return list(value.values()) if isinstance(value, dict) else value


def depth(value):
    return 1 + max(map(depth, inside(value)), default=0) if isinstance(value, dict | list) else 0


def containers(value):
    return 1 + sum(map(containers, inside(value))) if isinstance(value, dict | list) else 0


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "empty or cut short"),
        (b'{"code": "1"\n', "empty or cut short"),
        (b'```json\n{"code": "1"}\n```', "Markdown fence"),
        (b'{"code": "1" // one\n}', "no comments"),
        (b"{'code': '1'}", "take double quotes"),
        (b'{"code": "1", "context": None}', "true, false and null"),
        (b'{"code": "1", "tools": ["a",]}', "comma"),
        (b"print(1)", "Expecting value: line 1 column 1"),
        (b'{"code": "1",}', "line 1 column"),
        (b'{"code": "a\nb"}', "Invalid control character"),
        (b'{"code": "1"} {}', "Extra data"),
        (b'{"code": "1"}\0', "Extra data"),
        (b'{"code": "caf\xe9"}', "the body is not UTF-8"),
        (b'{"code": "1", "context": {"n": ' + b"9" * 4301 + b"}}", "over 4300 digits"),
        (b"]" * 100_000 + b"[" * 100_000, "Expecting value"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_bad_json_gets_422_with_the_cause(service, body, cause):
    response = service.http.post("/execute", content=body)
    (problem,) = response.json()["detail"]
    assert (response.status_code, problem["type"]) == (422, "json_invalid")
    assert cause in problem["msg"]


@pytest.mark.parametrize("opening", [b"[", b'{"a":'])
def test_deep_nesting_is_refused_before_it_is_parsed(service, opening):
    response = service.http.post("/execute", content=opening * 1_000_000)
    assert response.status_code == 400
    assert response.json()["detail"].startswith("Context nesting")


@pytest.mark.parametrize(
    "kind", ["text/plain", "application/x-www-form-urlencoded", "a/b; charset=x"]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_json_is_read_whatever_its_content_type_and_encoding(service, kind, encoding):
    body = '{"code": "import café"}'.encode(encoding)
    response = service.http.post("/execute", content=body, headers={"Content-Type": kind})
    assert response.json()["detail"].startswith("Import of 'café' is not permitted")


@pytest.mark.parametrize("framed", [bytes, lambda body: iter([body])], ids=["length", "chunked"])
def test_a_body_may_be_as_large_as_the_limit_and_no_more(service, framed):
    at_limit = service.http.post("/execute", content=framed(REFUSED_CODE.ljust(LIMIT)))
    assert at_limit.json()["detail"].startswith("Import of 'os'")
    over = service.http.post("/execute", content=framed(REFUSED_CODE.ljust(LIMIT + 1)))
    assert (over.status_code, over.json()["detail"]) == TOO_LARGE


def test_a_huge_content_length_is_refused_without_waiting_for_the_body(service):
    with begun(service, f"Content-Length: {2**40}") as connection:
        assert answer(connection) == TOO_LARGE


def test_a_chunked_body_is_refused_without_waiting_for_its_end(service):
    endless = b"%x\r\n" % 2**40 + b" " * (LIMIT + 1)
    with begun(service, "Transfer-Encoding: chunked", endless) as connection:
        assert answer(connection) == TOO_LARGE


def test_a_compressed_body_is_not_inflated(service):
    body, headers = gzip.compress(REFUSED_CODE, mtime=0), {"Content-Encoding": "gzip"}
    assert service.http.post("/execute", content=body, headers=headers).status_code == 422


@unhurried
@given(st.dictionaries(tricky_text, values, max_size=4), st.booleans(), st.sampled_from([None, 1]))
def test_a_context_is_parsed_as_python_parses_it_and_counted_exactly(context, escaped, indent):
    context = context | {"enough to matter": [[]] * 32}
    text = json.dumps({"code": "1", "context": context}, ensure_ascii=escaped, indent=indent)
    fields, counted = intake.parse_json(text.encode("utf-8", "surrogatepass"), context_at_depth=1)
    assert ascii(fields) == ascii(json.loads(text))
    assert counted == 1 + containers(context)


@unhurried
@given(values, tricky_text, st.integers(31, 34))
def test_brackets_and_escapes_in_strings_do_not_move_the_depth_limit(value, key, levels):
    context = {key: value}
    while depth(context) < levels:
        context = {key: context}
    body = json.dumps({"code": key, "context": context}).encode()
    if levels <= 32:
        assert depth(json.loads(intake.read_request(body, Settings()).context)) == levels
    else:
        with pytest.raises(Refused, match="Context nesting"):
            intake.read_request(body, Settings())


@st.composite
def damaged_bodies(draw):
    fields = dict.fromkeys(("context", "timeout", "tools"), values)
    sound = {"code": "import os", **draw(st.fixed_dictionaries({}, optional=fields))}
    body = json.dumps(sound).encode(draw(st.sampled_from(["utf-8", "utf-16"])))
    # The damage keeps clear of the code, so that no example costs a run.
    start = draw(st.integers(body.index(b"s") + 4, max(len(body), body.index(b"s") + 4)))
    return body[:start] + draw(st.binary(max_size=3)) + body[start + draw(st.integers(0, 3)) :]


@unhurried
@given(st.binary(max_size=40).filter(lambda body: b"code" not in body) | damaged_bodies())
def test_any_bytes_get_a_4xx_with_a_reason(service, body):
    response = service.http.post("/execute", content=body)
    assert response.status_code in (400, 422)
    assert response.json()["detail"]
