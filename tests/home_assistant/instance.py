"""The real Home Assistant, with its demo devices and the house of `household.py`."""

import asyncio
import contextlib
import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

from homeiq_executor.home.connection import connected
from tests.home_assistant import household, namespace
from tests.support.service import PATIENCE, ROOT, eventually

URL = "http://127.0.0.1:8123"  # The namespace is ours, so the usual port is free.
_CONFIGURATION = """
homeassistant:
  {time_zone: Europe/Berlin, currency: EUR, unit_system: metric, country: DE,
   latitude: 52.5, longitude: 13.4, packages: !include_dir_named packages,
   media_dirs: {local: MEDIA}}
api:
automation: !include automations.yaml
automation of the house:
  - id: door_left_open
    alias: Back door left open
    triggers: [{trigger: state, entity_id: binary_sensor.back_door, to: "on", for: {minutes: 10}}]
    actions: [{action: persistent_notification.create, data: {message: The back door is open.}}]
  - id: window_and_heating
    alias: Kitchen window open while heating
    triggers: [{trigger: state, entity_id: binary_sensor.kitchen_window, to: "on", for: "0:20:00"}]
    conditions: [{condition: state, entity_id: climate.thermostat, state: heat}]
    actions: [{action: persistent_notification.create, data: {message: Close the window.}}]
config:
demo:
energy:
frontend:
history:
logbook:
mobile_app:
onboarding:
person:
recorder: {commit_interval: 1, auto_purge: false, exclude: {entities: [sensor.router_signal]}}
group:
  outside: {entities: [light.garden_lamp, cover.carport, lock.front_door]}
light:
  - platform: group
    name: Landing lights
    unique_id: landing
    entities: [light.hall_spots, light.attic_spots, light.box_room_spots]
scene:
  - {name: Film night, entities: {light.living_room_lamp: "on", light.living_room_ceiling: "off"}}
  - {name: Arrival, entities: {light.garden_lamp: "on", switch.gate_relay: "on"}}
  - {name: Holiday, entities: {light.hall_lamp: "on", switch.boiler: "off"}}
scene from the editor: !include scenes.yaml
script:
  good_night:
    sequence: [{action: light.turn_off, target: {entity_id: light.hall_ceiling}}]
  flip:
    fields: {entity_id: {selector: {entity: {}}}}
    sequence: [{action: homeassistant.toggle, target: {entity_id: "{{ entity_id }}"}}]
shell_command: {nothing: "true"}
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


def _command(token, kind, /, **fields):
    async def send():
        async with connected(f"{URL}/api/websocket", token, answer_seconds=PATIENCE) as connection:
            return await connection.command(kind, **fields)

    with ThreadPoolExecutor(1) as thread:  # The calling test may have an event loop already.
        return thread.submit(asyncio.run, send()).result()


def _install_seeding(folder):
    folder.mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("seeding.py"), folder / "__init__.py")
    shutil.copy(household.__file__, folder)
    manifest = {"domain": folder.name, "name": "Seeded house", "version": "1", "config_flow": True}
    manifest["dependencies"] = ["recorder"]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    (folder / "config_flow.py").touch()
    for name in household.PLATFORMS:
        module = "from . import platform\nasync_setup_entry = platform(__name__)\n"
        (folder / f"{name}.py").write_text(module)


def _install(folder):
    """An integration that is one file of this package."""
    folder.mkdir()
    shutil.copy(Path(__file__).with_name(f"{folder.name}.py"), folder / "__init__.py")
    manifest = {"domain": folder.name, "name": folder.name, "version": "1", "config_flow": True}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    (folder / "config_flow.py").touch()


class HomeAssistant:
    def __init__(self, python, folder):
        # Without -I, this repository's custom_components would shadow the folder's.
        self._command = [python, "-I", "-m", "homeassistant", "--skip-pip", "--config", folder]
        self.folder = folder

    def __enter__(self):
        assert namespace.interfaces_up() == ["lo"]
        self._configure()
        with contextlib.ExitStack() as stack:
            self._spawn()
            stack.callback(self._kill)
            self.http = httpx.Client(base_url=URL, timeout=PATIENCE, trust_env=False)
            stack.enter_context(self.http)
            self.http.headers["Accept"] = "application/json"
            eventually(lambda: self._answer("/api/onboarding"), "Home Assistant's first page")
            self.token = self._onboard()
            self.http.headers["Authorization"] = f"Bearer {self.token}"
            self._wait_until_running()
            self._furnish()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error):
        self._stack.close()

    def _spawn(self):
        with (self.folder / "output").open("a") as output:
            self._process = subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )

    def _kill(self):
        self._process.kill()
        self._process.wait()

    def _wait_until_running(self):
        eventually(lambda: self._answer("/api/config").get("state") == "RUNNING", "its start")

    @contextlib.contextmanager
    def stopped(self):
        self._process.terminate()
        self._process.wait(PATIENCE)
        try:
            yield
        finally:
            self._spawn()
            self._wait_until_running()

    def restart(self):
        with self.stopped():
            pass

    def _furnish(self):
        self.add_integration("seeded_house")
        self.seeded = float(self.state("sensor.seeded_at"))
        self.http.delete("/api/states/sensor.seeded_at")
        self.command("energy/save_prefs", **household.ENERGY)
        self.add_integration("switch_as_x", entity_id="switch.gate_relay", target_domain="lock")
        self.add_integration("shopping_list")
        self.add_integration("pool_cloud")
        self.post("/api/events/doorbell_rang")
        for item, bought in household.SHOPPING.items():
            named = {"entity_id": "todo.shopping_list", "item": item}
            self.post("/api/services/todo/add_item", **named)
            if bought:
                self.post("/api/services/todo/update_item", **named, status="completed")
        for person in household.PEOPLE:
            phone = f"device_tracker.{household.slug(person)}_phone"
            self.command("person/create", name=person, device_trackers=[phone])
        for light in ("light.hall_strip", "light.bathroom_strip"):
            self.command("config/entity_registry/update", entity_id=light, labels=["night_light"])
        eventually(lambda: self.command("energy/info")["cost_sensors"], "the cost sensor")

    def _configure(self):
        (
            media := self.folder / "media"
        ).mkdir()  # In a container, the default is the host's /media.
        (self.folder / "configuration.yaml").write_text(_CONFIGURATION.replace("MEDIA", str(media)))
        (self.folder / "automations.yaml").write_text("[]\n")
        (self.folder / "scenes.yaml").write_text("[]\n")
        (self.folder / "packages").mkdir()
        shutil.copy(Path(__file__).with_name("household.yaml"), self.folder / "packages")
        if (ROOT / "custom_components").exists():
            shutil.copytree(ROOT / "custom_components", self.folder / "custom_components")
        _install_seeding(self.folder / "custom_components/seeded_house")
        _install(self.folder / "custom_components/untidy")
        _install(self.folder / "custom_components/pool_cloud")
        (self.folder / ".storage").mkdir()
        data = {"stable": _HTTP, "pending": None, "yaml_migration_done": True}
        store = {"key": "http", "version": 3, "minor_version": 2, "data": data}
        (self.folder / ".storage/http").write_text(json.dumps(store))
        # `_onboard` takes the one step that is left.
        done = {"done": ["core_config", "analytics", "integration"]}
        store = {"key": "onboarding", "version": 4, "data": done}
        (self.folder / ".storage/onboarding").write_text(json.dumps(store))

    def _answer(self, path):
        assert self._process.poll() is None, (self.folder / "output").read_text()
        with contextlib.suppress(httpx.HTTPError):
            return self.http.get(path).raise_for_status().json()
        return {}

    def _onboard(self):
        """Make the owner, as the first page does."""
        owner = {"name": "Owner", "username": "owner", "password": "tests-only", "language": "en"}
        return self._token_for(
            self.post("/api/onboarding/users", client_id=URL, **owner)["auth_code"]
        )

    def add_user(self, name, admin=True):
        """Gives the id and a token."""
        group = "system-admin" if admin else "system-users"
        user = self.command("config/auth/create", name=name, group_ids=[group])["user"]["id"]
        login = {"username": name, "password": "tests-only"}
        self.command("config/auth_provider/homeassistant/create", user_id=user, **login)
        flow = self.post(
            "/auth/login_flow", client_id=URL, redirect_uri=URL, handler=["homeassistant", None]
        )
        done = self.post(f"/auth/login_flow/{flow['flow_id']}", client_id=URL, **login)
        return user, self._token_for(done["result"])

    def _token_for(self, code):
        """A long-lived token, such as a householder makes."""
        form = {"grant_type": "authorization_code", "code": code, "client_id": URL}
        brief = self.http.post("/auth/token", data=form).json()["access_token"]
        return _command(brief, "auth/long_lived_access_token", client_name="tests", lifespan=7)

    def command(self, kind, /, **fields):
        """One WebSocket command, as the owner."""
        return _command(self.token, kind, **fields)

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
