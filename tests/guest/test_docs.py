"""The language page says what the service does."""

import json

import pytest

from executor_guest.policy import imports
from homeiq_executor.api import guide
from tests.support import docs
from tests.support.service import ROOT

PAGE = "docs/language.md"


@pytest.mark.parametrize("example", docs.examples(PAGE, "python"), ids=lambda one: one.place)
def test_example_ends_as_its_last_comment_says(service, example):
    assert service.value(example.text) == json.loads(example.text.rpartition("# gives ")[2])


def test_page_has_the_true_imports():
    sets = [set(example.text.split()) for example in docs.examples(PAGE, "text")]
    assert sets == [imports.STRICT, imports.MORE_STDLIB, imports.PACKAGES]


def test_prompt_offers_only_what_is_allowed():
    assert all(word in guide.language(imports.ALL) for word in ("pandas", "figure", "pathlib"))
    text = guide.language(imports.STRICT)
    assert "`open` is refused" in text
    assert not any(word in text for word in ("pandas", "figure", "pathlib"))


@pytest.mark.language
@pytest.mark.both
def test_readmes_program_draws_its_chart(with_packages):
    (example,) = docs.examples("README.md", "python")
    files = [{"name": "usage.csv", "text": (ROOT / "examples/usage.csv").read_text()}]
    reply = with_packages.run(example.text, files=files)
    assert reply["return_value"] == json.loads(example.text.rpartition("# gives ")[2])
    assert [file["name"] for file in reply["files"]] == ["figure-1.png"]
