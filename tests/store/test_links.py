"""A link gives one file, which may be hostile."""

import time
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from homeiq_executor.errors import Refused
from homeiq_executor.store import links
from tests.store.helpers import DRAW, PNG, fetch

KEY = b"k" * 32


def written(service, name, content="<script>alert(1)</script>"):
    code = "open(name, 'w').write(content)"
    [file] = service.run(code, context={"name": name, "content": content})["files"]
    return file["url"]


def test_a_picture_shows_inline(keeper):
    [file] = keeper.run(DRAW)["files"]
    for method, content in (("GET", PNG), ("HEAD", b"")):
        answer = fetch(keeper, file["url"], method)
        assert (answer.content, answer.headers["Content-Length"]) == (content, str(len(PNG)))
        assert answer.headers["Content-Type"] == "image/png"
        assert answer.headers["Content-Disposition"].startswith("inline;")


@pytest.mark.parametrize("name", ["a.html", "a.SVG", "a.xml", "a.js", "a.css", "a.png.htm", "a"])
def test_what_a_browser_could_run_is_only_a_download(keeper, name):
    headers = fetch(keeper, written(keeper, name)).headers
    assert headers["Content-Type"] == "application/octet-stream"
    assert headers["Content-Disposition"].startswith("attachment;")
    assert headers["X-Content-Type-Options"] == "nosniff"
    assert headers["Content-Security-Policy"].startswith("sandbox; default-src 'none'")


@pytest.mark.parametrize("name", ['Küche (1) "x"; {y}%2F?#.csv', "電力", "..."])
def test_a_download_has_the_files_own_name(keeper, name):
    answer = fetch(keeper, written(keeper, name, "x" * 150_000))
    assert answer.text == "x" * 150_000
    assert unquote(answer.headers["Content-Disposition"].partition("UTF-8''")[2]) == name


def test_a_changed_link_opens_nothing_and_no_log_has_a_link(keeper):
    first, second = keeper.run("for name in 'ab': open(name, 'w').write(name)")["files"]
    _, run_id, token, _ = first["url"].rsplit("/", 3)
    place, expiry, signature = token.split("-")
    other_run = written(keeper, "a").split("/")[-3]
    for path in (
        f"{run_id}/{token}/b",
        f"{run_id}/1-{expiry}-{signature}/b",
        f"{run_id}/{place}-{int(expiry) + 1}-{signature}/a",
        f"{run_id}/{place}-{expiry}-é/a",
        f"{other_run}/{token}/a",
    ):
        assert fetch(keeper, f"/files/{path}").status_code == 404
    assert [fetch(keeper, file["url"]).text for file in (first, second)] == ["a", "b"]
    assert fetch(keeper, first["url"], "POST").status_code == 405
    assert signature not in keeper.log + keeper.stdout + keeper.http.get("/metrics").text


def test_a_link_expires_after_a_day(monkeypatch):
    now = time.time()
    token, name = links.path(KEY, "run", 3, "out/a.png").split("/")[-2:]
    monkeypatch.setattr(time, "time", lambda: now + 86_398)
    assert links.place_of(KEY, token, name) == 3
    monkeypatch.setattr(time, "time", lambda: now + 86_700)
    with pytest.raises(Refused, match="has expired"):
        links.place_of(KEY, token, name)


@given(st.text() | st.from_regex(r"\d+-\d+-[0-9a-f]{32}"), st.text())
def test_no_other_text_is_a_link(token, name):
    assert links.place_of(KEY, token, name) is None
