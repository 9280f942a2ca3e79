"""The console's address, its policy, its tokens, and the Tools screen."""

import json
import re

import pytest

from tests.console.screens import MARKUP, enter_tokens, fits, go, press, run, shows, sign_in, visit
from tests.support.service import ADMIN_TOKEN, TOKEN, Service

pytestmark = pytest.mark.services


def test_the_page_holds_no_data_and_has_a_strict_policy(home):
    with home.client(token=None) as stranger:
        response = stranger.get("/console")
    policy = response.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "require-trusted-types-for 'script'" in policy
    assert not re.search(r"unsafe|https?:|\*", policy)
    assert "script-src 'self';" in policy
    assert "door.unlock" not in response.text


@pytest.mark.parametrize("path", ["/", "/console/"])
def test_nearby_addresses_lead_to_the_console(home, path):
    assert home.http.get(path, follow_redirects=True).url == f"{home.url}/console"


@pytest.mark.parametrize(
    ("address", "token", "admin", "landing"),
    [
        ("", f"EXECUTOR_API_TOKEN={TOKEN}  # Made by scripts/run", "", "try"),
        ("", ADMIN_TOKEN, "", "today"),
        ("#runs", f"'{ADMIN_TOKEN}'", f" {TOKEN} # A comment", "runs"),
    ],
)
def test_a_token_counts_in_either_field_and_with_the_rest_of_its_line(
    blank, home, address, token, admin, landing
):
    blank.goto(f"{home.url}/{address}")
    enter_tokens(blank, token, admin)
    blank.locator(f"main[data-screen={landing}]").wait_for()
    assert blank.locator("[role=alert]:visible").count() == 0
    assert blank.inner_text("h1") == "homeiq-executor"


def test_a_wrong_missing_or_outdated_token_is_named(blank, home):
    blank.goto(home.url)
    enter_tokens(blank, token="wrong-é")
    shows(blank, "#tokens-problem", "The caller\u2019s token is wrong")
    enter_tokens(blank, admin="wrong")
    shows(blank, "#tokens-problem", "The ADMIN_TOKEN is wrong")
    enter_tokens(blank, admin="")
    blank.locator("#code").wait_for()
    visit(blank, "runs")
    shows(blank, "#tokens-why", "This page needs the ADMIN_TOKEN")
    blank.evaluate("sessionStorage.setItem('admin', 'of an earlier start')")
    shows(blank, "#tokens-why", "no longer accepts the ADMIN_TOKEN")


def test_the_status_page_takes_the_admin_s_token_and_tells_a_browser_so(home):
    with home.client(token=None) as browser:
        refusal = browser.get("/status", headers={"Accept": "text/html"})
        assert (refusal.status_code, refusal.text[:6]) == (401, "Reload")
        assert "ADMIN_TOKEN" in refusal.text
        assert browser.get("/status", auth=("", ADMIN_TOKEN)).status_code == 200
        assert browser.get("/approvals", auth=("", ADMIN_TOKEN)).status_code == 401


def test_signing_out_leaves_nothing_behind(blank, home):
    blank.goto(f"{home.url}/console#try")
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
    shows(phone, "details", re.compile(r"door\.unlock.*needs approval.*5 by default"))
    shows(phone, "summary", MARKUP).click()
    shows(phone, "details", "Its values are made up")
    assert fits(phone)
    press(phone, "Open in Try")
    phone.click("#run")
    shows(phone, ".verdict", "success")
    query = json.loads(phone.inner_text(".result pre"))["query"]
    assert (query["from"], query["a-b"], query["mode"]) == (['say "hi"\n'], ["3"], ["eco"])
    assert query["start"] < query["end"]


def test_the_prompt_is_copied(page, home):
    go(page, "Tools")
    press(page, "Copy")
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied.startswith(home.http.get("/prompt").text)
    assert copied.count("async def door.unlock(") == 1


def test_a_bare_service_says_what_is_off_and_a_stopped_one_that_it_is_away(blank):
    with Service("local", ADMIN_TOKEN=ADMIN_TOKEN, POOL_SIZE=0) as bare:
        sign_in(blank, bare)
        shows(blank, "#program", "Tools are switched off")
        go(blank, "Tools")
        shows(blank, ".list", "ENABLE_MCP_NETWORK_TOOLS")
        go(blank, "Programs")
        shows(blank, "[role=alert]", "STATE_DIR")
    shows(blank, "#outage", "The service does not answer")
    go(blank, "Try")
    run(blank, "1")
    shows(blank, ".result", "lost its connection")
