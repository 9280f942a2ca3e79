"""What the launcher takes from the controller, and what it is made of."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import homeiq_launcher
from homeiq_launcher import orders


@given(
    st.sampled_from([b"", *(order.value for order in orders.Order)]),
    st.binary(max_size=8),
    st.sampled_from([None, *orders.TEMPLATES, *orders.CLONES]),
)
def test_launcher_accepts_only_a_bare_word_in_its_turn(word, suffix, started_by):
    allowed = {
        None: b"describe template clone packages-template packages-clone",
        "TEMPLATE": b"seal destroy",
        "CLONE": b"freeze thaw destroy",
    }
    if word + suffix in allowed[started_by and started_by.name.removeprefix("PACKAGES_")].split():
        assert orders.parse(word + suffix, started_by).value == word + suffix
    else:
        with pytest.raises(orders.OrderError):
            orders.parse(word + suffix, started_by)


def test_launcher_imports_only_the_standard_library():
    imported = {
        name.partition(".")[0]
        for file in Path(homeiq_launcher.__path__[0]).glob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for name in ([getattr(node, "module", None) or alias.name for alias in node.names])
    }
    assert imported - sys.stdlib_module_names == {"homeiq_launcher"}


def test_launcher_starts_by_its_command_line():
    assert "--memory-mb" in subprocess.check_output(
        [*homeiq_launcher.command(), "--help"], text=True
    )
