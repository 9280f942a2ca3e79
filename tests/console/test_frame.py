"""The console's address, its policy, its tokens, and the Tools screen."""

import json
import re

import pytest

from tests.console.screens import MARKUP, enter_tokens, fits, go, press, run, shows, sign_in
from tests.support.service import ADMIN_TOKEN, TOKEN, Service

pytestmark = pytest.mark.services

SCREENS = ("Tools", "Approvals", "Runs", "Programs")


def test_the_page_holds_no_data_and_has_a_strict_policy(home):
    with home.client(token=None) as stranger:
        response = stranger.get("/console")
    policy = response.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "require-trusted-types-for 'script'" in policy
    assert not re.search(r"unsafe|https?:|\*", policy)
    assert "door.unlock" not in response.text


@pytest.mark.parametrize("path", ["/", "/console/"])
def test_nearby_addresses_lead_to_the_console(home, path):
    assert home.http.get(path, follow_redirects=True).url == f"{home.url}/console"


@pytest.mark.parametrize(
    ("address", "token", "admin", "landing"),
    [
        ("#approvals", TOKEN, "", "try"),
        ("#try", ADMIN_TOKEN, "", "approvals"),
        ("#runs", ADMIN_TOKEN, f" {TOKEN} ", "runs"),
    ],
)
def test_a_valid_token_in_either_field_lands_on_a_screen_that_it_opens(
    blank, home, address, token, admin, landing
):
    blank.goto(f"{home.url}/{address}")
    enter_tokens(blank, token, admin)
    blank.locator(f"#{landing}-screen").wait_for()
    assert blank.locator("[role=alert]:visible").count() == 0


def test_a_wrong_or_missing_token_is_named(blank, home):
    blank.goto(home.url)
    enter_tokens(blank, token="wrong-é")
    shows(blank, "#tokens-problem", "The caller\u2019s token is wrong")
    enter_tokens(blank, admin="wrong")
    shows(blank, "#tokens-problem", "The ADMIN_TOKEN is wrong")
    enter_tokens(blank, admin="")
    go(blank, "Runs")
    shows(blank, "#runs-problem", "This needs the ADMIN_TOKEN")


def test_signing_out_leaves_nothing_behind(blank, home):
    blank.goto(home.url)
    blank.check("#remember")
    enter_tokens(blank)
    blank.fill("#code", "'private'")
    with blank.expect_navigation():
        press(blank, "Sign out")
    blank.locator("#tokens-screen").wait_for()
    stored = blank.evaluate("JSON.stringify([localStorage, sessionStorage])")
    assert not any(secret in stored for secret in (TOKEN, ADMIN_TOKEN, "private"))
    assert blank.input_value("#token") == blank.input_value("#code") == ""


def test_the_call_that_tools_shows_runs_as_it_is(phone, house):
    go(phone, "Tools")
    shows(phone, "#tool-list .card", re.compile(r"door\.unlock.*needs approval.*5 by default"))
    assert fits(phone)
    press(shows(phone, "#tool-list .card", MARKUP), "Open in Try")
    phone.click("#run")
    shows(phone, "#verdict", "success")
    query = json.loads(phone.inner_text("#events pre:not(.output)"))["query"]
    assert (query["from"], query["a-b"], query["mode"]) == (['say "hi"\n'], ["3"], ["eco"])
    assert query["start"] < query["end"]


def test_the_prompt_is_copied(page, home):
    go(page, "Tools")
    page.click("#copy")
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied.startswith(home.http.get("/prompt").text)
    assert copied.count("async def door.unlock(") == 1


def test_the_colours_follow_the_system(page):
    colours = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(colours) == 2


def test_a_bare_service_says_what_is_off_and_a_stopped_one_that_it_is_away(blank):
    with Service("local", ADMIN_TOKEN=ADMIN_TOKEN, POOL_SIZE=0) as bare:
        sign_in(blank, bare)
        shows(blank, "#program", "Tools are switched off")
        go(blank, "Tools")
        shows(blank, "#no-tools", "ENABLE_MCP_NETWORK_TOOLS")
        go(blank, "Programs")
        shows(blank, "#programs-problem", "STATE_DIR")
    for screen in SCREENS:
        go(blank, screen)
        shows(blank, f"#{screen.lower()}-problem", "The service does not answer")
    go(blank, "Try")
    run(blank, "1")
    shows(blank, "#try-problem", "The service does not answer")
