"""What `import` gives: a view of an allowed module that holds only its harmless public names."""

import contextlib
import importlib
import operator
import sys
import typing
from collections.abc import Callable, Collection, Iterator, Mapping
from types import FunctionType, MappingProxyType, ModuleType
from typing import Any

from executor_guest.policy import guards, rules
from executor_guest.policy.rules import Access
from executor_guest.policy.violations import refuse

Catalogue = Mapping[str, Mapping[str, object]]

# Most modules are offered as their `__all__` lists them. These hold too much for that.
_ONLY: Mapping[str, str] = MappingProxyType(
    {
        "asyncio": """
            run gather sleep wait wait_for as_completed shield timeout timeout_at create_task
            ensure_future current_task all_tasks iscoroutine iscoroutinefunction isfuture
            get_event_loop get_running_loop new_event_loop set_event_loop to_thread
            Future Task TaskGroup Timeout Runner AbstractEventLoop Lock Event Condition Semaphore
            BoundedSemaphore Barrier Queue LifoQueue PriorityQueue QueueEmpty QueueFull
            QueueShutDown CancelledError TimeoutError InvalidStateError BrokenBarrierError
            FIRST_COMPLETED FIRST_EXCEPTION ALL_COMPLETED
        """,
        "io": """
            StringIO BytesIO TextIOWrapper IOBase TextIOBase BufferedIOBase UnsupportedOperation
            SEEK_SET SEEK_CUR SEEK_END DEFAULT_BUFFER_SIZE
        """,
        "time": """
            time time_ns monotonic monotonic_ns perf_counter perf_counter_ns process_time
            process_time_ns sleep gmtime localtime mktime asctime ctime strftime strptime
            struct_time timezone altzone daylight tzname
        """,
        "uuid": """
            UUID SafeUUID uuid3 uuid4 uuid5 uuid7 NIL MAX RFC_4122
            NAMESPACE_DNS NAMESPACE_URL NAMESPACE_OID NAMESPACE_X500
        """,
        "zoneinfo": "ZoneInfo ZoneInfoNotFoundError available_timezones",
    }
)
_WITHOUT: Mapping[str, str] = MappingProxyType(
    {
        "contextlib": "chdir",
        "enum": "property DynamicClassAttribute global_enum pickle_by_global_name",
        "typing": "evaluate_forward_ref",
    }
)
# What the allowed modules import only when first used.
_LAZY = """
    _strptime encodings.ascii encodings.latin_1 encodings.cp1252 encodings.utf_8_sig
    encodings.utf_16 encodings.unicode_escape locale
"""


def load_catalogue() -> Catalogue:
    """Import every allowed module, and list what code may see of each."""
    for name in _LAZY.split():
        importlib.import_module(name)
    catalogue = {
        name: _offered(importlib.import_module(name), name) for name in rules.ALLOWED_IMPORTS
    }
    catalogue["operator"].update(attrgetter=_attrgetter, methodcaller=_methodcaller)
    catalogue["typing"].update(get_origin=_get_origin)
    catalogue["contextlib"].update(
        redirect_stdout=_redirector("stdout"), redirect_stderr=_redirector("stderr")
    )
    for function in catalogue["typing"].values():  # A few of these are annotated with `type`.
        hints = function.__annotations__ if isinstance(function, FunctionType) else {}
        hints.update({name: guards.guarded_type for name in hints if hints[name] is type})
    return catalogue


def _offered(module: ModuleType, name: str) -> dict[str, object]:
    listed = _ONLY[name].split() if name in _ONLY else getattr(module, "__all__", vars(module))
    without = _WITHOUT.get(name, "").split()
    return {
        key: value
        for key in listed
        if not key.startswith("_") and key not in without and key in vars(module)
        if not isinstance(value := vars(module)[key], ModuleType)
    }


class Importer:
    """One run's `__import__`. `extra` holds the modules that stand for tools."""

    def __init__(
        self, catalogue: Catalogue, allowed: Collection[str], extra: Mapping[str, ModuleType]
    ) -> None:
        self._catalogue = catalogue
        self._views = dict(extra)
        self.allowed = frozenset([*allowed, *extra])

    def __call__(
        self,
        name: str,
        _globals: object = None,
        _locals: object = None,
        fromlist: tuple[str, ...] | None = None,
        level: int = 0,
    ) -> ModuleType | None:
        if fromlist is not None and not fromlist:
            # No statement asks for no names. This is C code, such as strptime, importing its
            # helper, which it then takes from sys.modules.
            importlib.import_module(name)
            return None
        if level:
            refuse(rules.RELATIVE_IMPORT_REFUSAL)
        if name not in self.allowed:
            refuse(rules.import_refusal(name, self.allowed))
        if fromlist:
            return self._selection(name, fromlist)
        package, _, child = name.partition(".")
        if child:
            vars(self._view(package))[child] = self._view(name)
        return self._view(package)

    def _selection(self, name: str, wanted: tuple[str, ...]) -> ModuleType:
        """Resolve `from` here: for a missing name, the interpreter would try sys.modules."""
        view = self._view(name)
        if wanted == ("*",):
            wanted = tuple(key for key in vars(view) if not key.startswith("_"))
        selection = ModuleType(name)
        for key in wanted:
            try:
                setattr(selection, key, guards.guarded_getattr(view, key))
            except AttributeError:
                raise ImportError(f"cannot import name '{key}' from '{name}'") from None
        return selection

    def _view(self, name: str) -> ModuleType:
        if name not in self._views:
            view = self._views[name] = ModuleType(name, sys.modules[name].__doc__)
            # Names in `time` depend on the time zone, which is set after the catalogue is made.
            live = vars(sys.modules[name])
            offered = self._catalogue[name] if name in self.allowed else {}
            vars(view).update({key: live[key] for key in offered} if name == "time" else offered)
            if name == "collections" and "collections.abc" in self.allowed:
                vars(view)["abc"] = self._view("collections.abc")
            if name not in ("math", "cmath", "itertools"):  # They hide nothing, and stay quick.
                vars(view)["__getattr__"] = _explain_missing(name, offered)
        return self._views[name]


def _explain_missing(module: str, offered: Mapping[str, object]) -> Callable[[str], object]:
    def missing(name: str) -> object:
        if name not in vars(sys.modules[module]) or rules.is_dunder(name):
            raise AttributeError(f"module '{module}' has no attribute '{name}'")
        from_there = ", ".join(
            f"{module}.{key}"
            for key, value in sorted(offered.items())
            if getattr(value, "__module__", None) == f"{module}.{name}"
        )
        refuse(
            f"Attribute '{name}' of module '{module}' is not allowed: it is internal, another "
            f"module, or reaches outside the sandbox; use the public names of '{module}' itself"
            + (f", such as {from_there}" if from_there else "")
        )

    return missing


def _attrgetter(attribute: str, /, *more: str) -> Callable[[Any], Any]:
    # A bare function would bind to instances of a class that keeps it. The original does not.
    return staticmethod(_getter(attribute, *more))


def _getter(attribute: str, *more: str) -> Callable[[Any], Any]:
    native = operator.attrgetter(attribute, *more)
    paths = [str.split(dotted, ".") for dotted in (attribute, *more)]
    if all(type(dotted) is str for dotted in (attribute, *more)) and all(
        rules.access(name) is Access.PLAIN for path in paths for name in path
    ):
        return lambda owner: native(owner)  # noqa: PLW0108 - type() must not find the native class

    def follow(owner: object, path: list[str]) -> object:
        for name in path:
            owner = guards.guarded_getattr(owner, name)
        return owner

    if more:
        return lambda owner: tuple(follow(owner, path) for path in paths)
    return lambda owner: follow(owner, paths[0])


def _methodcaller(name: str, /, *args: object, **kwargs: object) -> Callable[[Any], Any]:
    return staticmethod(lambda owner: guards.guarded_getattr(owner, name)(*args, **kwargs))


def _get_origin(hint: object) -> object:
    origin = typing.get_origin(hint)
    return guards.guarded_type if origin is type else origin


def _redirector(stream: str) -> Callable[[object], contextlib.AbstractContextManager[object]]:
    """The library's own class lets a subclass choose which attribute of `sys` it swaps."""

    def redirect(new_target: object) -> Iterator[object]:
        previous = getattr(sys, stream)
        setattr(sys, stream, new_target)
        try:
            yield new_target
        finally:
            setattr(sys, stream, previous)

    return contextlib.contextmanager(redirect)
