"""homeiq-executor status"""

import json
import signal
import subprocess

from tests.support.service import COMMAND, PATIENCE, TOKEN, environment, eventually
from tests.support.stub import HANG_UP, answering, nobody_listening


def altered(service, path, code=200, **changes):
    return code, {}, json.dumps({**service.http.get(path).json(), **changes}).encode()


def test_status_finds_the_service_from_the_settings_and_shows_each_sandbox(command, service):
    pool = service.wait_for_pool()
    status, output, _ = command("status", SERVICE_PORT=service.port)
    assert status == 0
    assert output.startswith("ai-code-executor is healthy")
    assert "4 of 4 ready, 0 starting, 0 busy, 0 queued" in output
    assert all(f"#{vm['id']} ready" in output for vm in pool["vms"])


def test_json_gives_health_and_pool(command, service):
    report = json.loads(command("status", "--json", "--url", service.url)[1])
    assert (report["health"]["status"], report["pool"]["target"]) == ("healthy", 4)


def test_trouble_exits_1_and_is_shown_as_it_is(command, service):
    failure = {"time": "noon", "cause": "[/bold] no such file"}
    health = altered(
        service, "/health", 503, status="unhealthy", problems=["No sandbox can be made"]
    )
    with answering(health, altered(service, "/pool", failures=3, last_failure=failure)) as (url, _):
        status, output, _ = command("status", "--url", url)
    assert status == 1
    assert "No sandbox can be made" in output
    assert "3, last at noon: [/bold] no such file" in output


def test_no_service_exits_3(command):
    with nobody_listening() as url:
        status, _, errors = command("status", "--url", url)
    assert status == 3
    assert errors.startswith(f"homeiq-executor: Cannot reach {url}")


def test_a_refused_token_ends_a_watch(command, service):
    status, _, errors = command("status", "--watch", "--url", service.url, EXECUTOR_API_TOKEN="no")
    assert (status, errors) == (3, "homeiq-executor: Invalid or missing executor token\n")


def test_a_watch_outlasts_an_outage_and_ends_quietly_on_ctrl_c(service, tmp_path):
    answers = (HANG_UP, altered(service, "/health"), altered(service, "/pool"), HANG_UP)
    with answering(*answers) as (url, _), (screen := tmp_path / "screen").open("w") as output:
        watch = subprocess.Popen(
            [*COMMAND, "status", "--watch", "--url", url],
            env=environment("local", EXECUTOR_API_TOKEN=TOKEN),
            cwd=tmp_path,
            stdout=output,
            stderr=output,
            # A shell starts its background jobs with SIGINT ignored, and children inherit that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
        )
        try:
            eventually(lambda: "is healthy" in screen.read_text() or watch.poll() is not None)
            watch.send_signal(signal.SIGINT)
            assert watch.wait(PATIENCE) == 0
        finally:
            watch.kill()
    assert screen.read_text().startswith("No reply from")
    assert "is healthy" in screen.read_text()
    assert "Traceback" not in screen.read_text()
