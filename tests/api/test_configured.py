"""Services whose settings are far from the defaults, and one that is made to fail."""

import contextlib
import sys

import pytest

from tests.api import faulty_service
from tests.support.raw import answer, begun
from tests.support.service import Service, eventually


@pytest.fixture(scope="module")
def narrow():
    with Service(
        "local",
        (sys.executable, faulty_service.__file__, "serve"),
        SERVICE_NAME="kitchen",
        CORS_ORIGINS="http://one.test, HTTPS://Two.test:8443/",
        POOL_SIZE=0,
        MAX_CONCURRENT_EXECUTIONS=1,
        MAX_QUEUED_EXECUTIONS=0,
        MAX_CODE_BYTES=200,
        MAX_AST_NODES=50,
        MAX_CONTEXT_BYTES="1KiB",
        MAX_OUTPUT_BYTES=10,
        MAX_RESULT_BYTES=100,
        MAX_MEMORY_MB=32,
        ALLOWED_IMPORTS="datetime, time",
        EXECUTION_TIMEZONE="Asia/Kolkata",
        MCP_WORKSPACE_DIR="/nowhere",
    ) as running:
        yield running


@contextlib.contextmanager
def fault(service, name):
    (service.folder / name).touch()
    try:
        yield
    finally:
        (service.folder / name).unlink()


@pytest.mark.parametrize(
    ("code", "context", "status", "text"),
    [
        ("#" * 201, None, 400, "limit is 200 bytes"),
        ("a;" * 20, None, 400, "over 50 AST nodes"),
        ("import json", None, 400, "Import of 'json' is not permitted"),
        ("1", {"text": "x" * 1024}, 413, "limit is 1024 bytes"),
        ("1", {"text": "x" * 2**21}, 413, f"limit is {2**20 + 1024} bytes"),
    ],
)
def test_limits_on_input_follow_their_settings(narrow, code, context, status, text):
    response = narrow.post(code, context=context)
    assert response.status_code == status
    assert text in response.json()["detail"]


def test_limits_on_output_result_and_memory_follow_their_settings(narrow):
    reply = narrow.run("print('x' * 50)\n'y' * 99")
    assert (reply["stdout"], reply["truncated"]) == ("x" * 10, ["stdout"])
    assert reply["error_kind"] == "result"
    assert "100" in reply["error"]
    reply = narrow.run("len(bytearray(64 * 2**20))")
    assert reply["error_kind"] == "memory"
    assert "32" in reply["error"]


def test_name_zone_and_origins_follow_their_settings(narrow):
    assert (
        narrow.value("import datetime\ndatetime.datetime.fromtimestamp(0)") == "1970-01-01T05:30:00"
    )
    assert narrow.http.get("/health").json()["service"] == "kitchen"
    for origin, allowed in (("https://two.test:8443", True), ("http://localhost:8030", False)):
        headers = narrow.http.get("/health", headers={"Origin": origin}).headers
        assert ("Access-Control-Allow-Origin" in headers) == allowed


def test_a_full_queue_gets_429_and_is_not_ready(narrow):
    with begun(narrow, "Content-Length: 10"):
        eventually(lambda: narrow.http.get("/ready").status_code == 503)
        response = narrow.post("1")
    eventually(lambda: narrow.http.get("/ready").status_code == 200)
    assert (response.status_code, response.headers["Retry-After"]) == (429, "1")
    assert "MAX_QUEUED_EXECUTIONS" in response.json()["detail"]


def test_a_body_that_never_comes_gets_408(narrow):
    with fault(narrow, "impatient"), begun(narrow, "Content-Length: 10", b"{") as connection:
        assert answer(connection) == (408, "The body did not arrive within 0.05 seconds")


def test_a_bug_gets_a_fixed_sentence_and_its_cause_goes_to_the_log_alone(narrow):
    with fault(narrow, "bug"):
        response = narrow.http.post("/execute", json={"code": "1"}, headers={"X-Request-ID": "r-5"})
    assert (response.status_code, response.headers["X-Request-ID"]) == (500, "r-5")
    assert response.json() == {
        "detail": "The service failed. Its log has the cause under request r-5"
    }
    eventually(lambda: "Request r-5 failed" in narrow.log)  # A thread writes the log.
    assert f"RuntimeError: {faulty_service.CAUSE}" in narrow.log
    eventually(lambda: '"status":500,"outcome":"internal_error"' in narrow.stdout)
    assert faulty_service.CAUSE not in narrow.stdout


def test_with_no_sandbox_callers_get_503_and_only_the_operator_the_cause(narrow):
    with fault(narrow, "no-sandboxes"):
        responses = [narrow.post("1"), narrow.http.get("/health"), narrow.http.get("/ready")]
        page, metrics = narrow.http.get("/status").text, narrow.http.get("/metrics").text
    assert [response.status_code for response in responses] == [503, 503, 503]
    assert responses[0].headers["Retry-After"].isdecimal()
    assert not any(faulty_service.CAUSE in response.text for response in responses)
    assert 'executor_health{status="unhealthy"} 1.0' in metrics
    assert "<title>unhealthy" in page
    assert faulty_service.CAUSE in page
    eventually(lambda: narrow.http.get("/health").json()["status"] == "healthy")


def test_a_timeout_is_capped_and_the_rate_is_limited():
    settings = {"EXECUTION_TIMEOUT": 0.25, "RATE_LIMIT_PER_MINUTE": 3, "POOL_SIZE": 0}
    with Service("local", **settings) as service, service.client(token="wrong") as stranger:
        assert [stranger.post("/execute").status_code for _ in range(5)] == [401] * 5
        reply = service.run("import time\ntime.sleep(600)", timeout=1000)
        assert reply["error_kind"] == "timeout"
        assert reply["error"].endswith(
            "over 0.25 seconds. The timeout of 1000 was capped at EXECUTION_TIMEOUT, 0.25"
        )
        assert service.post("").status_code == 400  # Strangers used none of the allowance.
        last = [service.post("") for _ in range(3)][-1]
        assert last.status_code == 429
        assert "3 requests a minute (RATE_LIMIT_PER_MINUTE)" in last.json()["detail"]
        assert 1 <= int(last.headers["Retry-After"]) <= 60
        assert service.http.get("/pool").status_code == 200
