"""The status page, over HTTP and in a browser."""

import html
import os
import re
import subprocess

import httpx
import pytest

from homeiq_executor.display import duration
from tests.support.service import PATIENCE, TOKEN, eventually
from tests.support.stub import HANG_UP, answering

MARKUP = ["<img src=x onerror=document.title='taken'>", "</td><script>document.title=1</script>"]
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --no-proxy-server --enable-logging=stderr""".split()


@pytest.fixture
def browse(tmp_path):
    """Gives the document after seven seconds of the page's own time, and the console's messages."""

    def visit(url):
        command = ["chromium", *FLAGS, *(["--no-sandbox"] if os.geteuid() == 0 else [])]
        command += [f"--user-data-dir={tmp_path}", "--virtual-time-budget=7000", "--dump-dom", url]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=True)
        return done.stdout, [line for line in done.stderr.splitlines() if ":CONSOLE" in line]

    return visit


def as_answer(response):
    names = ("Content-Type", "Content-Security-Policy")
    return 200, {name: response.headers[name] for name in names}, response.content


def page_views(service):
    pattern = r'http_requests_total\{method="GET",path="/status",status="200"\} (\d+)'
    return sum(map(int, re.findall(pattern, service.http.get("/metrics").text)))


def test_the_page_takes_the_token_as_a_basic_password(service):
    with service.client(token=None) as browser:
        challenge = browser.get("/status")
        assert challenge.status_code == 401
        assert challenge.headers["WWW-Authenticate"].startswith("Basic realm=")
        assert browser.get("/status", auth=("anyone", TOKEN)).status_code == 200
        assert browser.get("/status", auth=(TOKEN, "wrong")).status_code == 401
        for nonsense in (b"Basic", b"Basic a", b"Basic /w==", b"Basic \xff"):
            assert browser.get("/status", headers={"Authorization": nonsense}).status_code == 401


def test_no_other_route_takes_a_basic_password(service):
    with service.client(token=None) as browser:
        browser.auth = httpx.BasicAuth("anyone", TOKEN)
        assert browser.get("/pool").status_code == 401
        assert browser.post("/execute", json={"code": "1"}).status_code == 401


def test_the_page_shows_slots_runs_and_a_chart_and_loads_nothing(service):
    failed = service.run("1 / 0", context={"sensor.power": 1})["request_id"]
    refused = service.post("import os").headers["X-Request-ID"]
    pool = service.wait_for_pool()
    response = service.http.get("/status")
    newest, before = re.findall(r"<tr>\s*<td.*?</tr>", response.text, re.S)[:2]
    assert all(text in newest for text in (refused, "refused 400", "operator"))
    assert all(text in before for text in (failed, "exception", "sensor.power"))
    assert all(f"#{vm['id']} " in response.text for vm in pool["vms"])
    dots = re.findall(r'<circle class="(\w+).*? cx="(.*?)%" cy="(.*?)%"', response.text)
    assert dots[-1][0] == "bad"
    assert all(0 <= float(x) <= 100 and 0 <= float(y) <= 100 for _, x, y in dots)
    assert re.findall(r'(?:src|href)="(.*?)"', response.text) == ["data:,", "console"]
    assert response.headers["Content-Security-Policy"].startswith("default-src 'none';")
    assert response.headers["Cache-Control"] == "no-store"


def test_markup_from_a_caller_is_escaped(service):
    service.post("import os", context=dict.fromkeys(MARKUP))
    page = service.http.get("/status").text
    assert all(markup not in page and markup in html.unescape(page) for markup in MARKUP)


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(None, "-"), (0, "0 ms"), (0.000424, "0.42 ms"), (0.0171, "17 ms"), (12_600, "3.5 h")],
)
def test_durations_read_well(seconds, text):
    assert duration(seconds) == text


@pytest.mark.services
def test_in_chromium_the_page_refreshes_itself_and_markup_stays_text(service, browse):
    service.run("1", context=dict.fromkeys(MARKUP))
    views = page_views(service)
    document, console = browse(f"http://anyone:{TOKEN}@127.0.0.1:{service.port}/status")
    assert page_views(service) - views >= 2
    assert console == []
    assert "<title>healthy · homeiq-executor</title>" in document
    assert re.search(r'<p id="stale"[^>]* hidden', document)
    assert "<circle" in document
    assert "<img" not in document
    assert document.count("<script") == 1
    assert all(html.escape(markup, quote=False) in document for markup in MARKUP)


@pytest.mark.services
def test_in_chromium_the_page_shows_a_new_run_and_says_when_the_service_is_gone(service, browse):
    first = as_answer(service.http.get("/status"))
    request_id = service.run("1")["request_id"]
    second = as_answer(service.http.get("/status"))

    def after_two_refreshes():
        with answering(first, second, HANG_UP) as (url, _):
            document, _ = browse(f"{url}/status")
        return document if "<title>no answer</title>" in document else None

    # On a busy machine the page's seven seconds can run out while a reply is being read.
    document = eventually(after_two_refreshes, "a page that has lost its service")
    assert request_id in document
    assert re.search(r'<p id="stale"[^>]*role="alert">No news from the service', document)
