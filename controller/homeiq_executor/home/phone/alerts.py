"""Tells the owner about programs: on the phones that approve, or else in Home Assistant."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from homeiq_executor.display import visible
from homeiq_executor.home.connection import CommandFailed, connected
from homeiq_executor.home.entry import HomeAssistantEntry
from homeiq_executor.home.phone.checks import MAX_MESSAGE_BYTES
from homeiq_executor.home.phone.delivery import push
from homeiq_executor.home.phone.settings import PhoneSettings

_TITLE = "HomeIQ executor"
_MOST_LINES = 5
_MAX_DETAIL_CHARS = 300


class Alert(NamedTuple):
    program: str
    kind: str  # A program has at most one alert of each kind.
    sentence: str  # In our own words
    detail: str = ""  # It may quote the code or the house.

    @property
    def id(self) -> str:
        return f"homeiq_executor_{self.program}_{self.kind}"

    @property
    def plain_detail(self) -> str:
        """Without what Android would take for HTML, or what would end a code span in Markdown."""
        return visible(self.detail[:_MAX_DETAIL_CHARS], also_escape="<>&`")


async def to_phones(alerts: Sequence[Alert], phones: PhoneSettings, console: str | None) -> bool:
    """Send them as one notification. Returns whether it went to any phone."""
    lines = [f"{alert.sentence} {alert.plain_detail}".strip() for alert in alerts[:_MOST_LINES]]
    if more := len(alerts[_MOST_LINES:]):
        lines.append(f"The console has {more} more.")
    data = {"tag": alerts[0].id}
    if console:  # iOS reads the first key, and Android the second.
        data |= dict.fromkeys(("url", "clickAction"), f"{console}#programs/{alerts[0].program}")
    message = {"title": _TITLE, "message": "\n".join(lines), "data": data}
    reached = False
    async with connected(phones.url, phones.token, max_bytes=MAX_MESSAGE_BYTES) as connection:
        for service in phones.services:
            with contextlib.suppress(CommandFailed):
                await push(connection, service, message)
                reached = True
    return reached


async def show(alert: Alert, house: HomeAssistantEntry, console: str | None) -> None:
    """Raises `ToolFailure`."""
    parts = [alert.sentence]
    parts += [f"`{alert.plain_detail}`"] if alert.detail else []
    parts += [f"[Open it]({console}#programs/{alert.program})"] if console else []
    data = {"title": _TITLE, "message": "\n\n".join(parts)}
    await _notifications(house, "create", notification_id=alert.id, **data)


async def dismiss(alert: Alert, house: HomeAssistantEntry) -> None:
    await _notifications(house, "dismiss", notification_id=alert.id)


async def _notifications(house: HomeAssistantEntry, service: str, **data: str) -> None:
    async with house.link.connected() as connection:
        await connection.command(
            "call_service", domain="persistent_notification", service=service, service_data=data
        )
