"""The manual's examples, what a model is told, and the example programs."""

import base64
import subprocess
import time
from datetime import timedelta

import pytest

from homeiq_executor.commands import programfile
from tests.home_assistant import household as facts
from tests.home_assistant.calling import TOOLS
from tests.home_assistant.manual import ASSIST_TOKEN, ENTRY, documented
from tests.home_assistant.test_reading_statistics import dashboard
from tests.support.owner import Owner
from tests.support.service import ADMIN_TOKEN, COMMAND, PATIENCE, ROOT, environment
from tests.support.terminal import in_a_shell
from tests.support.toolfiles import write

pytestmark = pytest.mark.home_assistant

PNG = b"\x89PNG\r\n"


def command(folder, *arguments, **settings):
    return subprocess.run(
        [*COMMAND, *arguments],
        cwd=folder,
        env=environment("local", **settings),
        capture_output=True,
        text=True,
        check=False,
    )


def test_the_manuals_chart_is_drawn_without_a_service(plain_token, tmp_path):
    chart = documented("The living room's temperature for the last day", "python")
    write(tmp_path / "chart.py", chart)
    entry = write(tmp_path / "tools.yaml", ENTRY.read_text())
    env = environment(
        "local", TOOLS_FILE=entry, ENABLE_MCP_NETWORK_TOOLS=True, HA_TOKEN=plain_token
    )
    env |= {"PATH": "/usr/bin:/bin", "EXECUTION_TIMEOUT": str(PATIENCE)}
    lines = documented("Code over your house", "sh").replace("scripts/", f"{ROOT}/scripts/")
    assert b"22.51" in in_a_shell(f"set -e\n{lines}", tmp_path, env)
    assert (tmp_path / "charts/figure-1.png").read_bytes().startswith(PNG)


def test_the_manuals_write_dims_the_kitchen(whole, home):
    lights = whole.value(documented("Switching lights", "python"), tools=TOOLS)["entities"]
    states = [home.http.get(f"/api/states/{name}").json() for name in lights]
    assert [state["attributes"]["brightness"] for state in states] == [102] * 4


def test_check_connect_finds_the_house_another_zone_a_misspelt_name_and_a_wrong_token(
    home, plain_token, tmp_path
):
    ruled = write(
        tmp_path / "tools.yaml", documented("Your own rules", "yaml", page="home-assistant.md")
    )
    check = ["tools", "check", "--strict", "--connect"]
    tokens = {"HA_TOKEN": plain_token, "ADMIN_TOKEN": ADMIN_TOKEN}
    done = command(tmp_path, *check, ruled, **tokens, EXECUTION_TIMEZONE="Asia/Tokyo")
    assert (done.returncode, done.stderr.count("set EXECUTION_TIMEZONE=Europe/Berlin")) == (1, 1)
    done = command(tmp_path, *check, ruled, **tokens, EXECUTION_TIMEZONE="Europe/Berlin")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Europe/Berlin; `hide` has camera.bedroom, which matches nothing\n" in done.stdout
    plain = write(tmp_path / "plain.yaml", ENTRY.read_text())
    done = command(tmp_path, *check, plain, HA_TOKEN="not-the-token")
    assert (done.returncode, done.stdout.count("refuses the entry's token")) == (1, 14)


def test_a_model_is_told_the_tools_and_the_zone_briefly(service):
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    reply = service.http.post("/mcp", json=message, headers={"X-Executor-Token": ASSIST_TOKEN})
    for text in reply.json()["result"]["tools"][0]["description"], service.http.get("/prompt").text:
        about_tools = text[text.index("Call a tool as") :]
        assert "`await home.overview()`" in about_tools
        assert "time zone is Europe/Berlin" in about_tools
        assert "home.history(entity_ids, start=, end=, attributes=)" in about_tools
        assert len(about_tools) < 5400  # About 1,400 tokens


def run_example(service, name):
    saved = programfile.parse((ROOT / "examples/programs" / f"{name}.py").read_text())
    saved["when"] = [{"trigger": "wake"}]  # So that it runs only by hand
    Owner(service).ask("PUT", f"/programs/{name}", json=saved).raise_for_status()
    reply = service.http.post(f"/programs/{name}/run", json={}).raise_for_status().json()
    assert reply["success"], reply["traceback"]
    return reply


def test_the_weekly_report_has_the_dashboards_sums_and_a_chart(whole, home):
    reply = run_example(whole.load_packages(), "weekly_energy")
    today = facts.local(home.seeded).replace(hour=0, minute=0, second=0, microsecond=0)
    if facts.local(time.time()).date() != today.date():
        pytest.skip("The week now has hours that were not seeded.")
    week = dashboard(today - timedelta(7), today)
    summary = reply["return_value"]["summary"]
    assert f"used {week['consumption']:.1f} kWh" in summary
    assert f"Electricity and gas cost {week['cost']:.2f} EUR" in summary
    [chart] = reply["files"]
    assert base64.b64decode(chart["content"]).startswith(PNG)


def test_low_batteries_are_listed_by_area(whole):
    by_area = run_example(whole, "low_batteries")["return_value"]["by_area"]
    assert "Key finder (4%)" in by_area.pop("No area")
    assert by_area == {
        "Hall": ["Hall smoke alarm (9%)"],
        "Kitchen": ["Kitchen leak sensor (17%)"],
        "Bedroom": ["Bedroom remote (19%)"],
        "Garden": ["Garden soil probe (not reporting)"],
    }


def test_an_offline_device_is_reported_once(whole):
    first, second = (run_example(whole, "newly_offline") for _ in range(2))
    assert first["return_value"]["summary"] == "Offline: Garden soil probe, Pond pump."
    assert [call["name"] for call in first["tool_calls"]] == ["home.entities", "home.notify"]
    assert second["return_value"]["summary"] == "Nothing has changed."
    assert len(second["tool_calls"]) == 1
