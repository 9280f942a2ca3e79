"""What the pages point at is there."""

import re

import pytest

from tests.support import docs
from tests.support.service import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_each_promise_names_tests_that_exist():
    promises = docs.rows("docs/security.md", "#")
    assert [int(number) for number, _, _ in promises] == list(range(1, len(promises) + 1))
    for number, _, cell in promises:
        named = re.findall(r"`([\w/.]*)::(\w+)`", cell)
        assert named, f"promise {number} names no test"
        source = ""
        for file, test in named:
            source = (ROOT / "tests" / file).read_text() if file else source
            assert re.search(rf"\b{test}\b", source), f"promise {number}: there is no {test}"


def test_the_readme_opens_with_the_guides_commands():
    first_steps = "".join(one.text for one in docs.examples("docs/guide.md", "sh")[:3])
    assert docs.examples("README.md", "sh")[0].text == first_steps


def anchors(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"\]\(.*?\)", "", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not heading or heading in anchors(target), f"{file}#{heading}"
