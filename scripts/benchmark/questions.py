"""Whole questions, with tool calls, and the limit for them: a warm CPython that uses urllib.

The house, or its stand-in, and that CPython each have a process, so they share no GIL with the
benchmark or with each other.
"""

import contextlib
import json
import multiprocessing
import os
import tempfile
import time
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

CALLS = """
states = [tools["house.state"].run(entity_id=f"sensor.plug_{n}") for n in range(50)]
_ = sum(float(state["state"]) for state in states)
"""
_DRAWN = """
import matplotlib.pyplot as plt
import pandas as pd
table = pd.DataFrame({rows})
table["time"] = pd.to_datetime(table["time"], format="ISO8601", utc=True)
hourly = table.set_index("time")["value"].resample("1h").mean()
figure = hourly.plot(title="Power", ylabel="W").figure
figure.savefig("week.png")
plt.close(figure)
_ = [len(table), round(float(hourly.max()), 3)]
"""
WEEK = _DRAWN.format(rows='tools["house.week"].run(entity_id="sensor.power")')
_END = datetime.now(UTC).replace(minute=0, second=5, microsecond=0) - timedelta(hours=2)
HISTORY = _DRAWN.format(
    rows='tools["home.history"].run(entity_ids="sensor.house_power", '
    f'start="{(_END - timedelta(days=7)).isoformat()}", end="{_END.isoformat()}")'
)
_ROUTES = ("state", "week")
_HOME_ASSISTANT = "http://127.0.0.1:8123"
_FORK = multiprocessing.get_context("fork")
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class House:
    settings: dict[str, str]  # They give the service its tools.
    plain: Callable[[str], tuple[float, object]]  # Runs code in the warm CPython.


@contextlib.contextmanager
def stand_in() -> Iterator[House]:
    with ThreadingHTTPServer(("127.0.0.1", 0), _handler()) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        plain = {f"house.{route}": _PlainTool(f"{url}/{route}") for route in _ROUTES}
        process = _FORK.Process(target=server.serve_forever, daemon=True)
        process.start()
        try:
            with _house(_tools(url), plain) as house:
                yield house
        finally:
            process.terminate()
            process.join()


def home_assistant(**more: str) -> contextlib.AbstractContextManager[House]:
    """The seeded house of `scripts/house`, which must be running, with its token in HA_TOKEN."""
    entry = {"kind": "home_assistant", "url": _HOME_ASSISTANT, "token": "${HA_TOKEN}"}
    return _house({"home": entry | more}, {"home.history": _PlainHistory()})


@contextlib.contextmanager
def _house(entries: Mapping[str, object], plain: Mapping[str, object]) -> Iterator[House]:
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, _FORK, initializer=os.chdir, initargs=(folder,)) as cpython,
    ):
        tools_file = Path(folder, "tools.yaml")
        tools_file.touch(0o644)
        tools_file.write_text(json.dumps({"tools": entries}))
        yield House(
            {"TOOLS_FILE": str(tools_file), "ENABLE_MCP_NETWORK_TOOLS": "true"},
            lambda code: cpython.submit(_run_plainly, code, plain).result(),
        )


def _tools(url: str) -> dict[str, object]:
    return {
        f"house.{route}": {
            "kind": "http",
            "description": "A stand-in for the house",
            "effect": "read",
            "url": f"{url}/{route}",
            "private": True,
            "timeout": 300,  # An emulator needs long for a week.
            "input": {"required": ["entity_id"], "properties": {"entity_id": {"type": "string"}}},
        }
        for route in _ROUTES
    }


def _handler() -> type[BaseHTTPRequestHandler]:
    """Its answers are encoded beforehand, so that it adds little time to either side."""
    start = datetime(2026, 1, 5, tzinfo=UTC)
    week = [
        {"time": (start + timedelta(seconds=10 * n)).isoformat(), "value": n % 977 / 2}
        for n in range(60_480)
    ]
    state = {"state": "21.5", "attributes": {"unit_of_measurement": "W", "device_class": "power"}}
    bodies = {"/state": json.dumps(state).encode(), "/week": json.dumps(week).encode()}

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"  # A client may keep its connection, as with a real server.
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            body = bodies[self.path.partition("?")[0]]
            head = f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
            self.wfile.write(f"HTTP/1.1 200 OK\r\n{head}".encode() + body)

    return Handler


@dataclass(frozen=True)
class _PlainTool:
    url: str

    def run(self, **arguments: str) -> Any:
        with _OPENER.open(f"{self.url}?{urllib.parse.urlencode(arguments)}") as response:
            return json.load(response)


class _PlainHistory:
    """The least that gives the two columns: one REST request, with no check and no registry."""

    def run(self, entity_ids: str, start: str, end: str) -> Any:
        query = urllib.parse.urlencode({"filter_entity_id": entity_ids, "end_time": end})
        request = urllib.request.Request(
            f"{_HOME_ASSISTANT}/api/history/period/{start}?{query}&minimal_response&no_attributes",
            headers={"Authorization": f"Bearer {os.environ['HA_TOKEN']}"},
        )
        with _OPENER.open(request) as response:
            (rows,) = json.load(response)
        return [{"time": row["last_changed"], "value": float(row["state"])} for row in rows]


def _run_plainly(code: str, tools: Mapping[str, object]) -> tuple[float, object]:
    """The seconds that the code takes in this process, and its result."""
    os.environ["MPLBACKEND"] = "agg"
    variables: dict[str, object] = {"tools": tools}
    began = time.perf_counter()
    exec(code, variables)
    return time.perf_counter() - began, variables["_"]
