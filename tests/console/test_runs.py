"""The Runs screen."""

import re

import pytest

from tests.console.screens import MARKUP, fits, go, press, shows
from tests.support import sandboxes
from tests.support.owner import UNLOCK, unlocking
from tests.support.service import eventually

pytestmark = pytest.mark.services

CHART = """import matplotlib.pyplot as plt
plt.plot([1, 3, 2])
open("page.html", "w").write("<script>document.title = 'taken'</script>")
[{"hour": "kWh", 19: 2, 18: 1}]"""


def opened(page, text):
    found = shows(page, "#run-list .run", text)
    found.locator("summary").click()
    found.locator(".stack").first.wait_for()
    return found


def search(page, text, count):
    page.get_by_label("Search").fill(text)
    rows = page.locator("#run-list .run")
    eventually(lambda: rows.count() == count, f"{count} rows")
    return rows


def test_an_opened_run_shows_its_chart_and_files_and_opens_in_try(phone, home):
    home.load_packages().value(CHART, purpose=f"Draw {MARKUP}")
    go(phone, "Runs")
    past = opened(phone, f"Draw {MARKUP}")
    assert re.search(r"20\d\d.*operator", past.locator("summary").inner_text())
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
    go(page, "Runs")
    shows(opened(page, "refused here"), "pre.bad", "Import of 'os'")
    shows(opened(page, "'418'"), ".call .cause", "418")
    abandoned = opened(page, re.compile("said before.*abandoned"))
    shows(abandoned, "pre:not(.code)", "said before the hang-up")


def test_a_waiting_run_is_listed_and_its_open_row_follows_it(page, owner):
    with owner.asked_by(unlocking("listed while it waits")) as (_, question):
        go(page, "Runs")
        past = opened(page, "listed while it waits")
        shows(past, "summary", "waits for approval")
        owner.decide(question)
        shows(past, "summary", re.compile("success.*door.unlock"))
        shows(past, ".call", re.compile("approved.*listed while it waits"))


def test_search_and_the_filter_for_changes_and_forgetting(page, home):
    write = "tools['house.change'].run('echo', 'needle')"
    home.value(write, tools=["house.change"])
    home.value("import math\n'a NEEDLE & no write'")
    home.value(unlocking("needle"), tools=UNLOCK, dry_run=True)
    go(page, "Runs")
    rows = search(page, "needle", 3)
    shows(rows.first, "summary", "dry run")
    assert rows.nth(1).locator("summary code").inner_text() == "'a NEEDLE & no write'"
    page.get_by_label("Changes to the house").check()
    assert write in search(page, "needle", 1).inner_text()
    page.on("dialog", lambda dialog: dialog.accept())
    press(opened(page, write), "Forget")
    shows(page, "#no-runs", "No run matches")


def test_paging_and_a_failed_poll_keep_the_reader_s_place(page, home):
    for number in range(30):
        home.post(f"import os  # paged {number}.")
    go(page, "Runs")
    with page.expect_response(re.compile("q=paged")):
        page.get_by_label("Search").fill("paged")
    press(page, "Show older runs")
    shows(page, "#run-list .run", "paged 0.")
    rows = page.locator("#run-list .run")
    assert re.findall(r"paged (\d+)", " ".join(rows.all_inner_texts())) == [
        str(number) for number in reversed(range(30))
    ]
    assert page.is_hidden("#older-runs")
    reading = opened(page, "paged 2.")
    place = reading.bounding_box()
    page.route("**/runs?*", lambda route: route.abort())
    shows(page, "#runs-problem", "The service does not answer")
    assert reading.bounding_box() == place
    home.post("import os  # paged late")
    page.unroute_all()
    shows(page, "#run-list .run", "paged late")
    assert reading.bounding_box() == pytest.approx(place, abs=1)
    assert page.is_hidden("#runs-problem")
