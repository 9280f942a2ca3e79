"""What a householder does with the integration, through Home Assistant's own API."""

import base64
import contextlib
import json
import tempfile
from pathlib import Path

from homeiq_executor.client import Client
from tests.home_assistant.instance import URL
from tests.support import catalogue
from tests.support.house import House
from tests.support.owner import door_tools
from tests.support.service import ADMIN_TOKEN, ROOT, Service, eventually
from tests.support.toolfiles import write
from virtual_nuc.machine import free_port

DOMAIN = "homeiq_executor"
FLOWS, ENTRIES = "/api/config/config_entries/flow", "/api/config/config_entries/entry"
TEXTS = json.loads((ROOT / f"custom_components/{DOMAIN}/translations/en.json").read_text())
OWN_TOKEN = "house-Jm3Xc7Vb9Nq2Lw"
PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 40
DRAW = "import base64\nopen('chart.png', 'wb').write(base64.b64decode(picture))\n"
PICTURE = base64.b64encode(PNG).decode()
ECHO = f"""
if context.get("picture"):
    {DRAW.replace(chr(10), "; ")}
if value == "fail":
    1 / 0
print("printed")
value
"""


class Executor:
    """A service that can be stopped and started again, at the same address."""

    def __init__(self, stack, home):
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        self.house = stack.enter_context(House())
        tools = door_tools(self.house)
        tools["house.write"] = catalogue.doing(self.house, effect="write")
        tools["home"] = {"kind": "home_assistant", "url": URL, "token": "${HA_TOKEN}"}
        grant = {"token": OWN_TOKEN, "tools": ["house.*", "door.unlock"], "programs": ["my_*"]}
        content = {"tools": tools, "callers": {"house": grant}}
        self._settings = catalogue.SECRETS | {
            "TOOLS_FILE": write(folder / "tools.yaml", content),
            "ENABLE_MCP_NETWORK_TOOLS": True,
            "ADMIN_TOKEN": ADMIN_TOKEN,
            "HA_TOKEN": home.token,
            "MAX_TRIGGERS_PER_MINUTE": 4,
            "STATE_DIR": folder / "state",
            "SERVICE_PORT": free_port(),
            "POOL_SIZE": 1,
        }
        self._stack = stack
        self.start()
        self.url = self.service.url
        self.admin = stack.enter_context(Client(self.url, ADMIN_TOKEN))

    def start(self):
        self.service = self._stack.enter_context(Service("local", **self._settings))

    def save(self, name, code, **fields):
        body = {"code": code, "description": "For a test", **fields}
        with self.service.client(ADMIN_TOKEN) as admin:
            response = admin.put(f"/programs/{name}", json=body)
        assert response.status_code == 200, response.text

    def summary(self, name):
        return self.service.http.get(f"/programs/{name}").json()

    def save_echo(self, name, **fields):
        schema = {"properties": {"value": {"default": "default"}, "picture": {"type": "string"}}}
        self.save(name, ECHO, input=schema, **fields)


def with_executor(home):
    """A fixture's body: the service with two programs, and afterwards a look at the log."""
    home.serve_mcp()
    earlier = len((home.folder / "output").read_text())
    with contextlib.ExitStack() as stack:
        running = Executor(stack, home)
        for name in ("my_echo", "not_granted"):
            running.save_echo(name)
        yield running
    log = (home.folder / "output").read_text()[earlier:]
    assert f"custom_components/{DOMAIN}" not in log  # No traceback, blocking call or deprecation
    assert f"sensor.{DOMAIN}" not in log  # No complaint of a unit or a class
    assert OWN_TOKEN not in log


def added(home, executor):
    """A fixture's body: the integration, on a service whose `my_echo` has never run."""
    executor.admin.remove_program("my_echo")
    executor.save_echo("my_echo")
    integration = Integration(home)
    before = {program.name for program in executor.admin.programs()}
    assert integration.add(executor.url, OWN_TOKEN)["result"]["state"] == "loaded"
    yield integration
    integration.remove()
    for name in {program.name for program in executor.admin.programs()} - before:
        executor.admin.remove_program(name)


class Integration:
    def __init__(self, home):
        self._home = home

    def add(self, url, token):
        return self._home.add_integration(DOMAIN, url=url, token=token)

    @property
    def entry(self):
        return next(iter(self._home.http.get(ENTRIES, params={"domain": DOMAIN}).json()), None)

    def reload(self):
        self._home.post(f"{ENTRIES}/{self.entry['entry_id']}/reload")

    def remove(self):
        self._home.http.delete(f"{ENTRIES}/{self.entry['entry_id']}").raise_for_status()

    def reconfigure(self, **fields):
        flow = self._home.post(FLOWS, handler=DOMAIN, entry_id=self.entry["entry_id"])
        return self._home.post(f"{FLOWS}/{flow['flow_id']}", **fields)

    def poll(self):
        """Ask for a poll, rather than wait for the next."""
        health = f"sensor.{DOMAIN}_health"
        self._home.post("/api/services/homeassistant/update_entity", entity_id=health)

    def soon(self, check):
        """Ask for a poll, and wait until `check` gives something true."""
        self.poll()
        return eventually(check)

    def entity(self, platform, name):
        response = self._home.http.get(f"/api/states/{platform}.{DOMAIN}_{name}")
        return response.json() if response.is_success else None

    def state(self, platform, name):
        return (self.entity(platform, name) or {}).get("state")

    def registered(self):
        entries = self._home.command("config/entity_registry/list")
        return {one["entity_id"] for one in entries if one["platform"] == DOMAIN}

    def repairs(self):
        """The open ones by id, each with its text as the frontend fills it in."""
        issues = self._home.command("repairs/list_issues")["issues"]
        shown = {}
        for issue in (one for one in issues if one["domain"] == DOMAIN):
            texts = TEXTS["issues"][issue["translation_key"]]
            text = texts["fix_flow"]["step"]["confirm"] if issue["is_fixable"] else texts
            shown[issue["issue_id"]] = text["description"].format(
                **issue["translation_placeholders"]
            )
        return shown

    def press(self, program):
        target = {"entity_id": f"button.{DOMAIN}_run_{program}"}
        self._home.command("call_service", domain="button", service="press", target=target)

    def echo(self, value, name="my_echo", **more):
        return self.act("run_program", name=name, arguments={"value": value, **more})

    def picture(self, name):
        return self._home.http.get(f"/api/image_proxy/image.{DOMAIN}_{name}")

    def act(self, action, /, **data):
        call = {"domain": DOMAIN, "service": action, "service_data": data}
        return self._home.command("call_service", **call, return_response=True)["response"]

    def add_automation(self, name, **config):
        self._home.post(f"/api/config/automation/config/{name}", alias=name, **config)
        eventually(lambda: self._home.http.get(f"/api/states/automation.{name}").is_success)

    def trace(self, name):
        """Of the automation's last run, once that has ended."""
        which = {"domain": "automation", "item_id": name}

        def ended():
            runs = self._home.command("trace/list", **which)
            return runs and runs[-1]["state"] == "stopped" and runs[-1]["run_id"]

        return self._home.command("trace/get", **which, run_id=eventually(ended, "the trace"))

    def run_automation(self, name, **config):
        self.add_automation(name, **config)
        self._home.post("/api/services/automation/trigger", entity_id=f"automation.{name}")
        trace = self.trace(name)
        self._home.http.delete(f"/api/config/automation/config/{name}").raise_for_status()
        return trace

    def as_agent(self, method, **params):
        """Home Assistant's MCP server offers an LLM API just as a conversation agent gets it."""
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return self._home.post(f"/api/mcp/{DOMAIN}", **message)["result"]

    def told(self, tool, /, **arguments):
        """What the model is told, and whether as an error."""
        result = self.as_agent("tools/call", name=tool, arguments=arguments)
        [block] = result["content"]
        assert block["text"].startswith("{"), block  # Otherwise it is Home Assistant's own error.
        return json.loads(block["text"]), result.get("isError", False)
