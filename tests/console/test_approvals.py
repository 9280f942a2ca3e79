"""The Approvals screen: which card a tap decides, and what became of each question."""

import re
import sys
import unicodedata

import pytest

from homeiq_executor.display import visible
from tests.console.screens import (
    MARKUP,
    centre,
    enter_tokens,
    fits,
    go,
    in_sight,
    run,
    shows,
    sign_in,
    stop_clock,
    visit,
)
from tests.support import sandboxes
from tests.support.owner import UNLOCK, Owner, sent, serving, unlocking
from tests.support.service import PATIENCE, eventually

pytestmark = pytest.mark.services


def all_at_once(doors):
    calls = ", ".join(f"door.unlock({door!r})" for door in doors)
    return f"import asyncio, door\nawait asyncio.gather({calls}, return_exceptions=True)\nNone"


def approve_button(page, door):
    button = shows(page, ".question", door).get_by_role("button", name="Approve")
    # Not a trial click, which scrolls the page about while it waits.
    button.and_(page.locator(":not([aria-disabled])")).wait_for()
    button.scroll_into_view_if_needed()
    return button


def doors_waiting(owner):
    return [question["arguments"]["door"] for question in owner.waiting()]


def decisions_sent(page):
    """A list that grows by each decision that the page sends."""
    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    return posts


def test_a_run_waits_is_approved_and_shows_its_result(page, house):
    page.get_by_label("door.unlock").check()
    run(page, f"tools['door.unlock'].run({MARKUP!r} + '\\u202e\\ufe0f', n=2**70)['json']")
    shows(page, "#waiting-count", "1")
    page.get_by_role("link", name="Open Approvals").click()
    shows(page, ".question .left", re.compile(r"\d+ s left"))
    shown = page.inner_text(".question")
    for part in (
        "door.unlock",
        "operator",
        "each call of this tool needs approval",
        MARKUP + r"\u202e\ufe0f",
        f"{2**70}",
    ):
        assert part in shown
    assert not sent(house, "planted")
    page.get_by_role("button", name="Approve").click()
    shows(page, ".outcome", "door.unlock was approved and sent.")
    go(page, "Try")
    shows(page, ".verdict", "success")
    shows(page, ".result .call", re.compile("sent.*Approved"))
    assert len(sent(house, "planted")) == 1
    go(page, "Approvals")
    shows(page, ".list .item", "door.unlock was approved and sent.")


def test_a_call_is_denied_by_keyboard(blank, home, owner):
    with owner.asked_by(unlocking("by keys"), purpose=f"Let {MARKUP} in") as (reply, _):
        sign_in(blank, home, token="")
        shows(blank, ".question", f"Let {MARKUP} in")
        approve_button(blank, "by keys")
        blank.keyboard.press("Tab")
        assert blank.inner_text(":focus") == "Deny"
        blank.keyboard.press("Enter")
        assert "denied" in reply.result()["error"]
    shows(blank, ":focus", "door.unlock was denied. Nothing was sent.")
    shows(blank, ".notice", "Nothing waits")


def test_taps_at_one_spot_decide_one_card_of_five(phone, owner):
    network = phone.context.new_cdp_session(phone)
    slow = {"offline": False, "latency": 100, "downloadThroughput": -1, "uploadThroughput": -1}
    network.send("Network.enable")
    network.send("Network.emulateNetworkConditions", slow)
    doors, posts = [f"door {n} {'w' * 30}" for n in range(5)], decisions_sent(phone)
    with owner.asked_by(all_at_once(doors), count=5):
        go(phone, "Approvals")
        for count, door in enumerate((doors[3], doors[4], doors[0]), start=1):
            spot = centre(approve_button(phone, door))
            for gap_ms in (0, 30, 120, 250):
                phone.wait_for_timeout(gap_ms)
                phone.touchscreen.tap(*spot)
            outcome = shows(phone, ".question", door).locator(".outcome")
            outcome.filter(has_text="door.unlock was approved").wait_for()
            phone.touchscreen.tap(*spot)
            assert centre(outcome)[1] == pytest.approx(spot[1], abs=1)
            assert len(posts) == count
        assert doors_waiting(owner) == doors[1:3]
        assert fits(phone)


def test_cards_that_come_and_go_move_no_button(phone, home, owner):
    with sandboxes.send_request(home, unlocking("leaves"), tools=UNLOCK) as leaving:
        owner.wait_for(1)
        with owner.asked_by(unlocking("aimed at"), count=2):
            go(phone, "Approvals")
            spot = centre(approve_button(phone, "aimed at"))
            leaving.close()
            shows(phone, ".outcome", "door.unlock was withdrawn")
            with sandboxes.send_request(home, unlocking("arrives"), tools=UNLOCK):
                shows(phone, ".question", "arrives")
                aimed_at = shows(phone, ".question", "aimed at").get_by_text("Approve", exact=True)
                assert centre(aimed_at) == spot
                phone.touchscreen.tap(*spot)
                shows(phone, ".outcome", "door.unlock was approved")
                assert doors_waiting(owner) == ["arrives"]
    owner.wait_for(0)


def test_a_card_that_takes_another_s_place_ignores_a_finger_on_its_way(phone, owner):
    posts = decisions_sent(phone)
    with owner.asked_by(unlocking("old")):
        go(phone, "Approvals")
        spot = centre(approve_button(phone, "old"))
    shows(phone, ".outcome", "was denied elsewhere")
    stop_clock(phone)
    with owner.asked_by(unlocking("new")) as (reply, _):
        new = phone.locator(".question").filter(has_text="new")
        eventually(lambda: new.count() or phone.clock.run_for(100))
        assert centre(new.get_by_text("Approve", exact=True)) == spot
        phone.touchscreen.tap(*spot)
        phone.mouse.move(*spot)
        phone.mouse.down()  # A press that begins too early does not count when it ends.
        phone.clock.run_for(1000)
        phone.mouse.up()
        assert (posts, new.locator(".outcome:visible").count()) == ([], 0)
        phone.clock.resume()
        phone.mouse.click(*spot)  # Another touch this soon could count as a double tap.
        shows(phone, ".outcome", "door.unlock was approved")
        assert reply.result()["success"]


def test_a_notice_that_moves_the_cards_holds_their_buttons(phone, owner):
    with owner.asked_by(unlocking("moved")):
        go(phone, "Approvals")
        button = approve_button(phone, "moved")
        stop_clock(phone)
        phone.route("**/ended", lambda route: route.fulfill(status=503, json={"detail": "Busy"}))
        eventually(lambda: phone.get_by_role("alert").count() or phone.clock.run_for(100))
        assert button.is_disabled()


def test_a_new_question_and_an_outage_are_in_sight_far_down_a_phone_s_page(phone, owner):
    go(phone, "Tools")
    phone.locator("#prompt").scroll_into_view_if_needed()
    with owner.asked_by(unlocking("far down")) as (_, question):
        assert in_sight(shows(phone, "#ticker", "door.unlock waits for you"))
        phone.route("**/approvals", lambda route: route.abort())
        assert in_sight(shows(phone, "#outage", "The service does not answer"))
        for width in (870, 1160, 360):  # Each of the header's layouts, at its narrowest
            phone.set_viewport_size({"width": width, "height": 740})
            assert phone.locator("#outage").evaluate("box => box.scrollHeight <= box.clientHeight")
        phone.unroute_all()
        phone.tap("#ticker")
        assert in_sight(shows(phone, ".question button", "Approve"))
        assert phone.url.endswith(f"#approvals/{question['id']}")


def test_a_question_s_address_outlives_the_sign_in_a_reload_and_its_end(blank, home, owner):
    with owner.asked_by(all_at_once(["other", "linked"]), count=2) as (_, *questions):
        [linked] = [one for one in questions if one["arguments"]["door"] == "linked"]
        blank.goto(f"{home.url}/console#approvals/{linked['id']}")
        enter_tokens(blank, admin="")
        shows(blank, "#tokens-why", "This page needs the ADMIN_TOKEN")
        enter_tokens(blank)
        approve_button(blank, "linked").click()
        shows(blank, ".outcome", "was approved and sent")
        assert (blank.locator(".question").count(), doors_waiting(owner)) == (1, ["other"])
    blank.reload()
    shows(shows(blank, ".question", "linked"), ".outcome", "was approved and sent")
    visit(blank, "approvals/0123")
    shows(blank, ".notice", "does not know this question")


def test_a_tab_that_loses_the_race_learns_that_the_door_opened(page, owner):
    with owner.asked_by(unlocking("raced")) as (reply, question):

        def lose_the_race(route):
            owner.decide(question)
            reply.result()
            route.continue_()

        page.route(f"**/approvals/{question['id']}", lose_the_race)
        go(page, "Approvals")
        page.get_by_role("button", name="Deny").click()
        shows(page, ".outcome", "too late. door.unlock was approved elsewhere and sent.")


@pytest.mark.parametrize("arrives", [True, False])
def test_when_the_reply_to_a_tap_is_lost_the_page_finds_out(page, owner, arrives):
    def lose(route):
        if arrives and route.request.method == "POST":
            route.fetch(timeout=1000 * PATIENCE)
        route.abort()

    with owner.asked_by(unlocking("lost")):
        go(page, "Approvals")
        button = approve_button(page, "lost")
        page.route("**/approvals", lose)
        page.route("**/approvals/*", lose)
        button.click()
        shows(page, ".outcome", "door.unlock may have been sent")
        page.unroute_all()
        if arrives:
            shows(page, ".outcome", "door.unlock was approved and sent.")
        else:
            shows(page, ".question", "Your tap has not arrived")
            approve_button(page, "lost")


def test_an_approved_call_that_fails_gives_its_cause(page, owner):
    with owner.asked_by("tools['door.look'].run('status', '500')", tools=["door.look"]):
        go(page, "Approvals")
        page.get_by_role("button", name="Approve").click()
        shows(page, ".outcome", re.compile("door.look was approved, but the call failed.*500"))


def test_an_approved_call_that_reaches_nobody_was_not_sent(page, owner):
    with owner.asked_by("tools['house.away'].run()", tools=["house.away"]):
        go(page, "Approvals")
        page.get_by_role("button", name="Approve").click()
        shows(page, ".outcome", "approved, but not sent: the upstream cannot be reached")


def test_an_expired_question_says_so(blank, house, tmp_path):
    with serving(house, tmp_path, APPROVAL_TIMEOUT=1) as hasty:
        sign_in(blank, hasty, token="")
        hasty.run(unlocking("slept"), tools=UNLOCK)
        shows(blank, "main", "door.unlock expired before anyone decided")
        assert Owner(hasty).waiting() == []


def test_the_console_escapes_the_same_characters_as_the_terminal(page, owner):
    assigned = (chr(n) for n in range(0x80, sys.maxunicode))
    known = [one for one in assigned if unicodedata.category(one) not in ("Cn", "Co", "Cs")]
    hidden = "".join(one for one in known if visible(one) != one) + "\ue000\U000e0fff"
    plain = "Küche 21 °C, 客厅, 거실, रसोई, ⠓, 💡"
    with owner.asked_by("tools['door.unlock'].run(text)", context={"text": plain + hidden}):
        go(page, "Approvals")
        assert f'"{plain}{visible(hidden)}"' in page.inner_text(".question pre")
