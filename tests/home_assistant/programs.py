"""A service whose programs are armed in the real Home Assistant."""

import contextlib

from tests.home_assistant.instance import URL
from tests.programs.keeping import MODEL, ask, shown
from tests.support.service import ADMIN_TOKEN, PATIENCE, Service, eventually
from tests.support.toolfiles import write


def tools_file(**more):
    entry = {"kind": "home_assistant", "url": URL, "timeout": PATIENCE}
    entry |= {"token": "${HA_TOKEN}", "admin_token": "${HA_ADMIN_TOKEN}"}
    entry = {key: value for key, value in (entry | more).items() if value}
    model = {"token": MODEL, "tools": ["home.*"], "programs": ["*"]}
    return {"tools": {"home": entry}, "callers": {"model": model}}


def arming(home, plain_token, folder, entry=(), **settings):
    usual = {
        "TOOLS_FILE": write(folder / "tools.yaml", tools_file(**dict(entry))),
        "ENABLE_MCP_NETWORK_TOOLS": True,
        "HA_TOKEN": plain_token,
        "HA_ADMIN_TOKEN": home.token,
        "ADMIN_TOKEN": ADMIN_TOKEN,
        "STATE_DIR": folder / "state",
        "EXECUTION_TIMEOUT": PATIENCE,
        "POOL_SIZE": 1,
    }
    return Service("local", **usual | settings)


@contextlib.contextmanager
def removing_programs(service):
    yield service
    for program in ask(service, ADMIN_TOKEN, "GET", "/programs").json():
        ask(service, ADMIN_TOKEN, "DELETE", f"/programs/{program['name']}")


def set_state(home, entity, state, **attributes):
    home.post(f"/api/states/{entity}", state=state, attributes=attributes)


def shows(service, name, **wanted):
    """Wait until the program has these fields."""

    def found():
        program = shown(service, name)
        return program if wanted.items() <= program.items() else None

    return eventually(found, f"{name} with {wanted}")


def notifications(home, program):
    listed = home.command("persistent_notification/get")
    return [one["message"] for one in listed if f"_{program}_" in one["notification_id"]]
