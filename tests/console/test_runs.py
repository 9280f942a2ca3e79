"""The Runs and Today screens, and one run's page."""

import re

import pytest

from tests.console.screens import (
    MARKUP,
    changing,
    enter_tokens,
    eventually_shown,
    fits,
    go,
    press,
    shows,
    visit,
)
from tests.support import sandboxes
from tests.support.owner import GUEST, UNLOCK, unlocking
from tests.support.service import eventually

pytestmark = pytest.mark.services

CHART = """import matplotlib.pyplot as plt
plt.plot([1, 3, 2])
open("page.html", "w").write("<script>document.title = 'taken'</script>")
[{"hour": "kWh", 19: 2, 18: 1}]"""


def opened(page, text):
    go(page, "Runs")
    shows(page, ".item", text).click()
    return shows(page, "#screen", "All runs")


def rows_become(page, count):
    rows = page.locator(".item")
    eventually_shown(page, lambda: rows.count() == count)
    return rows


def test_a_run_s_address_outlives_the_sign_in_and_shows_its_chart_and_files(phone, home):
    reply = home.load_packages().run(CHART, purpose=f"Draw {MARKUP}")
    visit(phone, f"runs/{reply['run_id']}")
    with phone.expect_navigation():
        press(phone, "Sign out")
    enter_tokens(phone)
    past = shows(phone, "#screen", f"Draw {MARKUP}")
    assert re.search(r"20\d\d.*operator", past.inner_text())
    eventually(lambda: past.locator("img").evaluate("image => image.naturalWidth") > 100)
    assert past.locator("th").all_inner_texts() == ["hour", "19", "18"]
    assert fits(phone)
    with phone.expect_download() as download:
        past.get_by_role("link", name="page.html").click()
    assert download.value.path().read_text().startswith("<script>")
    press(past, "Open in Try")
    assert phone.input_value("#code") == CHART


def test_a_refusal_a_failed_call_and_a_hang_up_each_give_their_story(page, home, house):
    home.post("import os  # refused here")
    home.run("tools['house.do'].run('status', '418')")
    code = "print('said before the hang-up', flush=True)\ntools['house.do'].run('hold', 'hang-up')"
    with sandboxes.send_request(home, code):
        eventually(house.holding["hang-up"].is_set)
    shows(opened(page, "refused here"), "pre.bad", "Import of 'os'")
    shows(opened(page, "'418'"), ".call .cause", "418")
    abandoned = opened(page, re.compile("said before.*abandoned"))
    shows(abandoned, "pre:not(.code)", "said before the hang-up")


def test_a_call_says_that_it_waits_then_that_it_is_being_sent_then_that_it_was(page, house, owner):
    code = "tools['door.slow'].run('release', 'followed')"
    with owner.asked_by(code, tools=["door.slow"]) as (_, question):
        past = opened(page, re.compile("followed.*door.slow · waits for approval"))
        shows(past, ".call .badge", "waits for approval")
        owner.decide(question)
        shows(past, ".call .badge", "being sent")
        house.released["followed"].set()
        shows(past, ".call .badge", re.compile("^sent$"))


def test_only_a_write_that_went_out_counts_as_a_change(page, home, owner):
    def purpose(what):
        return {"purpose": f"needle, {what}"}

    home.run(changing("echo", "done"), tools=["house.change"], **purpose("done"))
    home.run(changing("status", "500"), tools=["house.change"], **purpose("failed"))
    home.run(changing("echo", "refused"), **purpose("refused"))
    home.run(unlocking("planned"), tools=UNLOCK, dry_run=True, **purpose("planned"))
    with owner.asked_by(unlocking("denied"), **purpose("denied")):
        pass
    with owner.asked_by(
        "tools['house.away'].run()", tools=["house.away"], **purpose("away")
    ) as asked:
        owner.decide(asked[1])
    for what, state in {"refused": "refused", "denied": "denied", "away": "failed"}.items():
        shows(opened(page, f"needle, {what}"), ".call", re.compile(f"{state}Nothing was sent"))
    visit(page, "runs?q=NEEDLE")
    rows_become(page, 6)
    page.get_by_label("Changes to the house").check()
    assert rows_become(page, 2).locator("b").all_inner_texts() == ["needle, failed", "needle, done"]
    go(page, "Today")
    shows(page, ".item", re.compile("needle, failed.*It may have happened"))
    assert re.findall(r"needle, (\w+)", page.inner_text("main")) == ["failed", "done"]
    page.clock.set_system_time(page.evaluate("Date.now()") / 1000 + 86_400)
    eventually_shown(page, page.get_by_text("No kept run has changed").is_visible)


def test_back_and_a_reload_keep_the_filter_and_search_finds_names(page, home, owner):
    owner.ask("PUT", "/programs/haystack", json={"code": "'straw'", "description": "-"})
    home.http.post("/programs/haystack/run").raise_for_status()
    with home.client(token=GUEST) as guest:
        guest.post("/execute", json={"code": "'a visit'"}).raise_for_status()
    go(page, "Runs")
    page.get_by_label("Search").fill("guest")
    shows(rows_become(page, 1), "code", "a visit")
    page.get_by_label("Search").fill("haystack")
    shows(page, ".item", "haystack").click()
    shows(page, "#screen pre", "straw")
    page.go_back()
    shows(page, ".item:focus", "haystack")
    page.reload()
    assert page.get_by_label("Search").input_value() == "haystack"
    rows_become(page, 1).click()
    page.on("dialog", lambda dialog: dialog.accept())
    press(page, "Forget")
    page.get_by_label("Search").fill("haystack")
    shows(page, ".notice", "No run matches")


def test_paging_and_a_failed_poll_keep_the_reader_s_place(page, home):
    for number in range(30):
        home.post(f"import os  # paged {number}.")
    visit(page, "runs?q=paged")
    press(page, "Show older runs")
    shows(page, ".item:focus", "paged 4.")
    assert re.findall(r"paged (\d+)", page.inner_text(".list")) == [
        str(number) for number in reversed(range(30))
    ]
    assert page.get_by_text("Show older runs").is_hidden()
    reading = shows(page, ".item", "paged 4.")
    place = reading.bounding_box()
    page.route("**/*", lambda route: route.abort())
    shows(page, "#outage", "The service does not answer")
    assert reading.bounding_box() == place
    home.post("import os  # paged late")
    page.unroute_all()
    rows_become(page, 31)
    assert reading.bounding_box() == pytest.approx(place, abs=1)
    assert page.is_hidden("#outage")


def test_today_lists_what_waits_and_what_is_broken(page, home, owner):
    owner.ask("PUT", "/programs/failing", json={"code": "1 / 0", "description": "-"})
    home.http.post("/programs/failing/run").raise_for_status()
    home.http.put("/programs/offered", json={"code": "1", "description": "An offer"})
    ill = home.http.get("/health").json() | {"problems": ["The disk is full"]}
    page.route("**/health", lambda route: route.fulfill(status=503, json=ill))
    with owner.asked_by(unlocking("today")):
        go(page, "Today")
        waiting, broken, _ = (page.locator(".list").nth(place) for place in range(3))
        shows(waiting, ".item", re.compile("unlock.*needs approval.*door: today.*by operator"))
        shows(waiting, ".item", re.compile("offered.*An offer"))
        shows(broken, ".item", "The disk is full")
        shows(broken, ".item", re.compile("failing.*Its last run failed: ZeroDivisionError"))
    for name in ("failing", "offered"):
        owner.ask("DELETE", f"/programs/{name}").raise_for_status()
