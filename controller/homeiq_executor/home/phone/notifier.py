"""Keeps the phones' notifications in sync with the open questions, and handles button taps."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable
from typing import Any

from homeiq_executor.calls.approvals import Approvals
from homeiq_executor.calls.broker import Broker
from homeiq_executor.events import CallChanged, Event, Events
from homeiq_executor.home.connection import BadToken, Connection, connected
from homeiq_executor.home.phone import checks
from homeiq_executor.home.phone.checks import Fault
from homeiq_executor.home.phone.delivery import Delivery
from homeiq_executor.home.phone.notification import Notification
from homeiq_executor.home.phone.settings import PhoneSettings

log = logging.getLogger(__name__)

_TAP = "mobile_app_notification_action"
_RETRY_SECONDS = (0.5, 30.0)
_LAST_CLEARING_SECONDS = 3
_CHECK_SECONDS = 60  # A phone or a user may be removed at any time.
_RECHECK_SECONDS = 10  # After a fault. Notify actions appear late in Home Assistant's start.
_MOST_REFUSED_LOGINS = 3  # Home Assistant may ban an address that keeps on trying.


class Notifier:
    def __init__(
        self,
        settings: PhoneSettings,
        approvals: Approvals,
        broker: Broker,
        events: Events,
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
        self._faults: list[Fault] = []
        self._refused_logins = 0  # Consecutive failures
        self._changed = asyncio.Event()
        self._retry_seconds = _RETRY_SECONDS[0]
        events.subscribe(self._observe)

    def _observe(self, event: Event) -> None:
        if isinstance(event, CallChanged) and event.is_about_its_question:
            self._changed.set()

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

    @property
    def trouble(self) -> str | None:
        """Why approvals on a phone do not work. It quotes no name, id or secret."""
        causes = [fault.cause for fault in self._faults]
        if not causes and any(delivery.has_failed for delivery in self._shown.values()):
            causes = ["A push failed, and the log has the cause"]
        return f"Approvals on a phone: {'. '.join(causes)}" if causes else None

    def _report(self, faults: list[Fault]) -> None:
        for fault in faults:
            if fault not in self._faults:
                log.error("Approvals on a phone: %s", fault)
        self._faults = faults

    async def _stay_connected(self) -> None:
        while True:
            try:
                await self._serve()
            except BadToken as error:
                self._refused_logins += 1
                final = error.is_unknown or self._refused_logins == _MOST_REFUSED_LOGINS
                advice = "Correct it, and restart." if final else "The next question tries again."
                self._report([Fault.of(error)._replace(detail=f"{error}. {advice}")])
                if final:
                    return
                await self._next_question()
            except Exception as error:
                self._report([Fault.of(error)])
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
        async with connected(
            url, token, self._tapped, max_bytes=checks.MAX_MESSAGE_BYTES
        ) as connection:
            self._refused_logins = 0
            await connection.command("subscribe_events", event_type=_TAP)
            connection.reading.add_done_callback(lambda _task: self._changed.set())
            while not connection.reading.done():
                self._changed.clear()
                for held in self._unknown_tools_tokens():
                    users = await checks.users_behind(held, self._settings, connection)
                    self._tools_users[held] = users
                self._on_connected(True)
                await self._update_phones(connection)
                suspects = set().union(*self._tools_users.values())
                self._report(await checks.faults(self._settings, connection, suspects))
                pause: float = _RECHECK_SECONDS if self._faults else _CHECK_SECONDS
                if any(delivery.unsent for delivery in self._shown.values()):
                    pause = self._next_pause()
                else:
                    self._retry_seconds = _RETRY_SECONDS[0]
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), pause)
            connection.reading.result()
        raise ConnectionError("it closed the connection")

    async def _update_phones(self, connection: Connection) -> None:
        waiting = self._approvals.waiting
        for question_id in self._shown.keys() - waiting.keys():
            await self._shown[question_id].clear(connection)
            del self._shown[question_id]
            self._cleared.set()
        for question_id, question in waiting.items():
            if (
                question_id not in self._approvals.waiting
            ):  # It ended while an earlier one was being sent.
                continue
            if question_id not in self._shown:
                notification = Notification(question, self._settings.public_url)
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
        return checks.tokens_of(self._broker.tools.values()) - self._tools_users.keys()
