"""An owner's settings, tools files, audit log, command lines and role variables still work."""

import json
import re
import shutil
import subprocess
from datetime import datetime
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
import yaml

from homeiq_executor.settings import Settings
from tests.released import owner
from tests.released.owner import DEFAULTS, LATEST
from tests.support.service import ADMIN_TOKEN, COMMAND, ROOT, environment, eventually


def test_every_setting_keeps_its_name_and_its_default():
    assert set(LATEST.json("settings.json")) <= {name.upper() for name in Settings.model_fields}
    for name, text in DEFAULTS.items():
        field = name.lower()
        if name != "ALLOWED_IMPORTS":  # It may widen, and has the next test.
            written = getattr(Settings(**{field: text}), field)
            assert written == Settings.model_fields[field].default, name


def test_the_released_modules_import_by_default_and_when_listed(service, upgraded):
    modules = DEFAULTS["ALLOWED_IMPORTS"].split(",")
    others = ", ".join(name for name in modules if name != "__future__")
    code = f"from __future__ import annotations\nimport {others}\nmath.floor(1.5)"
    assert [service.value(code), upgraded.value(code)] == [1, 1]


@pytest.mark.parametrize("code", ["import os", "eval('1')", "().__class__.__dict__"])
def test_an_upgrade_loosens_no_refusal(service, upgraded, code):
    assert [service.post(code).status_code, upgraded.post(code).status_code] == [400, 400]


def test_the_tools_files_pass_the_check_as_they_were_written(release, command, tmp_path):
    for path in release.tools_files:
        shutil.copyfile(path, tmp_path / path.name)
        (tmp_path / path.name).chmod(0o644)
        variables = owner.SECRETS | {"ADMIN_TOKEN": ADMIN_TOKEN}
        status, output, errors = command("tools", "check", path.name, **variables)
        assert status == 0, output + errors


def test_the_tools_make_the_same_requests(release, upgraded):
    for code, answer in release.json("calls.json").items():
        today = upgraded.value(code, tools=["*", *re.findall(r"home\.call_service", code)])
        assert as_a_server_reads(today) == as_a_server_reads(answer), code


def as_a_server_reads(answer):
    """The stand-in upstream answers with the method, URL and body. Escaping may differ."""
    if not isinstance(answer, list):
        return answer
    method, url, body = answer
    parts = urlsplit(url)
    path = [unquote(segment) for segment in parts.path.split("/")]
    return method, path, sorted(parse_qsl(parts.query, keep_blank_values=True)), body


def test_the_audit_log_is_appended_to_and_says_the_same_of_the_same_requests(
    release, upgraded, folder
):
    released = (release.folder / "audit.jsonl").read_text()
    old_lines = by_event(released)
    assert len(old_lines) >= len(release.json("requests.json"))
    owner.send_the_audited_requests(release, upgraded)

    def appended():
        text = (folder / "audit.jsonl").read_text()
        assert text.startswith(released)
        lines = by_event(text.removeprefix(released))
        return old_lines.keys() <= lines.keys() and lines

    new_lines = eventually(appended, "the audit lines")
    for key, old in old_lines.items():
        assert steady(new_lines[key], like=old) == steady(old, like=old)


def by_event(log):
    lines = map(json.loads, log.split("\n")[:-1])
    return {(line["event"], line.get("request_id"), line.get("state")): line for line in lines}


def steady(entry, like):
    """The fields that `like` has, with a type in place of what differs from run to run."""
    kept = {name: entry[name] for name in like}
    kept["time"] = datetime.fromisoformat(entry["time"]).tzinfo
    if like.get("run_id"):
        kept["run_id"] = type(entry["run_id"])
    if like["event"] == "approval":
        return kept | {"id": type(entry["id"])}
    return kept | {
        "pool_hit": type(entry["pool_hit"]),
        "seconds": {phase: float(entry["seconds"][phase]) >= 0 for phase in like["seconds"]},
        "tool_calls": [
            {name: type(call[name]) if name == "time" else call[name] for name in old_call}
            for call, old_call in zip(entry["tool_calls"], like["tool_calls"], strict=True)
        ],
    }


@pytest.mark.parametrize("words", LATEST.json("commands.json"))
def test_a_command_keeps_its_flags(words):
    flags = set(LATEST.json("commands.json")[words])
    plain = environment("local", TERM="dumb", COLUMNS=200)
    shown = subprocess.check_output([*COMMAND, *words.split()[1:], "--help"], env=plain, text=True)
    assert flags <= set(re.findall(r"[\w-]+", shown))


def test_the_role_keeps_its_variables_and_their_defaults():
    released = LATEST.yaml("role-defaults.yml")
    today = yaml.safe_load((ROOT / "ansible/roles/homeiq_executor/defaults/main.yml").read_text())
    assert {name: today[name] for name in released} == released
