"""PID 1 of a sandbox that runs one program for a `command` tool, and no Python code.

The host keeps the time. The other limits are watched here.
"""

import contextlib
import os
import resource
import select
import signal
import subprocess

from executor_guest.boot import confinement, filters, linux, rlimits
from executor_guest.channel import Channel
from executor_protocol import frames
from executor_protocol.limits import CHUNK_BYTES, Limits
from executor_protocol.messages import Command, Data, Finished, Ready
from executor_protocol.templates import FOLDER

_MAX_PROCESSES = 16
_LOOK_SECONDS = 0.02
# RLIMIT_NPROC counts by uid, so on a shared kernel each command takes a uid of its own.
_FIRST_UID = 2_080_000_000


class _Failure(Exception):
    pass


def serve(connection: int, limits: Limits) -> None:
    """Run one command, and return once the host has closed the connection."""
    channel = Channel(connection)
    with contextlib.suppress(OSError, EOFError):
        channel.send(Ready())
        try:
            command = frames.expect(channel.receive(), Command)
            code, stdout, stderr = _run(command, limits, connection)
        except _Failure as failure:
            channel.send(Finished(failure=str(failure)))
        else:
            channel.send(Finished(code, len(stdout), len(stderr)))
            both = stdout + stderr
            for start in range(0, len(both), CHUNK_BYTES):
                channel.send(Data(bytes(both[start : start + CHUNK_BYTES])))
        channel.wait_for_hang_up()


def _run(command: Command, limits: Limits, connection: int) -> tuple[int, bytearray, bytearray]:
    """The call ends when the program's first process exits, even if its children run on."""
    ours = _processes()
    program = _start(command, limits)
    outputs = {pipe.fileno(): bytearray() for pipe in (program.stdout, program.stderr) if pipe}
    open_pipes, exited = list(outputs), linux.pidfd_open(program.pid)
    try:
        while True:
            ready = select.select([*open_pipes, exited, connection], [], [], _LOOK_SECONDS)[0]
            if connection in ready:
                raise EOFError  # The host sends nothing now, so it has hung up.
            _check_processes(_processes() - ours, limits)
            if ready == [exited]:
                break
            for pipe in outputs.keys() & ready:
                outputs[pipe] += (chunk := os.read(pipe, CHUNK_BYTES))
                if not chunk:
                    open_pipes.remove(pipe)
            if sum(map(len, outputs.values())) > (most := command.max_output_bytes):
                raise _Failure(
                    f"its output is over the limit of {most} bytes (MAX_TOOL_RESULT_BYTES)"
                )
    finally:
        assert os.getpid() == 1
        with contextlib.suppress(ProcessLookupError):
            os.kill(-1, signal.SIGSTOP)  # Stop what is left, until the host kills the sandbox.
    _, status, usage = os.wait4(program.pid, 0)
    _check_memory(usage.ru_maxrss * 1024, limits)
    stdout, stderr = outputs.values()
    return os.waitstatus_to_exitcode(status), stdout, stderr


def _start(command: Command, limits: Limits) -> "subprocess.Popen[bytes]":
    def confine() -> None:
        confinement.drop_privileges(_FIRST_UID + int.from_bytes(os.urandom(3)))
        rlimits.apply_to_command(limits)
        confinement.filter_system_calls(allowed)

    allowed = filters.for_command()
    confinement.keep_others_out()
    environment = {"PATH": "/usr/bin", "HOME": FOLDER, "LANG": "C.UTF-8", "TZ": command.timezone}
    with linux.memory_file() as stdin:
        stdin.write(command.stdin)
        stdin.seek(0)
        try:
            return subprocess.Popen(
                command.argv,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=environment,
                preexec_fn=confine,  # noqa: PLW1509 - there is no other thread
            )
        except FileNotFoundError:
            raise _Failure(f"{command.argv[0]} is not in the sandbox's image") from None
        except OSError as error:
            raise _Failure(f"{command.argv[0]} cannot be started: {error.strerror}") from None


def _processes() -> set[str]:
    return set(filter(str.isdecimal, os.listdir("/proc")))


def _check_processes(processes: set[str], limits: Limits) -> None:
    if len(processes) > _MAX_PROCESSES:
        raise _Failure(f"it went over the limit of {_MAX_PROCESSES} processes")
    pages = 0
    for pid in processes:
        with contextlib.suppress(OSError), open(f"/proc/{pid}/statm", "rb") as sizes:
            pages += int(sizes.read().split()[1])
    _check_memory(pages * resource.getpagesize(), limits)


def _check_memory(used: int, limits: Limits) -> None:
    if used > limits.memory_mb * rlimits.MIB:
        raise _Failure(f"it went over the memory limit of {limits.memory_mb} MB (MAX_MEMORY_MB)")
