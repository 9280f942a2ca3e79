"""What a householder does with the integration, through Home Assistant's own API."""

import json

from tests.support.service import eventually

DOMAIN = "homeiq_executor"
FLOWS, ENTRIES = "/api/config/config_entries/flow", "/api/config/config_entries/entry"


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

    def entity(self, platform, name):
        response = self._home.http.get(f"/api/states/{platform}.{DOMAIN}_{name}")
        return response.json() if response.is_success else None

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
        return self.trace(name)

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
