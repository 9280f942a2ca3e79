"""A service with a tools file but without the switch, and without the optional libraries."""

import sys

import pytest

from tests.support import catalogue
from tests.support.calling import call_each, do
from tests.support.catalogue import READER, WIDE
from tests.support.service import Service, refused_start
from tests.support.toolfiles import documented, write

_WITHOUT_EXTRAS = (
    sys.executable,
    "-c",
    "import sys; sys.modules.update(mcp=None, psycopg=None)\n"
    "from homeiq_executor.cli import main; main()",
)


@pytest.fixture(scope="module")
def bare(house, tmp_path_factory):
    content = {
        "tools": catalogue.everywhere(house),
        "callers": {
            "reader": {"token": READER, "tools": ["*"]},
            "wide": {"token": WIDE, "tools": ["*"]},
        },
    }
    with Service(
        "local",
        command=(*_WITHOUT_EXTRAS, "serve"),
        TOOLS_FILE=write(tmp_path_factory.mktemp("tools") / "tools.yaml", content),
        POOL_SIZE=1,
        RATE_LIMIT_PER_MINUTE=1,
        **catalogue.SECRETS,
    ) as service:
        yield service


def test_the_file_alone_switches_no_tool_on(bare, house):
    answers, ends = call_each(bare, [do("echo", "switched-off")], READER)
    assert ends == ["refused"]
    assert "Tools are switched off" in answers[0]
    assert not house.asked("switched-off")
    assert bare.http.get("/tools").json() == {"tools": []}
    assert "ENABLE_MCP_NETWORK_TOOLS" in bare.log


def test_mcp_without_the_sdk_says_what_to_install(bare):
    response = bare.http.post("/mcp", json={})
    assert response.status_code == 501
    assert "homeiq-executor[mcp]" in response.json()["error"]["message"]


def test_mcp_shares_the_rate_limit_of_execute(bare):
    with bare.client(WIDE) as client:
        assert client.post("/execute", json={"code": ""}).status_code == 400
        response = client.post("/mcp", json={})
    assert response.status_code == 429
    assert "Retry-After" in response.headers


def test_a_kind_without_its_library_stops_the_start(tmp_path):
    both = documented("mcp", "yaml") + documented("sql", "yaml").removeprefix("tools:\n")
    settings = {
        "TOOLS_FILE": write(tmp_path / "tools.yaml", both),
        "HA_TOKEN": "a",
        "DB_PASSWORD": "b",
    }
    said = refused_start(tmp_path, command=_WITHOUT_EXTRAS, **settings)
    assert "homeiq-executor[mcp]" in said
    assert "homeiq-executor[sql]" in said
