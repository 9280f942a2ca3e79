"""The Programs screen, and "Save as a program"."""

import json
import re

import pytest
import yaml

from tests.console.screens import (
    MARKUP,
    centre,
    changing,
    eventually_shown,
    fits,
    go,
    press,
    run,
    shows,
    sign_in,
    stop_clock,
    visit,
)
from tests.support.owner import GUEST, UNLOCK, reload, sent, unlocking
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
    page.locator(f"#screen a[href='#programs/{name}']").click()
    shows(page, "#screen h2", name)


def result(page):
    shows(page, "#screen .verdict", "success")
    return json.loads(page.inner_text("#screen .result pre"))


def test_a_proposal_is_read_dry_run_and_approved_by_a_double_tap(phone, home, house, owner):
    save(owner, "evening", "a = 1\nb = 2\nc = 3\n")
    code = f"a = 1\n# {MARKUP}\u202e\r{unlocking('proposed')}\nc = 3\n"
    proposal = propose(home, "evening", code, tools=[*UNLOCK, "house.do"], description="Safe\u3164")
    open_program(phone, "evening")
    phone.locator("#programs-count").wait_for()
    card = shows(phone, "#screen .card", "Proposed")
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
    shows(
        phone, "#screen .result", re.compile("changed.*It would send.*proposed.*Tool calls", re.S)
    )
    approve = card.get_by_role("button", name="Approve")
    approve.click(trial=True)
    spot = centre(approve)
    phone.touchscreen.tap(*spot)
    phone.touchscreen.tap(*spot)
    shows(phone, "#screen", "Earlier versions")
    assert stored(owner, "evening")["active"]["sha256"] == proposal["sha256"]
    assert not sent(house, "proposed")
    assert not owner.waiting()


def behind_the_page(page, label, change):
    """Press a button, and make a change just before its request arrives."""

    def change_first(route):
        if route.request.method != "GET":
            change()
        route.continue_()

    page.route("**/programs/**", change_first)
    press(page, label)
    refusal = shows(page, "#screen [role=alert]", re.compile("Read .* again")).inner_text()
    page.unroute_all()
    return refusal


def make_a_write(home, tool):
    content = yaml.safe_load(home.settings["TOOLS_FILE"].read_text())
    content["tools"][tool]["effect"] = "write"
    reload(home, content)


def test_a_proposal_that_was_swapped_is_not_approved_unseen(page, home, owner):
    propose(home, "swapped", "'harmless'")
    open_program(page, "swapped")
    behind_the_page(page, "Approve", lambda: propose(home, "swapped", "'harmful'"))
    shows(page, "#screen .code", "harmful")
    assert stored(owner, "swapped")["active"] is None
    propose(home, "swapped", "'worse'")
    eventually_shown(page, page.get_by_text("has changed since you opened it").is_visible)
    assert "worse" not in page.inner_text("#screen")
    assert page.get_by_role("button", name="Approve").is_disabled()
    press(page, "Show it as it is now")
    shows(page, "#screen .code", "worse")
    press(page, "Reject")
    shows(page, ":focus", "There is no program swapped now")


def test_approving_or_going_back_grants_no_write_that_the_page_did_not_mark(page, home, owner):
    propose(home, "marked", "'first'", tools=["house.turns1"])
    open_program(page, "marked")
    assert "house.turns1" in behind_the_page(
        page, "Approve", lambda: make_a_write(home, "house.turns1")
    )
    shows(page, "#screen .badge", "house.turns1 · writes")
    assert stored(owner, "marked")["active"] is None
    press(page, "Approve")
    shows(page, "#screen h2", "Active version")
    save(owner, "marked", "'second'", tools=["house.turns2"])
    save(owner, "marked", "'third'")
    page.reload()
    page.locator("summary.item").first.click()
    behind_the_page(page, "Go back to this version", lambda: make_a_write(home, "house.turns2"))
    assert stored(owner, "marked")["code"] == "'third'"


@pytest.mark.parametrize("tokens", [{"token": ""}, {"admin": ""}])
def test_run_runs_only_the_version_that_is_shown(blank, home, house, owner, tokens):
    save(owner, "pinned", "'shown'")
    open_program(sign_in(blank, home, **tokens), "pinned")
    unseen = "tools['house.do'].run('echo', 'unseen')"
    behind_the_page(blank, "Run", lambda: save(owner, "pinned", unseen, tools=["house.do"]))
    assert not house.asked("unseen")


def test_a_caller_cannot_pick_a_proposal_by_its_hash(home, owner):
    save(owner, "picked", "'active'")
    body = {"sha256": propose(home, "picked", "'proposed'")["sha256"], "dry_run": True}
    assert home.http.post("/programs/picked/run", json=body).status_code == 409
    owner.ask("DELETE", "/programs/picked").raise_for_status()


def test_a_tap_meant_for_stop_cannot_approve(page, home, house):
    propose(home, "slow", "tools['house.do'].run('release', 'slow-proposal')", tools=["house.do"])
    open_program(page, "slow")
    press(page, "Dry run")
    eventually(lambda: house.asked("slow-proposal"))
    stop_clock(page)
    house.released["slow-proposal"].set()
    shows(page, "#screen .verdict", "success")
    assert page.get_by_role("button", name="Approve").is_disabled()
    page.clock.resume()
    press(page, "Reject")
    shows(page, "#screen", "There is no program slow now")


def writing_twice(owner, name):
    """Saves a program that writes, waits to be released, and writes again."""
    steps = [
        "state['began'] = True",
        changing("echo", f"{name}-early"),
        f"tools['house.do'].run('release', {name!r})",
        changing("echo", f"{name}-late"),
    ]
    save(owner, name, "\n".join(steps), tools=["house.change", "house.do"])


@pytest.mark.parametrize("without", ["token", "admin"])
def test_stop_ends_a_program_that_has_written(blank, home, house, owner, without):
    name = f"halted_{without}"
    writing_twice(owner, name)
    open_program(sign_in(blank, home, **{without: ""}), name)
    press(blank, "Run")
    eventually(lambda: house.asked(name))
    press(blank, "Stop")
    shows(blank, "#screen .verdict", "stopped")
    house.released[name].set()
    last = eventually(lambda: stored(owner, name)["last_run"])
    assert (last["outcome"], stored(owner, name)["state"]) == ("abandoned", {"began": True})
    assert not house.asked(f"{name}-late")
    eventually_shown(blank, blank.get_by_text("Last run:").is_visible)
    assert "failed" not in blank.inner_text("#screen")


def test_a_run_that_outlives_a_reload_is_stopped_at_its_own_address(page, home, house, owner):
    writing_twice(owner, "outliving")
    open_program(page, "outliving")
    press(page, "Run")
    eventually(lambda: house.asked("outliving"))
    page.reload()
    shows(page, "#screen .notice", "It has not ended yet").get_by_role("link").click()
    [live] = owner.ask("GET", "/runs?program=outliving").json()
    with home.client(token=GUEST) as guest:
        by_another = guest.post("/stop", json={"request_id": live["request_id"]})
    assert by_another.json() == {"run_ids": []}
    shows(page, "#screen", "All runs")
    press(page, "Stop")
    shows(page, "#screen .badge", "abandoned")
    house.released["outliving"].set()
    assert not house.asked("outliving-late")


def test_a_denied_call_or_a_mended_fault_does_not_make_a_program_broken(page, owner):
    save(owner, "mended", "1 / 0")
    open_program(page, "mended")
    press(page, "Run")
    eventually_shown(page, page.get_by_text("Its last run failed").is_visible)
    shows(page, "#screen .note", "Last run").get_by_role("link").click()
    shows(page, "#screen h3", "Error")
    save(owner, "mended", unlocking("mended"), tools=UNLOCK)
    go(page, "Programs")
    assert "failed" not in shows(page, ".item", "mended").inner_text()
    open_program(page, "mended")
    press(page, "Run")
    owner.decide(*owner.wait_for(1), approve=False)
    eventually(lambda: stored(owner, "mended")["last_run"]["harmless"])
    go(page, "Programs")
    assert "failed" not in shows(page, ".item", "mended").inner_text()


def test_a_program_that_stops_is_put_first_without_a_reload_and_approved_again(page, home, owner):
    save(owner, "turned", "'ran'", tools=["house.turns0"])
    go(page, "Programs")
    shows(page, ".item", re.compile("turned.*active"))
    make_a_write(home, "house.turns0")
    eventually_shown(page, lambda: "Stopped: house.turns0" in page.inner_text(".item"))
    go(page, "Today")
    shows(page, ".item", re.compile("turned.*stopped.*has become a write")).click()
    shows(page, "#screen .notice", "house.turns")
    shows(page, "#screen .badge", "house.turns0 · writes")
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
    shows(page, "#screen .result", "price must be a number")
    page.get_by_label("price").fill("0.34")
    page.get_by_label("loud").select_option(label="false")
    page.get_by_label("mode optional").select_option(label="2")
    page.get_by_label("hours").fill("[7, 23]")
    page.get_by_role("button", name="Run", exact=True).dblclick()
    typed = {"room": "007", "price": 0.34, "loud": False, "mode": 2, "hours": [7, 23]}
    assert result(page) == typed | {"days": 7}
    eventually_shown(page, page.locator("pre.card", has_text='"runs": 1').count)
    shows(page, "#screen .item", re.compile("formed.*success"))
    page.reload()
    assert (page.get_by_label("room").input_value(), result(page)["room"]) == ("007", "007")
    page.get_by_label("days").fill("32")
    press(page, "Run")
    shows(page, "#screen .result", "days")


def test_the_owner_goes_back_to_an_earlier_version_and_removes_the_program(page, owner):
    save(owner, "undone", "'first'")
    save(owner, "undone", "'second'")
    open_program(page, "undone")
    page.locator("summary.item").first.click()
    press(page, "Go back to this version")
    shows(page, "#screen .code", "first")
    press(page, "Run")
    assert result(page) == "first"
    page.on("dialog", lambda dialog: dialog.accept())
    press(page, "Remove")
    shows(page, "#screen", "There is no program undone now")


def test_code_from_try_is_saved_with_its_tools_and_its_context_as_defaults(phone, owner):
    phone.fill("#context", '{"tag": "saved", "n": 1.0}')
    code = "from house import do as act  # Not house.change\n"
    run(phone, code + "if not tag:\n    act('echo', 'door.unlock')\n[tag, str(n)]")
    shows(phone, ".verdict", "success")
    press(phone, "Save as a program")
    phone.get_by_label("Name").fill("from_try")
    phone.get_by_label("What it does").fill("Echoes")
    phone.keyboard.press("Escape")
    press(phone, "Save as a program")
    assert fits(phone)
    press(phone, "Save and approve")
    shows(phone, "#screen h2", "from_try")
    assert stored(owner, "from_try")["tools"] == ["house.do"]
    press(phone.locator("#screen"), "Run")
    assert result(phone) == ["saved", "1.0"]


def test_a_past_run_is_saved_and_its_question_names_the_program(blank, home, owner):
    fields = {"context": {"flap": "cat"}, "dry_run": True, "purpose": "Let the cat in"}
    home.value("tools['door.unlock'].run(flap)", tools=UNLOCK, **fields)
    sign_in(blank, home, token="")
    go(blank, "Runs")
    shows(blank, ".item", "Let the cat in").click()
    press(blank, "Save as a program")
    shows(blank, "#save-tools", re.compile("door.unlock.*writes"))
    blank.get_by_label("Name").fill("cat")
    press(blank, "Save and approve")
    blank.get_by_label("flap").fill('"the kitchen flap"')
    press(blank, "Run")
    blank.get_by_role("link", name="Open Approvals").click()
    press(shows(blank, ".question", re.compile("in the program cat.*kitchen flap", re.S)), "Deny")
    shows(blank, ".outcome", "was denied")


def test_without_the_admin_s_token_saving_only_proposes(blank, home, owner):
    sign_in(blank, home, admin="")
    blank.fill("#code", "1")
    press(blank, "Save as a program")
    blank.get_by_label("Name").fill("only_proposed")
    blank.get_by_label("What it does").fill("One")
    press(blank, "Propose to the owner")
    shows(blank, "#screen .badge", "proposed")
    assert blank.get_by_role("button", name="Approve").count() == 0
    owner.ask("DELETE", "/programs/only_proposed").raise_for_status()


def test_editing_through_try_keeps_the_name_description_arguments_and_tools(page, owner):
    schema = {"properties": {"days": {"type": "integer", "default": 7, "maximum": 31}}}
    save(owner, "edited", "state['n'] = days", input=schema, tools=["house.do"])
    before = stored(owner, "edited")
    visit(page, "programs/edited")
    press(page, "Edit in Try")
    run(page, "state['n'] = days\ndays * 2")
    shows(page, ".result pre", "14")
    page.reload()
    stop_clock(page)
    press(page, "Save as a program")
    assert shows(page, "button", "Save and approve").is_disabled()  # For a double tap's second
    page.clock.resume()
    press(page, "Save and approve")
    shows(page, "#screen .code", "days * 2")
    after = stored(owner, "edited")
    assert all(after[field] == before[field] for field in ("description", "input", "tools"))
