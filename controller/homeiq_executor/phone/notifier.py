"""Keeps the phones' notifications in step with the open questions, and takes the taps."""

import asyncio
import base64
import contextlib
import json
import logging
from collections.abc import AsyncIterator, Callable
from typing import Any

from homeiq_executor.phone.connection import BadToken, Connection, Refused, connected
from homeiq_executor.phone.notification import Notification
from homeiq_executor.phone.settings import PhoneSettings
from homeiq_executor.tools.approvals import Approvals
from homeiq_executor.tools.broker import Broker

log = logging.getLogger(__name__)

_TAP = "mobile_app_notification_action"
_RETRY_SECONDS = (0.5, 30.0)
_LAST_CLEARING_SECONDS = 3


class Notifier:
    def __init__(
        self,
        settings: PhoneSettings,
        approvals: Approvals,
        broker: Broker,
        on_connected: Callable[[bool], None],
    ) -> None:
        self._settings = settings
        self._approvals = approvals
        self._broker = broker
        self._on_connected = on_connected
        self._shown: dict[str, Notification] = {}  # By the question's id
        self._cleared = asyncio.Event()
        # The user behind each token that a tool has held. Code can act as these users.
        self._tools_users: dict[str, str | None] = {}
        self._changed = asyncio.Event()
        self._retry_seconds = _RETRY_SECONDS[0]
        approvals.listeners.append(lambda _question: self._changed.set())

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self._stay_connected())
        try:
            yield
        finally:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LAST_CLEARING_SECONDS):
                    while self._shown:
                        self._cleared.clear()
                        await self._cleared.wait()
            task.cancel()
            await asyncio.wait([task])

    async def _stay_connected(self) -> None:
        last_cause = ""
        while True:
            try:
                await self._serve()
            except BadToken:  # Home Assistant may ban an address that keeps on trying.
                log.error("Home Assistant refuses APPROVAL_HA_TOKEN. Correct it, and restart.")
                return
            except Exception as error:
                if (cause := f"{type(error).__name__}: {error}") != last_cause:
                    log.error("Approvals cannot reach Home Assistant. %s", last_cause := cause)
            finally:
                self._on_connected(False)
            await asyncio.sleep(self._retry_seconds)
            self._retry_seconds = min(2 * self._retry_seconds, _RETRY_SECONDS[1])

    async def _serve(self) -> None:
        async with connected(self._settings.url, self._settings.token, self._tapped) as connection:
            try:
                await connection.command("subscribe_events", event_type=_TAP)
            except Refused:
                raise Refused("APPROVAL_HA_TOKEN must be an administrator's") from None
            connection.reading.add_done_callback(lambda _task: self._changed.set())
            while not connection.reading.done():
                self._changed.clear()
                await self._look_up_tools_users()
                self._on_connected(True)
                await self._update_phones(connection)
                self._retry_seconds = _RETRY_SECONDS[0]
                await self._changed.wait()
            connection.reading.result()
        raise ConnectionError("it closed the connection")

    async def _update_phones(self, connection: Connection) -> None:
        waiting = self._approvals.waiting
        for question_id in self._shown.keys() - waiting.keys():
            await self._notify(connection, self._shown[question_id].clearing())
            del self._shown[question_id]
            self._cleared.set()
        for question_id, question in list(waiting.items()):
            if question_id in waiting and question_id not in self._shown:
                self._shown[question_id] = notification = Notification(question.shown)
                try:
                    await self._notify(connection, notification.showing())
                except OSError:  # The next connection sends it again, under the same tag.
                    del self._shown[question_id]
                    raise

    async def _notify(self, connection: Connection, data: dict[str, object]) -> None:
        for service in self._settings.services:
            try:
                await connection.command(
                    "call_service", domain="notify", service=service, service_data=data
                )
            except Refused as error:
                log.error("Home Assistant did not take notify.%s: %s", service, error)

    def _tapped(self, event: dict[str, Any]) -> None:
        button, user = str(event["data"].get("action")), event["context"].get("user_id")
        for question_id, notification in self._shown.items():
            if button not in notification.buttons:
                continue
            if user not in self._settings.users:
                log.warning("A tap was ignored: APPROVAL_HA_USERS lacks its user, %s", user)
            elif user in self._tools_users.values():
                log.warning("A tap was ignored: a tool holds a token of its user, %s", user)
            elif self._unknown_tools_tokens():
                log.warning("A tap was ignored, since the tools have just changed")
                self._changed.set()
            else:
                approve = notification.buttons[button]
                self._approvals.decide(question_id, approve=approve, by=f"home-assistant:{user}")

    def _unknown_tools_tokens(self) -> set[str]:
        held = {token for tool in self._broker.tools.values() for token in tool.credentials()}
        return set(filter(_looks_like_home_assistants, held - self._tools_users.keys()))

    async def _look_up_tools_users(self) -> None:
        for token in self._unknown_tools_tokens():
            user = None
            with contextlib.suppress(BadToken):
                async with connected(self._settings.url, token) as connection:
                    user = (await connection.command("auth/current_user"))["id"]
            self._tools_users[token] = user
            if user in self._settings.users:
                log.error(
                    "Taps of the Home Assistant user %s will not count: a tool holds a token of "
                    "that user, so code could forge them. Give the tools a user of their own.",
                    user,
                )


def _looks_like_home_assistants(token: str) -> bool:
    """By its claims, since one Home Assistant has many addresses. Other secrets stay here."""
    try:
        _, claims, _ = token.split(".")
        return set(json.loads(base64.urlsafe_b64decode(claims + "=="))) == {"iss", "iat", "exp"}
    except (ValueError, TypeError):
        return False
