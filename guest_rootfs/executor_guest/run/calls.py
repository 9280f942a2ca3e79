"""Tools as code sees them. A call is a question to the host, which decides and answers."""

import asyncio
import binascii
import contextlib
import functools
import io
import json
import sys
import time
from collections import deque
from collections.abc import Callable, Coroutine, Iterator, Mapping
from types import FrameType, ModuleType
from typing import Any, cast

from executor_guest.boot import rlimits
from executor_guest.channel import Channel
from executor_guest.policy.violations import refusing
from executor_guest.run import results, tables
from executor_guest.run.awaiting import AwaitedCalls
from executor_guest.run.forgotten import CallSite, Forgotten
from executor_guest.run.state import ProgramState
from executor_protocol import frames
from executor_protocol.limits import MAX_OPEN_CALLS, MAX_PICTURE_BYTES, Limits
from executor_protocol.messages import BYTES_KEY, Answer, Call, Cancel, Pause, Resume, Run

_Arguments = dict[str, object]
_Receiver = Callable[[Answer], None]
_BYTES_KEY_AS_JSON = json.dumps(BYTES_KEY).encode()


class ToolError(Exception):
    """A tool call was refused, or it failed."""

    __module__ = "builtins"
    kind = "refused"  # Nothing was sent. After an `error`, a write may have happened.
    status: int | None = None  # The upstream's HTTP status


class _Pending(asyncio.Future[Answer]):
    on_cancel: Callable[[], None]

    def cancel(self, msg: object = None) -> bool:
        if not self.done():
            self.on_cancel()
        return super().cancel(msg)


class Calls:
    """Sends calls, a few at a time, and hands each answer to whoever waits for it."""

    def __init__(
        self, channel: Channel, limits: Limits, png: Callable[[object], bytes | None] | None = None
    ) -> None:
        """`png` draws a figure."""
        self._channel = channel
        self._png = png
        self._large = 0  # The last call that was sent with a large picture
        self._limits = limits
        self._made = 0
        self._backlog: deque[tuple[int, str, bytes, _Receiver]] = deque()
        self._open: dict[int, _Receiver] = {}
        self._offered: dict[str, Any] = {}
        self._source = ""
        self._state: ProgramState | None = None
        self._awaited: AwaitedCalls | None = None
        self._answered_at_once: str | None = None  # The last tool whose `run` did
        self._forgotten = Forgotten()
        self._may_ask: set[int] = set()  # The open calls whose tools can need approval
        self._answers = 0
        self._changed = False  # Whether a call went out or an answer came since the last pause
        self.paused_seconds = 0.0

    __reduce_ex__ = refusing("Copying a tool is not allowed: use the tool itself")

    @contextlib.contextmanager
    def during(self, run: Run, state: ProgramState | None) -> Iterator[None]:
        """The code runs inside this. Raises at its end if it left a call unawaited."""
        self._offered, self._source, self._state = run.tools, run.code, state
        if not run.tool_modules:  # There is no call to make, or to forget.
            yield
            return
        try:
            with self._forgotten.checking(run):
                yield
        except TypeError as error:
            if self._answered_at_once and "await" in str(error):
                error.args = (
                    f"{error}. {self._answered_at_once} has been called already: its .run() "
                    "gives the answer at once, so do not call it again, and leave out `await`",
                )
            raise

    def by_name(self, name: str, args: tuple[object, ...], named: _Arguments) -> _Arguments:
        """Required arguments may come by position."""
        if not args or name not in self._offered:  # The host says why it is not offered.
            return named
        required = self._offered[name]["required"]
        if len(args) > len(required) and self._offered[name]["allowed"]:
            raise TypeError(
                f"{name}() takes only its required arguments by position "
                f"({', '.join(required) or 'it has none'}); give the others by name"
            )
        by_position = dict(zip(required, args, strict=False))
        if twice := by_position.keys() & named.keys():
            raise TypeError(f"{name}() got multiple values for argument '{min(twice)}'")
        return by_position | named

    def is_awaited(self, caller: FrameType) -> bool:
        if "await" not in self._source and "asyncio" not in self._source:
            return False
        self._awaited = self._awaited or AwaitedCalls(self._source)
        return self._awaited.covers(caller)

    def call(self, name: str, arguments: _Arguments) -> object:
        answers: list[Answer] = []
        self._start(name, arguments, answers.append)
        while not answers:
            self.wait(None)
        value = self._value(name, answers[0])
        self._answered_at_once = name
        return value

    def call_later(self, name: str, arguments: _Arguments) -> Coroutine[Any, Any, object]:
        site = CallSite(name)
        call: Any = self._call_async(name, arguments, site)
        call.__qualname__ = name
        self._forgotten.expect(site, call)
        return cast("Coroutine[Any, Any, object]", call)

    async def _call_async(self, name: str, arguments: _Arguments, site: CallSite) -> object:
        self._forgotten.started(site)
        answer = _Pending()

        def receive(message: Answer) -> None:
            if not answer.done():
                answer.set_result(message)

        def cancel() -> None:
            self._cancel(number)
            # Code cancels from inside the loop. `asyncio.run` cancels the rest after its end.
            if not answer.get_loop().is_running() and self._offered.get(name, {}).get("writes"):
                self._forgotten.abandoned(site)

        number = self._start(name, arguments, receive)
        answer.on_cancel = cancel
        return self._value(name, await answer)

    def _cancel(self, number: int) -> None:
        """A call that has not been sent to its upstream yet need not happen."""
        self._backlog = deque(call for call in self._backlog if call[0] != number)
        if number in self._open:
            self._may_ask.discard(number)
            self._channel.send(Cancel(number))

    def wait(self, timeout: float | None) -> None:
        """Return after an answer or a pause, or after `timeout` seconds without either."""
        if timeout == 0 and not self._open:
            return
        if timeout != 0 and self._may_ask and self._changed:
            self._pause()
        elif message := self._channel.poll(timeout):
            self._deliver(frames.expect(message, Answer))
        self._send_backlog()

    def _pause(self) -> None:
        """The code has nothing else to do, so the host may freeze it and ask the owner."""
        self._changed, began = False, time.monotonic()
        rlimits.set_deadline(0)
        if self._state:
            self._state.send_if_written()
        self._channel.send(Pause(self._answers))
        while not isinstance(message := self._channel.receive(), Resume):
            self._deliver(frames.expect(message, Answer))
        rlimits.set_deadline(message.seconds)
        self.paused_seconds += time.monotonic() - began

    def _deliver(self, answer: Answer) -> None:
        self._answers += 1
        self._changed = True
        self._may_ask.discard(answer.id)
        for note in answer.notes:
            print(f"Note from {note}", file=sys.stderr)
        self._open.pop(answer.id)(answer)

    def _start(self, name: str, arguments: _Arguments, receive: _Receiver) -> int:
        # The first call over the limit still goes out, so that the host refuses and records it.
        if self._made > self._limits.max_tool_calls:
            raise ToolError(f"The limit of {self._limits.max_tool_calls} tool calls is used up")
        try:
            encoded = self._encoded(name, arguments)
        except results.ResultError as error:
            raise ToolError(f"The arguments of '{name}' cannot be sent: {error}") from None
        if self._state:
            if self._offered.get(name, {}).get("writes"):
                self._state.before_write()
            self._state.send_if_written()
        self._made += 1
        self._backlog.append((self._made, frames.well_formed(name[:200]), encoded, receive))
        self._send_backlog()
        return self._made

    def _encoded(self, name: str, arguments: _Arguments) -> bytes:
        most, offer = self._limits.max_result_bytes, self._offered.get(name, {})
        if (picture := self._picture(arguments.get(offer.get("picture")))) is not None:
            return _as_json({**arguments, offer["picture"]: ""}, most) + b"\0" + picture
        stdin = offer.get("stdin")
        if not isinstance(data := arguments.get(stdin), bytes | bytearray | memoryview):
            return _as_json(arguments, most)
        encoded = _as_json({**arguments, stdin: ""}, most) + b"\0" + data
        if len(encoded) > most:
            raise results.too_large(most)
        return encoded

    def _picture(self, given: object) -> bytes | None:
        """Returns None for a value that is no picture. The host says what to give instead."""
        given = given.getvalue() if isinstance(given, io.BytesIO) else given
        if isinstance(given, bytes | bytearray | memoryview):
            picture: bytes | None = bytes(given)
        else:
            picture = self._png(given) if self._png else None
        if picture and len(picture) > MAX_PICTURE_BYTES:
            raise results.ResultError(
                f"the picture has {len(picture)} bytes; a phone shows at most {MAX_PICTURE_BYTES}"
            )
        return picture

    def _value(self, name: str, answer: Answer) -> object:
        if answer.error is not None:
            error = ToolError(answer.error)
            error.kind, error.status = "refused" if answer.refused else "error", answer.status
            raise error
        if answer.binary:
            return answer.value
        if _BYTES_KEY_AS_JSON in answer.value:
            return json.loads(answer.value, object_hook=_bytes_or_object)
        value = frames.load(answer.value)
        if self._offered[name].get("table"):
            return tables.rows(value)
        return value

    def _send_backlog(self) -> None:
        while self._backlog and len(self._open) < MAX_OPEN_CALLS:
            if len(self._backlog[0][2]) > self._limits.max_result_bytes:
                if self._large in self._open:  # The host holds one large picture at a time.
                    return
                self._large = self._backlog[0][0]
            number, name, arguments, self._open[number] = self._backlog.popleft()
            self._channel.send(Call(number, name, arguments))
            self._changed = True
            if self._offered.get(name, {}).get("asks"):
                self._may_ask.add(number)


def _as_json(arguments: _Arguments, most: int) -> bytes:
    """Converts one argument at a time, so that an error can name it."""
    members = b""
    for key, value in arguments.items():
        members += (
            b"," + results.to_json({key: value}, most, functools.partial(_as_text, key))[1:-1]
        )
        if len(members) >= most:
            raise results.too_large(most)
    return b"{" + members[1:] + b"}"


def _as_text(key: str, value: object) -> str | None:
    """JSON cannot carry other bytes, and a result's `b'...'` would reach the tool as text."""
    if not isinstance(value, bytes | bytearray | memoryview):
        return None
    try:
        return bytes(value).decode()
    except UnicodeDecodeError:
        problem = f"`{key}` holds bytes that are not UTF-8; encode them, as with base64"
        raise results.ResultError(problem) from None


def _bytes_or_object(members: dict[str, Any]) -> object:
    return binascii.a2b_base64(members[BYTES_KEY]) if members.keys() == {BYTES_KEY} else members


class Tool:
    """`tools["data.get_devices"]`"""

    def __init__(self, calls: Calls, name: str) -> None:
        self._calls = calls
        self._name = name

    def run(self, /, *args: object, **arguments: object) -> object:
        arguments = self._calls.by_name(self._name, args, arguments)
        if self._calls.is_awaited(sys._getframe(1)):
            return self._calls.call_later(self._name, arguments)
        return self._calls.call(self._name, arguments)

    def __repr__(self) -> str:
        return f"<tool {self._name}>"


class Tools(Mapping[str, Tool]):
    """The global `tools`. It lists what was granted; asking for more is the host's to refuse."""

    def __init__(self, calls: Calls, offered: Mapping[str, Any]) -> None:
        self._calls = calls
        self._names = [name for name, offer in offered.items() if offer["allowed"]]

    def __getitem__(self, name: str) -> Tool:
        return Tool(self._calls, str(name))

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def get(self, key: str, default: Any = None) -> Any:
        return Tool(self._calls, key) if key in self._names else default

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"<tools {self._names}>"


class AsyncTool:
    """`data.get_devices`, or a step on the way to a longer name such as `home.light.turn_on`."""

    def __init__(self, calls: Calls, name: str) -> None:
        self._calls = calls
        self._name = name

    def __getattr__(self, name: str) -> "AsyncTool":
        if name.startswith("_"):
            raise AttributeError(name)
        return AsyncTool(self._calls, f"{self._name}.{name}")

    def __call__(self, /, *args: object, **arguments: object) -> Coroutine[Any, Any, object]:
        return self._calls.call_later(self._name, self._calls.by_name(self._name, args, arguments))

    def __repr__(self) -> str:
        return f"<tool {self._name}>"


def tool_module(calls: Calls, name: str) -> ModuleType:
    """What `import data` gives."""
    module = ModuleType(name)
    vars(module)["__getattr__"] = AsyncTool(calls, name).__getattr__
    return module
