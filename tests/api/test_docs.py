"""The pages on the API, settings, migrating and monitoring say what the service does."""

import fnmatch
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from homeiq_executor.client import DEFAULT_URL
from homeiq_executor.schemas import ExecuteReply, ExecuteRequest, PoolReport
from homeiq_executor.settings import Settings, load_settings
from tests.support import docs
from tests.support.service import PATIENCE, TOKEN, environment, eventually

API, MONITORING, SETTINGS = "docs/api.md", "docs/monitoring.md", "docs/settings.md"
RUNNABLE = docs.examples(API, "sh", "python")
VARYING = "execution_time memory_used_mb isolation request_id run_id"


def steady(text):
    fields = json.loads(text)
    return fields | {name: type(fields[name]) for name in VARYING.split() if name in fields}


@pytest.mark.parametrize("example", RUNNABLE, ids=lambda example: example.place)
def test_an_example_prints_what_the_page_shows(service, tmp_path, example):
    env = environment("local", EXECUTOR_API_TOKEN=TOKEN, EXECUTOR_URL=service.url, no_proxy="*")
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    interpreter = {"sh": "sh", "python": sys.executable}[example.language]
    command = [interpreter, "-c", example.text.replace(DEFAULT_URL, service.url)]
    output = subprocess.check_output(command, env=env, cwd=tmp_path, text=True, timeout=PATIENCE)
    read = steady if example.shown.startswith("{") else str
    assert read(output) == read(example.shown)


@pytest.mark.parametrize("row", docs.rows(API, "Code"), ids=lambda row: row[0][:30])
def test_the_result_rule_gives_what_its_table_shows(service, row):
    assert service.value(row[0].strip("`")) == json.loads(row[1].strip("`"))


def test_every_route_field_and_status_is_on_the_api_page(service):
    paths = service.http.get("/openapi.json").json()["paths"]
    assert set(paths) <= {route.split()[1] for route in docs.names(API, "Route")}
    assert docs.names(API, "Field") == {*ExecuteRequest.model_fields, *ExecuteReply.model_fields}
    statuses = {"200", *(row[0] for row in docs.rows(API, "Status"))}
    assert statuses == set(paths["/execute"]["post"]["responses"])


def test_every_setting_is_on_the_settings_page_with_its_default():
    assert docs.names(SETTINGS, "Name") == {name.upper() for name in Settings.model_fields}
    for name, default, _ in docs.rows(SETTINGS, "Name"):
        if literal := re.fullmatch("`([^`]+)`", default):
            field = name.strip("`").lower()
            written = getattr(Settings(**{field: literal[1]}), field)
            assert written == Settings.model_fields[field].default, name


def test_the_example_env_file_loads(tmp_path, monkeypatch):
    (example,) = docs.examples(SETTINGS, "ini")
    (tmp_path / ".env").write_text(example.text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", environment("local"))
    settings = load_settings()
    assert (settings.execution_timeout, settings.max_context_bytes) == (10, 8 * 2**20)


def test_every_metric_is_on_the_monitoring_page(service):
    served = re.findall(r"^# TYPE (\S+)", service.http.get("/metrics").text, re.M)
    documented = docs.names(MONITORING, "Metric")
    matched = {name: fnmatch.filter(served, name) for name in documented}
    assert {name for found in matched.values() for name in found} == set(served)
    assert [name for name in matched if not matched[name]] == ["executor_snapshot_age_seconds"]


def test_the_audit_line_and_the_pool_have_the_fields_on_the_monitoring_page(service):
    request_id = service.post("").headers["X-Request-ID"]
    line = eventually(lambda: re.search(f"^.*{request_id}.*\n", service.stdout, re.M))
    (example,) = docs.examples(MONITORING, "jsonl")
    fields = list(json.loads(line[0]))
    assert fields == list(json.loads(example.text))
    assert docs.names(MONITORING, "Field") == {*fields, *PoolReport.model_fields}
