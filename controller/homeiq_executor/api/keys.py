"""The keys under which aiohttp's application and requests store our objects."""

from aiohttp import web

from homeiq_executor.execution.executor import Executor
from homeiq_executor.execution.record import Record
from homeiq_executor.home.phone.notifier import Notifier
from homeiq_executor.programs.registry import Programs
from homeiq_executor.store.runs import RunStore
from homeiq_executor.telemetry.observer import Telemetry

EXECUTOR = web.AppKey("executor", Executor)
TELEMETRY = web.AppKey("telemetry", Telemetry)
RUNS = web.AppKey("runs", RunStore)
PROGRAMS: web.AppKey[Programs | None] = web.AppKey("programs")
PHONE: web.AppKey[Notifier | None] = web.AppKey("phone")
STARTED = web.AppKey("started", float)
RECORD = web.RequestKey("record", Record)
