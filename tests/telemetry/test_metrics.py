"""/metrics, and the example alert rules that read it."""

import re
import subprocess

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.service import PATIENCE, ROOT

RULES = ROOT / "examples/alerts.yml"
RULE_TESTS = ROOT / "examples/alerts.test.yml"


def samples(service):
    with service.client(token=None) as stranger:
        response = stranger.get("/metrics")
    assert response.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    return [s for family in text_string_to_metric_families(response.text) for s in family.samples]


def total(found, name, **labels):
    return sum(s.value for s in found if s.name == name and labels.items() <= s.labels.items())


def rules():
    return [
        rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]
    ]


def promtool(*arguments, text=None):
    done = subprocess.run(
        ["promtool", *arguments], input=text, capture_output=True, timeout=PATIENCE, check=False
    )
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


def test_requests_and_runs_are_counted_under_the_names_that_homeiq_uses(service):
    before = samples(service)
    service.run("1")
    service.run("1 / 0")
    service.post("import os")
    after = samples(service)

    def growth(name, **labels):
        return total(after, name, **labels) - total(before, name, **labels)

    execute = {"method": "POST", "path": "/execute"}
    assert growth("http_requests_total", **execute, status="200") == 2
    assert growth("http_requests_total", **execute, status="400") == 1
    assert growth("http_request_duration_seconds_count", **execute) == 3
    assert growth("executor_runs_total") == 2
    assert growth("executor_runs_total", outcome="exception") == 1
    assert growth("executor_phase_seconds_count", phase="run") == 2
    assert growth("executor_pool_hits_total") + growth("executor_pool_misses_total") == 2
    assert all(sample.name.startswith(("executor_", "http_request")) for sample in after)


@pytest.mark.both
def test_gauges_show_the_pool_and_the_backend(service):
    pool = service.wait_for_pool()
    found = samples(service)
    assert total(found, "executor_pool_target") == pool["target"]
    assert total(found, "executor_sandboxes", state="ready") == pool["ready"]
    assert total(found, "executor_health", status="healthy") == total(found, "executor_health") == 1
    assert total(found, "executor_info", isolation=pool["isolation"]) == 1
    assert (total(found, "executor_snapshot_age_seconds") > 0) == (pool["isolation"] == "microvm")


def test_a_stranger_cannot_add_series(service):
    service.http.request("PROPFIND", "/first")
    samples(service)  # A scrape is a request too.
    before = len(samples(service))
    for number, method in enumerate(["MKCOL", "COPY", "LOCK", "TRACE"] * 5):
        service.http.request(method, f"/made-up/{number}")
    after = samples(service)
    assert len(after) == before
    assert not any("made-up" in str(sample.labels) for sample in after)
    assert total(after, "http_requests_total", method="other", path="unmatched") >= 21
    assert total(after, "http_requests_total", method="MKCOL") == 0


def test_each_rule_reads_metrics_that_exist_and_has_a_unit_test(service):
    service.run("1")
    names = {sample.name for sample in samples(service)}
    for rule in rules():
        assert set(re.findall(r"\b(?:executor|http)_\w+", rule["expr"])) <= names
        assert f'alertname="{rule["alert"]}"' in RULE_TESTS.read_text()


@pytest.mark.services
def test_promtool_accepts_the_metrics(service):
    service.run("1")
    promtool("check", "metrics", text=service.http.get("/metrics").content)


@pytest.mark.services
def test_promtool_accepts_the_rules_and_their_unit_tests_pass():
    promtool("check", "rules", RULES)
    promtool("test", "rules", RULE_TESTS)
