"""The sandbox's clock is the house's, under the same zone rules."""

from datetime import UTC, datetime, timedelta

import pytest
import yaml

from tests.home_assistant.calling import START
from tests.home_assistant.manual import ENTRY
from tests.home_assistant.relay import Relay
from tests.support.service import PATIENCE, Service, eventually
from tests.support.toolfiles import write

pytestmark = pytest.mark.home_assistant

NEW_YEAR = """import datetime, time
[datetime.datetime(2027, 1, 1).astimezone().isoformat()[19:], time.tzname[0]]"""
NOVEMBER = """import home
[row] = await home.statistics('clock:meter', '2026-11-01', '2026-12-01', 'month')
[row['change'], row['complete']]"""


@pytest.fixture
def meter(home):
    """It counts 1 kWh an hour, round the November in which Vancouver stops changing its clocks."""
    first = datetime(2026, 10, 30, tzinfo=UTC)
    stats = [{"start": (first + timedelta(hours=n)).isoformat(), "sum": n} for n in range(34 * 24)]
    about = {"statistic_id": "clock:meter", "source": "clock", "name": None, "has_sum": True}
    about |= {"mean_type": 0, "unit_of_measurement": "kWh", "unit_class": "energy"}
    home.command("recorder/import_statistics", metadata=about, stats=stats)
    query = {"statistic_ids": ["clock:meter"], "start_time": first.isoformat(), "period": "month"}
    eventually(lambda: home.command("recorder/statistics_during_period", **query))
    yield
    home.command("recorder/clear_statistics", statistic_ids=["clock:meter"])


@pytest.mark.usefixtures("meter")
def test_the_clock_follows_a_house_that_is_down_at_first_and_then_moves(home, tmp_path):
    with Relay() as relay:
        relay.changes["get_config"] = lambda _config: None
        content = yaml.safe_load(ENTRY.read_text())
        content["tools"]["home"] |= {"url": relay.url, "timeout": PATIENCE}
        date = {
            "kind": "command",
            "description": "The zone",
            "argv": ["/usr/bin/date", "+%Z", "-d2027-01-01"],
        }
        content["tools"]["system.zone"] = date
        tools = write(tmp_path / "tools.yaml", content)
        settings = {"ENABLE_MCP_NETWORK_TOOLS": True, "HA_TOKEN": home.token, "POOL_SIZE": 1}
        with Service(
            "local", TOOLS_FILE=tools, TZ="Asia/Tokyo", ALLOWED_IMPORTS="strict", **settings
        ) as service:
            reply = service.run(NEW_YEAR)
            assert reply["return_value"] == ["+09:00", "JST"]
            assert "clock was in Asia/Tokyo" in reply["notes"][0]

            relay.changes.clear()
            eventually(lambda: not service.run("1")["notes"], "the house's zone")
            assert service.value(NEW_YEAR, tools=[]) == ["+01:00", "CET"]
            assert service.value("tools['system.zone'].run()['stdout']") == "CET\n"
            assert (
                "datetime.now()" not in service.http.get("/prompt").text.partition("`home` is")[2]
            )
            try:
                for zone, offset in ("Asia/Calcutta", "+05:30"), ("America/Vancouver", "-07:00"):
                    home.command("config/core/update", time_zone=zone)
                    code = f"import home\nawait home.state('sun.sun')\n{NEW_YEAR}"
                    reply = service.run(code)
                    assert reply["return_value"][0] == offset or zone in reply["notes"][0]
                    reply = service.run(code)
                    assert (reply["return_value"][0], reply["notes"]) == (offset, [])
                    assert service.value(NOVEMBER) == [720, True]
            finally:
                home.command("config/core/update", time_zone="Europe/Berlin")


@pytest.mark.parametrize(
    ("claim", "call", "said"),
    [
        ({"time_zone": "Europe/London"}, "energy(start)", "different rules"),
        ({"time_zone": "Europe/London"}, "history('light.hall_lamp', start)", "different rules"),
        ({"time_zone": "Europe/London"}, "overview()", "different rules"),
        ({"time_zone": "Europe/Atlantis"}, "overview()", "newer than this service"),
        ({"version": "2025.11.3"}, "overview()", "update it to 2025.12 or later"),
    ],
)
def test_a_house_that_cannot_be_read_rightly_is_an_error(whole, relay, claim, call, said):
    """To this service, a house in Berlin that claims to be in London has other zone rules."""
    relay.changes["get_config"] = lambda config: config | claim
    reply = whole.run(f"{START}start = date.today() - timedelta(3)\nawait relayed.{call}")
    assert said in reply["error"]
