"""Fires each program's `wake` when it is due. The run that it starts takes it off the list."""

import asyncio
import contextlib
import time

from homeiq_executor.errors import Refused
from homeiq_executor.events import Event, Finished, Fired, ProgramChanged
from homeiq_executor.home.triggers.config import WAKE
from homeiq_executor.programs import tables
from homeiq_executor.programs.registry import Programs

# The longest sleep, since the clock may be set. A wake whose run was refused also waits this long.
_SECONDS = 60


class Wakes:
    def __init__(self, programs: Programs) -> None:
        self._programs = programs
        self._changed = asyncio.Event()
        programs.executor.events.subscribe(self._observe)

    def _observe(self, event: Event) -> None:
        match event:
            case ProgramChanged():
                self._changed.set()
            case Finished(record) if record.origin.program:
                self._changed.set()

    async def keep_firing(self) -> None:
        executor = self._programs.executor
        due: dict[tuple[str, str, float], float] = {}  # When each wake is to be fired next
        while not executor.admission.closed:
            self._changed.clear()
            with contextlib.suppress(Refused):
                due = {wake: due.get(wake, wake[2]) for wake in await self._wakes()}
            now = time.time()
            for (name, sha256, wake), moment in due.items():
                if moment <= now:
                    due[name, sha256, wake] = now + _SECONDS
                    executor.events.emit(Fired(name, sha256, {"kind": WAKE, "time": wake}))
            seconds = min([_SECONDS, *(moment - now for moment in due.values())])
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), seconds)

    async def _wakes(self) -> list[tuple[str, str, float]]:
        """That of a paused or stopped program waits for it."""
        tools = self._programs.executor.broker.tools
        return [
            (saved.name, saved.active.sha256, saved.activity.wake)
            for saved in await self._programs.database.read(tables.waking)
            if saved.active and saved.activity.wake
            if not (saved.activity.paused or saved.stopped or saved.active.why_unsafe(tools))
        ]
