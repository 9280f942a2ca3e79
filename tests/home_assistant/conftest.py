"""One Home Assistant, and one service that has the example's tools."""

import pytest

from tests.home_assistant import installation, namespace
from tests.home_assistant.instance import HomeAssistant
from tests.home_assistant.manual import ASSIST_TOKEN, EXAMPLE, documented
from tests.support.service import Service
from tests.tools.files import write


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    python = installation.python()
    namespace.enter()
    with HomeAssistant(python, tmp_path_factory.mktemp("home")) as running:
        yield running


@pytest.fixture(scope="session")
def service(home, tmp_path_factory):
    """On its usual port and with the usual time for a run, as the manual has it."""
    content = EXAMPLE.read_text() + documented("Home Assistant calls us", "yaml")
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
