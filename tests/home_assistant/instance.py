"""Home Assistant as it comes, with its demo house, set up through its own API."""

import contextlib
import json
import subprocess

import httpx

from tests.home_assistant import namespace
from tests.support.service import PATIENCE, eventually

URL = "http://127.0.0.1:8123"  # The namespace is ours, so the usual port is free.
_CONFIGURATION = """
api:
config:
demo:
history:
logbook:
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
        code = self.post("/api/onboarding/users", client_id=URL, **owner)["auth_code"]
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
