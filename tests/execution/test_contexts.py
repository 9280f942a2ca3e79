"""A context that is passed on as it came means what the full parser would have made of it."""

import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from executor_protocol import frames
from homeiq_executor.execution import contexts, intake
from homeiq_executor.execution.errors import RequestRefused
from homeiq_executor.settings import Settings

SETTINGS = Settings(max_context_bytes=20_000)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=8,
)
SLIPS = [*(bytes([byte]) for byte in b'0-+.eE"\\/u,:[]{} \t\n\x00\x1f\xff\xc3'), b"\\ud800", b""]


def outcome(read, value):
    body = b'{"code": "%s", "context": {"type": 1, "a": %s}}' % (b" " * 5000, value)
    try:
        request = read(body)
    except RequestRefused as refusal:
        return refusal.reason, refusal.detail
    context = None if request.problem else repr(frames.load(request.context))
    return context, request.first_keys, request.shadowed, str(request.problem)


def assert_both_agree(value):
    whole = outcome(lambda body: intake.compact(intake.parse_request(body), SETTINGS), value)
    assert outcome(lambda body: intake.read_request(body, SETTINGS), value) == whole


@settings(max_examples=600)
@given(VALUES, st.booleans(), st.integers(0, 200), st.sampled_from(SLIPS), st.integers(0, 1))
@example("ab", True, 2, b"\x1f", 0)
def test_whole_and_damaged_values_are_read_alike(value, escaped, place, slip, lost):
    text = json.dumps(value, ensure_ascii=escaped).encode()
    place %= len(text)
    assert_both_agree(text)
    assert_both_agree(text[:place] + slip + text[place + lost :])


@pytest.mark.parametrize(
    "value",
    [
        *(b"9" * digits for digits in (4300, 4301)),
        *(b"[" * depth + b"]" * depth for depth in (31, 32, 9000)),
        *(b'"%s"' % text for text in (b"x" * 20_000, b"\xed\xa0\x80", b"\\x", b"\\u12g4")),
        b"[1," + b" " * 20_000 + b"2]",
        b'1, "__builtins__": 2',
        b'1, "a": 1e999',
        b"01",
    ],
    ids=lambda value: f"{value[:9]}-{len(value)}",
)
def test_the_bounds_are_the_same(value):
    assert_both_agree(value)


def test_an_ordinary_context_is_passed_on_as_it_came():
    parts = contexts.take_apart(b'{"code": "a", "context": {"a": [1, 2.50]}}', 100)
    assert parts == (b'{"a": [1, 2.50]}', b'{"code":"a","context":{"a":null}}')
