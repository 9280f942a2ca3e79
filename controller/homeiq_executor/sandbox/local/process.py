"""The agent as a child process, in bubblewrap."""

import asyncio
import contextlib
import json
import os
import signal
import socket
import subprocess
from typing import Literal

from executor_guest.boot import linux
from executor_protocol.limits import Limits
from executor_protocol.templates import Template
from homeiq_executor.sandbox import agent
from homeiq_executor.sandbox.base import StartError
from homeiq_executor.sandbox.console import Console
from homeiq_executor.sandbox.local import bubblewrap
from homeiq_executor.system import namespaces

Job = Literal["forks", "command"]
_AGENT = "/agent.zip"


class AgentProcess:
    def __init__(
        self,
        job: Job,
        confined: list[str],
        archive: bytes,
        template: Template,
        limits: Limits,
    ) -> None:
        """Start it. `confined` is bubblewrap with a view of the host."""
        kind = socket.SOCK_SEQPACKET if job == "forks" else socket.SOCK_STREAM
        entry = f"import sys; sys.path.append({_AGENT!r}); {agent.ENTRY}"
        with contextlib.ExitStack() as failed:
            self.socket, theirs = socket.socketpair(socket.AF_UNIX, kind)
            failed.enter_context(self.socket)
            console, console_end = os.pipe()
            self.console = Console(console)
            failed.callback(self.console.close)
            with (
                theirs,
                open(console_end, "wb") as output,
                linux.memory_file() as code,
            ):
                code.write(archive)
                code.seek(0)
                self._bwrap = subprocess.Popen(
                    [
                        *confined,
                        *bubblewrap.isolation_options(),
                        *("--perms", "0444", "--file", str(code.fileno()), _AGENT),
                        *("--remount-ro", "/"),
                        *(bubblewrap.interpreter(), "-ISB", "-X", "utf8", "-c", entry),
                        *(job, str(theirs.fileno()), json.dumps(limits._asdict())),
                    ],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    env=template.to_environment(),
                    pass_fds=(theirs.fileno(), code.fileno()),
                    start_new_session=True,
                )
            self._resources = failed.pop_all()

    def failure(self, subject: str, error: BaseException) -> StartError:
        text = self.console.explain(f"{subject} did not answer ({error!r})")
        refused = "bwrap:" in text or "PermissionError" in text
        return StartError(f"{text}\n{namespaces.remedy('bwrap')}" if refused else text)

    async def end(self) -> None:
        """bubblewrap exits once the agent, and so all inside, is gone."""
        with self._resources:
            with contextlib.suppress(OSError):
                self.socket.shutdown(socket.SHUT_RDWR)  # An agent that is waiting leaves at this.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self._exited()
            if self._bwrap.poll() is None:  # The group's id is bubblewrap's, until we reap it.
                os.killpg(self._bwrap.pid, signal.SIGKILL)
            await self._exited()

    async def _exited(self) -> None:
        while self._bwrap.poll() is None:
            await asyncio.sleep(0.005)
