"""A triggered program beside an automation of Home Assistant's, and a hundred armed programs."""

import contextlib
import json
import os
import secrets
import time
from collections import defaultdict
from datetime import datetime

import proctree
from benchmark import questions
from benchmark.large_house import Rest
from benchmark.target import Connection, serving, wait_for_rest

_LIGHTS = {"trigger": "light.attic_lamp", "trigger.baseline": "light.attic_strip"}
_IDLE_SECONDS = 20


def measure(samples: defaultdict[str, list[float]], rounds: int) -> None:
    admin_token = secrets.token_urlsafe(32)
    settings = {"ADMIN_TOKEN": admin_token, "STATE_DIR": "state", "POOL_SIZE": "4"}
    with (
        questions.home_assistant(admin_token="${HA_OWNER}") as house,
        serving("local", MAX_TRIGGERS_PER_MINUTE="9999", **settings, **house.settings) as target,
        target.connection() as service,
        contextlib.closing(Connection(target.port, admin_token)) as admin,
        contextlib.closing(Rest(os.environ["HA_OWNER"])) as rest,
    ):

        def idle_share() -> float:
            wait_for_rest(service, 2)
            before = proctree.cpu_seconds(target.pid)
            time.sleep(_IDLE_SECONDS)
            return (proctree.cpu_seconds(target.pid) - before) / _IDLE_SECONDS

        for name in _LIGHTS:
            _change(rest, name)
        toggle = {"action": "light.toggle", "entity_id": _LIGHTS["trigger.baseline"]}
        automation = {"triggers": _when("trigger.baseline"), "actions": [toggle]}
        rest.request("POST", "/api/config/automation/config/benchmark", automation)
        _save(admin, "toggle", _when("trigger"))
        for _ in range(rounds):
            for name, light in _LIGHTS.items():
                wait_for_rest(service, 0.1)
                changed = _change(rest, name)
                while (
                    written := _changed_at(rest.request("GET", f"/api/states/{light}"))
                ) < changed:
                    time.sleep(0.1)
                samples[name].append(written - changed)
        with_one = idle_share()
        for number in range(99):
            _save(admin, f"armed_{number}", _when("trigger"))
        samples["trigger.idle"].append(idle_share() - with_one)


def _sensor(name: str) -> str:
    return f"sensor.{name.replace('.', '_')}"


def _when(name: str) -> list[dict[str, str]]:
    return [{"trigger": "state", "entity_id": _sensor(name)}]


def _change(rest: Rest, name: str) -> float:
    state = {"state": secrets.token_hex(4)}
    return _changed_at(rest.request("POST", f"/api/states/{_sensor(name)}", state))


def _changed_at(state: dict[str, str]) -> float:
    """Both ends of a sample are by Home Assistant's clock."""
    return datetime.fromisoformat(state["last_changed"]).timestamp()


def _save(admin: Connection, name: str, when: object) -> None:
    code = f"import home\nawait home.call_service('light', 'toggle', {_LIGHTS['trigger']!r})"
    fields = {"code": code, "description": name, "tools": ["home.call_service"], "when": when}
    admin.request(f"PUT /programs/{name}", json.dumps(fields).encode())
    if not (program := admin.request(f"GET /programs/{name}").body).get("armed"):
        raise RuntimeError(f"A program was not armed: {program}")
