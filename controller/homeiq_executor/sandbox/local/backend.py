"""Starts each template in bubblewrap, and asks it for a fork for each sandbox."""

import asyncio
import contextlib
import os
import platform
import shutil
import signal
import socket
import subprocess
from collections.abc import AsyncIterator
from pathlib import Path

from executor_protocol.frames import ProtocolError
from executor_protocol.templates import TemplateName
from homeiq_executor.errors import SetupError
from homeiq_executor.readiness import readable
from homeiq_executor.sandbox import agent
from homeiq_executor.sandbox.base import StartError
from homeiq_executor.sandbox.console import Console
from homeiq_executor.sandbox.link import Link, max_frame_bytes
from homeiq_executor.sandbox.local import bubblewrap
from homeiq_executor.schemas import Isolation
from homeiq_executor.settings import Settings

_AGENT = "/agent.zip"
_NO_NAMESPACES = (
    "If bubblewrap may not make namespaces here, allow unprivileged user namespaces, or run as root"
)


class LocalBackend:
    isolation: Isolation = "process"

    def __init__(self, settings: Settings) -> None:
        """This reads all that it needs of the checkout, which a later user may not be able to."""
        if not (bwrap := shutil.which("bwrap")):
            raise SetupError(
                "ISOLATION=local needs bubblewrap. Run: sudo apt-get install bubblewrap"
            )
        self.versions = {"python": platform.python_version()}
        archive = agent.archive()
        self.sources: dict[TemplateName, ForkSource] = {}
        for name in settings.pool_sizes:
            packages = bubblewrap.installed_packages() if name == "packages" else []
            if name == "lean" or packages:
                view = bubblewrap.view_of_host(packages, folder=bool(settings.folder_mib))
                self.sources[name] = ForkSource(settings, name, [bwrap, *view], archive)

    async def open(self) -> None:
        try:
            await self.sources["lean"].load()
        except StartError as error:
            raise SetupError(f"No sandbox can be made. {error}") from error

    async def close(self) -> None:
        for source in self.sources.values():
            await source.close()


class ForkSource:
    snapshot_age = None

    def __init__(
        self, settings: Settings, name: TemplateName, command: list[str], archive: bytes
    ) -> None:
        self._settings = settings
        self._name: TemplateName = name
        self._command = command
        self._archive = archive
        self._lock = asyncio.Lock()  # The template answers one request at a time.
        self._resources = contextlib.AsyncExitStack()
        self._control: socket.socket
        self._console: Console | None = None
        self.loaded = False

    async def load(self) -> None:
        async with self._lock:
            if self.loaded and self._console and not self._console.ended:
                return
            await self.close()
            async with self._asking(self._settings.template_timeout(self._name)):
                self._spawn()
                await self._answer()
            self.loaded = True

    async def start(self) -> "ForkedSandbox":
        async with self._lock, self._asking(self._settings.start_timeout):
            self._control.send(b"f")
            connection, process = await self._answer()
        sandbox = ForkedSandbox(process)
        try:
            async with asyncio.timeout(self._settings.start_timeout):
                await sandbox.greet(connection, max_frame_bytes(self._settings.guest_limits))
        except BaseException as error:
            await sandbox.destroy()
            if isinstance(error, OSError | EOFError | ProtocolError):
                raise self._failure("The sandbox's agent", error) from error
            raise
        return sandbox

    async def close(self) -> None:
        self.loaded = False
        await self._resources.aclose()

    @contextlib.asynccontextmanager
    async def _asking(self, seconds: float) -> AsyncIterator[None]:
        """A template that leaves a request unanswered is ended, and started again when needed."""
        try:
            async with asyncio.timeout(seconds):
                yield
        except BaseException as error:
            failure = self._failure(f"The {self._name} template", error)
            await self.close()
            if isinstance(error, OSError | EOFError):
                raise failure from error
            raise

    async def _answer(self) -> list[int]:
        await readable(self._control.fileno())
        answer, descriptors, _, _ = socket.recv_fds(self._control, 16, 2)
        if not answer:
            raise EOFError
        return descriptors

    def _failure(self, subject: str, error: BaseException) -> StartError:
        cause = f"{subject} did not answer ({error!r})"
        text = self._console.explain(cause) if self._console else cause
        return StartError(f"{text}\n{_NO_NAMESPACES}" if "bwrap:" in text else text)

    def _spawn(self) -> None:
        self._control, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        console, console_end = os.pipe()
        self._console = Console(console)
        self._resources.callback(self._console.close)
        self._resources.enter_context(self._control)
        entry = f"import sys; sys.path.append({_AGENT!r}); {agent.ENTRY}"
        with (
            theirs,
            open(console_end, "wb") as output,
            open(os.memfd_create("agent"), "w+b") as code,
        ):
            code.write(self._archive)
            code.seek(0)
            process = subprocess.Popen(
                [
                    *self._command,
                    *bubblewrap.isolation_options(),
                    *("--perms", "0444", "--file", str(code.fileno()), _AGENT, "--remount-ro", "/"),
                    *(bubblewrap.interpreter(), "-ISB", "-X", "utf8", "-c", entry),
                    str(theirs.fileno()),
                ],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=self._settings.template(self._name).to_environment(),
                pass_fds=(theirs.fileno(), code.fileno()),
                start_new_session=True,
            )
        self._resources.push_async_callback(self._end, process)

    async def _end(self, bwrap: "subprocess.Popen[bytes]") -> None:
        """bubblewrap exits only once the template, and so all inside, is gone."""
        with contextlib.suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)  # A template that has loaded leaves at this.
        for _ in range(200):
            if bwrap.poll() is not None:
                return
            await asyncio.sleep(0.005)
        if bwrap.poll() is None:  # The group's id is bubblewrap's own, and ours until we reap it.
            os.killpg(bwrap.pid, signal.SIGKILL)
        while bwrap.poll() is None:
            await asyncio.sleep(0.005)


class ForkedSandbox:
    link: Link

    def __init__(self, process: int) -> None:
        """`process` is a pidfd of the sandbox's PID 1."""
        self._process = process
        self._resources = contextlib.ExitStack()
        self._resources.callback(os.close, process)

    async def greet(self, descriptor: int, max_frame: int) -> None:
        connection = self._resources.enter_context(socket.socket(fileno=descriptor))
        self.link = await Link.over(connection, max_frame)
        self._resources.callback(self.link.close)
        await self.link.greet()

    def set_frozen(self, *, frozen: bool) -> None:
        """PID 1 leads the worker's process group. It stays awake, to report the worker's death."""
        about = Path(f"/proc/self/fdinfo/{self._process}").read_text()
        pid = int(about.partition("Pid:")[2].split()[0])  # -1 once it has gone
        if pid > 0:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGSTOP if frozen else signal.SIGCONT)
                signal.pidfd_send_signal(self._process, signal.SIGCONT)

    async def destroy(self) -> None:
        """PID 1 ends only once every other process in its namespace has."""
        with self._resources, contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(self._process, signal.SIGKILL)
            await readable(self._process)
