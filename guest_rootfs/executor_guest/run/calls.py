"""Tools as code sees them. A call is a question to the host, which decides and answers."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from types import ModuleType
from typing import Any, cast

from executor_guest.channel import Channel
from executor_guest.policy.violations import refusing
from executor_guest.run import results
from executor_protocol import frames
from executor_protocol.limits import MAX_OPEN_CALLS, Limits
from executor_protocol.messages import Answer, Call, Run

_Receiver = Callable[[Answer], None]


class ToolError(Exception):
    """A tool call was refused, or it failed."""

    __module__ = "builtins"


class Calls:
    """Sends calls, a few at a time, and hands each answer to whoever waits for it."""

    def __init__(self, channel: Channel, limits: Limits) -> None:
        self._channel = channel
        self._limits = limits
        self._made = 0
        self._backlog: deque[tuple[int, str, bytes, _Receiver]] = deque()
        self._open: dict[int, _Receiver] = {}
        self._offered: dict[str, Any] = {}

    __reduce_ex__ = refusing("Copying a tool is not allowed: use the tool itself")

    @contextlib.contextmanager
    def during(self, run: Run) -> Iterator[None]:
        """The code runs inside this."""
        self._offered = run.tools
        yield

    def call(self, name: str, arguments: dict[str, object]) -> object:
        answers: list[Answer] = []
        self._start(name, arguments, answers.append)
        while not answers:
            self.wait(None)
        return _value(answers[0])

    async def call_async(self, name: str, arguments: dict[str, object]) -> object:
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()

        def receive(message: Answer) -> None:
            if not answer.done():
                answer.set_result(message)

        number = self._start(name, arguments, receive)
        try:
            return _value(await answer)
        except asyncio.CancelledError:  # What has not been sent yet need not happen.
            self._backlog = deque(call for call in self._backlog if call[0] != number)
            raise

    def wait(self, timeout: float | None) -> None:
        """Deliver one answer, or return after `timeout` seconds without one."""
        if timeout == 0 and not self._open:
            return
        if message := self._channel.poll(timeout):
            answer = frames.expect(message, Answer)
            self._open.pop(answer.id)(answer)
            self._send_backlog()

    def _start(self, name: str, arguments: dict[str, object], receive: _Receiver) -> int:
        # The first call over the limit still goes out, so that the host refuses and records it.
        if self._made > self._limits.max_tool_calls:
            raise ToolError(f"The limit of {self._limits.max_tool_calls} tool calls is used up")
        try:
            encoded = results.to_json(arguments, self._limits.max_result_bytes)
        except results.ResultError as error:
            raise ToolError(f"The arguments of '{name}' cannot be sent: {error}") from None
        self._made += 1
        self._backlog.append((self._made, frames.well_formed(name[:200]), encoded, receive))
        self._send_backlog()
        return self._made

    def _send_backlog(self) -> None:
        while self._backlog and len(self._open) < MAX_OPEN_CALLS:
            number, name, arguments, self._open[number] = self._backlog.popleft()
            self._channel.send(Call(number, name, arguments))


def _value(answer: Answer) -> object:
    if answer.error is not None:
        raise ToolError(answer.error)
    return answer.value if answer.binary else frames.load(answer.value)


def _keywords_only(name: str, args: tuple[object, ...]) -> None:
    if args:
        raise TypeError(f"{name}() takes keyword arguments only, such as entity_id=...")


class Tool:
    """`tools["data.get_devices"]`"""

    def __init__(self, calls: Calls, name: str) -> None:
        self._calls = calls
        self._name = name

    def run(self, /, *args: object, **arguments: object) -> object:
        _keywords_only(self._name, args)
        return self._calls.call(self._name, arguments)

    def __repr__(self) -> str:
        return f"<tool {self._name}>"


class Tools(Mapping[str, Tool]):
    """The global `tools`. It lists what was granted; asking for more is the host's to refuse."""

    def __init__(self, calls: Calls, names: Iterable[str]) -> None:
        self._calls = calls
        self._names = list(names)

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
        _keywords_only(self._name, args)
        call: Any = self._calls.call_async(self._name, arguments)
        call.__qualname__ = self._name  # Names the tool in "was never awaited".
        return cast("Coroutine[Any, Any, object]", call)

    def __repr__(self) -> str:
        return f"<tool {self._name}>"


def tool_module(calls: Calls, name: str) -> ModuleType:
    """What `import data` gives."""
    module = ModuleType(name)
    vars(module)["__getattr__"] = AsyncTool(calls, name).__getattr__
    return module
