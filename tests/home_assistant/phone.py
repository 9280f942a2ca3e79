"""A phone, as Home Assistant meets it: registered by the companion app's calls, with a push URL."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from tests.home_assistant.instance import URL
from tests.support.service import eventually


class _Relay(BaseHTTPRequestHandler):
    """Stands in for the push relay."""

    def do_POST(self):
        phone = self.server.phone
        phone.received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(500 if len(phone.received) <= phone.failures else 201)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(b"{}")

    def log_message(self, *_message):
        pass


class Phone:
    """A context manager. The relay refuses the first `failures` pushes.

    A `local` phone takes pushes only over its own connection, and has none.
    """

    def __init__(self, home, token, name, manufacturer="Google", failures=0, local=False):
        self._home, self._name = home, name
        self.received, self.failures = [], failures
        self._relay = ThreadingHTTPServer(("127.0.0.1", 0), _Relay)
        self._relay.phone = self
        app = {"push_url": f"http://127.0.0.1:{self._relay.server_port}", "push_token": "none"}
        app = {"push_websocket_channel": True} if local else app
        about = dict.fromkeys(["app_id", "app_name", "app_version", "model", "os_name"], "1")
        about |= {"device_name": name, "device_id": name, "app_data": app}
        about |= {"manufacturer": manufacturer, "os_version": "36"}
        registered = httpx.post(
            f"{URL}/api/mobile_app/registrations",
            json={**about, "supports_encryption": False},
            headers={"Authorization": f"Bearer {token}"},
            trust_env=False,
        )
        self._webhook = registered.raise_for_status().json()["webhook_id"]
        eventually(lambda: f"mobile_app_{name}" in home.http.get("/api/services").text)
        devices = home.command("config/device_registry/list")
        [self.device] = [one["id"] for one in devices if ["mobile_app", name] in one["identifiers"]]

    def __enter__(self):
        threading.Thread(target=self._relay.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *error):
        """The phone is removed, so that no later message goes to its closed relay."""
        entries = self._home.http.get("/api/config/config_entries/entry?domain=mobile_app").json()
        [entry] = [one["entry_id"] for one in entries if one["title"] == self._name]
        self._home.http.delete(f"/api/config/config_entries/entry/{entry}").raise_for_status()
        self._relay.shutdown()
        self._relay.server_close()

    def pushed(self, question):
        tags = ((body.get("data", {}).get("tag", ""), body) for body in list(self.received))
        return [body for tag, body in tags if tag.endswith(question["id"])]

    def notification(self, question):
        return eventually(lambda: self.pushed(question), "the notification")[0]

    def buttons(self, question):
        actions = self.notification(question)["data"]["actions"]
        return {action["title"]: action["action"] for action in actions}

    def was_cleared(self, question):
        return eventually(lambda: self.pushed(question)[1:])[0]["message"] == "clear_notification"

    def tap(self, button):
        event = {"event_type": "mobile_app_notification_action", "event_data": {"action": button}}
        sent = {"type": "fire_event", "data": event}
        self._home.http.post(f"/api/webhook/{self._webhook}", json=sent).raise_for_status()
