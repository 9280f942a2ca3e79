"""Every screen, by axe-core's rules, under a finger and by keyboard."""

import re

import pytest

from tests.console.screens import (
    AXE,
    changing,
    fits,
    press,
    run,
    shows,
    sign_in,
    visit,
    watched,
)
from tests.support.owner import UNLOCK, unlocking

pytestmark = pytest.mark.services

VIOLATIONS = """async () => {
    const {violations} = await axe.run({resultTypes: ["violations"]});
    return violations.flatMap(({id, nodes}) => nodes.map((node) => `${id}: ${node.html}`));
}"""
# A link within a sentence is as high as its line.
SMALL_TARGETS = """() => [...document.querySelectorAll("a, button, summary, input, .choice")]
    .filter((one) => one.checkVisibility() && one.type !== "checkbox")
    .filter((one) => getComputedStyle(one).display !== "inline" && !one.matches("span"))
    .filter((one) => Math.min(one.offsetWidth, one.offsetHeight) < 44)
    .map((one) => one.outerHTML)"""


@pytest.mark.parametrize(("device", "scheme"), [("phone", "dark"), ("desk", "light")])
def test_each_screen_passes_axe_and_fits_a_finger(devices, home, owner, device, scheme):
    program = {"description": "Checked", "tools": UNLOCK, "input": {"properties": {"n": {}}}}
    for code in ("1", "2"):
        owner.ask("PUT", "/programs/checked", json=program | {"code": code}).raise_for_status()
    home.http.put("/programs/checked", json=program | {"code": "3"}).raise_for_status()
    past = home.run(f"{changing('echo', 'checked')}\n[{{'a': 1}}]", tools=["house.change"])
    faults = {}

    def check(name):
        found = page.evaluate(VIOLATIONS)
        if device == "phone":
            found += page.evaluate(SMALL_TARGETS) + ([] if fits(page) else ["too wide"])
        faults.update({name: found} if found else {})

    with watched(devices[device]) as page, owner.asked_by(unlocking("checked")):
        page.emulate_media(color_scheme=scheme)
        sign_in(page, home).evaluate(AXE.read_text())
        run(page, f"print(1)\n{changing('echo', 'unticked')}")
        shows(page, ".verdict", "exception")
        check("try")
        press(page, "Save as a program")
        shows(page, "dialog", "house.change")
        check("save")
        page.keyboard.press("Escape")
        for address, text in {
            "today": "house.change",
            "approvals": "Exactly what",
            "runs?q=checked": "house.change",
            f"runs/{past['run_id']}": "Tool calls",
            "programs": "change proposed",
            "programs/checked": "Earlier versions",
            "tools": "Copy",
            "tokens": "Sign in",
        }.items():
            visit(page, address)
            shows(page, f"main[data-screen={re.split('[/?]', address)[0]}]", text)
            page.clock.run_for(1000)  # Held buttons are pale, and axe-core skips them.
            check(address)
    owner.ask("DELETE", "/programs/checked").raise_for_status()
    assert faults == {}


def test_code_is_tried_saved_and_run_by_keyboard_and_the_focus_is_never_dropped(page):
    def tab_to(label):
        for _ in range(20):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.textContent") == label:
                page.locator(":focus:not([aria-disabled])").wait_for()
                return page.keyboard.press("Enter")
        return pytest.fail(f"{label} is over 20 tabs away")

    def focus_after(selector, text):
        shows(page, selector, text)
        return page.evaluate("document.activeElement.id || document.activeElement.innerText")

    tab_to("A sum")
    tab_to("Run")
    assert focus_after(".verdict", "success") == "run"
    tab_to("Save as a program")
    assert focus_after("dialog", "Arguments") == "save-name"
    page.keyboard.type("by_keys")
    page.keyboard.press("Tab")
    page.keyboard.type("Adds up")
    tab_to("Save and approve")
    assert focus_after("#screen h2", "Active version") == "main"
    tab_to("Run")
    assert focus_after("#screen .verdict", "success") == "Run"
    page.on("dialog", lambda dialog: dialog.accept())
    tab_to("Remove")
    shows(page, "#screen :focus", "There is no program by_keys now")
