"""Seeded properties of the checks on source."""

import ast
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from executor_guest.policy import validator
from executor_guest.policy.imports import STRICT, Imports
from executor_guest.policy.program import compile_program
from executor_guest.policy.source import normalise
from tests.guest import programs, test_policy

WORDS = """
    x 1 ( ) [ ] { } : , . = * @ ' " ``` \\ f' # ; lambda def class match case import from
    await return yield try finally if else __class__ _y type eval
"""
TOKENS = st.sampled_from([*WORDS.split(), " ", "\n", "\r", "\0", "\ud800", "\f"])


def validate(code):
    return validator.validate(code, max_bytes=50_000, max_nodes=20_000, imports=STRICT)


@settings(max_examples=500)
@given(st.lists(TOKENS, max_size=12).map(" ".join) | st.lists(TOKENS, max_size=12).map("".join))
@pytest.mark.filterwarnings("ignore")
def test_source_is_refused_clearly_or_compiles(code):
    try:
        program = compile_program(validate(code).source, Imports(STRICT))
    except validator.CodeRejected as rejection:
        detail = rejection.detail
    else:
        assert program.code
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
    with pytest.raises(validator.CodeRejected):
        compile_program(test_policy.BEFORE_THE_RUN[name], Imports(STRICT))
