"""The Python that code sees: its builtins, its globals and its modules."""

import builtins
import contextlib
import importlib
import linecache
import os
import sys
import time
from collections.abc import Callable, Collection
from types import ModuleType
from typing import Any, NoReturn

from executor_guest.policy import guards, modules, rules, stdlib_patches
from executor_guest.policy.importer import Importer
from executor_guest.policy.imports import MORE_STDLIB, Imports, Level
from executor_guest.policy.patterns import Patterns
from executor_guest.policy.program import Program, compile_program
from executor_guest.policy.violations import refusing
from executor_guest.run import files, full
from executor_guest.run.calls import Calls, ToolError, Tools, tool_module
from executor_protocol import frames
from executor_protocol.messages import Run
from executor_protocol.templates import Template

_BUILTINS = """
    abs aiter all anext any ascii bin bool bytearray bytes callable chr classmethod complex dict
    divmod enumerate filter float format frozenset hash hex id int isinstance issubclass iter len
    list map max memoryview min next object oct ord pow property range repr reversed round set
    slice sorted staticmethod str sum super tuple zip Ellipsis NotImplemented __build_class__
"""


def _exit(code: object = None) -> NoReturn:
    raise SystemExit(code)


def _guarded_builtins(level: Level) -> dict[str, object]:
    return {
        **{name: getattr(builtins, name) for name in _BUILTINS.split()},
        **{
            name: value
            for name, value in vars(builtins).items()
            if isinstance(value, type) and issubclass(value, BaseException)
        },
        **{name: refusing(rules.builtin_refusal(name)) for name in rules.REFUSED_BUILTINS},
        **({} if level is Level.STRICT else {"open": staticmethod(files.guarded_open)}),
        "getattr": guards.guarded_getattr,
        "hasattr": guards.guarded_hasattr,
        "setattr": guards.guarded_setattr,
        "delattr": guards.guarded_delattr,
        "type": guards.guarded_type,
        "_getattr_": guards.guarded_getattr,
        "_type_": type,
    }


class Language:
    """Creating this patches the standard library process-wide, so only a template does it."""

    def __init__(self, template: Template, level: Level) -> None:
        for name in () if level is Level.STRICT else MORE_STDLIB:
            with contextlib.suppress(ImportError):  # Python can be built without sqlite3.
                importlib.import_module(name)
        self._level = level
        self._builtins: dict[str, object] = {"exit": _exit, "quit": _exit, "ToolError": ToolError}
        if level is Level.FULL:
            full.install(self._builtins)
        else:
            stdlib_patches.let_dataclasses_see_views()
            if not template.packages:  # Packages need the library as it is, and are no wall anyway.
                stdlib_patches.harden()
            self._builtins |= _guarded_builtins(level)
        self._catalogue = modules.load_catalogue() if level is not Level.FULL else {}

    def new_globals(self, print_: Callable[..., None], display: object) -> dict[str, Any]:
        """Make the code's globals, as far as that is possible before the code has come."""
        # dataclasses, enum, pickle and typing look a class's module up by its name.
        variables = vars(main := ModuleType("__main__"))
        sys.modules["__main__"] = main
        if self._level is Level.FULL:
            variables["__builtins__"] = vars(builtins)
        else:
            own: set[type] = set()
            variables["__builtins__"] = {
                **self._builtins,
                "print": print_,
                "_own_": own,
                "_private_": guards.private_guard(own),
                "_patterns_": Patterns(),
            }
        if self._level is not Level.STRICT:
            variables["__builtins__"]["display"] = display
        return variables

    def finish(self) -> None:
        """Do what CPython does when a program ends."""
        if self._level is Level.FULL:
            full.end_run()

    def prepare(
        self, run: Run, variables: dict[str, Any], imports: Collection[str], calls: Calls
    ) -> Program:
        """Compile the code, and add its context, tools and imports to the new globals."""
        if run.timezone and run.timezone != os.environ.get("TZ"):
            os.environ["TZ"] = run.timezone
            time.tzset()
        context = frames.load(run.context)
        tool_modules = {name: tool_module(calls, name) for name in run.tool_modules}
        allowed = Imports(imports, tool_modules)
        program = compile_program(run.code, allowed)
        # For the `traceback` module, which looks a line's text up here
        linecache.cache[rules.FILENAME] = 0, None, run.code.splitlines(True), rules.FILENAME
        variables["context"] = context
        variables.update({k: v for k, v in context.items() if not rules.is_reserved_key(k)})
        if run.state:
            variables["state"] = frames.load(run.state.encode())
        variables["tools"] = Tools(calls, run.tools)
        importer = Importer(self._catalogue, allowed, tool_modules)
        if self._level is Level.FULL:
            full.start_run(variables, tool_modules, importer)
        else:
            variables["__builtins__"]["__import__"] = importer
        return program
