"""Tells the owner once of each thing about a program that needs them, for as long as it holds."""

import asyncio
import contextlib
import functools
import logging
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from sqlite3 import Connection

import aiohttp

from homeiq_executor.errors import Refused
from homeiq_executor.home.connection import BadToken, CommandFailed
from homeiq_executor.home.entry import houses
from homeiq_executor.home.phone import alerts as delivery
from homeiq_executor.home.phone.alerts import Alert
from homeiq_executor.home.phone.settings import PhoneSettings
from homeiq_executor.programs import tables
from homeiq_executor.programs.registry import Programs
from homeiq_executor.programs.tables import Saved
from homeiq_executor.tools.failures import ToolFailure

log = logging.getLogger(__name__)

_RETRY_SECONDS = 10
# A program that fails and recovers by turns would otherwise fill the phone. Further alerts wait.
_MOST_IN_AN_HOUR = 4


class Alerts:
    def __init__(self, programs: Programs, phones: PhoneSettings | None) -> None:
        self._programs = programs
        self._phones = phones
        address = programs.executor.settings.public_url
        self._console = address and f"{address}/console"
        self._sent: defaultdict[str, deque[float]] = defaultdict(
            lambda: deque(maxlen=_MOST_IN_AN_HOUR)
        )

    async def keep_telling(self) -> None:
        changed = self._programs.changed
        while True:
            changed.clear()
            has_told_all = False
            with contextlib.suppress(Refused, ToolFailure):
                has_told_all = await self._tell()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), None if has_told_all else _RETRY_SECONDS)

    def _holding(self, saved: Saved) -> Iterator[Alert]:
        name, activity, arming = saved.name, saved.activity, self._programs.arming
        alert = functools.partial(Alert, name)
        if proposal := saved.proposal:
            yield alert(
                "proposed",
                f"The program {name} waits for your approval. {proposal.by} has proposed it.",
            )
        if saved.stopped:
            yield alert(
                "stopped",
                f"The program {name} has stopped until you approve it again.",
                saved.stopped,
            )
        elif activity.limit:
            yield alert(
                "paused", f"The program {name} is paused until you resume it.", activity.limit
            )
        elif fault := arming.fault(name):
            yield alert("unarmed", f"The triggers of the program {name} are not armed.", fault)
        elif "unarmed" in activity.told and saved.active and arming.why_not_armed(saved):
            yield alert("unarmed", "")  # A restart of either side has not mended it yet.
        if activity.failure:
            yield alert("failed", f"The program {name} has failed.", activity.failure)
        if activity.missed:
            yield alert("missed", f"The program {name} has missed a trigger.", activity.missed)

    async def _tell(self) -> bool:
        """Returns whether nothing is left to tell."""
        house = next(iter(houses(self._programs.executor.broker.tools).values()), None)
        new: list[Alert] = []
        over: list[Alert] = []
        for saved in await self._programs.database.read(tables.every):
            holding = {alert.kind: alert for alert in self._holding(saved)}
            new += [alert for kind, alert in holding.items() if kind not in saved.activity.told]
            over += [
                Alert(saved.name, kind, "") for kind in saved.activity.told if kind not in holding
            ]
        for alert in over:
            await self._note(alert, told=False)
            if house:
                with contextlib.suppress(ToolFailure):
                    await delivery.dismiss(alert, house)
        due = [alert for alert in new if self._has_room_for(alert)]
        on_a_phone = bool(due) and await self._push(due)
        for alert in due:
            if house and not on_a_phone:
                await delivery.show(alert, house, self._console)
            elif self._phones and not on_a_phone:
                return False
            log.warning("%s", alert.sentence)
            self._sent[alert.id].append(time.monotonic())
            await self._note(alert, told=True)
        return len(due) == len(new)

    async def _push(self, alerts: list[Alert]) -> bool:
        try:
            return bool(
                self._phones and await delivery.to_phones(alerts, self._phones, self._console)
            )
        except BadToken:  # /health has it. Further tries could get this address banned.
            self._phones = None
        except (CommandFailed, OSError, aiohttp.ClientError):
            pass
        return False

    def _has_room_for(self, alert: Alert) -> bool:
        sent = self._sent[alert.id]
        return len(sent) < _MOST_IN_AN_HOUR or sent[0] < time.monotonic() - 3600

    async def _note(self, alert: Alert, *, told: bool) -> None:
        def note(db: Connection) -> None:
            others = [
                kind for kind in tables.activity(db, alert.program).told if kind != alert.kind
            ]
            tables.note(db, alert.program, told=others + [alert.kind] * told)

        await self._programs.database.write(note)
