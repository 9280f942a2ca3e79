"""The Try screen."""

import re

import pytest

from tests.console.screens import (
    MARKUP,
    centre,
    changing,
    fits,
    in_sight,
    press,
    run,
    shows,
    sign_in,
    stop_clock,
)
from tests.support.owner import sent, unlocking
from tests.support.service import PATIENCE, eventually

pytestmark = pytest.mark.services


def test_every_example_runs_and_a_frame_is_a_table_and_a_figure_a_picture(page, home):
    home.load_packages()
    titles = page.locator("#examples button").all_inner_texts()
    titles.sort(key=lambda title: "chart" in title)
    for title in titles:
        press(page, title)
        page.click("#run")
        page.locator(".verdict .good, .verdict .bad").wait_for()
        assert page.inner_text(".verdict .badge") == "success", page.inner_text(".result")
    assert page.locator(".result th").all_inner_texts() == ["days", "heating", "kitchen", "total"]
    assert page.locator(".result td").all_inner_texts()[:4] == ["Mon", "6.1", "2.3", "8.4"]
    eventually(lambda: page.locator(".result img").evaluate("image => image.naturalWidth") > 100)


def test_context_and_files_arrive_as_given_and_what_comes_back_stays_text(page):
    for name, data in {"a,é.bin": b"\xff\0", "empty": b"", "unwanted": b"x"}.items():
        page.set_input_files("#files", {"name": name, "mimeType": "a/b", "buffer": data})
    press(page, "Remove unwanted")
    page.fill("#context", f'{{"n": 1.0, "hours": {{"9": 0, "3": 0}}, "text": "{MARKUP}"}}')
    code = "print(text, n, *hours, open('a,é.bin', 'rb').read(), open('empty').read())\n"
    run(page, code + "open(text + '.html', 'w').write(text)\n[{text: text}]")
    shows(page, ".verdict", "success")
    assert page.inner_text(".stdout").strip() == MARKUP + r" 1.0 9 3 b'\xff\x00'"
    assert page.locator(".result th, .result td").all_inner_texts() == [MARKUP, MARKUP]
    assert page.get_attribute(".result a", "href").startswith("data:application/octet-stream;")
    run(page, "open('unwanted')")
    shows(page, ".result", "FileNotFoundError")


def test_keys_and_columns_keep_their_order_and_numbers_their_digits(page):
    run(page, r"""{18: 2**70, 19: {2: 1.0, 1: '": "\\'}, 17: 0, '__proto__': 1, 'toJSON': 2}""")
    shows(page, ".verdict", "success")
    assert re.sub(r"\n *", "", page.inner_text(".result pre")) == (
        r'{"18": 1180591620717411303424,"19": {"2": 1.0,"1": "\": \"\\"},'
        r'"17": 0,"__proto__": 1,"toJSON": 2}'
    )
    run(page, "[{'room': 'attic', 2026: 1, 2025: 2}]")
    shows(page, ".result td", "attic")
    assert page.locator(".result th").all_inner_texts() == ["room", "2026", "2025"]


def test_typed_code_outlives_examples_and_a_reload(page):
    page.fill("#code", "mine")
    page.fill("#context", '{"mine": 1}')
    page.reload()
    assert (page.input_value("#code"), page.input_value("#context")) == ("mine", '{"mine": 1}')
    press(page, "A sum")
    press(page, "Live output")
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
        shows(page, ".result .bad", said)
        assert page.inner_text("#gutter .bad") == str(line)
    page.fill("#context", "{'a': 1}")
    run(page, "a")
    shows(page, ".result", "The context is not JSON")


def test_on_a_phone_the_traceback_is_in_sight_after_much_output(phone):
    run(phone, "for n in range(3000):\n    print(n, 'w' * (300 if n < 2 else 1))\n1 / 0")
    shows(phone, ".result pre.bad", "ZeroDivisionError")
    assert in_sight(phone.locator(".result pre.bad").first)
    assert in_sight(phone.locator(".verdict").first)
    run(phone, "[{str(n) * 20: n for n in range(9)}]")
    shows(phone, ".result th", "8888")
    assert in_sight(phone.locator(".result th").first)
    assert fits(phone)


def test_the_editor_grows_with_a_wide_screen(page):
    page.set_viewport_size({"width": 1600, "height": 900})
    page.fill("#code", "x" * 95)
    assert page.locator("#code").evaluate("code => code.scrollWidth <= code.clientWidth")


def test_cut_output_is_marked_while_the_run_goes_on(page, house):
    run(page, "print('x' * 70_000, flush=True)\ntools['house.do'].run('release', 'cut-output')")
    shows(page, ".result", "The output was cut")
    assert page.inner_text(".verdict") == "running"
    house.released["cut-output"].set()
    shows(page, ".verdict", "success")
    assert page.inner_text(".result").count("was cut") == 1


def test_a_refused_write_names_its_tick_and_a_double_tap_writes_once(phone, house):
    run(phone, changing("echo", "tapped-twice"))
    shows(phone, ".result .notice", "tick house.change")
    phone.get_by_label("house.change").check()
    stop_clock(phone)
    spot = centre(phone.locator("#run"))
    phone.touchscreen.tap(*spot)
    shows(phone, ".verdict", "success")  # The run was quicker than the finger.
    assert centre(phone.locator("#run")) == spot
    phone.touchscreen.tap(*spot)
    assert phone.inner_text(".verdict .badge") == "success"
    phone.clock.resume()
    run(phone, "'the next run'")
    shows(phone, ".result", "the next run")
    assert len(house.asked("tapped-twice")) == 1


def test_stop_withdraws_a_question(page, owner):
    page.get_by_label("door.unlock").check()
    run(page, unlocking("stopped"))
    shows(page, ".result", "door.unlock waits for the owner")
    press(page, "Stop")
    shows(page, ".verdict", "stopped")
    assert owner.wait_for(0) == []
    shows(page, ".result", "It sent no write")


@pytest.mark.parametrize("admin", [True, False])
def test_after_stop_a_write_that_was_under_way_shows(blank, home, house, admin):
    sign_in(blank, home, **{} if admin else {"admin": ""})
    tag = f"stopped-{admin}"
    blank.get_by_label("house.change").check()
    run(blank, changing("echo", "first") + "\n" + changing("release", tag))
    shows(blank, ".result .row", re.compile("house.change.*being sent"))
    eventually(lambda: house.asked(tag))
    press(blank, "Stop")
    shows(blank, ".result .call", re.compile("house.change.*sent"))
    if admin:
        house.released[tag].set()
        shows(blank, ".result", "it sent the writes below")
        shows(blank, ".result .call", tag)
    else:
        shows(blank, ".result .call", re.compile("house.change.*may have happened"))
        shows(blank, ".result .notice", "may have changed the house through house.change")
        house.released[tag].set()


def test_a_lost_reply_says_that_the_house_may_have_changed(page, house):
    def lose(route):
        route.fetch(timeout=1000 * PATIENCE)
        route.abort()

    page.route("**/execute?*", lose)
    page.get_by_label("house.change").check()
    run(page, changing("echo", "reply-lost"))
    shows(page, ".result", "lost its connection")
    shows(page, ".result .call", re.compile("house.change.*sent.*reply-lost"))


def test_a_dry_run_needs_no_tick_and_shows_its_plan(page, house):
    page.fill("#code", unlocking("only planned\u3164"))
    press(page, "Dry run")
    shows(page, ".verdict", "success")
    shown = page.inner_text(".result")
    for part in (
        "Nothing was changed",
        "needs approval",
        r'"only planned\u3164"',
        "Nothing was sent",
    ):
        assert part in shown
    assert not sent(house, "only planned")


@pytest.mark.parametrize("keys", ["Control+Enter", "Control+Shift+Enter"])
def test_the_shortcut_on_dry_run_or_with_shift_makes_no_real_run(page, house, keys):
    page.get_by_label("house.change").check()
    page.fill("#code", changing("echo", "by-shortcut"))
    if "Shift" not in keys:
        page.get_by_role("button", name="Dry run").focus()
    page.keyboard.press(keys)
    shows(page, ".verdict", re.compile("dry run.*success"))
    assert not house.asked("by-shortcut")


def test_stop_works_during_a_flood_of_output_and_is_near_by_keyboard(page, house):
    page.get_by_label("house.change").check()
    flood = "for hour in range(8760):\n    print(hour, flush=True)\n"
    page.fill(
        "#code", f"{flood}tools['house.do'].run('release', 'flood')\n{changing('echo', 'late')}"
    )
    page.keyboard.press("Control+Enter")
    shows(page, ".stdout", "8759")
    # What froze the page was an element, and a layout, for each line.
    assert page.locator(".result *").count() < 100
    for _ in range(3):
        page.keyboard.press("Tab")
    assert page.inner_text(":focus") == "Stop"
    page.keyboard.press("Escape")
    shows(page, ".result", "It sent no write")
    house.released["flood"].set()
    assert (page.inner_text(":focus"), house.asked("late")) == ("Stop", [])


def test_all_of_a_long_table_or_text_can_be_read_in_pages(page):
    run(page, "[{'hour': n} for n in range(8760)]")
    shows(page, ".result", "Rows 1 to 200 of 8760")
    press(page, "Next")
    assert page.locator(".result td").first.inner_text() == "200"
    press(page, "Last")
    assert page.locator(".result td").last.inner_text() == "8759"
    run(page, "list(range(100_000))")
    shows(page, ".result", "Characters 1 to 70000")
    press(page, "Last")
    assert page.inner_text(".result pre").endswith("99999\n]")


def test_invisible_characters_show_in_output_tables_and_errors(page):
    run(page, "print('a\\u202eb\\r\\n' + 'c\\0' * 9000)\n[{'k\\u200b': 'v\\u3164'}]")
    shows(page, ".verdict", "success")
    assert page.inner_text(".stdout").split() == [r"a\u202eb", r"c\u0000" * 9000]
    assert page.locator(".result mark").all_inner_texts() == [r"\u200b", r"\u3164"]
    run(page, "[{str(column): 'a\\u200b' * 20 for column in range(25)}] * 200")
    shows(page, ".result", "Rows 1 to 120 of 200")
    assert page.locator(".result td").last.inner_text() == r"a\u200b" * 20
    assert page.locator(".result *").count() < 4000  # An element for each would freeze the page.
    run(page, "raise ValueError('x\\u2066')")
    shows(page, ".result pre.bad mark", r"\u2066")


def test_a_reload_keeps_files_and_the_result_or_says_what_it_lost(page):
    page.set_input_files("#files", {"name": "small", "mimeType": "a/b", "buffer": b"kept"})
    run(page, "[{'text': open('small').read(), 'n': 1.0}]")
    shows(page, ".result td", "kept")
    page.reload()
    assert page.locator(".result td").all_inner_texts() == ["kept", "1.0"]
    run(page, "open('large', 'w').write('x' * 10**6)\nprint(open('small').read() + ' again')")
    shows(page, ".stdout", "kept again")
    shows(page, ".verdict", "success")
    page.set_input_files("#files", {"name": "large", "mimeType": "a/b", "buffer": bytes(2**21)})
    shows(page, "#file-list", "large")
    page.reload()
    shows(page, ".result", "too large to outlive the reload")
    shows(page, "#file-list .choice", re.compile("large.*is lost"))
    page.click("#run")
    shows(page, ".result", "The browser no longer has")


def test_a_reload_during_a_write_shows_that_write(page, house):
    page.get_by_label("house.change").check()
    run(page, changing("release", "reloaded"))
    eventually(lambda: house.asked("reloaded"))
    page.reload()
    shows(page, ".result .notice", "The page was reloaded")
    shows(page, ".result .call", re.compile("house.change.*It may have happened.*reloaded"))
    house.released["reloaded"].set()
    page.get_by_role("link", name="Open the run").click()
    shows(page, "#screen .call", "reloaded")
