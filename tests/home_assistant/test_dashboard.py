"""The steps of docs/integration.md, in Home Assistant's own pages.

With DASHBOARD_PICTURE=docs/images/dashboard.png, this also takes the page's picture.
"""

import json
import os
import re
import shlex
import subprocess
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import yaml

from tests.home_assistant.instance import URL
from tests.home_assistant.integration import DOMAIN, Integration
from tests.home_assistant.manual import ENTRY
from tests.home_assistant.phone import Phone
from tests.support.service import (
    ADMIN_TOKEN,
    COMMAND,
    PATIENCE,
    ROOT,
    TOKEN,
    Service,
    environment,
    eventually,
)
from tests.support.toolfiles import documented, write

pytestmark = pytest.mark.home_assistant

PAGE = "integration.md"
TEXT = (ROOT / "docs" / PAGE).read_text()


@pytest.fixture
def saved(home, tmp_path):
    """A service with the weekly report, and the token that the page's first step prints."""
    tools = write(tmp_path / "tools.yaml", ENTRY.read_text())
    callers = write(tmp_path / "callers.yaml", "version: 1\n")
    settings = {"TOOLS_FILE": tools, "CALLERS_FILE": callers, "ENABLE_MCP_NETWORK_TOOLS": True}
    settings |= {"HA_TOKEN": home.token, "ADMIN_TOKEN": ADMIN_TOKEN}
    with Service("local", STATE_DIR="state", **settings) as service:
        env = environment("local", SERVICE_PORT=service.port, EXECUTOR_API_TOKEN=TOKEN, **settings)
        adding = shlex.split(re.search("homeiq-executor (callers add .*?)`", TEXT)[1])
        saving = ["programs", "save", ROOT / "examples/programs/weekly_energy.py"]
        printed, _ = (
            subprocess.check_output([*COMMAND, *arguments], cwd=tmp_path, env=env, text=True)
            for arguments in (adding, saving)
        )
        yield service, re.search("^Token: (.*)", printed, re.M)[1]


@pytest.fixture
def page(home):
    from playwright.sync_api import sync_playwright

    tokens = {"access_token": home.token, "hassUrl": URL, "expires": 2**50, "expires_in": 2**30}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path="/usr/bin/chromium", chromium_sandbox=os.geteuid() != 0
        )
        page = browser.new_page(viewport={"width": 820, "height": 560}, service_workers="block")
        page.set_default_timeout(1000 * PATIENCE)
        page.add_init_script(f"localStorage.hassTokens = {json.dumps(json.dumps(tokens))}")
        yield page


def test_the_weekly_reports_chart_reaches_a_notification_and_a_dashboard(home, saved, page):
    service, token = saved
    ours = Integration(home)

    page.goto(f"{URL}/config/integrations/dashboard/add?domain={DOMAIN}")
    page.get_by_role("button", name="OK").click()
    page.locator("step-flow-form input").first.fill(service.url)
    page.locator("step-flow-form input[type=password]").fill(token)

    page.get_by_role("button", name="Submit").click()
    eventually(lambda: ours.entry and ours.entry["state"] == "loaded")

    [path] = [
        path
        for path, blueprint in home.command("blueprint/list", domain="automation").items()
        if f"**{blueprint['metadata']['name']}**" in TEXT
    ]
    with Phone(home, home.token, "weekly") as phone:
        zone = ZoneInfo(home.http.get("/api/config").json()["time_zone"])

        def sent_on_time():
            """If the time has passed before the automation is loaded, it is set again."""
            soon = datetime.now(zone) + timedelta(seconds=3)
            inputs = {"program": "weekly_energy", "phone": phone.device, "at": f"{soon:%T}"}
            inputs["days"] = [f"{soon:%a}".lower()]
            ours.add_automation("weekly", use_blueprint={"path": path, "input": inputs})
            eventually(lambda: datetime.now(zone) > soon + timedelta(seconds=2))
            return home.command("trace/list", domain="automation", item_id="weekly")

        eventually(sent_on_time)
        assert "error" not in ours.trace("weekly")
    [notification] = phone.received
    assert (notification["title"], "kWh" in notification["message"]) == ("Weekly energy", True)
    assert home.http.get(notification["data"]["image"]).content.startswith(b"\x89PNG\r\n")

    page.goto(f"{URL}/config/automation/edit/weekly")
    page.get_by_text("Wednesday").wait_for()  # The blueprint's form

    home.command("lovelace/dashboards/create", url_path="our-house", title="Our house")
    card = yaml.safe_load(documented("A chart on a dashboard or a phone", "yaml", PAGE))
    config = {"views": [{"title": "Our house", "cards": [card]}]}
    home.command("lovelace/config/save", url_path="our-house", config=config)
    page.goto(f"{URL}/our-house")
    page.get_by_text(notification["message"][:30]).wait_for()
    chart = page.locator("hui-picture-entity-card img")
    eventually(lambda: chart.evaluate("picture => picture.naturalWidth") > 300)
    if picture := os.environ.get("DASHBOARD_PICTURE"):
        page.screenshot(path=picture, animations="disabled")
    ours.remove()
