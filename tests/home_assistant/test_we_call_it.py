"""Home Assistant's own MCP server as an upstream, as the manual has it."""

import pytest

from tests.support import catalogue
from tests.support.toolfiles import check_connect, documented

pytestmark = pytest.mark.home_assistant


def test_check_connect_passes_and_names_a_wrong_token(home, tmp_path):
    tools = catalogue.tools_in(documented("mcp", "yaml"), {})
    home.serve_mcp()
    status, found = check_connect(tmp_path, tools, HA_TOKEN=home.token)
    assert status == 0, found
    assert found["home.turn_on"] == ("ok", "the server lists intent__HassTurnOn")
    status, found = check_connect(tmp_path, tools, HA_TOKEN="not-the-token")
    assert status == 1
    assert "answered 401" in found["home.turn_on"][1]
