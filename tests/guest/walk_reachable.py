"""Run as a program: follows all that the guards let code reach, and prints what it must not.

It sets a worker up as the agent does, which changes the standard library for the whole process.
"""

import builtins
import json
import sys
import types
import warnings
from collections import deque

from executor_guest.policy import guards, rules
from executor_guest.policy.imports import STRICT, Level
from executor_guest.policy.violations import PolicyError
from executor_guest.run.calls import Calls
from executor_guest.run.worker import Worker
from executor_protocol.limits import Limits
from executor_protocol.messages import Run
from executor_protocol.templates import Template

# Objects of each kind that code can make, beside the modules and builtins themselves.
LIVE_OBJECTS = """
import asyncio, contextlib, csv, dataclasses, enum, functools, io, json, re, string, typing
import collections, data
def function(): yield
async def coroutine(): yield
@dataclasses.dataclass
class Data:
    x: int = 0
class Colour(enum.Enum):
    RED = 1
class Heir(asyncio.Queue): pass
class Manager:
    def __enter__(self): pass
    def __exit__(self, *error): found.append(error); return True
found = [function, function(), coroutine(), Data(), dataclasses.fields(Data), Colour.RED, Heir(),
    super(Heir, Heir()), re.match("a", "a"), csv.DictReader(io.StringIO("a")), json.JSONDecoder(),
    string.Template(""), functools.partial(print), functools.cache(print), typing.List[int],
    functools.singledispatch(function), contextlib.contextmanager(function)(), list[int], type[int],
    contextlib.ExitStack(), collections.namedtuple("P", "x")(1), typing.ForwardRef("x"), tools["a"],
    data.tool, asyncio.Runner(), int | None, contextlib.redirect_stdout(None)]
with Manager():
    json.missing
async def main():
    loop = asyncio.get_running_loop()
    found.extend([loop, asyncio.current_task(), loop.call_later(9, print), asyncio.timeout(1)])
asyncio.run(main())
"""
FORBIDDEN_CALLABLES = [
    *(getattr(builtins, name) for name in rules.REFUSED_BUILTINS),
    *(getattr, setattr, delattr, hasattr, type, str.format, str.format_map),
    *(object.__getattribute__, object.__setattr__, type.__subclasses__, type.mro),
    *(sys.modules["operator"].attrgetter, sys.modules["operator"].methodcaller),
    *(sys.modules["io"].FileIO, sys.modules["socket"].socket, sys.modules["subprocess"].Popen),
]
ATOMS = (str, bytes, int, float, complex, bool, type(None))
# Methods and aliases answer to these without listing them.
FORWARDED = ("__annotations__", "__wrapped__", "format", "mro")
MAX_STEPS = 7


def roots():
    limits = Limits(0, 0, 0, 0, 0, 0, 0, 0, list(STRICT))
    worker = Worker(Template(packages=False, folder_mib=0, timezone="UTC"), limits)
    imports = "".join(f"import {name}\n" for name in sorted(STRICT - {"__future__"}))
    code = f"import __future__ as future\n{imports}{LIVE_OBJECTS}"
    run = Run.warming_up(code, b"{}")._replace(tool_modules=["data"])
    calls = Calls(None, limits)
    worker._runner = types.SimpleNamespace(calls=calls)
    variables = worker._language.new_globals(print, None)
    program = worker._language.prepare(run, variables, STRICT, calls)
    exec(program.code, variables)
    names = {**variables["__builtins__"], **variables}
    return {
        name: value for name, value in names.items() if not rules.name_refusal(name, Level.DEFAULT)
    }


def forbidden(value):
    if isinstance(value, types.ModuleType):
        return sys.modules.get(value.__name__) is value
    if isinstance(value, dict) and "__builtins__" in value:
        return True
    if isinstance(value, types.FrameType | types.CodeType | types.CellType):
        return True
    if isinstance(value, types.BuiltinMethodType) and value.__name__ in ("mro", "get_stack"):
        return True
    module = getattr(value, "__module__", None) if callable(value) else None
    return module in ("posix", "os", "sys", "_socket", "_ctypes", "_thread", "importlib") or any(
        value is other for other in FORBIDDEN_CALLABLES
    )


def neighbours(value):
    yield "type()", guards.guarded_type(value)
    if type(value) in (dict, types.MappingProxyType):
        yield from ((f"[{key!r}]", item) for key, item in list(value.items()))
    elif type(value) in (list, tuple, set, frozenset):
        yield from (("[...]", item) for item in value)
    for name in {*dir(value), *dir(type(value)), *FORWARDED}:
        try:
            yield f".{name}", guards.guarded_getattr(value, name)
        except (PolicyError, Exception):
            continue


def identity(value):
    """Methods are made anew at each fetch, so they count as one by what they are a method of."""
    if isinstance(value, types.MethodWrapperType | types.BuiltinMethodType):
        return (
            type(value.__self__),
            value.__name__,
            id(value.__self__) * (value.__self__ is builtins),
        )
    if isinstance(value, types.MethodType):
        return id(value.__func__), "bound"
    return id(value.__code__) if isinstance(value, types.FunctionType) else id(value)


def walk(start):
    queue = deque((name, value, 0) for name, value in start.items())
    seen, found = {}, []
    while queue:
        path, value, steps = queue.popleft()
        if forbidden(value):
            found.append(path)
        elif type(value) not in ATOMS and identity(value) not in seen and steps < MAX_STEPS:
            seen[identity(value)] = value
            queue += [(path + step, other, steps + 1) for step, other in neighbours(value)]
    return {"visited": len(seen), "found": found}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    start = roots()
    planted = {"box": types.SimpleNamespace(inner=[sys, eval, sys._getframe()])}
    print(json.dumps({"real": walk(start), "planted": walk(planted)}))
