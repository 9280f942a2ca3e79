"""An owner's settings, tools file, audit log, command lines and role variables still work."""

import json
import re
import shutil
import subprocess
from datetime import datetime

import pytest
import yaml

from homeiq_executor.settings import Settings
from tests.released import owner
from tests.released.owner import FIXTURES, read_json, released_defaults
from tests.support.service import COMMAND, ROOT, environment, eventually

MODULES = released_defaults()["ALLOWED_IMPORTS"].split(",")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    shutil.copy(FIXTURES / "audit.jsonl", folder)
    return folder


@pytest.fixture(scope="module")
def upgraded(folder):
    with owner.serving(folder) as service:
        yield service


def test_every_setting_keeps_its_name_and_its_default():
    assert set(read_json("settings.json")) <= {name.upper() for name in Settings.model_fields}
    for name, text in released_defaults().items():
        field = name.lower()
        if name != "ALLOWED_IMPORTS":  # It may widen, and has the next test.
            written = getattr(Settings(**{field: text}), field)
            assert written == Settings.model_fields[field].default, name


def test_the_released_modules_import_by_default_and_when_listed(service, upgraded):
    others = ", ".join(name for name in MODULES if name != "__future__")
    code = f"from __future__ import annotations\nimport {others}\nmath.floor(1.5)"
    assert [service.value(code), upgraded.value(code)] == [1, 1]


def test_the_released_list_of_modules_still_narrows(upgraded):
    assert upgraded.post("import pandas").status_code == 400


def test_the_example_tools_make_the_same_requests(upgraded):
    history = {"entity_id": "sensor.power", "start_time": "2030-01-01", "end_time": "2030-01-02"}
    code = """
import data
[
    await data.get_devices(),
    await data.query_device_history(**history),
    tools["data.search_events"].run(event_type="state changed", limit=5),
]
"""
    assert upgraded.value(code, context={"history": history}) == [
        ["/mcp/tools/get_devices", {}],
        ["/mcp/tools/query_device_history", history],
        ["/mcp/tools/search_events?event_type=state%20changed&limit=5", None],
    ]


def test_the_audit_log_is_appended_to_and_says_the_same_of_the_same_requests(upgraded, folder):
    released = (FIXTURES / "audit.jsonl").read_text()
    old_lines = [json.loads(line) for line in released.splitlines()]
    assert len(old_lines) == len(read_json("requests.json"))
    owner.send_the_audited_requests(upgraded)

    def appended():
        text = (folder / "audit.jsonl").read_text()
        assert text.startswith(released)
        lines = map(json.loads, text.removeprefix(released).split("\n")[:-1])
        by_id = {line["request_id"]: line for line in lines}
        return all(old["request_id"] in by_id for old in old_lines) and by_id

    new_lines = eventually(appended, "the audit lines")
    for old in old_lines:
        assert steady(new_lines[old["request_id"]], like=old) == steady(old, like=old)


def steady(entry, like):
    """The fields that `like` has, with a type in place of what differs from run to run."""
    kept = {name: entry[name] for name in like}
    return kept | {
        "time": datetime.fromisoformat(entry["time"]).tzinfo,
        "pool_hit": type(entry["pool_hit"]),
        "seconds": {phase: float(entry["seconds"][phase]) >= 0 for phase in like["seconds"]},
        "tool_calls": [
            {name: type(call[name]) if name == "time" else call[name] for name in old_call}
            for call, old_call in zip(entry["tool_calls"], like["tool_calls"], strict=True)
        ],
    }


@pytest.mark.parametrize(("words", "flags"), read_json("commands.json").items())
def test_a_command_keeps_its_flags(words, flags):
    plain = environment("local", TERM="dumb", COLUMNS=200)
    shown = subprocess.check_output([*COMMAND, *words.split()[1:], "--help"], env=plain, text=True)
    assert set(flags) <= set(re.findall(r"[\w-]+", shown))


def test_the_role_keeps_its_variables_and_their_defaults():
    released = yaml.safe_load((FIXTURES / "role-defaults.yml").read_text())
    today = yaml.safe_load((ROOT / "ansible/roles/homeiq_executor/defaults/main.yml").read_text())
    assert {name: today[name] for name in released} == released
