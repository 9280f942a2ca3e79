"""What a person does in the console."""

from tests.support.service import ADMIN_TOKEN, TOKEN

MARKUP = "<img src=x onerror=document.title='taken'><b id=planted>"
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}


def enter_tokens(page, token=TOKEN, admin=ADMIN_TOKEN):
    page.fill("#token", token)
    page.fill("#admin", admin)
    page.keyboard.press("Enter")


def sign_in(page, service, **tokens):
    page.goto(f"{service.url}/console#tokens")
    enter_tokens(page, **tokens)
    page.locator("#tokens-screen").wait_for(state="hidden")
    return page


def go(page, screen):
    page.locator("nav").get_by_role("link", name=screen).click()
    page.locator(f"#{screen.lower()}-screen").wait_for()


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


def fits(page):
    """Whether the page needs no scrolling sideways."""
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
