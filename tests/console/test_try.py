"""The Try screen."""

import re

import pytest

from tests.console.screens import MARKUP, centre, fits, press, run, shows, sign_in, stop_clock
from tests.support.owner import sent, unlocking
from tests.support.service import PATIENCE, eventually

pytestmark = pytest.mark.services


def changing(action, tag):
    return f"tools['house.change'].run({action!r}, {tag!r})"


def in_sight(page, selector):
    box = page.locator(selector).first.bounding_box()
    return 0 <= box["y"] < page.viewport_size["height"] - 100


def test_every_example_runs_and_a_frame_is_a_table_and_a_figure_a_picture(page, home):
    home.load_packages()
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
    for name, data in {"a,é.bin": b"\xff\0", "empty": b"", "unwanted": b"x"}.items():
        page.set_input_files("#files", {"name": name, "mimeType": "a/b", "buffer": data})
    press(page, "Remove unwanted")
    page.fill("#context", f'{{"n": 1.0, "hours": {{"9": 0, "3": 0}}, "text": "{MARKUP}"}}')
    code = "print(text, n, *hours, open('a,é.bin', 'rb').read(), open('empty').read())\n"
    run(page, code + "open(text + '.html', 'w').write(text)\n[{text: text}]")
    shows(page, "#verdict", "success")
    assert page.inner_text(".output").strip() == MARKUP + r" 1.0 9 3 b'\xff\x00'"
    assert page.locator("#events th, #events td").all_inner_texts() == [MARKUP, MARKUP]
    assert page.get_attribute("#events a", "href").startswith("data:application/octet-stream;")
    run(page, "open('unwanted')")
    shows(page, "#events", "FileNotFoundError")


def test_keys_and_columns_keep_their_order_and_numbers_their_digits(page):
    run(page, r"""{18: 2**70, 19: {2: 1.0, 1: '": "\\'}, 17: 0, '__proto__': 1, 'toJSON': 2}""")
    shows(page, "#verdict", "success")
    assert re.sub(r"\n *", "", page.inner_text("#events pre:not(.output)")) == (
        r'{"18": 1180591620717411303424,"19": {"2": 1.0,"1": "\": \"\\"},'
        r'"17": 0,"__proto__": 1,"toJSON": 2}'
    )
    run(page, "[{'room': 'attic', 2026: 1, 2025: 2}]")
    shows(page, "#events td", "attic")
    assert page.locator("#events th").all_inner_texts() == ["room", "2026", "2025"]


def test_typed_code_outlives_examples_and_a_reload(page):
    page.fill("#code", "mine")
    page.fill("#context", '{"mine": 1}')
    page.reload()
    assert (page.input_value("#code"), page.input_value("#context")) == ("mine", '{"mine": 1}')
    page.select_option("#examples", index=1)
    page.select_option("#examples", index=2)
    page.fill("#code", "an example, changed")
    page.reload()
    press(page, "Bring back my code")
    assert (page.input_value("#code"), page.input_value("#context")) == ("mine", '{"mine": 1}')
    press(page, "Bring back my code")
    assert page.input_value("#code") == "an example, changed"


def test_an_error_is_shown_at_its_line(page):
    for line, code, said in [
        (3, "def f():\n    x = 1\n    x / 0\nf()", "ZeroDivisionError"),
        (2, "x = 1\nimport os", "Import of 'os'"),
        (4, "x = 1\n\n\nx +", "failed to parse"),
    ]:
        page.fill("#code", code)
        page.keyboard.press("Control+Enter")
        shows(page, "#result .bad", said)
        assert page.inner_text("#gutter .bad") == str(line)
    page.fill("#context", "{'a': 1}")
    run(page, "a")
    shows(page, "#try-problem", "The context is not JSON")


def test_on_a_phone_the_traceback_is_in_sight_after_much_output(phone):
    run(phone, "for n in range(3000):\n    print(n, 'w' * (300 if n < 2 else 1))\n1 / 0")
    shows(phone, "#events pre.bad", "ZeroDivisionError")
    assert in_sight(phone, "#events pre.bad")
    assert in_sight(phone, "#verdict")
    run(phone, "[{str(n) * 20: n for n in range(9)}]")
    shows(phone, "#events th", "8888")
    assert in_sight(phone, "#events table")
    assert fits(phone)


def test_the_editor_grows_with_a_wide_screen(page):
    page.set_viewport_size({"width": 1600, "height": 900})
    page.fill("#code", "x" * 95)
    assert page.locator("#code").evaluate("code => code.scrollWidth <= code.clientWidth")


def test_cut_output_is_marked_while_the_run_goes_on(page, house):
    run(page, "print('x' * 70_000, flush=True)\ntools['house.do'].run('release', 'cut-output')")
    shows(page, "#events", "The output was cut")
    assert page.inner_text("#verdict") == "running"
    house.released["cut-output"].set()
    shows(page, "#verdict", "success")
    assert page.inner_text("#events").count("was cut") == 1


def test_a_refused_write_names_its_tick_and_a_double_tap_writes_once(phone, house):
    run(phone, changing("echo", "tapped-twice"))
    shows(phone, "#events .notice", "tick house.change")
    phone.get_by_label("house.change").check()
    stop_clock(phone)
    spot = centre(phone.locator("#run"))
    phone.touchscreen.tap(*spot)
    shows(phone, "#verdict", "success")  # The run was quicker than the finger.
    assert centre(phone.locator("#run")) == spot
    phone.touchscreen.tap(*spot)
    assert phone.inner_text("#verdict .badge") == "success"
    phone.clock.resume()
    run(phone, "'the next run'")
    shows(phone, "#events", "the next run")
    assert len(house.asked("tapped-twice")) == 1


def test_stop_withdraws_a_question(page, owner):
    page.get_by_label("door.unlock").check()
    run(page, unlocking("stopped"))
    shows(page, "#events", "door.unlock waits for the owner")
    page.click("#stop")
    shows(page, "#verdict", "stopped")
    assert owner.wait_for(0) == []
    shows(page, "#events", "It sent no write")


@pytest.mark.parametrize("admin", [True, False])
def test_after_stop_a_write_that_was_under_way_shows(blank, home, house, admin):
    sign_in(blank, home, **{} if admin else {"admin": ""})
    tag = f"stopped-{admin}"
    blank.get_by_label("house.change").check()
    run(blank, changing("echo", "first") + "\n" + changing("release", tag))
    shows(blank, "#events .row", re.compile("house.change.*sending"))
    eventually(lambda: house.asked(tag))
    blank.click("#stop")
    shows(blank, "#events .call", re.compile("house.change.*ok"))
    if admin:
        house.released[tag].set()
        shows(blank, "#events", "it sent the writes below")
        shows(blank, "#events .call", tag)
    else:
        shows(blank, "#events .row", re.compile("house.change.*may have happened"))
        shows(blank, "#events .notice", "may have changed the house through house.change")
        house.released[tag].set()


def test_a_lost_reply_says_that_the_house_may_have_changed(page, house):
    def lose(route):
        route.fetch(timeout=1000 * PATIENCE)
        route.abort()

    page.route("**/execute?*", lose)
    page.get_by_label("house.change").check()
    run(page, changing("echo", "reply-lost"))
    shows(page, "#try-problem", "The service does not answer")
    shows(page, "#events .call", re.compile("house.change.*ok.*reply-lost"))


def test_a_dry_run_needs_no_tick_and_shows_its_plan(page, house):
    page.fill("#code", unlocking("only planned\u3164"))
    press(page, "Dry run")
    shows(page, "#verdict", "success")
    shown = page.inner_text("#events")
    for part in ("Nothing was changed", "needs approval", r'"only planned\u3164"', "not sent"):
        assert part in shown
    assert not sent(house, "only planned")
