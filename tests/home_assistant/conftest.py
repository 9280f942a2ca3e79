"""One Home Assistant, and the services that the tests share."""

import pytest
import yaml

from tests.home_assistant import household as facts
from tests.home_assistant import installation, namespace
from tests.home_assistant.instance import URL, HomeAssistant
from tests.home_assistant.manual import ASSIST, ASSIST_TOKEN, ENTRY
from tests.home_assistant.relay import Relay
from tests.support.service import ADMIN_TOKEN, PATIENCE, Service
from tests.support.toolfiles import write


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    python = installation.python()
    namespace.enter()
    with HomeAssistant(python, tmp_path_factory.mktemp("home")) as running:
        yield running


@pytest.fixture(scope="session")
def today(home):
    return facts.local(home.seeded).replace(hour=0, minute=0, second=0, microsecond=0)


@pytest.fixture(scope="module")
def untidy(home):
    """The devices of `untidy.py`, until the module's tests are over."""
    entry = home.add_integration("untidy")["result"]["entry_id"]
    yield
    home.http.delete(f"/api/config/config_entries/entry/{entry}").raise_for_status()


@pytest.fixture(scope="session")
def service(home, tmp_path_factory):
    """On its usual port and with the usual time for a run, as the manual has it."""
    content = ENTRY.read_text() + ASSIST
    with Service(
        "local",
        SERVICE_PORT=8030,
        TOOLS_FILE=write(tmp_path_factory.mktemp("tools") / "tools.yaml", content),
        ENABLE_MCP_NETWORK_TOOLS=True,
        MAX_CONCURRENT_EXECUTIONS=2,
        LOG_LEVEL="DEBUG",
        HA_TOKEN=home.token,
        ASSIST_TOKEN=ASSIST_TOKEN,
    ) as running:
        yield running


@pytest.fixture(scope="session")
def plain_token(home):
    """Of a user who is not an administrator."""
    return home.add_user("plain", admin=False)[1]


@pytest.fixture(scope="session")
def shared_relay(home):
    with Relay() as running:
        yield running


@pytest.fixture
def relay(shared_relay):
    shared_relay.hang_up()
    shared_relay.sent.clear()
    yield shared_relay
    shared_relay.changes.clear()


@pytest.fixture(scope="session")
def whole(home, plain_token, shared_relay, tmp_path_factory):
    """The example's entry as `home`, one with the owner's rules, and two that meet faults."""
    content = yaml.safe_load(ENTRY.read_text())
    entry = content["tools"]["home"]
    entry["timeout"] = PATIENCE
    hidden = "camera.demo_camera_png device_tracker.* light.box_room_spots light.hall_lamp"
    hidden += " sensor.annex_import sensor.car_charger_energy todo.* notify.notifier"
    content["instructions"] = "The kids' rooms are the attic and the box room."
    content["tools"] |= {
        "ruled": entry
        | {
            "hide": hidden.split(),
            "allow": "vacuum.start scene.* scene.apply logbook.log homeassistant.* cover.carport "
            "homeassistant.update_entity script.good_night script.flip".split(),
            "ask": ["switch.boiler", "fan.turn_off", "camera.demo_camera"],
        },
        "relayed": entry | {"url": shared_relay.url},
        "locked_out": entry | {"url": shared_relay.url, "token": "not-the-token"},
    }
    assert entry["url"] == URL
    folder = tmp_path_factory.mktemp("tools")
    with Service(
        "local",
        TOOLS_FILE=write(folder / "tools.yaml", content),
        ENABLE_MCP_NETWORK_TOOLS=True,
        HA_TOKEN=plain_token,
        ADMIN_TOKEN=ADMIN_TOKEN,
        STATE_DIR=folder / "state",
        EXECUTION_TIMEZONE="UTC",
        EXECUTION_TIMEOUT=PATIENCE,
        POOL_SIZE=1,
    ) as running:
        yield running
