"""The console beside the real house: a program with triggers, from its proposal to its write."""

import re

import pytest

from tests.console.screens import (
    PHONE,
    centre,
    chromium,
    device,
    eventually_shown,
    fits,
    go,
    press,
    shows,
    sign_in,
    visit,
    watched,
)
from tests.home_assistant.programs import arming, set_state
from tests.programs.keeping import shown

pytestmark = pytest.mark.home_assistant

BUTTON = "sensor.console_button"
PROPOSAL = {
    "description": "Toggles the boiler",
    "code": "import home\nfrom datetime import timedelta\nprint(trigger['to_state']['state'])\n"
    "wake(timedelta(days=1))\nawait home.call_service('switch', 'toggle', 'switch.boiler')\nNone",
    "tools": ["home.call_service"],
    "when": [{"trigger": "state", "entity_id": BUTTON, "to": "pressed"}, {"trigger": "wake"}],
    "allow": ["switch.boiler"],
}


@pytest.fixture
def service(home, plain_token, tmp_path):
    was = home.http.get("/api/states/switch.boiler").json()["state"]
    set_state(home, BUTTON, "idle", friendly_name="Hall button")
    with arming(home, plain_token, tmp_path) as running:
        yield running
    home.http.delete(f"/api/states/{BUTTON}")
    home.post(f"/api/services/switch/turn_{was}", entity_id="switch.boiler")


def test_a_triggered_program_is_read_approved_followed_paused_and_edited(service, home):
    service.http.put("/programs/boiler", json=PROPOSAL).raise_for_status()
    with chromium() as browser, watched(device(browser, **PHONE)) as page:
        visit(sign_in(page, service), "programs/boiler")
        shows(page, "li", re.compile("Hall button.*pressed"))
        shows(page, "li", "Boiler (switch.boiler)")
        press(page, "Dry run")
        shows(page, "#screen .result", re.compile("without asking.*switch.boiler.*pressed", re.S))
        assert fits(page)
        press(page, "Approve")
        shows(page, ".badge", re.compile("^armed$"))

        set_state(home, BUTTON, "pressed")
        eventually_shown(page, page.get_by_text("Next wake").is_visible)
        shows(page, ".item", re.compile("success.*trigger"))
        go(page, "Today")
        shows(page, ".change", re.compile("switch.boiler(on → off|off → on)"))

        visit(page, "programs/boiler")
        pause = page.get_by_role("button", name="Pause")
        pause.click(trial=True)
        spot = centre(pause)
        for _ in range(2):
            page.touchscreen.tap(*spot)
        shows(page, ".notice", "not armed: it is paused")
        assert shown(service, "boiler")["paused"]
        press(page, "Resume")
        shows(page, ".badge", re.compile("^armed$"))

        press(page, "Edit in Try")
        page.fill("#code", PROPOSAL["code"] + "  # Edited")
        press(page, "Save as a program")
        shows(page, "dialog li", "Boiler (switch.boiler)")
        press(page, "Save and approve")
        shows(page, "#screen .code", "# Edited")
    after = shown(service, "boiler")
    assert (after["when"], after["allow"]) == (PROPOSAL["when"], PROPOSAL["allow"])
    assert not after["input"].get("properties")
