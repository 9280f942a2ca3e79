"""Seeded properties of all that reads hostile bytes: frames, JSON nesting, source and orders."""

import ast
import contextlib
import json
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from executor_guest import nesting, rules, validator, wire
from executor_guest.program import compile_program
from executor_guest.source import normalise
from homeiq_executor.sandbox.firecracker import orders
from tests.language import programs, test_policy

TRICKY_TEXT = st.text(
    st.sampled_from('[]{}"\\ua,') | st.characters(max_codepoint=0x2FFF), max_size=8
)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | TRICKY_TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TRICKY_TEXT, inner, max_size=3),
    max_leaves=12,
)
WORDS = """
    x 1 ( ) [ ] { } : , . = * @ ' " ``` \\ f' # ; lambda def class match case import from
    await return yield try finally if else __class__ _y type eval
"""
TOKENS = st.sampled_from([*WORDS.split(), " ", "\n", "\r", "\0", "\ud800", "\f"])


def done(value):
    return wire.encode(
        "done", value=value, error_kind=None, error=None, traceback=None, memory_kb=0
    )


def decode(chunks, limit=10_000):
    decoder, messages = wire.Decoder(limit), []
    for chunk in chunks:
        decoder.feed(chunk)
        while (frame := decoder.next_frame()) is not None:
            messages.append(wire.parse_from_guest(frame))
    return messages


def validate(code):
    return validator.validate(
        code, max_bytes=50_000, max_nodes=20_000, imports=rules.ALLOWED_IMPORTS
    )


@given(st.lists(VALUES, max_size=3))
def test_frames_survive_being_fed_one_byte_at_a_time(values):
    stream = b"".join(map(done, values))
    assert [message["value"] for message in decode(bytes([byte]) for byte in stream)] == values


@settings(max_examples=300)
@given(VALUES, st.integers(0, 200), st.integers(0, 3), st.binary(max_size=6))
def test_damaged_frame_is_a_protocol_error_or_a_well_formed_message(value, at, cut, junk):
    body = done(value)[4:]
    body = body[:at] + junk + body[at + cut :]
    with contextlib.suppress(wire.ProtocolError):
        (message,) = decode([len(body).to_bytes(4, "big") + body])
        assert set(message) == {"type", *wire.FROM_GUEST[message["type"]]}
        assert json.dumps(message, allow_nan=False, ensure_ascii=False).encode()


@given(st.sampled_from(list(wire.FROM_GUEST)), st.data())
def test_field_of_the_wrong_type_is_a_protocol_error(kind, data):
    fields = {name: data.draw(VALUES) for name in wire.FROM_GUEST[kind]}
    if all(type(fields[name]) in types for name, types in wire.FROM_GUEST[kind].items()):
        assert decode([wire.encode(kind, **fields)]) == [{"type": kind, **fields}]
    else:
        with pytest.raises(wire.ProtocolError):
            decode([wire.encode(kind, **fields)])


def test_length_is_refused_before_the_frame_arrives():
    with pytest.raises(wire.ProtocolError, match="over the limit"):
        decode([(10_001).to_bytes(4, "big")])


@pytest.mark.parametrize(
    "value", [b"1e999", b"-Infinity", b"9" * 5000, b'"\\uDC00"', b"[" * 65 + b"]" * 65]
)
def test_json_that_is_not_strict_is_refused(value):
    with pytest.raises(wire.ProtocolError):
        decode([done(value)])


@given(VALUES, st.booleans())
def test_nesting_agrees_with_the_parsed_value(value, escaped):
    def shape(node):
        if not isinstance(node, list | dict):
            return 0, 0
        below = [shape(item) for item in (node.values() if isinstance(node, dict) else node)]
        return 1 + max((depth for depth, _ in below), default=0), 1 + sum(
            count for _, count in below
        )

    text = json.dumps(value, ensure_ascii=escaped).encode()
    assert nesting.measure(text, most_containers=1000) == shape(value)


@settings(max_examples=500)
@given(st.lists(TOKENS, max_size=12).map(" ".join) | st.lists(TOKENS, max_size=12).map("".join))
@pytest.mark.filterwarnings("ignore")
def test_validator_refuses_clearly_or_passes_what_the_guest_can_compile(code):
    try:
        source = validate(code)
    except validator.Rejected as rejection:
        detail = rejection.detail
    else:
        assert compile_program(source, rules.ALLOWED_IMPORTS).code
        return
    assert detail.encode().startswith(
        (b"Code ", b"Use of ", b"Attribute ", b"Import of ", b"Relative ")
    )


@settings(max_examples=25)
@given(
    st.integers(0, 999),
    st.sampled_from(["", "  ", "\t"]),
    st.sampled_from(["\n", "\r\n"]),
    st.booleans(),
)
def test_wrapping_changes_neither_the_program_nor_its_lines(seed, margin, newline, fenced):
    source = programs.program(seed) + 'text = """a\n b"""'
    wrapped = f"```py\n{source}\n```" if fenced else f"# note\n{source}\n"
    wrapped = "\ufeff" + textwrap.indent(wrapped, margin).replace("\n", newline)
    trees = [ast.parse(text) for text in (normalise(wrapped), "\n" + source)]
    assert len({ast.dump(tree, include_attributes=True) for tree in trees}) == 1


@pytest.mark.parametrize("name", sorted(set(test_policy.BEFORE_THE_RUN) - {"three-argument-type"}))
def test_policy_refuses_with_the_validator_gone(name):
    with pytest.raises(validator.Rejected):
        compile_program(test_policy.BEFORE_THE_RUN[name], rules.ALLOWED_IMPORTS)


@given(
    st.sampled_from([b"", *(order.value for order in orders.Order)]),
    st.binary(max_size=8),
    st.sampled_from([None, orders.Order.TEMPLATE, orders.Order.CLONE]),
)
def test_launcher_accepts_only_a_bare_word_in_its_turn(word, suffix, started_by):
    allowed = {None: b"describe template clone", "TEMPLATE": b"seal destroy", "CLONE": b"destroy"}
    if word + suffix in allowed[started_by and started_by.name].split():
        assert orders.parse(word + suffix, started_by).value == word + suffix
    else:
        with pytest.raises(orders.OrderError):
            orders.parse(word + suffix, started_by)
