"""The language page says what the service does."""

import json

import pytest

from executor_guest.policy import rules
from homeiq_executor.api.mcp.texts import LANGUAGE
from tests.support import docs

PAGE = "docs/language.md"


@pytest.mark.parametrize("example", docs.examples(PAGE, "python"), ids=lambda one: one.place)
def test_example_ends_as_its_last_comment_says(service, example):
    verb, _, expected = example.text.rpartition("# ")[2].strip().partition(" ")
    if verb == "gives":
        assert service.value(example.text) == json.loads(expected)
    else:
        assert (verb, expected in service.run(example.text)["error"]) == ("refused:", True)


def test_page_has_the_true_imports_and_prompt():
    (imports,), (prompt,) = docs.examples(PAGE, "text"), docs.examples(PAGE, "prompt")
    assert set(imports.text.split()) == rules.ALLOWED_IMPORTS
    assert prompt.text.split() == LANGUAGE.split()
