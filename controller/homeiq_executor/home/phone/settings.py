"""The four APPROVAL_HA_ settings, checked together."""

import re
from dataclasses import dataclass, field

from homeiq_executor.errors import SetupError
from homeiq_executor.settings import Settings


@dataclass(frozen=True)
class PhoneSettings:
    url: str  # Of Home Assistant's WebSocket API
    token: str = field(repr=False)
    services: tuple[str, ...]  # In the domain `notify`
    users: frozenset[str]  # By their ids
    public_url: str | None = None  # Of this service

    @classmethod
    def of(cls, settings: Settings) -> "PhoneSettings | None":
        """Return None if no APPROVAL_HA_ setting is given. Raises `SetupError` if some are bad."""
        given = {name.upper(): value for name, value in settings if name.startswith("approval_ha_")}
        if not any(given.values()):
            return None
        given["ADMIN_TOKEN"] = settings.admin_token
        if missing := [name for name, value in given.items() if not value]:
            raise SetupError(f"Approvals on a phone also need {', '.join(missing)}.")
        url = given["APPROVAL_HA_URL"].rstrip("/")
        if not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?", url):
            raise SetupError("APPROVAL_HA_URL must be like http://homeassistant.local:8123")
        services = tuple(name.removeprefix("notify.") for name in settings.approval_ha_notify)
        if not all(re.fullmatch(r"[a-z0-9_]+", name) for name in services):
            raise SetupError("APPROVAL_HA_NOTIFY takes actions such as notify.mobile_app_pixel")
        users = frozenset(user.lower() for user in settings.approval_ha_users)
        if not all(re.fullmatch(r"[0-9a-f]{32}", user) for user in users):
            raise SetupError(
                "APPROVAL_HA_USERS takes ids of 32 characters, not names. Home Assistant shows a "
                "user's id under Settings, People, Users."
            )
        token = settings.secrets["APPROVAL_HA_TOKEN"]
        return cls(f"{url}/api/websocket", token, services, users, settings.public_url)
