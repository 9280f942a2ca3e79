"""Puts the parts together, and runs them until SIGTERM. SIGHUP reloads the tools file."""

import asyncio
import contextlib
import errno
import gc
import itertools
import logging
import resource
import signal
from collections.abc import Iterator, Mapping
from pathlib import Path

from homeiq_executor.api.app import make_app
from homeiq_executor.api.auth import Tokens
from homeiq_executor.api.route import Service
from homeiq_executor.api.server import listening
from homeiq_executor.errors import SetupError
from homeiq_executor.events import Events
from homeiq_executor.execution import timezones
from homeiq_executor.execution.executor import Executor
from homeiq_executor.execution.memory import return_large_buffers
from homeiq_executor.home.phone.notifier import Notifier
from homeiq_executor.home.phone.settings import PhoneSettings
from homeiq_executor.programs.alerts import Alerts
from homeiq_executor.programs.registry import Programs
from homeiq_executor.programs.triggered import TriggeredRuns
from homeiq_executor.sandbox.backends import backend_for
from homeiq_executor.settings import DEPLOYED_FILE, ENV_FILE, Settings
from homeiq_executor.store import folder
from homeiq_executor.store.runs import RunStore
from homeiq_executor.system import keptfiles
from homeiq_executor.telemetry.log import write_in_background
from homeiq_executor.telemetry.observer import Telemetry
from homeiq_executor.toolfile.loading import load_broker, load_catalogue
from homeiq_executor.tools.callers import ADMIN, OPERATOR
from homeiq_executor.tools.tool import Tool
from homeiq_launcher import systemd

log = logging.getLogger(__name__)


def serve(settings: Settings, *, triggers: bool = True) -> None:
    """Raises `SetupError` if the service cannot start."""
    logging.basicConfig(level=settings.log_level, format="%(asctime)s %(levelname)s %(message)s")
    for chatty in ("httpx", "httpcore"):
        logging.getLogger(chatty).setLevel(logging.WARNING)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))
    return_large_buffers()
    # By default, a SIGHUP during start-up would kill the process.
    signal.signal(signal.SIGHUP, lambda *_: None)
    # Read and open files first, since setting up the backend may give up root.
    holders = {settings.operator_token(): OPERATOR, settings.admins_token(): ADMIN}
    tokens = Tokens({token: holder for token, holder in holders.items() if token})
    phone = PhoneSettings.of(settings)
    broker = load_broker(settings)
    tokens.replace(broker.catalogue.callers)
    if moved := DEPLOYED_FILE.exists():
        log.warning("Programs are off here: they are on the host that %s names", DEPLOYED_FILE)
    with (
        keptfiles.keeping(_reopened_files(settings)),
        contextlib.closing(Telemetry(settings)) as telemetry,
        folder.claimed(settings.state_dir) as state,
        backend_for(settings, state) as backend,
    ):
        write_in_background()
        events, runs = Events(telemetry.observe), RunStore(settings, state)
        executor = Executor(settings, backend, broker, events, runs)
        keeps_programs = settings.admin_token and not moved
        programs = Programs(executor, runs, state) if state and keeps_programs else None
        connected = telemetry.metrics.phone_connected.set
        notifier = Notifier(phone, executor.approvals, broker, events, connected) if phone else None
        service = Service(executor, tokens, telemetry, runs, programs, notifier)
        asyncio.run(_run(service, phone, triggers))


def _reopened_files(settings: Settings) -> list[tuple[keptfiles.Use, Path]]:
    files: list[tuple[keptfiles.Use, Path]] = []
    for path in filter(None, (settings.tools_file, settings.callers_file)):
        files += [("read", path), ("folder", path.parent), ("read", ENV_FILE)]
    if settings.audit_log:
        files.append(("append", settings.audit_log))
    return files


async def _run(service: Service, phone: PhoneSettings | None, triggers: bool) -> None:
    executor, programs, settings = service.executor, service.programs, service.executor.settings
    async with contextlib.AsyncExitStack() as stack:
        reloading = asyncio.create_task(_reload_when_asked(service))
        stack.callback(reloading.cancel)
        with _until_signalled():
            # Entered first, so that it closes last.
            await stack.enter_async_context(service.runs.running())
            if programs:
                stack.push_async_callback(programs.close)
                await programs.database.open()
                await programs.stop_outdated()
            stack.push_async_callback(lambda: _close(executor.broker.tools))
            await stack.enter_async_context(executor.running())
            await timezones.current(settings, executor.broker.tools)  # So that no run waits for it
            _start(executor.broker.tools)
            await executor.wait_until_working()
            if service.phone:
                await stack.enter_async_context(service.phone.running())
            if programs and triggers:
                await stack.enter_async_context(TriggeredRuns(programs).running())
                stack.callback(asyncio.create_task(Alerts(programs, phone).keep_telling()).cancel)
            url = await stack.enter_async_context(
                listening(make_app(service), settings.service_host, settings.service_port)
            )
            # These objects live for good, so spare the garbage collector from scanning them.
            gc.freeze()
            log.info("Listening on %s with %s isolation", url, executor.backend.isolation)
            systemd.notify("READY=1")
            await _feed_watchdog()
        log.info("Stopping once the runs in flight have finished")
        systemd.notify("STOPPING=1")
        executor.draining = True
        await asyncio.sleep(settings.drain_seconds)
        await executor.drain(settings.execution_timeout + settings.start_timeout)


@contextlib.contextmanager
def _until_signalled() -> Iterator[None]:
    """Leave the block at the first SIGTERM or SIGINT, and ignore any more."""
    loop = asyncio.get_running_loop()
    task = asyncio.current_task()
    assert task is not None

    def on_signals(handler: object) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, handler)  # type: ignore[arg-type]

    def stop() -> None:
        on_signals(lambda: None)
        task.cancel()

    on_signals(stop)
    try:
        yield
    except asyncio.CancelledError:
        task.uncancel()


async def _reload_when_asked(service: Service) -> None:
    """Each verdict also goes to systemd: a deployment waits for a new STATUS, and reads ERRNO."""
    executor, tokens, programs = service.executor, service.tokens, service.programs
    asyncio.get_running_loop().add_signal_handler(
        signal.SIGHUP, lambda: service.reloads.put_nowait(asyncio.Future())
    )
    for number in itertools.count(1):
        verdict = await service.reloads.get()
        try:
            if not (executor.settings.tools_file or executor.settings.callers_file):
                raise SetupError("TOOLS_FILE is not set")
            catalogue = await asyncio.to_thread(load_catalogue, executor.settings)
        except Exception as error:
            # Log the message only for our own errors and OSError: any other could quote a secret.
            known = isinstance(error, SetupError | OSError)
            cause = "; ".join(str(error).splitlines()) if known else type(error).__name__
            log.error("The tools file was not reloaded: %s", cause)
            systemd.notify(f"ERRNO={errno.EINVAL}\nSTATUS=Reload {number} failed: {cause[:900]}")
            verdict.set_result(cause)
        else:
            await timezones.current(executor.settings, catalogue.tools)
            earlier = executor.broker.tools
            executor.reload(catalogue)
            tokens.replace(catalogue.callers)
            if programs:
                await programs.stop_outdated()
            # Log this as a warning, so that it also shows under LOG_LEVEL=WARNING.
            counts = len(catalogue.tools), len(catalogue.callers)
            log.warning("Reloaded the tools file. Tools: %d. Callers: %d.", *counts)
            systemd.notify(f"ERRNO=0\nSTATUS=Reload {number} is in force")
            verdict.set_result(None)
            _start(catalogue.tools)
            await _close(earlier)


def _start(tools: Mapping[str, Tool]) -> None:
    for tool in tools.values():
        tool.start()


async def _close(tools: Mapping[str, Tool]) -> None:
    await asyncio.gather(*(tool.close() for tool in tools.values()))


async def _feed_watchdog() -> None:
    while True:
        await asyncio.sleep(systemd.watchdog_interval() or 3600)
        systemd.notify("WATCHDOG=1")
