"""The Programs screen, and "Save as a program"."""

import json
import re
import signal

import pytest
import yaml

from tests.console.screens import MARKUP, centre, fits, go, press, run, shows, sign_in, stop_clock
from tests.support.owner import UNLOCK, sent, unlocking
from tests.support.service import eventually

pytestmark = pytest.mark.services


def version(code, **fields):
    return {"code": code, "description": "What it does", **fields}


def propose(home, name, code, **fields):
    return (
        home.http.put(f"/programs/{name}", json=version(code, **fields)).raise_for_status().json()
    )


def save(owner, name, code, **fields):
    owner.ask("PUT", f"/programs/{name}", json=version(code, **fields)).raise_for_status()


def stored(owner, name):
    return owner.ask("GET", f"/programs/{name}").json()


def open_program(page, name):
    go(page, "Programs")
    shows(page, "#program-view a", name).click()
    shows(page, "#program-view .title", name)


def result(page):
    shows(page, "#program-verdict", "success")
    return json.loads(page.inner_text("#program-events pre:not(.output)"))


def test_a_proposal_is_read_dry_run_and_approved_by_a_double_tap(phone, home, house, owner):
    save(owner, "evening", "a = 1\nb = 2\nc = 3\n")
    code = f"a = 1\n# {MARKUP}\u202e\r{unlocking('proposed')}\nc = 3\n"
    proposal = propose(home, "evening", code, tools=[*UNLOCK, "house.do"], description="Safe\u3164")
    open_program(phone, "evening")
    shows(phone, "#proposed-count", "1")
    card = shows(phone, "#program-view .card", "Proposed")
    shown = card.inner_text()
    for part in ("By operator", r"Safe\u3164", "door.unlock · writes · new", "house.do · new"):
        assert part in shown
    listing = card.locator(".code").first
    assert listing.locator("del").all_inner_texts() == ["b = 2"]
    added = [rf"# {MARKUP}\u202e", unlocking("proposed")]  # A lone CR ends the comment.
    assert listing.locator("ins").all_inner_texts() == added
    assert listing.locator("div").all_inner_texts() == ["a = 1", "c = 3"]
    assert fits(phone)
    press(card, "Dry run")
    shows(phone, "#program-events", re.compile("Nothing was changed.*door.unlock.*proposed", re.S))
    approve = card.get_by_role("button", name="Approve")
    approve.click(trial=True)
    spot = centre(approve)
    phone.touchscreen.tap(*spot)
    phone.touchscreen.tap(*spot)
    shows(phone, "#program-end", "Earlier versions")
    assert stored(owner, "evening")["active"]["sha256"] == proposal["sha256"]
    assert not sent(house, "proposed")
    assert not owner.waiting()


def test_a_proposal_that_was_swapped_is_not_approved_unseen(page, home, owner):
    propose(home, "swapped", "'harmless'")
    open_program(page, "swapped")
    propose(home, "swapped", "'harmful'")
    press(page, "Approve")
    page.locator("#programs-problem").wait_for()
    shows(page, "#program-view .code", "harmful")
    assert stored(owner, "swapped")["active"] is None
    press(page, "Reject")
    shows(page, "#program-view", "There is no program swapped now")


def test_a_tap_meant_for_stop_cannot_approve(page, home, house):
    propose(home, "slow", "tools['house.do'].run('release', 'slow-proposal')", tools=["house.do"])
    open_program(page, "slow")
    press(page, "Dry run")
    eventually(lambda: house.asked("slow-proposal"))
    stop_clock(page)
    house.released["slow-proposal"].set()
    shows(page, "#program-verdict", "success")
    assert page.get_by_role("button", name="Approve").is_disabled()
    page.clock.resume()
    press(page, "Reject")
    shows(page, "#program-view", "There is no program slow now")


def test_a_program_whose_read_became_a_write_is_shown_so_and_approved_again(page, home, owner):
    save(owner, "turned", "'ran'", tools=["house.turns"])
    file = home.settings["TOOLS_FILE"]
    content = yaml.safe_load(file.read_text())
    content["tools"]["house.turns"]["effect"] = "write"
    file.write_text(yaml.safe_dump(content, sort_keys=False))
    home.process.send_signal(signal.SIGHUP)
    eventually(lambda: stored(owner, "turned")["status"] == "stopped")
    open_program(page, "turned")
    shows(page, "#program-view .notice", "house.turns")
    shows(page, "#program-view .badge", "house.turns · writes")
    press(page, "Approve again")
    press(page, "Run")
    assert result(page) == "ran"


def test_the_form_sends_typed_arguments_and_state_and_runs_follow(page, owner):
    properties = {
        "room": {"type": ["string", "null"], "description": MARKUP},
        "days": {"type": "integer", "default": 7, "maximum": 31},
        "price": {"type": "number"},
        "loud": {"type": "boolean"},
        "mode": {"enum": ["eco", 2]},
        "hours": {"type": "array"},
    }
    schema = {"required": ["room"], "properties": properties}
    save(owner, "formed", "state['runs'] = state.get('runs', 0) + 1\ncontext", input=schema)
    open_program(page, "formed")
    page.get_by_label("room").fill("007")
    page.get_by_label("price").fill("0,34")
    press(page, "Run")
    shows(page, "#program-problem", "price must be a number")
    page.get_by_label("price").fill("0.34")
    page.get_by_label("loud").select_option(label="false")
    page.get_by_label("mode optional").select_option(label="2")
    page.get_by_label("hours").fill("[7, 23]")
    page.get_by_role("button", name="Run", exact=True).dblclick()
    typed = {"room": "007", "price": 0.34, "loud": False, "mode": 2, "hours": [7, 23]}
    assert result(page) == typed | {"days": 7}
    shows(page, "#program-past .card", '"runs": 1')
    shows(page, "#program-past .run", re.compile("formed.*success"))
    page.get_by_label("days").fill("32")
    press(page, "Run")
    shows(page, "#program-problem", "days")


def test_the_owner_goes_back_to_an_earlier_version_and_removes_the_program(page, owner):
    save(owner, "undone", "'first'")
    save(owner, "undone", "'second'")
    open_program(page, "undone")
    page.locator("#program-end summary").first.click()
    press(page, "Go back to this version")
    shows(page, "#program-view .code", "first")
    press(page, "Run")
    assert result(page) == "first"
    page.on("dialog", lambda dialog: dialog.accept())
    press(page, "Remove")
    shows(page, "#program-view", "There is no program undone now")


def test_code_from_try_is_saved_with_its_tools_and_its_context_as_defaults(phone, owner):
    phone.fill("#context", '{"tag": "saved", "n": 1.0}')
    run(phone, "import house\nawait house.do('echo', tag)\n[tag, str(n)]")
    shows(phone, "#verdict", "success")
    press(phone, "Save as a program")
    phone.get_by_label("Name").fill("from_try")
    phone.get_by_label("What it does").fill("Echoes")
    assert fits(phone)
    press(phone, "Save and approve")
    shows(phone, "#program-view .title", "from_try")
    assert stored(owner, "from_try")["tools"] == ["house.do"]
    press(phone.locator("#program-view"), "Run")
    assert result(phone) == ["saved", "1.0"]


def test_a_past_run_is_saved_and_its_question_names_the_program(blank, home, owner):
    home.value(unlocking("by a program"), tools=UNLOCK, dry_run=True, purpose="Let the cat in")
    sign_in(blank, home, token="")
    go(blank, "Runs")
    shows(blank, "#run-list summary", "Let the cat in").click()
    press(blank, "Save as a program")
    shows(blank, "#save-tools", re.compile("door.unlock.*writes"))
    blank.get_by_label("Name").fill("cat")
    press(blank, "Save and approve")
    shows(blank, "#program-view", "Let the cat in")
    press(blank, "Run")
    blank.get_by_role("link", name="Open Approvals").click()
    press(shows(blank, ".question", "in the program cat"), "Deny")
    shows(blank, ".outcome", "was denied")


def test_without_the_admin_s_token_saving_only_proposes(blank, home, owner):
    sign_in(blank, home, admin="")
    blank.fill("#code", "1")
    press(blank, "Save as a program")
    blank.get_by_label("Name").fill("only_proposed")
    blank.get_by_label("What it does").fill("One")
    press(blank, "Propose to the owner")
    shows(blank, "#program-view .title", "proposed")
    assert blank.get_by_role("button", name="Approve").count() == 0
    owner.ask("DELETE", "/programs/only_proposed").raise_for_status()
