"""A phone, as Home Assistant meets it: registered by the companion app's calls, with a push URL."""

import json

import httpx

from tests.home_assistant.instance import URL
from tests.support.service import eventually
from tests.tools.house import KEY


class Phone:
    def __init__(self, home, token, name, relay):
        self._home = home
        self._relay = relay
        self._path = f"/do/echo/{name}"
        app = {"push_url": relay.url + self._path, "push_token": KEY}
        about = dict.fromkeys(
            ["app_id", "app_name", "app_version", "manufacturer", "model", "os_version"], "1"
        )
        about |= {"device_name": name, "device_id": name, "os_name": "Android", "app_data": app}
        registered = httpx.post(
            f"{URL}/api/mobile_app/registrations",
            json={**about, "supports_encryption": False},
            headers={"Authorization": f"Bearer {token}"},
            trust_env=False,
        )
        self._webhook = registered.raise_for_status().json()["webhook_id"]
        eventually(lambda: f"mobile_app_{name}" in home.http.get("/api/services").text)

    def pushed(self, question):
        bodies = [json.loads(seen.body) for seen in self._relay.asked(self._path)]
        return [body for body in bodies if body["data"]["tag"].endswith(question["id"])]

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
