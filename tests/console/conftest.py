import contextlib
import os

import pytest

from tests.console.screens import MARKUP, PHONE, sign_in
from tests.support import catalogue
from tests.support.owner import Owner, serving
from tests.support.service import PATIENCE


@pytest.fixture(scope="package")
def home(house, tmp_path_factory):
    awkward = {
        "required": ["from", "a-b", "on", "mode", "levels", "start", "end"],
        "properties": {
            "from": {"type": "string", "examples": ['say "hi"\n']},
            "a-b": {"type": "integer", "minimum": 3},
            "on": {"type": "boolean"},
            "start": {"type": "string", "format": "date-time"},
            "end": {"type": "string", "format": "date-time"},
            "mode": {"enum": ["eco", "away"]},
            "levels": {"type": "array", "items": {"type": "number"}},
        },
    }
    tools = {
        "house.change": catalogue.doing(house, effect="write", method="POST", audit=["tag"]),
        "house.turns": catalogue.doing(house),  # One test makes it a write.
        "house.odd": catalogue.http(f"{house.url}/odd", description=MARKUP, input=awkward),
    }
    folder = tmp_path_factory.mktemp("console")
    with serving(house, folder, tools, STATE_DIR=tmp_path_factory.mktemp("state")) as service:
        yield service


@pytest.fixture
def owner(home):
    return Owner(home)


@pytest.fixture(scope="package")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path="/usr/bin/chromium", chromium_sandbox=os.geteuid() != 0
        )


@contextlib.contextmanager
def watched(browser, **device):
    """Fails the test if a script throws, markup gets in, or the policy has to block anything."""
    with browser.new_context(permissions=["clipboard-read"], **device) as context:
        page, errors = context.new_page(), []
        page.set_default_timeout(1000 * PATIENCE)
        page.clock.install()
        page.on("pageerror", errors.append)
        page.on("console", lambda line: "Policy" in line.text and errors.append(line.text))
        yield page
        assert (errors, page.locator("#planted").count()) == ([], 0)


@pytest.fixture
def blank(browser):
    with watched(browser) as page:
        yield page


@pytest.fixture
def page(blank, home):
    return sign_in(blank, home)


@pytest.fixture
def phone(browser, home):
    with watched(browser, **PHONE) as page:
        yield sign_in(page, home)
