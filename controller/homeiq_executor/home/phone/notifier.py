"""Keeps the phones' notifications in sync with the open questions, and handles button taps."""

import asyncio
import base64
import contextlib
import json
import logging
from collections.abc import AsyncIterator, Callable
from typing import Any

from homeiq_executor.calls.approvals import Approvals
from homeiq_executor.calls.broker import Broker
from homeiq_executor.home.connection import (
    BadToken,
    Connection,
    Refused,
    connected,
)
from homeiq_executor.home.phone.delivery import Delivery
from homeiq_executor.home.phone.notification import Notification
from homeiq_executor.home.phone.settings import PhoneSettings

log = logging.getLogger(__name__)

_TAP = "mobile_app_notification_action"
_RETRY_SECONDS = (0.5, 30.0)
_LAST_CLEARING_SECONDS = 3
_MAX_MESSAGE_BYTES = 16 * 2**20  # The list of all devices comes as one message.
# Home Assistant's message for a token that belongs to no user. A disabled or local-only user gets a
# different message.
_UNKNOWN_TOKEN = "Invalid access token"
_MOST_REFUSED_LOGINS = 3  # Home Assistant may ban an address that keeps on trying.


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
        self._shown: dict[str, Delivery] = {}  # By the question's id
        self._cleared = asyncio.Event()
        # For each token that a tool has held, the Home Assistant users that it may belong to. Code
        # could forge a tap as one of these users, so their taps are ignored.
        self._tools_users: dict[str, set[str]] = {}
        self._refused_logins = 0  # Consecutive failures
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
            except BadToken as error:
                self._refused_logins += 1
                final = _UNKNOWN_TOKEN in str(error) or self._refused_logins == _MOST_REFUSED_LOGINS
                advice = "Correct it, and restart." if final else "The next question tries again."
                log.error("Home Assistant refuses APPROVAL_HA_TOKEN: %s. %s", error, advice)
                if final:
                    return
                await self._next_question()
            except Exception as error:
                if (cause := f"{type(error).__name__}: {error}") != last_cause:
                    log.error("Approvals cannot reach Home Assistant. %s", last_cause := cause)
            finally:
                self._on_connected(False)
            await asyncio.sleep(self._next_pause())

    def _next_pause(self) -> float:
        pause = self._retry_seconds
        self._retry_seconds = min(2 * pause, _RETRY_SECONDS[1])
        return pause

    async def _next_question(self) -> None:
        known = set(self._approvals.waiting)
        while self._approvals.waiting.keys() <= known:
            self._changed.clear()
            await self._changed.wait()

    async def _serve(self) -> None:
        url, token = self._settings.url, self._settings.token
        async with connected(url, token, self._tapped, max_bytes=_MAX_MESSAGE_BYTES) as connection:
            self._refused_logins = 0
            try:
                await connection.command("subscribe_events", event_type=_TAP)
            except Refused:
                raise Refused("APPROVAL_HA_TOKEN must be an administrator's") from None
            connection.reading.add_done_callback(lambda _task: self._changed.set())
            while not connection.reading.done():
                self._changed.clear()
                await self._look_up_tools_users(connection)
                self._on_connected(True)
                await self._update_phones(connection)
                if any(delivery.unsent for delivery in self._shown.values()):
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(self._changed.wait(), self._next_pause())
                else:
                    self._retry_seconds = _RETRY_SECONDS[0]
                    await self._changed.wait()
            connection.reading.result()
        raise ConnectionError("it closed the connection")

    async def _update_phones(self, connection: Connection) -> None:
        waiting = self._approvals.waiting
        for question_id in self._shown.keys() - waiting.keys():
            await self._shown[question_id].clear(connection)
            del self._shown[question_id]
            self._cleared.set()
        for question_id, question in list(waiting.items()):
            if question_id not in waiting:  # It ended while an earlier one was being sent.
                continue
            if question_id not in self._shown:
                notification = Notification(question.shown)
                self._shown[question_id] = Delivery(notification, self._settings.services)
            if self._shown[question_id].unsent:
                await self._shown[question_id].send(connection)

    def _tapped(self, event: dict[str, Any]) -> None:
        button, user = str(event["data"].get("action")), event["context"].get("user_id")
        for question_id, delivery in self._shown.items():
            if (approve := delivery.notification.buttons.get(button)) is None:
                continue
            if user not in self._settings.users:
                log.warning("A tap was ignored: APPROVAL_HA_USERS lacks its user, %s", user)
            elif any(user in users for users in self._tools_users.values()):
                log.warning("A tap was ignored: a tool holds a token of its user, %s", user)
            elif self._unknown_tools_tokens():
                log.warning("A tap was ignored, since the tools have just changed")
                self._changed.set()
            else:
                self._approvals.decide(question_id, approve=approve, by=f"home-assistant:{user}")

    def _unknown_tools_tokens(self) -> set[str]:
        held = {token for tool in self._broker.tools.values() for token in tool.credentials()}
        return set(filter(_looks_like_home_assistants, held - self._tools_users.keys()))

    async def _look_up_tools_users(self, connection: Connection) -> None:
        for token in self._unknown_tools_tokens():
            self._tools_users[token] = await self._users_behind(token, connection)
            for user in self._tools_users[token] & self._settings.users:
                log.error(
                    "Taps of the Home Assistant user %s will not count: a tool may hold a token of "
                    "that user, so code could forge them. Give the tools a user of their own.",
                    user,
                )

    async def _users_behind(self, token: str, connection: Connection) -> set[str]:
        try:
            async with connected(self._settings.url, token) as as_the_tool:
                return {(await as_the_tool.command("auth/current_user"))["id"]}
        except BadToken as error:
            if _UNKNOWN_TOKEN in str(error):
                return set()
        # The token is valid, but its user is local-only or disabled. It may still work from the
        # tool's own address, or later, so suspect every such user.
        users = await connection.command("config/auth/list")
        return {user["id"] for user in users if user["local_only"] or not user["is_active"]}


def _looks_like_home_assistants(token: str) -> bool:
    """Whether the token is a JWT with the claims of Home Assistant's access tokens.

    The tool's URL cannot tell, since one Home Assistant has many addresses. This check keeps the
    tools' other secrets from being sent to Home Assistant.
    """
    try:
        _, claims, _ = token.split(".")
        return set(json.loads(base64.urlsafe_b64decode(claims + "=="))) == {"iss", "iat", "exp"}
    except (ValueError, TypeError):
        return False
