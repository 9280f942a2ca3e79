"""Runs programs when their triggers fire: one run at a time for each, within a limit."""

import asyncio
import contextlib
import contextvars
import secrets
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Coroutine
from datetime import datetime

from executor_protocol import frames
from homeiq_executor.errors import Reason, Refused, logged_failure
from homeiq_executor.events import Event, Finished, Fired, ProgramChanged
from homeiq_executor.home.house import Json
from homeiq_executor.home.triggers import firing
from homeiq_executor.home.triggers.config import WAKE
from homeiq_executor.programs.registry import Programs
from homeiq_executor.programs.running import run_program
from homeiq_executor.programs.wakes import Wakes
from homeiq_executor.record import Details, Origin, Record
from homeiq_executor.system import zones
from homeiq_executor.tools.callers import TRIGGER
from homeiq_executor.tools.failures import ToolFailure

MAX_WAITING = 200  # Triggers of one program
_HOURLY_FACTOR = 20  # An hour's limit, as a multiple of a minute's
_MISSED = "The trigger was missed while it was not armed, so the program did not run for it"


class TriggeredRuns:
    def __init__(self, programs: Programs) -> None:
        self._programs = programs
        self._executor = executor = programs.executor
        settings = executor.settings
        self._waiting: dict[str, deque[Fired]] = {}  # By program. The first is being run.
        # When a program's triggers came, by the entity that fired them, or else by their kind
        self._times: defaultdict[str, dict[str, deque[float]]] = defaultdict(dict)
        self._tasks: set[asyncio.Task[None]] = set()
        # Programs that all fire at once wait here, so that they do not overfill the queue.
        queued = min(settings.max_waiting_runs, settings.max_queued_executions)
        self._places = asyncio.Semaphore(settings.max_concurrent_executions + queued)
        self._wakes = Wakes(programs)
        executor.events.subscribe(self._observe)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Leave this after the executor has drained, so that each trigger left is on record."""
        waking = asyncio.create_task(self._wakes.keep_firing())
        try:
            await self._programs.arming.start()
            yield
        finally:
            waking.cancel()
            await self._programs.arming.close()
            while self._tasks and (await asyncio.wait(self._tasks, timeout=5))[0]:
                pass

    def _start(self, work: Coroutine[None, None, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work, context=contextvars.Context()))
        task.add_done_callback(self._tasks.remove)

    def _observe(self, event: Event) -> None:
        match event:
            case Fired() if "missed" in event.trigger:
                self._start(self._drop(event, _MISSED))
            case Fired():
                self._queue(event)
            case ProgramChanged(action=action) if action not in ("proposed", "rejected", "paused"):
                self._times.pop(event.name, None)

    def _queue(self, fired: Fired) -> None:
        name, kind = fired.program, fired.trigger["kind"]
        waiting = self._waiting.get(name, deque())
        if kind == "time_pattern":  # No limit applies, since the owner approved its rate.
            if any(one.trigger["kind"] == kind for one in list(waiting)[1:]):
                return self._start(self._drop(fired, "An earlier tick still waits for its run"))
        elif kind == WAKE and fired in waiting:
            return None
        elif limit := self._limit_met_by(fired, len(waiting)):
            return self._start(self._pause(fired, limit))
        waiting.append(fired)
        if name not in self._waiting:
            self._waiting[name] = waiting
            self._start(self._run_each(name))
        return None

    def _limit_met_by(self, fired: Fired, waiting: int) -> str | None:
        most, now = self._executor.settings.max_triggers_per_minute, time.monotonic()
        source = fired.trigger.get("entity_id") or fired.trigger["kind"]
        times = self._times[fired.program].setdefault(source, deque(maxlen=_HOURLY_FACTOR * most))
        for count, seconds, period in (most, 60, "a minute"), (times.maxlen, 3600, "an hour"):
            if count and len(times) >= count and times[-count] > now - seconds:
                return f"{source} fired it over {count} times in {period} (MAX_TRIGGERS_PER_MINUTE)"
        times.append(now)
        return f"{MAX_WAITING} of its triggers were waiting" if waiting >= MAX_WAITING else None

    async def _pause(self, fired: Fired, limit: str) -> None:
        with contextlib.suppress(Refused):
            await self._programs.pause(fired.program, limit)
        await self._drop(fired, f"The program was paused, since {limit}")

    async def _run_each(self, name: str) -> None:
        waiting = self._waiting[name]
        while waiting:
            async with self._places:
                await self._run(waiting[0])
            waiting.popleft()
        del self._waiting[name]

    async def _run(self, fired: Fired) -> None:
        origin, ticket = await self._origin(fired), None
        try:
            trigger = await self._for_code(fired, origin)
            body = {"sha256": fired.sha256, "purpose": _purpose(fired), "trigger": trigger}
            with self._executor.admitted(TRIGGER, origin) as ticket:
                run = await run_program(self._programs, ticket, fired.program, frames.dump(body))
                await run.result()
        except Exception as error:
            is_known = isinstance(error, Refused | ToolFailure)
            why = str(error if is_known else logged_failure(origin.request_id))
            if not (ticket and ticket.run):  # A run records its own refusal.
                await self._drop(fired, why)

    async def _for_code(self, fired: Fired, origin: Origin) -> Json:
        assert origin.trigger
        if "entity_id" not in fired.trigger:
            return fired.trigger | {"time": origin.trigger["time"]}
        if not (entry := self._programs.arming.entry_of(fired.program)):
            raise Refused(Reason.CONFLICT, "The program was paused, stopped or replaced first")
        trigger = firing.for_code(fired.trigger, await entry.snapshot())
        return dict(self._executor.broker.catalogue.redactor.value(trigger))

    async def _origin(self, fired: Fired) -> Origin:
        zone = zones.zone(await self._executor.time_zone())
        kept = ("kind", "entity_id", "missed")  # No state, as with a tool's answer
        trigger = {key: fired.trigger[key] for key in kept if key in fired.trigger}
        trigger["time"] = datetime.fromtimestamp(fired.trigger["time"], zone).isoformat()
        name = TRIGGER.name
        return Origin(
            secrets.token_hex(16), name, name, caller=name, program=fired.program, trigger=trigger
        )

    async def _drop(self, fired: Fired, why: str) -> None:
        """Record a trigger for which no run was made, as a run that was refused."""
        record = Record(
            await self._origin(fired),
            seconds=0,
            outcome="refused",
            run_id=secrets.token_hex(16),
            program_sha256=fired.sha256,
            details=Details(code="", purpose=_purpose(fired), refusal=why),
        )
        with contextlib.suppress(Refused):
            await self._programs.runs.save(record)
        self._executor.events.emit(Finished(record))


def _purpose(fired: Fired) -> str:
    return " ".join(["Trigger:", fired.trigger["kind"], fired.trigger.get("entity_id", "")]).strip()
