"""The `full` level: code gets the real modules and the real builtins.

It shares `builtins` with the library, so that `mock.patch("builtins.open")` works. Nothing here is
a wall. It only makes the few refusals that remain, and those of seccomp, say what to
write instead.
"""

import atexit
import builtins
import errno
import functools
import importlib
import os
import site
import sys
from collections.abc import Callable, Collection
from typing import Any, NoReturn

from executor_guest.policy import rules
from executor_guest.policy.imports import NO_NETWORK, NO_PROCESSES
from executor_guest.policy.violations import refuse, refusing

# Loaded in the template, since programs often use them. Any other module loads in the run.
_PRELOADED = """
    concurrent.futures inspect multiprocessing.synchronize pickle platform shutil unittest.mock
"""
# What seccomp would refuse with a bare EPERM or, like `os.system` and `alarm`, in silence. Whatever
# starts a process, or a pool of them, makes a pipe first.
_UNAVAILABLE = {
    "socket.socket.__init__ socket.socketpair socket.getaddrinfo socket.gethostbyaddr "
    "socket.gethostbyname socket.gethostbyname_ex": NO_NETWORK,
    "os.execv os.execve os.fork os.forkpty os.pipe os.posix_spawn os.posix_spawnp "
    "os.system multiprocessing.synchronize.SemLock.__init__": NO_PROCESSES,
    "signal.alarm": "the run's own deadline uses the alarm, so check time.monotonic() instead",
}
_IMPORT = builtins.__import__


def install(added_builtins: dict[str, object]) -> None:
    """Change the standard library and the builtins for the whole process."""
    sys.modules.pop("ssl", None)  # `init` hid it from asyncio, which has loaded by now.
    for name in _PRELOADED.split():
        importlib.import_module(name)
    os.environ["USER"] = "sandbox"  # There is no /etc/passwd for `getpass` to look in.
    site.sethelper()
    vars(builtins).update(
        added_builtins,
        **{name: _for_libraries_only(name) for name in ("eval", "exec", "compile")},
        **{name: refusing(rules.builtin_refusal(name)) for name in ("input", "breakpoint")},
    )


def add_hints() -> None:
    """Call this once the worker is confined: the template itself still needs sockets and forks."""
    for names, hint in _UNAVAILABLE.items():
        for name in names.split():
            _replace(name, _raising(PermissionError, errno.EPERM, hint))
    for name in ("threading.Thread.start", "_thread.start_new_thread"):
        _replace(name, _raising(RuntimeError, f"can't start new thread: {NO_PROCESSES}"))


def start_run(
    variables: dict[str, Any], tools: Collection[str], importer: Callable[..., Any]
) -> None:
    """`importer` answers the code's imports of `tools`, which hide modules from the code alone."""

    def import_(name: str, globals: Any = None, *args: Any, **kwargs: Any) -> Any:
        is_tool = globals is variables and name.partition(".")[0] in tools
        return (importer if is_tool else _IMPORT)(name, globals, *args, **kwargs)

    builtins.__import__ = import_ if tools else _IMPORT
    variables["__file__"] = rules.FILENAME  # `inspect.getsource` finds a class through this.
    vars(sys).update(__stdout__=sys.stdout, __stderr__=sys.stderr)
    atexit._clear()  # The template's handlers would close the figures.


def end_run() -> None:
    try:
        atexit._run_exitfuncs()
    finally:
        # A patch that was left on would mislead the agent too.
        sys.modules["unittest.mock"].patch.stopall()


def _replace(dotted_name: str, replacement: object) -> None:
    module, *path, name = dotted_name.split(".")
    setattr(functools.reduce(getattr, path, importlib.import_module(module)), name, replacement)


def _raising(kind: type[Exception], *arguments: object) -> Callable[..., NoReturn]:
    def unavailable(*_args: object, **_kwargs: object) -> NoReturn:
        raise kind(*arguments)

    return unavailable


def _for_libraries_only(name: str) -> Callable[..., Any]:
    """Imports, dataclasses and `ast` need these builtins, so only the code's own calls fail."""
    original = getattr(builtins, name)

    @functools.wraps(original)
    def checked(*args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(1)
        if caller.f_code.co_filename == rules.FILENAME:
            refuse(rules.builtin_refusal(name))
        if name != "compile" and len(args) == 1 and "globals" not in kwargs:
            args += caller.f_globals, caller.f_locals  # The original would use this frame's.
        return original(*args, **kwargs)

    return checked
