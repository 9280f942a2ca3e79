"""What code may see of each strict module: its harmless public names, and some stand-ins."""

import contextlib
import importlib
import operator
import string
import sys
import typing
from collections.abc import Callable, Iterator, Mapping
from types import FunctionType, MappingProxyType, ModuleType
from typing import Any

from executor_guest.policy import guards, rules
from executor_guest.policy.imports import STRICT
from executor_guest.policy.rules import Access

Catalogue = Mapping[str, Mapping[str, object]]

# Most modules are offered as their `__all__` lists them. These offer only the names below.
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
# The modules that the allowed modules import lazily, at first use.
_LAZY = """
    _strptime encodings.ascii encodings.latin_1 encodings.cp1252 encodings.utf_8_sig
    encodings.utf_16 encodings.unicode_escape locale
"""


def load_catalogue() -> Catalogue:
    """Import every strict module, and list what code may see of each."""
    for name in _LAZY.split():
        importlib.import_module(name)
    # Newer Pythons create these lazily, which would fail once the classes are frozen.
    for name in ("AsyncContextManager", "ContextManager", "ForwardRef", "Match", "Pattern"):
        getattr(typing, name)
    string.Template("").substitute()
    catalogue = {name: _offered(importlib.import_module(name), name) for name in STRICT}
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


def _attrgetter(attribute: str, /, *more: str) -> Callable[[Any], Any]:
    # Like the real attrgetter, it must not bind as a method when it is a class attribute.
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
    """Replace contextlib's class, whose subclasses could swap any attribute of `sys`."""

    def redirect(new_target: object) -> Iterator[object]:
        previous = getattr(sys, stream)
        setattr(sys, stream, new_target)
        try:
            yield new_target
        finally:
            setattr(sys, stream, previous)

    return contextlib.contextmanager(redirect)
