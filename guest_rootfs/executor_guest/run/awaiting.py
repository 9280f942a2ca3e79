"""Reads from the source whether a call's value is about to be awaited.

`tools["x"].run()` gives its answer at once, yet models often await it. So `run` has to know
beforehand whether to return an awaitable: afterwards the call is made, and the `await` fails.
"""

import ast
import inspect
import itertools
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from types import FrameType

from executor_guest.policy import rules

_TAKE_AWAITABLES = frozenset(
    "as_completed create_task ensure_future gather run shield wait".split()
)
_SUSPENDS = inspect.CO_COROUTINE | inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_End = tuple[int | None, int | None]  # The line and column at which a call ends


class AwaitedCalls:
    def __init__(self, source: str) -> None:
        with warnings.catch_warnings(action="ignore"):  # The compiler has warned already.
            nodes = list(ast.walk(ast.parse(source)))
        self._values = _values_of_names(nodes)
        self._awaited = {end for value in _awaited(nodes) for end in self._calls_in(value)}
        self._returned = {_end(value) for value in _returned(nodes)}

    def covers(self, frame: FrameType | None) -> bool:
        """Whether the call that this frame is making is awaited, there or by its callers."""
        while self._awaited and frame and frame.f_code.co_filename == rules.FILENAME:
            positions = itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None)
            _, line, _, column = next(positions)
            if (line, column) in self._awaited:
                return True
            if (line, column) not in self._returned or frame.f_code.co_flags & _SUSPENDS:
                break
            frame = frame.f_back
        return False

    def _calls_in(self, value: ast.expr) -> Iterator[_End]:
        """The calls that give this value, or its items."""
        parts: list[ast.expr] = []
        match value:
            case ast.Call():
                yield _end(value)
            case ast.Name(id=name):
                parts = self._values.pop(name, [])
            case ast.Starred(value=part) | ast.ListComp(elt=part) | ast.GeneratorExp(elt=part):
                parts = [part]
            case ast.List() | ast.Tuple() | ast.Set():
                parts = value.elts
            case ast.IfExp():
                parts = [value.body, value.orelse]
        for part in parts:
            yield from self._calls_in(part)


def _end(value: ast.expr) -> _End:
    return value.end_lineno, value.end_col_offset


def _awaited(nodes: list[ast.AST]) -> Iterator[ast.expr]:
    imported = {
        alias.asname or alias.name: alias.name
        for node in nodes
        if isinstance(node, ast.ImportFrom) and node.module == "asyncio"
        for alias in node.names
    }
    for node in nodes:
        match node:
            case ast.Await(value=value):
                yield value
            case ast.Call(func=function, args=arguments):
                name = _asyncio_function(function, imported)
                if name in _TAKE_AWAITABLES:
                    yield from arguments
                elif name == "wait_for":
                    yield from arguments[:1]


def _asyncio_function(function: ast.expr, imported: dict[str, str]) -> str | None:
    match function:
        case ast.Name(id=name):
            return imported.get(name)
        case ast.Attribute(value=ast.Name(id="asyncio")) | ast.Attribute(attr="create_task"):
            return function.attr
    return None


def _returned(nodes: list[ast.AST]) -> Iterator[ast.expr]:
    for node in nodes:
        match node:
            case ast.Return(value=ast.Call() as call) | ast.Lambda(body=ast.Call() as call):
                yield call


def _values_of_names(nodes: list[ast.AST]) -> dict[str, list[ast.expr]]:
    """What is assigned or appended to each name that has one meaning in the whole program."""
    bindings: Counter[str] = Counter()
    values = defaultdict(list)
    for node in nodes:
        match node:
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
                bindings[name] += 1
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                values[name].append(value)
            case ast.Call(func=ast.Attribute(ast.Name(id=name), "append"), args=[value]):
                values[name].append(value)
    return {name: found for name, found in values.items() if bindings[name] == 1}
