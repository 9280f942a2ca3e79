"""What a person does in the console."""

import contextlib
import os
import time

from tests.support.service import ADMIN_TOKEN, PATIENCE, ROOT, TOKEN, eventually

MARKUP = "<img src=x onerror=document.title='taken'><b id=planted>"
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
AXE = ROOT / ".venv/node/node_modules/axe-core/axe.min.js"


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path="/usr/bin/chromium", chromium_sandbox=os.geteuid() != 0
        )


def device(browser, **options):
    context = browser.new_context(permissions=["clipboard-read"], **options)
    context.set_default_timeout(1000 * PATIENCE)
    context.clock.install()
    context.new_page()  # It keeps the window open between tests.
    return context


@contextlib.contextmanager
def watched(context):
    """A new tab. The test fails if a script throws, markup gets in, or the policy blocks."""
    context.clock.resume()
    context.clock.set_system_time(time.time())
    with context.new_page() as page:
        errors = []
        page.on("pageerror", errors.append)
        page.on("console", lambda line: "Policy" in line.text and errors.append(line.text))
        yield page
        assert (errors, page.locator("#planted").count()) == ([], 0)


def enter_tokens(page, token=TOKEN, admin=ADMIN_TOKEN):
    page.fill("#token", token)
    page.fill("#admin", admin)
    page.keyboard.press("Enter")


def sign_in(page, service, **tokens):
    """Ends on Try, or without a caller's token on Approvals."""
    page.goto(f"{service.url}/console#{'approvals' if tokens.get('token') == '' else 'try'}")
    enter_tokens(page, **tokens)
    page.locator("#tokens-screen").wait_for(state="hidden")
    return page


def go(page, screen):
    page.locator("nav").get_by_role("link", name=screen).click()
    page.locator(f"main[data-screen={screen.lower()}]").wait_for()


def visit(page, address):
    page.evaluate("address => { location.hash = address }", address)


def shows(page, selector, text):
    found = page.locator(selector).filter(has_text=text, visible=True).first
    found.wait_for()
    return found


def press(within, label):
    within.get_by_role("button", name=label, exact=True).click()


def run(page, code):
    page.fill("#code", code)
    page.click("#run")


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def stop_clock(page):
    """Stop the page's timers, so that a test says when a moment has passed."""
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)


def eventually_shown(page, check):
    """Skip the page's waits between its polls until `check` holds."""
    return eventually(lambda: check() or page.clock.run_for(500))


def changing(action, tag):
    return f"tools['house.change'].run({action!r}, {tag!r})"


def in_sight(locator):
    """Whether the middle of the element is on the screen, with nothing over it."""
    return locator.evaluate(
        """element => {
            const box = element.getBoundingClientRect();
            const y = box.top + Math.min(box.height / 2, 20);
            return element.contains(document.elementFromPoint(box.left + box.width / 2, y));
        }"""
    )


def fits(page):
    """Whether the page needs no scrolling sideways."""
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
