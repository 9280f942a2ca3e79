"""Whole questions, with tool calls, and the limit for them: a warm CPython that uses urllib.

The stand-in for the house and that CPython each have a process, so they share no GIL with the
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
from collections.abc import Callable, Iterator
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
WEEK = """
import matplotlib.pyplot as plt
import pandas as pd
table = pd.DataFrame(tools["house.week"].run(entity_id="sensor.power"))
table["time"] = pd.to_datetime(table["time"])
hourly = table.set_index("time")["watts"].resample("1h").mean()
figure = hourly.plot(title="Power", ylabel="W").figure
figure.savefig("week.png")
plt.close(figure)
_ = [len(table), round(float(hourly.max()), 3)]
"""
_ROUTES = ("state", "week")
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class House:
    settings: dict[str, str]  # They give the service the stand-in's routes as tools.
    plain: Callable[[str], tuple[float, object]]  # Runs code in the warm CPython.


@contextlib.contextmanager
def house() -> Iterator[House]:
    forks = multiprocessing.get_context("fork")
    with (
        tempfile.TemporaryDirectory() as folder,
        ThreadingHTTPServer(("127.0.0.1", 0), _handler()) as server,
        ProcessPoolExecutor(1, forks, initializer=os.chdir, initargs=(folder,)) as cpython,
    ):
        url = f"http://127.0.0.1:{server.server_port}"
        tools_file = Path(folder, "tools.yaml")
        tools_file.touch(0o644)
        tools_file.write_text(json.dumps({"tools": _tools(url)}))
        stand_in = forks.Process(target=server.serve_forever, daemon=True)
        stand_in.start()
        try:
            yield House(
                {"TOOLS_FILE": str(tools_file), "ENABLE_MCP_NETWORK_TOOLS": "true"},
                lambda code: cpython.submit(_run_plainly, code, url).result(),
            )
        finally:
            stand_in.terminate()
            stand_in.join()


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
        {"time": (start + timedelta(seconds=10 * n)).isoformat(), "watts": n % 977 / 2}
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


def _run_plainly(code: str, url: str) -> tuple[float, object]:
    """The seconds that the code takes in this process, and its result."""
    os.environ["MPLBACKEND"] = "agg"
    tools = {f"house.{route}": _PlainTool(f"{url}/{route}") for route in _ROUTES}
    variables: dict[str, object] = {"tools": tools}
    began = time.perf_counter()
    exec(code, variables)
    return time.perf_counter() - began, variables["_"]
