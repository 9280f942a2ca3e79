"""Seeded properties of the parsers, against another implementation where there is one."""

import contextlib
import fnmatch
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from executor_protocol import frames
from homeiq_executor.tools import answers, arguments
from homeiq_executor.tools.budget import Budget
from homeiq_executor.tools.callers import covers
from homeiq_executor.tools.failures import CallRefused
from homeiq_executor.tools.redaction import Redactor
from homeiq_executor.tools.yamlfile import Document, YamlError, dump


def values(leaves, keys):
    return st.recursive(
        leaves,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
        max_leaves=6,
    )


TEXT = st.text("ab:#'\"\\/{[-&*! \n😀", max_size=6)
SCALARS = st.none() | st.booleans() | st.integers()


@given(st.text("ab.*", max_size=6), st.text("ab.", max_size=6))
def test_globs_agree_with_fnmatch(pattern, name):
    assert covers([pattern], name) == fnmatch.fnmatchcase(name, pattern)


@given(values(SCALARS | TEXT | st.floats(allow_nan=False, allow_infinity=False), TEXT))
def test_json_reads_as_itself(value):
    assert Document(json.dumps(value, indent=1)).value == value


@given(
    st.lists(st.sampled_from([*"a1:-[]{},?|'\"\n\t\0 ", ": ", "&a ", "*a", "<<: ", "!t ", "\\U"]))
)
def test_any_text_reads_as_json_values_or_names_a_line(pieces):
    try:
        value = Document("".join(pieces)).value
    except YamlError as error:
        value = str(error)
        assert value.startswith("line ")
    assert json.loads(json.dumps(value, allow_nan=False)) == value


@given(values(SCALARS | TEXT | st.sampled_from(["1e3", "~", "on", "<<", "\x85", 1e20, 0.5]), TEXT))
def test_what_is_dumped_reads_as_itself(value):
    assert Document(dump({"a": value}, indent=2)).value == {"a": value}


@given(
    st.lists(values(SCALARS | st.text("a\n\r\u2028\x85"), TEXT)), st.sampled_from(["\n", "\r\n"])
)
def test_ndjson_reads_as_its_lines(rows, ending):
    text = "".join(json.dumps(row, ensure_ascii=False) + ending for row in rows)
    assert answers.parse_lines(text) == rows


def test_yaml_does_not_guess():
    text = "on: [on, off, no, 12:30, 010, 2026-01-05, '1', 1e3, true, ~]"
    expected = ["on", "off", "no", "12:30", "010", "2026-01-05", "1", 1000, True, None]
    assert Document(text).value == {"on": expected}


@pytest.mark.parametrize("escape", [r"\ud800", r"\U00110000", r"\Uffffffff"])
def test_an_escape_that_names_no_character_is_refused(escape):
    with pytest.raises(YamlError, match="line 2: not YAML"):
        Document(f'a: 1\nb: "{escape}"')


def test_aliases_cannot_multiply_without_bound():
    lines = [f"a{n}: &a{n} [{f'*a{n - 1},' * 9 if n else 1}]" for n in range(12)]
    with pytest.raises(YamlError, match="holds over"):
        Document("\n".join(lines))


@given(values(SCALARS | st.floats() | st.text('a"\0\ud800'), st.text("a\udc00")))
def test_any_answer_becomes_strict_json(value):
    encoded = answers.encode(answers.parse(json.dumps(value)), Redactor([]), 2**20)
    assert list(frames.load_strictly(b'{"answer":%s}' % encoded)) == ["answer"]


@given(st.text('XY"\\/é\x01\x7f+ ', min_size=6), TEXT, TEXT)
def test_a_secret_survives_in_no_surroundings(secret, before, after):
    text = before + secret + after
    [(key, [item])] = json.loads(answers.encode({text: [text]}, Redactor([secret]), 2**20)).items()
    assert secret not in key
    assert secret not in item


SPELLINGS = [
    *(b'"se', b"c", b"\\u0063", b"/", b"\\/", b'ret"', b'"', b"\\u00e9", b"\\u00E9", "é".encode()),
    *(b"\\ud83d", b"\xff", b"\n", b"1", b"1e999", b"1E+400", b"9" * 400, b".5", b"NaN", b"[", b"]"),
]


@pytest.mark.parametrize("secret", ["sec/ret", "secéret"])
@settings(max_examples=500)
@given(st.lists(st.sampled_from(SPELLINGS), max_size=3), st.sampled_from([b"%s", b'"se%sret"']))
def test_no_escape_in_an_upstreams_json_hides_a_secret(secret, pieces, frame):
    with contextlib.suppress(ValueError):
        value = answers.parse((frame % b"".join(pieces)).decode())
        assert secret not in str(frames.load(answers.encode(value, Redactor([secret]), 10_000)))


def test_a_secret_in_a_tuple_is_redacted_and_an_unknown_type_fails_closed():
    redactor = Redactor(["sec/ret"])
    assert answers.encode({"a": [("sec/ret", 1)]}, redactor, 100) == b'{"a":[["[redacted]",1]]}'
    for unknown in ({"sec/ret"}, b"sec/ret", ValueError("sec/ret")):
        with pytest.raises(TypeError):
            redactor.value([unknown])


def test_bytes_without_a_secret_are_left_as_they_are():
    data = b"?" * 20 + bytes(range(256))
    assert answers.encode(data, Redactor(["пароль-пароль", "密码密码密码"]), 2**20) == data


@given(st.lists(values(st.sampled_from([0, 1, 1.0, True, "1", None]), st.just("a")), max_size=3))
def test_unique_items_agrees_with_jsonschema(items):
    from jsonschema import Draft202012Validator

    def same(one, other):
        return Draft202012Validator({"const": one}).is_valid(other)

    unique = False
    with contextlib.suppress(CallRefused):
        arguments.check({"a": items}, {"properties": {"a": {"uniqueItems": True}}}, Budget())
        unique = True
    assert unique != any(same(one, other) for n, one in enumerate(items) for other in items[:n])
