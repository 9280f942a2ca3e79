"""A program as a plain Python file."""

import ast

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from homeiq_executor.commands import programfile

FILE = """\
# /// program
# description: Batteries, by area
# tools: [home.entities]
# input:
#   properties:
#     below: {type: integer, default: 20}
#     mode: {enum: [on, off]}
# ///

import home
"""
PROPERTIES = {"below": {"type": "integer", "default": 20}, "mode": {"enum": ["on", "off"]}}
FIELDS = {
    "description": "Batteries, by area",
    "tools": ["home.entities"],
    "input": {"properties": PROPERTIES},
    "code": "import home\n",
}
TEXT = st.text(max_size=12) | st.sampled_from(["# ///", "/// program", "<<", "1e3", "null", "a: b"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)


@pytest.mark.parametrize(
    "saved",
    [
        FILE,
        FILE.replace("\n", "\r\n"),
        FILE.replace("\n", "\r"),
        FILE.replace("\n#", " \n#").replace("///\n\n", "///\t\n \n"),
        FILE.replace("\n# tools", "\n\n#\n#tools"),
        FILE.replace("///\n\n", "///\n"),
    ],
)
def test_a_file_is_read_as_editors_leave_it(saved):
    assert programfile.parse(saved) == FIELDS


def test_what_comes_before_the_header_is_code_and_so_is_a_file_without_one():
    assert programfile.parse(f'"""Doc."""\n{FILE}')["code"] == '"""Doc."""\nimport home\n'
    assert programfile.parse("# /// script\n# ///\n1") == {"code": "# /// script\n# ///\n1"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("# ///\n", "", "line 1: the header must be comments, down to a line '# ///'"),
        ("# tools", "# tool", "line 3: the header takes description, .*, and not 'tool'"),
        ("# input", "# tools", "line 4: the key 'tools' is already on line 3"),
        ("[home.entities]", "home: entities", "line 3: not YAML"),
        ("{enum: [on, off]}", "#ff0000", "line 7: YAML takes a value that starts with # for a"),
    ],
)
def test_a_bad_header_is_refused_with_the_files_own_line(old, new, message):
    with pytest.raises(ValueError, match=f"^{message}"):
        programfile.parse(FILE.replace(old, new))


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        *(
            (text, text)
            for text in ("The #1 mornings", "Report: x", "2030", "[Beta] a", '"A" b', "*")
        ),
        ("One: a\n#   and #2", "One: a and #2"),
        ('"In: quotes"', "In: quotes"),
        (">-\n#   Folded\n#   text", "Folded text"),
    ],
)
def test_a_description_is_its_whole_line(written, meant):
    assert programfile.parse(FILE.replace("Batteries, by area", written))["description"] == meant
    nested = f"\n#       description: {written.replace('#   ', '#         ')}"
    schema = programfile.parse(FILE.replace(" {enum: [on, off]}", nested))["input"]
    assert schema["properties"]["mode"] == {"description": meant}


@given(
    st.lists(TEXT, max_size=20).map(" ".join),
    st.dictionaries(TEXT, JSON, max_size=3),
    st.sampled_from(["1", "\n\n1\n", " \n1", "", FILE]),
)
@example("x" * 96 + " ///", {}, "1")
def test_what_is_written_is_python_and_reads_back_the_same(description, schema, code):
    version = {"description": description, "tools": ["a.b"], "input": schema, "code": code}
    written = programfile.write(version)
    assert ast.dump(ast.parse(written)) == ast.dump(ast.parse(code))
    assert repr(programfile.parse(written)) == repr(version)
