"""Every message, in the order in which they are sent. To a template's VM, before its snapshot:

    host                     guest
    Hello    ------------>
             <------------   Hello
    Setup    ------------>
             <------------   Ready

To a sandbox:

    WAKE     ------------>             to a restored VM alone
             <------------   Ready
    Run      ------------>             warm-ups first, then at most one real run
    Data     ------------>             the caller's files, one after the other
             <------------   Rejected  if the code does not compile; nothing follows
             <------------   Output    any number, until a stream is cut
             <------------   Call      at most MAX_OPEN_CALLS without an answer
             <------------   Cancel    the code no longer wants a call; its answer still comes
    Answer   ------------>
             <------------   Pause     the code waits, and an open call may need approval
    Resume   ------------>             the owner has decided, or there was nothing to ask
             <------------   State     a saved program's: at a good end, and after a write
             <------------   File      one for each file that the code left
             <------------   Data      their contents, in the same order
             <------------   Done      or Exit, from PID 1, if the worker died

Or, to a sandbox that was started for a `command` tool, after its Ready:

    Command  ------------>
             <------------   Finished
             <------------   Data      its standard output, and then its standard error

A last field of type `bytes` is the message's payload. It travels as it is, and is parsed, if at
all, by whoever uses it.
"""

import struct
from typing import Any, NamedTuple

VERSION = 7
VSOCK_PORT = 52
# The time, entropy, and whether a command follows. It is not a frame, since each page that a parser
# touched would cost the VM a fault.
WAKE = struct.Struct("<d64s?")
BYTES_KEY = "\0bytes"  # In an answer's JSON, {BYTES_KEY: base64} stands for bytes.


class Hello(NamedTuple):
    version: int = VERSION


class Setup(NamedTuple):
    limits: dict[str, Any]  # The fields of `Limits`


class Ready(NamedTuple):
    pass


class Run(NamedTuple):
    code: str
    warmup: bool  # Our own program, after which the worker takes another
    # For each granted tool: `required`, `writes`, `asks`, whether it is `allowed` here, and as
    # `stdin` or `picture` the argument that takes bytes
    tools: dict[str, Any]
    tool_modules: list[str]
    files: dict[str, int]  # The size of each, by its name
    seconds: float
    timezone: str | None  # None keeps the template's.
    state: str | None  # A JSON object, if this is a saved program
    trigger: str | None  # JSON, if that program has `when`
    may_wake: bool
    context: bytes  # A JSON object

    @classmethod
    def warming_up(cls, code: str, context: bytes) -> "Run":
        return cls(code, True, {}, [], {}, 0.0, None, None, None, False, context)


class Data(NamedTuple):
    chunk: bytes


class Rejected(NamedTuple):
    detail: str


class Output(NamedTuple):
    stream: str
    text: str
    cut: bool  # The stream has reached its limit, and nothing more comes for it.


class Call(NamedTuple):
    id: int
    name: str
    arguments: bytes  # A JSON object. A NUL and the argument that takes bytes may follow.


class Cancel(NamedTuple):
    id: int


class Answer(NamedTuple):
    id: int
    error: str | None
    refused: bool  # With an error: nothing was sent
    status: int | None  # With an error: the upstream's HTTP status
    binary: bool
    notes: list[str]  # For stderr
    value: bytes  # JSON, unless it is binary


class Pause(NamedTuple):
    answers: int = 0  # How many the code has had so far


class Resume(NamedTuple):
    seconds: float  # What is left of the run's time


class State(NamedTuple):
    wake: float | None  # The Unix time that the code gave to `wake`, or 0 to cancel
    value: bytes  # A JSON object


class File(NamedTuple):
    name: str
    size: int
    omitted: str | None = None  # Why its content will not follow


class Done(NamedTuple):
    error_kind: str | None = None
    error: str | None = None
    traceback: str | None = None
    memory_kb: int = 0
    value: bytes = b"null"  # JSON


class Exit(NamedTuple):
    out_of_cpu: bool
    status: int  # The exit code, or minus the signal
    memory_kb: int
    had_code: bool  # False if the worker died before it took the run


class Command(NamedTuple):
    argv: list[str]
    max_output_bytes: int
    timezone: str
    stdin: bytes


class Finished(NamedTuple):
    exit_code: int = 0  # Or minus the signal
    stdout_bytes: int = 0
    stderr_bytes: int = 0
    failure: str | None = None  # Why it did not start, or the limit that ended it


FromHost = Hello | Setup | Run | Data | Answer | Resume | Command
FromGuest = (
    Hello
    | Ready
    | Rejected
    | Output
    | Call
    | Cancel
    | Pause
    | State
    | File
    | Data
    | Done
    | Exit
    | Finished
)
