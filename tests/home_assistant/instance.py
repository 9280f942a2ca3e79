"""Home Assistant as it comes, with its demo house, set up through its own API."""

import asyncio
import contextlib
import json
import subprocess

import httpx

from homeiq_executor.tools.kinds.home_assistant.connection import connected
from tests.home_assistant import namespace
from tests.support.service import PATIENCE, eventually

URL = "http://127.0.0.1:8123"  # The namespace is ours, so the usual port is free.
_CONFIGURATION = """
api:
config:
demo:
history:
logbook:
mobile_app:
onboarding:
recorder: {commit_interval: 1}
"""
# It keeps these in its own store, and undoes them after a while if they come from YAML.
_HTTP = {
    "server_host": ["127.0.0.1"],
    "server_port": 8123,
    "cors_allowed_origins": [],
    "ip_ban_enabled": False,
    "login_attempts_threshold": -1,
    "ssl_peer_certificate_remote": False,
    "ssl_profile": "intermediate_v6",
    "use_x_frame_options": True,
    "created_at": "2026-01-01T00:00:00+00:00",
    "error": None,
    "error_message": None,
}


class HomeAssistant:
    def __init__(self, python, folder):
        self._command = [python, "-m", "homeassistant", "--skip-pip", "--config", folder]
        self._folder = folder

    def __enter__(self):
        assert namespace.interfaces_up() == ["lo"]
        self._configure()
        with contextlib.ExitStack() as stack:
            with (self._folder / "output").open("w") as output:
                self._process = subprocess.Popen(
                    self._command, stdin=subprocess.DEVNULL, stdout=output, stderr=output
                )
            stack.callback(self._process.wait)
            stack.callback(self._process.kill)
            self.http = httpx.Client(base_url=URL, timeout=PATIENCE, trust_env=False)
            stack.enter_context(self.http)
            self.http.headers["Accept"] = "application/json"
            eventually(lambda: self._answer("/api/onboarding"), "Home Assistant's first page")
            self.token = self._onboard()
            self.http.headers["Authorization"] = f"Bearer {self.token}"
            eventually(lambda: self._answer("/api/config").get("state") == "RUNNING", "its start")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error):
        self._stack.close()

    def _configure(self):
        (self._folder / "configuration.yaml").write_text(_CONFIGURATION)
        (self._folder / ".storage").mkdir()
        data = {"stable": _HTTP, "pending": None, "yaml_migration_done": True}
        store = {"key": "http", "version": 3, "minor_version": 2, "data": data}
        (self._folder / ".storage/http").write_text(json.dumps(store))

    def _answer(self, path):
        assert self._process.poll() is None, (self._folder / "output").read_text()
        with contextlib.suppress(httpx.HTTPError):
            return self.http.get(path).raise_for_status().json()
        return {}

    def _onboard(self):
        """Make the owner, as the first page does. The token lasts for half an hour."""
        owner = {"name": "Owner", "username": "owner", "password": "tests-only", "language": "en"}
        return self._token_for(
            self.post("/api/onboarding/users", client_id=URL, **owner)["auth_code"]
        )

    def add_user(self, name):
        """An administrator. Gives the id and a token."""

        async def make():
            async with connected(f"{URL}/api/websocket", self.token) as connection:
                made = await connection.command(
                    "config/auth/create", name=name, group_ids=["system-admin"]
                )
                await connection.command(
                    "config/auth_provider/homeassistant/create", user_id=made["user"]["id"], **login
                )
            return made["user"]["id"]

        login = {"username": name, "password": "tests-only"}
        user = asyncio.run(make())
        flow = self.post(
            "/auth/login_flow", client_id=URL, redirect_uri=URL, handler=["homeassistant", None]
        )
        done = self.post(f"/auth/login_flow/{flow['flow_id']}", client_id=URL, **login)
        return user, self._token_for(done["result"])

    def _token_for(self, code):
        form = {"grant_type": "authorization_code", "code": code, "client_id": URL}
        return self.http.post("/auth/token", data=form).json()["access_token"]

    def post(self, path, **fields):
        response = self.http.post(path, json=fields)
        assert response.is_success, response.text
        return response.json()

    def state(self, entity):
        return self.http.get(f"/api/states/{entity}").json()["state"]

    def serve_mcp(self):
        entries = self.http.get("/api/config/config_entries/entry", params={"domain": "mcp_server"})
        if not entries.json():
            self.add_integration("mcp_server")

    def add_integration(self, handler, **fields):
        """Fill in an integration's form. Gives what the page would show next."""
        flows = "/api/config/config_entries/flow"
        return self.post(f"{flows}/{self.post(flows, handler=handler)['flow_id']}", **fields)
