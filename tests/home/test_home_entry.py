"""`kind: home_assistant` and `instructions`, as far as they need no Home Assistant."""

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from homeiq_executor.errors import SetupError
from homeiq_executor.home import connection
from homeiq_executor.home.times import PERIODS, Clock
from homeiq_executor.settings import Settings
from homeiq_executor.toolfile import reading
from tests.support import catalogue
from tests.support.service import ADMIN_TOKEN, ON_STUB_NETWORK, Service
from tests.support.toolfiles import example, write

HA_TOKEN = "token-of-the-house"
ENTRY = {"kind": "home_assistant", "url": "http://192.168.1.10:8123", "token": HA_TOKEN}
HTTP = {"kind": "HTTP", "description": "d", "effect": "read", "url": "https://api.test/a"}
CALLER = "Hq2vX9mLp4Zt8Rw6Nb3k"
ZONES = ["Europe/Berlin", "America/Santiago", "Asia/Kolkata", "Australia/Sydney", "UTC"]


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HA_TOKEN", HA_TOKEN)
    monkeypatch.delenv("ADMIN_TOKEN", raising=False)

    def run(content, **settings):
        return reading.read(write(tmp_path / "tools.yaml", content), Settings(**settings))

    return run


def test_one_entry_gives_the_namespace_and_its_token_is_a_secret(read):
    file = read(example("home.yaml"))
    writes = [name for name, tool in file.tools.items() if tool.effect == "write"]
    assert (len(file.tools), writes) == (14, ["home.call_service", "home.notify"])
    assert HA_TOKEN in read({"tools": {"home": ENTRY}}).secrets


def test_a_reload_keeps_a_waiting_call_only_if_the_rules_are_the_same(read):
    def tool(**changes):
        return read({"tools": {"home": ENTRY | changes}}).tools["home.call_service"]

    assert tool() == tool(kind="Home_Assistant", url=ENTRY["url"] + "/lovelace/0?edit=1")
    assert tool() != tool(hide=["Lock.*"])


@pytest.mark.parametrize(
    ("tools", "said"),
    [
        ({"home": ENTRY | {"approval": True}}, "takes no `approval`, only url, token, hide"),
        ({"home": ENTRY | {"effect": "read"}}, "takes no `effect`"),
        ({"home": ENTRY | {"hidden": ["a.b"]}}, "is it `hide`?"),
        ({"home": ENTRY | {"hide": ["camera"]}}, "a glob such as camera.*"),
        ({"home": ENTRY | {"hide": ["camera.a, camera.b"]}}, "an id such as"),
        ({"home": ENTRY | {"ask": ["switch.boiler"]}}, "set ADMIN_TOKEN"),
        ({"home": ENTRY | {"url": "http://169.254.7.7"}}, "link-local"),
        ({"home": ENTRY | {"url": "homeassistant.local:8123"}}, "http://host:port"),
        ({"home": ENTRY, "home.state": HTTP}, "the entry `home` has a tool of this name"),
        ({"json": ENTRY}, "would shadow"),
        ({"home": HTTP}, "joined by dots"),
    ],
)
def test_a_mistake_in_the_entry_is_named(read, tools, said):
    with pytest.raises(SetupError) as raised:
        read({"tools": tools})
    assert said in str(raised.value)
    assert HA_TOKEN not in str(raised.value)


def test_a_caller_may_have_programs_and_no_tools(read):
    file = read({"callers": {"panel": {"token": CALLER, "programs": ["daily_*"]}}})
    assert (file.callers[CALLER].grants, file.callers[CALLER].programs) == ((), ("daily_*",))
    with pytest.raises(SetupError, match="needs `tools` or `programs`"):
        read({"callers": {"panel": {"token": CALLER}}})


@pytest.fixture(scope="module")
def told(tmp_path_factory, house, closed_socket):
    """On the stub network, with entries that lead to no Home Assistant."""
    urls = {
        "down": f"http://127.0.0.1:{closed_socket.getsockname()[1]}",
        "guarded": "http://169-254-7-7.test",
        "other": house.url,
    }
    many = {f"big.tool_{n}": HTTP | {"description": "Long words. " * 20} for n in range(15)}
    meter = catalogue.http("https://api.test/{room}", input={"required": ["room"]})
    content = {
        "instructions": "The kids sleep in the attic.",
        "tools": {name: ENTRY | {"url": url} for name, url in urls.items()}
        | many
        | {"meters.read": meter},
        "callers": {
            name: {"token": name + CALLER, "tools": [f"{name}.*"]}
            for name in ("down", "meters", "big", "none")
        },
    }
    with Service(
        "local",
        command=(*ON_STUB_NETWORK, "serve"),
        TOOLS_FILE=write(tmp_path_factory.mktemp("tools") / "tools.yaml", content),
        ENABLE_MCP_NETWORK_TOOLS=True,
        ADMIN_TOKEN=ADMIN_TOKEN,
        POOL_SIZE=1,
        **catalogue.SECRETS,
    ) as service:
        yield service


@pytest.mark.parametrize(
    ("caller", "said", "unsaid"),
    [
        ("down", "overview() gives the house's time zone", "down.call_service("),
        ("meters", "`await meters.read(room=...)`", "big"),
        ("meters", "async def meters.read(room", "Home Assistant"),
        ("big", "There are 15 tools in `big`.", "async def"),
        ("none", "There are no tools to call.", "ToolError"),
    ],
)
def test_a_model_is_told_of_its_own_tools_and_the_instructions(told, caller, said, unsaid):
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    reply = told.http.post("/mcp", json=message, headers={"X-Executor-Token": caller + CALLER})
    text = reply.json()["result"]["tools"][0]["description"]
    assert (said in text, unsaid in text, "kids sleep in the attic" in text) == (True, False, True)
    prompt = told.http.get("/prompt", headers={"X-Executor-Token": caller + CALLER}).text
    assert said in prompt
    assert prompt.endswith("The kids sleep in the attic.")


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("down", "cannot be reached"),
        ("guarded", "a link-local address"),
        ("other", "where Home Assistant's WebSocket should be"),
    ],
)
def test_an_upstream_that_is_not_home_assistant_fails_clearly(told, name, said):
    error = told.run(f"tools['{name}.entities'].run()")["error"]
    assert said in error
    assert "127.0.0.1" not in error
    assert "stub: connect" not in told.log


async def test_a_message_over_the_limit_says_how_large_it_was(aiohttp_server):
    async def serve(request):
        websocket = web.WebSocketResponse()
        await websocket.prepare(request)
        for kind in ("auth_required", "auth_ok"):
            await websocket.send_json({"type": kind})
            await websocket.receive()
        await websocket.send_str("0" * 5000)
        await websocket.receive()
        return websocket

    app = web.Application()
    app.router.add_get("/", serve)
    url = str((await aiohttp_server(app)).make_url("/"))
    async with connection.connected(url, HA_TOKEN, max_bytes=1000) as link:
        with pytest.raises(connection.TooLarge) as raised:
            await link.command("get_states")
    assert raised.value.size == 5000


@given(st.sampled_from(ZONES), st.integers(1_600_000_000, 1_900_000_000), st.sampled_from(PERIODS))
def test_periods_tile_time_in_any_zone(zone, when, period):
    clock = Clock(zone)
    start, end = clock.floor(when, period), clock.next(when, period)
    assert start <= when < end
    assert (clock.floor(end - 1, period), clock.floor(end, period)) == (start, end)
    assert clock.read(clock.text(when)) == when


@pytest.mark.parametrize(
    ("zone", "day", "hours"),
    [
        ("Europe/Berlin", "2026-03-29", 23),
        ("Europe/Berlin", "2026-10-25", 25),
        ("America/Santiago", "2026-09-06", 23),  # This day has no midnight.
        ("America/Santiago", "2026-04-04", 25),
    ],
)
def test_every_hour_of_a_clock_change_is_in_its_day(zone, day, hours):
    clock = Clock(zone)
    start = clock.read(day)
    assert clock.next(start, "day") == start + hours * 3600
    for hour in range(hours):
        when = start + hour * 3600
        assert (clock.floor(when + 60, "hour"), clock.floor(when, "day")) == (when, start)
    times = [start + 449.9996 * step for step in range(210)]
    assert clock.texts(times) == [clock.text(when, "milliseconds") for when in times]


@given(
    st.sampled_from([*ZONES, "Asia/Kathmandu", "Australia/Lord_Howe"]),
    st.lists(st.integers(1_600_000_000 * 10**6, 1_900_000_000 * 10**6)),
)
def test_many_times_are_written_as_each_would_be(zone, microseconds):
    clock, times = Clock(zone), [count / 1e6 for count in microseconds]
    assert clock.texts(times) == [clock.text(when, "milliseconds") for when in times]
