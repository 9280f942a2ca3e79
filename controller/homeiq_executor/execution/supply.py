"""One template's sandboxes: how each is readied, and the pool in which they wait."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator

from executor_protocol.frames import ProtocolError
from executor_protocol.templates import TemplateName
from homeiq_executor.errors import Reason, Refused
from homeiq_executor.execution import conversation
from homeiq_executor.execution.pool import Member, Pool, Unavailable
from homeiq_executor.sandbox.base import Sandbox, StartError, Template
from homeiq_executor.schemas import PoolFigures
from homeiq_executor.settings import Settings

NO_SANDBOX = "No sandbox can be made at present"


class TemplatePool:
    def __init__(self, settings: Settings, name: TemplateName, template: Template) -> None:
        self._settings = settings
        self._name = name
        self._template = template
        cores = len(os.sched_getaffinity(0))
        self.pool = Pool(
            template.load,
            template.start,
            self._warm_up,
            target=settings.pool_sizes[name],
            capacity=settings.max_sandboxes,
            parallel_starts=min(2, cores),
            cores=cores,
            on_empty=template.prestart_process,
        )

    async def wait_for_template(self) -> None:
        """A request that comes before its template has loaded waits here, with no run slot."""
        if not self._template.loaded:
            async with self._refusing(self._settings.queue_timeout):
                await self.pool.wait_until_ready()

    async def take(self) -> tuple[Member, bool]:
        if member := self.pool.take_ready():
            return member, True
        async with self._refusing(self._settings.queue_timeout + self._settings.start_timeout):
            return await self.pool.take()

    def figures(self) -> PoolFigures:
        pool = self.pool
        return PoolFigures(
            loaded=self._template.loaded,
            target=pool.target,
            ready=pool.count("ready"),
            starting=pool.count("starting"),
            busy=pool.count("busy"),
            hits=pool.hits,
            misses=pool.misses,
            failures=pool.failures,
            last_failure=pool.last_failure,
            restore_seconds=pool.restore_times.percentiles(),
            snapshot_age_seconds=self._template.snapshot_age,
            vms=pool.views(),
        )

    @contextlib.asynccontextmanager
    async def _refusing(self, seconds: float) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(seconds):
                yield
        except (Unavailable, TimeoutError):
            loading = self._name == "packages" and self.pool.can_serve and not self._template.loaded
            cause = "The packages are still loading" if loading else NO_SANDBOX
            raise Refused(Reason.UNAVAILABLE, cause, retry_after=5) from None

    async def _warm_up(self, sandbox: Sandbox) -> None:
        try:
            async with asyncio.timeout(self._settings.start_timeout):
                await conversation.warm_up(sandbox.link, packages=self._name == "packages")
        except (TimeoutError, EOFError, ProtocolError) as error:
            raise StartError(f"A sandbox failed in its warm-up: {error!r}") from error
