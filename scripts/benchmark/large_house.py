"""Reads and plans in a real Home Assistant: the seeded house, and then one of 41,000 entities."""

import asyncio
import contextlib
import http.client
import json
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import proctree
from benchmark import questions
from benchmark.target import Connection, Target, serving, wait_for_rest
from homeiq_executor.home.connection import connected

_ADDRESS = "127.0.0.1:8123"
_ENTITY = "light.hall_lamp"
_STATES = f"import home\n_ = [(await home.state('{_ENTITY}'))['state'] for n in range(50)]"
_AREA = "import home\n_ = len(await home.entities(area='Flat 7'))"
_PLAN = "import home\nawait home.call_service('light', 'turn_on', area='Flat 7')"
_IDLE_SECONDS = 10


@contextlib.contextmanager
def _service() -> Iterator[tuple[Target, Connection]]:
    with (
        questions.home_assistant() as house,
        serving("local", POOL_SIZE="4", **house.settings) as target,
        target.connection() as service,
    ):
        yield target, service


def measure(samples: defaultdict[str, list[float]], rounds: int) -> None:
    with _service() as (_, service):
        _states(service, samples, "states", rounds)
    flows = "/api/config/config_entries/flow"
    with contextlib.closing(Rest(os.environ["HA_OWNER"])) as owner:
        flow = owner.request("POST", flows, {"handler": "untidy"})["flow_id"]
        owner.request("POST", f"{flows}/{flow}", {"many": True})
    time.sleep(12)  # Home Assistant saves its registries after ten seconds.
    with _service() as (target, service):
        _states(service, samples, "many.states", rounds)
        plan = json.dumps({"code": _PLAN, "tools": ["home.call_service"]}).encode()
        for _ in range(rounds):
            wait_for_rest(service, 0.05)
            area = service.execute(_AREA)
            wait_for_rest(service, 0.05)
            planned = service.request("POST /dry-run", plan)
            lights = planned.body["planned"][0]["arguments"]["entity_id"]
            if (area.body["return_value"], len(lights)) != (50, 10):
                raise RuntimeError(f"The large house gave {area.body} and {planned.body}")
            samples["many.area"].append(area.seconds)
            samples["many.plan"].append(planned.seconds)
            wait_for_rest(service, 0.05)
            samples["many.all"].append(asyncio.run(_get_states()))
        before = proctree.cpu_seconds(target.pid)
        time.sleep(_IDLE_SECONDS)
        samples["many.idle"].append((proctree.cpu_seconds(target.pid) - before) / _IDLE_SECONDS)
        samples["many.mib"].append(proctree.kib(target.pid, "VmHWM") / 1024)


def _states(
    service: Connection, samples: defaultdict[str, list[float]], name: str, rounds: int
) -> None:
    service.execute(_STATES)  # This loads the house.
    with contextlib.closing(Rest(os.environ["HA_TOKEN"])) as rest:
        for _ in range(rounds):
            wait_for_rest(service, 0.05)
            ours = service.execute(_STATES)
            wait_for_rest(service, 0.05)
            began = time.perf_counter()
            theirs = [rest.request("GET", f"/api/states/{_ENTITY}")["state"] for _ in range(50)]
            samples[f"{name}.baseline"].append(time.perf_counter() - began)
            samples[name].append(ours.seconds)
            if ours.body["return_value"] != theirs:
                raise RuntimeError(f"The service gave {ours.body}, and the REST API {theirs}")


async def _get_states() -> float:
    """The seconds to fetch and parse every state, on a connection that is logged in."""
    url = f"http://{_ADDRESS}/api/websocket"
    async with connected(url, os.environ["HA_TOKEN"], max_bytes=0) as connection:
        began = time.perf_counter()
        await connection.command("get_states")
        return time.perf_counter() - began


class Rest:
    """Home Assistant's REST API, on one kept connection."""

    def __init__(self, token: str) -> None:
        self._headers = {"Authorization": f"Bearer {token}"}
        self._connection = http.client.HTTPConnection(_ADDRESS)

    def request(self, method: str, path: str, body: object = None) -> Any:
        self._connection.request(method, path, json.dumps(body) if body else None, self._headers)
        return json.load(self._connection.getresponse())

    def close(self) -> None:
        self._connection.close()
