"""Each screen of the console, in Chromium."""

import os
import re

import pytest

from tests.approvals.owner import UNLOCK, sent, serving, unlocking
from tests.support import sandboxes
from tests.support.service import ADMIN_TOKEN, PATIENCE, TOKEN, eventually
from tests.tools import catalogue

pytestmark = pytest.mark.services

MARKUP = "<img src=x onerror=document.title='taken'><b id=planted>"
SCREENS = ("Try", "Tools", "Approvals", "Runs", "Tokens")


@pytest.fixture(scope="module")
def asking(house, tmp_path_factory):
    marked = {"door.marked": catalogue.doing(house, description=MARKUP)}
    with serving(house, tmp_path_factory.mktemp("tools"), marked) as service:
        yield service


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path="/usr/bin/chromium", chromium_sandbox=os.geteuid() != 0
        )


@pytest.fixture
def blank(browser):
    """A page that fails the test if a script throws, or the policy has to block anything."""
    with browser.new_context(permissions=["clipboard-read"]) as context:
        page, errors = context.new_page(), []
        page.set_default_timeout(1000 * PATIENCE)
        page.on("pageerror", errors.append)
        page.on("console", lambda line: "Policy" in line.text and errors.append(line.text))
        yield page
        assert (errors, page.locator("#planted").count()) == ([], 0)


def sign_in(page, service, token=TOKEN, admin=ADMIN_TOKEN):
    page.goto(f"{service.url}/console#tokens")
    page.fill("#token", token)
    page.fill("#admin", admin)
    page.keyboard.press("Enter")
    page.locator("#tokens-screen").wait_for(state="hidden")


@pytest.fixture
def page(blank, asking):
    sign_in(blank, asking)
    return blank


def go(page, screen):
    page.locator("nav").get_by_role("link", name=screen).click()
    page.locator(f"#{screen.lower()}-screen").wait_for()


def shows(page, selector, text):
    page.locator(selector).filter(has_text=text).first.wait_for()


def run(page, code):
    page.fill("#code", code)
    page.keyboard.press("Control+Enter")


def test_the_page_holds_no_data_and_has_a_strict_policy(asking):
    with asking.client(token=None) as stranger:
        response = stranger.get("/console")
    policy = response.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "require-trusted-types-for 'script'" in policy
    assert not re.search(r"unsafe|https?:|\*", policy)
    assert "door.unlock" not in response.text


def test_a_run_waits_is_approved_and_shows_its_result(page, house):
    page.get_by_label("door.unlock").check()
    code = f"print('unlocking')\ntools['door.unlock'].run({MARKUP!r} + '\\u202e', n=2**70)['json']"
    run(page, code)
    shows(page, ".output", "unlocking")
    shows(page, "#waiting-count", "1")
    page.get_by_role("link", name="Open Approvals").click()
    shows(page, ".question .left", re.compile(r"\d+ s left"))
    shown = page.inner_text(".question")
    assert all(
        part in shown for part in ("door.unlock", "operator", MARKUP + r"\u202e", f"{2**70}")
    )
    assert not sent(house, "planted")
    page.get_by_role("button", name="Approve").click()
    shows(page, "#decided", "You approved door.unlock.")
    go(page, "Try")
    shows(page, "#verdict", "success")
    shows(page, "#events .call", "approved")
    assert f'"n": {2**70}' in page.inner_text("#events")
    assert len(sent(house, "planted")) == 1
    go(page, "Runs")
    page.locator("#run-list summary").first.click()
    past = page.locator("#run-list details").first.inner_text()
    assert all(part in past for part in (code, "unlocking", "approved", "success"))


def test_a_call_is_denied_by_keyboard(blank, asking):
    with sandboxes.send_request(asking, unlocking("by keys"), tools=UNLOCK) as connection:
        sign_in(blank, asking, token="")
        shows(blank, ".question", "by keys")
        blank.locator("nav a").last.focus()
        blank.keyboard.press("Tab")
        assert blank.inner_text(":focus") == "Deny"
        blank.keyboard.press("Enter")
        assert "denied" in sandboxes.read_reply(connection)[1]["error"]
    blank.locator("#nothing-waits").wait_for()


def test_stop_ends_the_run_and_withdraws_its_question(page, owner):
    page.get_by_label("door.unlock").check()
    run(page, unlocking("stopped"))
    owner.wait_for(1)
    page.click("#stop")
    shows(page, "#verdict", "stopped")
    assert owner.wait_for(0) == []


def test_every_example_runs_and_a_frame_is_a_table_and_a_figure_a_picture(page, asking):
    asking.load_packages()
    titles = page.locator("#examples option").all_inner_texts()[1:]
    titles.sort(key=lambda title: "chart" in title)
    for title in titles:
        page.select_option("#examples", label=title)
        page.click("#run")
        page.locator("#verdict .good, #verdict .bad").wait_for()
        assert page.inner_text("#verdict .badge") == "success", page.inner_text("#events")
    assert page.locator("#events th").all_inner_texts() == ["days", "heating", "kitchen", "total"]
    assert page.locator("#events td").all_inner_texts()[:4] == ["Mon", "6.1", "2.3", "8.4"]
    eventually(lambda: page.locator("#events img").evaluate("image => image.naturalWidth") > 100)


def test_context_and_files_arrive_as_given_and_what_comes_back_stays_text(page):
    files = {"a,é.bin": b"\xff\0", "empty": b""}
    page.set_input_files(
        "#files",
        [{"name": name, "mimeType": "a/b", "buffer": data} for name, data in files.items()],
    )
    page.fill("#context", f'{{"n": 1.0, "text": "{MARKUP}"}}')
    code = "print(text, n, open('a,é.bin', 'rb').read(), open('empty').read())\n"
    run(page, code + "open(text + '.html', 'w').write(text)\n[{text: text}]")
    shows(page, "#verdict", "success")
    assert page.inner_text(".output").strip() == MARKUP + r" 1.0 b'\xff\x00'"
    assert page.locator("#events th, #events td").all_inner_texts() == [MARKUP, MARKUP]
    assert page.get_attribute("#events a", "href").startswith("data:application/octet-stream;")


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("def f():\n    x = 1\n    x / 0\nf()", "ZeroDivisionError"),
        ("x = 1\n\nimport os", "Import of 'os'"),
        ("x = 1\n\nx +", "failed to parse"),
    ],
)
def test_an_error_is_shown_at_its_line(page, code, said):
    run(page, code)
    shows(page, "#try-screen .bad", said)
    assert page.inner_text("#gutter .bad") == "3"


def test_a_bad_context_is_named(page):
    page.fill("#context", "{'a': 1}")
    run(page, "a")
    shows(page, "#try-problem", "The context is not JSON")


def test_tools_are_listed_and_the_prompt_is_copied(page, asking):
    go(page, "Tools")
    shows(page, "#tool-list .card", re.compile(r"needs approval.*door\.unlock\(door"))
    shows(page, "#tool-list .card", MARKUP)
    page.click("#copy")
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied.startswith(asking.http.get("/prompt").text)
    assert "async def door.unlock(" in copied


def test_each_screen_says_when_its_token_is_wrong_or_missing(blank, asking):
    sign_in(blank, asking, token="wrong-é", admin=TOKEN)
    for screen in SCREENS[:4]:
        go(blank, screen)
        shows(blank, f"#{screen.lower()}-problem", "is wrong")
    sign_in(blank, asking, admin="")
    go(blank, "Runs")
    shows(blank, "#runs-problem", "This needs the ADMIN_TOKEN")


def test_each_screen_says_when_the_service_is_away(blank, house, tmp_path):
    with serving(house, tmp_path) as service:
        sign_in(blank, service)
    for screen in reversed(SCREENS[:4]):
        go(blank, screen)
        shows(blank, f"#{screen.lower()}-problem", "The service does not answer")


def test_no_screen_is_wider_than_a_phone_and_the_colours_follow_the_system(page, asking, owner):
    page.set_viewport_size({"width": 360, "height": 740})
    run(page, "print('w' * 300)\n[{str(n) * 20: n for n in range(9)}]")
    shows(page, "#verdict", "success")
    with owner.asked_by(unlocking("w" * 300)):
        for screen, filled in zip(
            SCREENS, ("table", "pre", "pre", "details", "input"), strict=True
        ):
            go(page, screen)
            page.locator(f"#{screen.lower()}-screen {filled}").first.wait_for()
            assert page.evaluate("document.documentElement.scrollWidth") == 360, screen
    colours = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(colours) == 2
