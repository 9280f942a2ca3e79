"""Seeded properties of what reads a guest's bytes: frames and the nesting of JSON."""

import contextlib
import json
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from executor_protocol import frames, messages, nesting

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


def done(value):
    return frames.encode(messages.Done(value=value if type(value) is bytes else frames.dump(value)))


def decode(chunks, limit=10_000):
    decoder, found = frames.Decoder(limit), []
    for chunk in chunks:
        decoder.feed(chunk)
        while (frame := decoder.next_frame()) is not None:
            found.append(frames.parse_from_guest(frame))
    return found


def values_in(chunks):
    return [frames.load_strictly(message.value) for message in decode(chunks)]


@given(st.lists(VALUES, max_size=3))
def test_frames_survive_being_fed_one_byte_at_a_time(values):
    stream = b"".join(map(done, values))
    assert values_in(bytes([byte]) for byte in stream) == values


@settings(max_examples=300)
@given(VALUES, st.integers(0, 200), st.integers(0, 3), st.binary(max_size=6))
def test_damaged_frame_is_a_protocol_error_or_a_well_formed_message(value, at, cut, junk):
    body = done(value)[4:]
    body = body[:at] + junk + body[at + cut :]
    with contextlib.suppress(frames.ProtocolError):
        (message,) = decode([len(body).to_bytes(4, "big") + body])
        assert isinstance(message, messages.Done)
        fields = message._replace(value=frames.load_strictly(message.value))
        assert json.dumps(fields, allow_nan=False, ensure_ascii=False).encode()


@given(st.sampled_from(get_args(messages.FromGuest)), st.data())
def test_field_of_the_wrong_type_is_a_protocol_error(kind, data):
    hints = kind.__annotations__.values()
    message = kind(*(data.draw(st.binary() if hint is bytes else VALUES) for hint in hints))
    if all(
        type(field) in (get_args(hint) or [hint])
        for field, hint in zip(message, hints, strict=True)
    ):
        assert decode([frames.encode(message)]) == [message]
    else:
        with pytest.raises(frames.ProtocolError):
            decode([frames.encode(message)])


def test_length_is_refused_before_the_frame_arrives():
    with pytest.raises(frames.ProtocolError, match="over the limit"):
        decode([(10_001).to_bytes(4, "big")])


@pytest.mark.parametrize(
    "value", [b"1e999", b"-Infinity", b"9" * 5000, b'"\\uDC00"', b"[" * 65 + b"]" * 65]
)
def test_json_that_is_not_strict_is_refused(value):
    with pytest.raises(frames.ProtocolError):
        values_in([done(value)])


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
