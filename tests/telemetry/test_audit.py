"""The audit log of a real service."""

import hashlib
import json
import os
import subprocess
from datetime import UTC, datetime

import pytest

import proctree
from tests.support.raw import begun
from tests.support.service import (
    COMMAND,
    TOKEN,
    Service,
    eventually,
    refused_start,
)


def refused(service, request_id, **fields):
    """A request that is audited and costs no sandbox."""
    body = {"code": "import os", **fields}
    response = service.http.post("/execute", json=body, headers={"X-Request-ID": request_id})
    assert response.status_code == 400


def ids(text):
    return [json.loads(line)["request_id"] for line in text.splitlines()]


def health_once(service, status):
    def shown():
        response = service.http.get("/health")
        assert response.status_code == 200
        return response.json() if response.json()["status"] == status else None

    return eventually(shown, f"a {status} service")


def test_a_run_leaves_one_line_that_says_who_ran_what(service, audited):
    before = datetime.now(UTC).replace(microsecond=0)
    reply = service.run("watts * 2  # é", context={"watts": 21, "sensor.power": None})
    entry = audited(reply["request_id"])
    seconds = entry.pop("seconds")
    assert before <= datetime.fromisoformat(entry.pop("time")) <= datetime.now(UTC)
    assert entry.pop("pool_hit") in (True, False)
    assert entry == {
        "version": 1,
        "event": "request",
        "request_id": reply["request_id"],
        "run_id": reply["run_id"],
        "program": None,
        "program_sha256": None,
        "trigger": None,
        "dry_run": False,
        "source": "127.0.0.1",
        "caller": "operator",
        "route": "/execute",
        "status": 200,
        "outcome": "success",
        "code_sha256": hashlib.sha256("watts * 2  # é".encode()).hexdigest(),
        "code_bytes": 15,
        "context_keys": ["watts", "sensor.power"],
        "tool_calls": [],
    }
    assert list(seconds) == ["total", "check", "queue", "sandbox", "run"]
    assert seconds["total"] >= seconds["run"] > 0


def test_code_values_output_messages_and_tokens_are_recorded_nowhere(service, audited):
    code = """
print("printed-" + pin)  # code_hush7q
try:
    tools["tool-" + pin].run(argument=pin)
except Exception:
    pass
raise ValueError("raised-" + pin)
"""
    reply = service.run(code, context={"pin": "value_hush7q"})
    assert reply["error"] == "ValueError: raised-value_hush7q"
    assert audited(reply["request_id"])["outcome"] == "exception"
    service.http.get("/path_hush7q?query_hush7q")
    service.http.post("/execute", headers={"X-Executor-Token": "token_hush7q"})
    last = service.post("import module_hush7q").headers["X-Request-ID"]
    assert audited(last)["outcome"] == "refused"
    pages = [service.http.get(path).text for path in ("/metrics", "/status")]
    for text in (service.stdout, service.log, *pages):
        assert "_hush7q" not in text
        assert TOKEN not in text


def test_a_token_in_a_malformed_header_stays_out_of_the_log(service):
    with begun(service, "Content-Length: 0", token=f"{TOKEN}\r") as connection:  # From a CRLF file
        assert b" 400 " in connection.recv(100)
    assert TOKEN not in service.log


@pytest.mark.parametrize(("body", "status"), [(b'{"code": "import os"}', 400), (b"{", 422)])
def test_a_refusal_is_audited(service, audited, body, status):
    entry = audited(service.http.post("/execute", content=body).headers["X-Request-ID"])
    assert (entry["status"], entry["outcome"], entry["caller"]) == (status, "refused", "operator")


def test_a_caller_who_hangs_up_is_audited(service, audited):
    body = b'{"code": "import time; time.sleep(600)"}'
    with begun(service, f"X-Request-ID: hung-up\r\nContent-Length: {len(body)}", body):
        service.wait_for_pool(busy=1)
    entry = audited("hung-up")
    assert (entry["status"], entry["outcome"], entry["code_bytes"]) == (None, "abandoned", 28)


def test_probes_and_scrapes_are_not_audited(service, audited):
    for path in ("/health", "/ready", "/metrics", "/pool", "/status", "/nowhere"):
        service.http.get(path, headers={"X-Request-ID": "only-looking"})
    audited(service.post("").headers["X-Request-ID"])
    assert "only-looking" not in service.stdout


def test_a_line_is_bounded_and_plain_whatever_the_context_keys(service, audited):
    keys = [f'{n}\n\x1b[2J"\u2028\ud800' + "😀" * 200 for n in range(500)]
    body = json.dumps({"code": "import os", "context": dict.fromkeys(keys)})
    request_id = service.http.post("/execute", content=body).headers["X-Request-ID"]
    assert len(audited(request_id)["context_keys"]) == 32
    (line,) = (line for line in service.stdout.split("\n") if request_id in line)
    assert len(line) < 26_000
    assert line.isascii()
    assert line.isprintable()


def test_a_flood_of_401s_is_counted_and_the_log_follows_logrotate(tmp_path):
    log, rotated = tmp_path / "audit.log", tmp_path / "audit.log.1"
    with Service("local", AUDIT_LOG=log, POOL_SIZE=0) as service, service.client(None) as stranger:
        refused(service, "before")
        eventually(log.read_text)
        log.rename(rotated)
        refused(service, "after")
        for _ in range(100):
            assert stranger.post("/execute").status_code == 401
        assert service.stdout == ""
    assert ids(rotated.read_text()) == ["before"]
    first, *rest = map(json.loads, log.read_text().splitlines())
    written = [entry for entry in rest if entry["event"] == "request"]
    counted = [entry for entry in rest if entry["event"] == "unauthenticated"]
    assert first["request_id"] == "after"
    assert {(entry["status"], entry["caller"]) for entry in written} == {(401, None)}
    assert len(written) <= 10 * (len(counted) + 1)
    assert len(written) + sum(entry["sources"]["127.0.0.1"] for entry in counted) == 100
    assert log.stat().st_mode & 0o007 == 0


def limit_file_size(service, size):
    """As the service's own user, which needs no capability."""
    status = proctree.status(service.process.pid)
    uid, gid = (int(status[name].split()[0]) for name in ("Uid", "Gid"))
    command = ["prlimit", f"--pid={service.process.pid}", f"--fsize={size}:"]
    subprocess.run(command, user=uid, group=gid, check=True)


def test_a_full_disk_degrades_health_blocks_nothing_and_heals(tmp_path):
    log = tmp_path / "audit.log"
    # The limit covers each file of the service's, so this one starts far larger than the others.
    earlier = json.dumps({"request_id": "earlier", "padding": " " * 2**20}) + "\n"
    log.write_text(earlier)
    with Service("local", AUDIT_LOG=log, POOL_SIZE=0) as service:
        limit_file_size(service, len(earlier) + 50)
        refused(service, "torn")
        problems = health_once(service, "degraded")["problems"]
        assert problems == ["The audit log cannot be written: File too large"]
        assert "executor_audit_failing 1.0" in service.http.get("/metrics").text
        assert service.http.get("/ready").status_code == 200
        reply = service.run("6 * 7")
        assert reply["return_value"] == 42
        limit_file_size(service, "unlimited")
        health_once(service, "healthy")
    assert ids(log.read_text()) == ["earlier", "torn", reply["request_id"]]


def test_a_blocked_standard_output_degrades_health_blocks_nothing_and_heals(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    command = ["sh", "-c", 'exec "$@" >"$0"', pipe, *COMMAND, "serve"]
    context = {f"{n}" + "😀" * 64: 0 for n in range(32)}
    sent = [f"line-{n}" for n in range(60)]  # Over 1 MiB, more than a pipe holds
    with open(reader, "rb") as output, Service("local", command, POOL_SIZE=0) as service:
        for request_id in sent:
            refused(service, request_id, context=context)
        assert health_once(service, "degraded")["problems"] == ["The audit log is blocked"]
        assert service.value("6 * 7") == 42
        os.set_blocking(reader, True)
        assert ids(b"".join(output.readline() for _ in sent)) == sent
        health_once(service, "healthy")


def test_an_audit_log_that_cannot_be_opened_stops_the_start(tmp_path):
    said = refused_start(tmp_path, AUDIT_LOG="no/audit.log")
    assert "AUDIT_LOG: cannot open no/audit.log: No such file or directory" in said
