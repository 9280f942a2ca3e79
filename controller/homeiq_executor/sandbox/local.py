"""The `local` backend: the same agent in bubblewrap's namespaces, sharing the host's kernel."""

import asyncio
import contextlib
import json
import os
import platform
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

from executor_protocol.frames import ProtocolError
from homeiq_executor.errors import SetupError
from homeiq_executor.sandbox import agent
from homeiq_executor.sandbox.base import StartError
from homeiq_executor.sandbox.console import Console
from homeiq_executor.sandbox.link import Link, max_frame_bytes
from homeiq_executor.schemas import Isolation
from homeiq_executor.settings import Settings

_AGENT = "/agent.zip"
_SYSTEM = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/share/zoneinfo", "/etc/ld.so.cache")
_NO_NAMESPACES = (
    "If bubblewrap may not make namespaces here, allow unprivileged user namespaces, or run as root"
)


class LocalBackend:
    isolation: Isolation = "process"
    snapshot_age = None

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._resources = contextlib.ExitStack()
        self._command: list[str] = []
        self._archive = ""
        self.versions = {"python": platform.python_version()}

    async def open(self) -> None:
        bwrap = shutil.which("bwrap")
        if not bwrap:
            raise SetupError(
                "ISOLATION=local needs bubblewrap. Run: sudo apt-get install bubblewrap"
            )
        # A compiled copy in memory: the checkout may be closed to the worker, and has no bytecode.
        descriptor = os.memfd_create("agent")
        self._resources.callback(os.close, descriptor)
        self._archive = f"/proc/self/fd/{descriptor}"
        agent.write_archive(self._archive)
        self._command = [bwrap, *_isolation_options(), *_view_of_host()]

    async def start(self) -> "LocalSandbox":
        sandbox = LocalSandbox()
        try:
            async with asyncio.timeout(self._settings.start_timeout):
                await sandbox.start(
                    self._command, self._archive, max_frame_bytes(self._settings.guest_limits)
                )
        except BaseException as error:
            cause = sandbox.explain(error)
            await sandbox.destroy()
            if isinstance(error, OSError | EOFError | ProtocolError):
                raise StartError(cause) from error
            raise
        return sandbox

    async def close(self) -> None:
        self._resources.close()


class LocalSandbox:
    link: Link

    def __init__(self) -> None:
        self._resources = contextlib.AsyncExitStack()
        self._console: Console | None = None

    async def start(self, command: list[str], archive: str, max_frame: int) -> None:
        ours, theirs = socket.socketpair()
        self._resources.enter_context(ours)
        with theirs, open(archive, "rb") as code:
            self._spawn(command, theirs.fileno(), code.fileno())
        self.link = await Link.over(ours, max_frame)
        self._resources.callback(self.link.close)
        await self.link.greet()

    def explain(self, error: BaseException) -> str:
        cause = f"The sandbox's agent did not answer ({error!r})"
        text = self._console.explain(cause) if self._console else cause
        return f"{text}\n{_NO_NAMESPACES}" if "bwrap:" in text else text

    async def destroy(self) -> None:
        await self._resources.aclose()

    def _spawn(self, command: list[str], channel: int, code: int) -> None:
        report, reporter = socket.socketpair()
        self._resources.enter_context(report)
        console, console_end = os.pipe()
        self._console = Console(console)
        self._resources.callback(self._console.close)
        entry = f"import sys; sys.path.append({_AGENT!r}); {agent.ENTRY}"
        python = [_interpreter(), "-ISB", "-X", "utf8", "-c", entry, str(channel)]
        contents = ["--perms", "0444", "--file", str(code), _AGENT, "--remount-ro", "/"]
        with reporter, open(console_end, "wb") as output:
            process = subprocess.Popen(
                [*command, *contents, "--info-fd", str(reporter.fileno()), *python],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={},
                pass_fds=(channel, code, reporter.fileno()),
                start_new_session=True,
            )
        self._resources.push_async_callback(_end, process, report)


async def _end(bwrap: "subprocess.Popen[bytes]", report: socket.socket) -> None:
    """Kill the sandbox's PID 1. bubblewrap exits only once that, and so all inside, is gone."""
    loop = asyncio.get_running_loop()
    report.setblocking(False)
    text = b""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(2):
            while b"}" not in text and (more := await loop.sock_recv(report, 4096)):
                text += more
    with contextlib.suppress(ProcessLookupError):
        inside = json.loads(text)["child-pid"] if b"}" in text else None
        # The group's id is bubblewrap's own, which stays ours until we reap it.
        if inside and os.getpgid(inside) == bwrap.pid:
            os.kill(inside, signal.SIGKILL)
        else:
            os.killpg(bwrap.pid, signal.SIGKILL)
    pause = 0.002
    while bwrap.poll() is None:
        await asyncio.sleep(pause := min(2 * pause, 0.1))


def _interpreter() -> str:
    return os.path.realpath(getattr(sys, "_base_executable", sys.executable))


def _isolation_options() -> list[str]:
    options = "--unshare-pid --unshare-net --unshare-ipc --unshare-uts --unshare-cgroup-try"
    options += " --as-pid-1 --die-with-parent --hostname sandbox --chdir /"
    if os.geteuid() == 0:
        # With --uid the real uid would stay 0. The worker changes it, once it has loaded.
        options += " --cap-drop ALL --cap-add CAP_SETUID --cap-add CAP_SETGID"
    else:
        options += " --unshare-user"
    return options.split()


def _view_of_host() -> list[str]:
    """Shared libraries, this Python and time zones, all read-only."""
    python = [_interpreter(), sysconfig.get_path("stdlib"), f"{sys.base_prefix}/lib"]
    options = []
    for path in dict.fromkeys([*_SYSTEM, *python]):
        if os.path.exists(path):
            for parent in reversed(Path(path).parents[:-1]):  # Not as closed as a home folder is.
                options += ["--dir", str(parent)]
            options += ["--ro-bind", path, path]
    return [*options, "--proc", "/proc"]
