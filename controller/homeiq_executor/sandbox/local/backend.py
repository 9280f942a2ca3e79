"""Starts each template in bubblewrap, and asks it for a fork for each sandbox."""

import asyncio
import contextlib
import functools
import os
import platform
import signal
import socket
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from executor_guest.boot import linux
from executor_protocol.frames import ProtocolError
from executor_protocol.templates import TemplateName
from homeiq_executor.errors import SetupError
from homeiq_executor.sandbox import agent
from homeiq_executor.sandbox.base import StartError
from homeiq_executor.sandbox.link import Link, max_frame_bytes
from homeiq_executor.sandbox.local import bubblewrap, installed
from homeiq_executor.sandbox.local.process import AgentProcess, Job
from homeiq_executor.schemas import Isolation
from homeiq_executor.settings import Settings
from homeiq_executor.system import namespaces
from homeiq_executor.system.readiness import readable


class LocalBackend:
    isolation: Isolation = "process"

    def __init__(self, settings: Settings) -> None:
        """Read the agent's files now: after giving up root we may not be able to."""
        if not (bwrap := namespaces.program("bwrap")):
            raise SetupError(
                "ISOLATION=local needs bubblewrap. Run: sudo apt-get install bubblewrap"
            )
        self.bwrap = bwrap
        self.versions = {"python": platform.python_version()}
        self._settings = settings
        self._archive = agent.archive()
        self.templates: dict[TemplateName, ForkTemplate] = {}
        for name in settings.pool_sizes:
            packages = installed.packages(settings.extra_imports) if name == "packages" else []
            if name == "lean" or packages:
                view = bubblewrap.view_of_host(packages, folder=bool(settings.folder_mib))
                spawn = functools.partial(self._spawn, "forks", name, view)
                self.templates[name] = ForkTemplate(settings, name, spawn)

    async def open(self) -> None:
        try:
            await self.templates["lean"].load()
        except StartError as error:
            raise SetupError(f"No sandbox can be made. {error}") from error

    async def start_for_command(self) -> "CommandSandbox":
        """Start a new bubblewrap. A template's forks must not see the host's programs."""
        view = bubblewrap.view_of_host([], folder=bool(self._settings.folder_mib), programs=True)
        process = self._spawn("command", "lean", view)
        sandbox = CommandSandbox(process)
        await _until_ready(sandbox, process.socket.dup(), process, self._settings)
        return sandbox

    async def close(self) -> None:
        for template in self.templates.values():
            await template.close()

    def _spawn(self, job: Job, name: TemplateName, view: list[str]) -> AgentProcess:
        template, limits = self._settings.template(name), self._settings.guest_limits
        return AgentProcess(job, [self.bwrap, *view], self._archive, template, limits)


async def _until_ready(
    sandbox: "ForkedSandbox | CommandSandbox",
    connection: socket.socket,
    process: AgentProcess,
    settings: Settings,
) -> None:
    try:
        sandbox.resources.enter_context(connection)
        sandbox.link = await Link.over(connection, max_frame_bytes(settings.guest_limits))
        sandbox.resources.callback(sandbox.link.close)
        async with asyncio.timeout(settings.start_timeout):
            await sandbox.link.ready()
    except BaseException as error:
        failure = process.failure("The sandbox's agent", error)
        await sandbox.destroy()
        if isinstance(error, OSError | EOFError | ProtocolError):
            raise failure from error
        raise


class ForkTemplate:
    snapshot_age = None

    def __init__(
        self, settings: Settings, name: TemplateName, spawn: Callable[[], AgentProcess]
    ) -> None:
        self._settings = settings
        self._name: TemplateName = name
        self._spawn = spawn
        self._lock = asyncio.Lock()  # The template answers one request at a time.
        self._template: AgentProcess | None = None
        self.loaded = False

    async def load(self) -> None:
        async with self._lock:
            if self.loaded and self._template and not self._template.console.ended:
                return
            await self.close()
            try:
                self._template = self._spawn()
            except OSError as error:
                raise StartError(f"The {self._name} template cannot be started: {error}") from error
            async with self._asking(self._settings.template_timeout(self._name)) as template:
                await _answer(template.socket)
            self.loaded = True

    def prestart_process(self) -> None:
        """A fork is all that there is to do."""

    async def start(self) -> "ForkedSandbox":
        async with self._lock, self._asking(self._settings.start_timeout) as template:
            template.socket.send(b"f")
            connection, process = await _answer(template.socket)
        sandbox = ForkedSandbox(process)
        await _until_ready(sandbox, socket.socket(fileno=connection), template, self._settings)
        return sandbox

    async def close(self) -> None:
        self.loaded = False
        if self._template:
            await self._template.end()
            self._template = None

    @contextlib.asynccontextmanager
    async def _asking(self, seconds: float) -> AsyncIterator[AgentProcess]:
        """A template that leaves a request unanswered is ended, and started again when needed."""
        if not (template := self._template):
            raise StartError(f"The {self._name} template has ended")
        try:
            async with asyncio.timeout(seconds):
                yield template
        except BaseException as error:
            failure = template.failure(f"The {self._name} template", error)
            await self.close()
            if isinstance(error, OSError | EOFError):
                raise failure from error
            raise


async def _answer(template: socket.socket) -> list[int]:
    await readable(template.fileno())
    answer, descriptors, _, _ = socket.recv_fds(template, 16, 2)
    if not answer:
        raise EOFError
    return descriptors


class CommandSandbox:
    link: Link

    def __init__(self, process: AgentProcess) -> None:
        self._process = process
        self.resources = contextlib.ExitStack()

    def set_frozen(self, *, frozen: bool) -> None:
        raise AssertionError("a command asks for no approval")

    async def destroy(self) -> None:
        with self.resources:
            await self._process.end()


class ForkedSandbox:
    link: Link

    def __init__(self, process: int) -> None:
        """`process` is a pidfd of the sandbox's PID 1."""
        self._process = process
        self.resources = contextlib.ExitStack()
        self.resources.callback(os.close, process)

    def set_frozen(self, *, frozen: bool) -> None:
        """PID 1 leads the worker's process group. It stays awake, to report the worker's death."""
        about = Path(f"/proc/self/fdinfo/{self._process}").read_text()
        pid = int(about.partition("Pid:")[2].split()[0])  # -1 once it has gone
        if pid > 0:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGSTOP if frozen else signal.SIGCONT)
                linux.pidfd_send_signal(self._process, signal.SIGCONT)

    async def destroy(self) -> None:
        """PID 1 ends only once every other process in its namespace has."""
        with self.resources, contextlib.suppress(ProcessLookupError):
            linux.pidfd_send_signal(self._process, signal.SIGKILL)
            await readable(self._process)
