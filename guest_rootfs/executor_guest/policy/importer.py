"""What `import` gives below the full level. Code never gets a real module, only a view of one.

A view of a strict module holds the names in the catalogue. A view of any other module forwards
every attribute, except those that lead to a module that may not be imported.
"""

import importlib
import sys
from collections.abc import Callable, Mapping
from types import BuiltinFunctionType, MappingProxyType, ModuleType
from typing import Any, NoReturn

from executor_guest.policy import guards, rules
from executor_guest.policy.imports import RELATIVE_REFUSAL, STRICT, Imports, Level, lineage
from executor_guest.policy.modules import Catalogue
from executor_guest.policy.violations import refuse

_ONLY: Mapping[str, str] = MappingProxyType(
    {
        "ast": "literal_eval",
        "sys": """
            argv byteorder exc_info exception exit float_info getdefaultencoding getrecursionlimit
            getsizeof hexversion int_info intern maxsize maxunicode platform setrecursionlimit
            stderr stdout version version_info
        """,
    }
)
# Views hide the functions of these modules, which a package may re-export, as it does after `from
# os import system`.
_SYSTEM_MODULES = frozenset("posix os subprocess socket _socket ctypes _ctypes importlib".split())


class Importer:
    """One run's `__import__`. `tools` holds the modules that stand for tools."""

    def __init__(
        self, catalogue: Catalogue, imports: Imports, tools: Mapping[str, ModuleType]
    ) -> None:
        self._catalogue = catalogue
        self._imports = imports
        self._views = dict(tools)

    def __call__(
        self,
        name: str,
        _globals: object = None,
        _locals: object = None,
        fromlist: tuple[str, ...] | None = None,
        level: int = 0,
    ) -> ModuleType | None:
        if fromlist is not None and not fromlist:
            # No import statement passes an empty list, so the caller is C code, such as strptime.
            # It takes the module from sys.modules afterwards.
            importlib.import_module(name)
            return None
        if level:
            refuse(RELATIVE_REFUSAL)
        if not self._imports.allows(name):
            refuse(self._imports.refusal(name))
        view = self._view(name)
        if fromlist:
            return self._selection(name, fromlist)
        # Set each submodule on its parent's view. Otherwise, for `import a.b as c`, the interpreter
        # would take the real module from sys.modules.
        for step in lineage(name)[:-1]:
            parent, _, child = step.rpartition(".")
            vars(view := self._view(parent))[child] = self._view(step)
        return view

    def _selection(self, name: str, wanted: tuple[str, ...]) -> ModuleType:
        """Return a module with just the names of a `from` import, or raise ImportError.

        For a missing name, the interpreter would fall back to the real module in sys.modules.
        """
        view = self._view(name)
        if wanted == ("*",):
            wanted = self._public_names(name)
        elif isinstance(view, _OpenView):
            __import__(name, fromlist=wanted)  # Load any of the wanted names that are submodules.
        selection = ModuleType(name)
        for key in wanted:
            try:
                setattr(selection, key, guards.guarded_getattr(view, key))
            except AttributeError:
                raise ImportError(f"cannot import name '{key}' from '{name}'") from None
        return selection

    def _public_names(self, name: str) -> tuple[str, ...]:
        if not isinstance(view := self._view(name), _OpenView):
            return tuple(key for key in vars(view) if not key.startswith("_"))
        real = __import__(name, fromlist=["*"])
        return tuple(
            key
            for key in getattr(real, "__all__", list(vars(real)))
            if not key.startswith("_") and self._offers(name, key, getattr(real, key))
        )

    def _view(self, name: str) -> ModuleType:
        if name not in self._views:
            if name.partition(".")[0] in STRICT:
                self._views[name] = self._strict_view(name)
            else:
                self._views[name] = _OpenView(name, importlib.import_module(name), self._member)
        return self._views[name]

    def _strict_view(self, name: str) -> ModuleType:
        if name not in sys.modules:
            raise ModuleNotFoundError(f"No module named '{name}'")
        live = vars(sys.modules[name])
        if name not in self._catalogue:  # A submodule shows only what its package does.
            known = self._catalogue[name.partition(".")[0]]
            offered = {key: value for key, value in known.items() if live.get(key) is value}
        # Do not use the cached values: they depend on this sandbox's time zone.
        elif name == "time":
            offered = {key: live[key] for key in self._catalogue[name]}
        else:
            offered = dict(self._catalogue[name]) if self._imports.allows(name) else {}
        view = ModuleType(name, live["__doc__"])
        vars(view).update(offered)
        if name == "collections" and self._imports.allows("collections.abc"):
            vars(view)["abc"] = self._view("collections.abc")
        # A module-level `__getattr__` slows attribute access, which matters in these hot modules.
        if name not in ("math", "cmath", "itertools"):
            vars(view)["__getattr__"] = lambda key: self._beyond_the_catalogue(name, key, offered)
        return view

    def _beyond_the_catalogue(self, name: str, key: str, offered: Mapping[str, object]) -> object:
        live, child = vars(sys.modules[name]), f"{name}.{key}"
        if key == "__version__" and key in live and self._imports.level is not Level.STRICT:
            return str(live[key])
        if key not in live or rules.is_dunder(key):
            raise AttributeError(f"module '{name}' has no attribute '{key}'")
        if child not in sys.modules or not self._imports.allows(child) or key.startswith("_"):
            there = (k for k, v in offered.items() if getattr(v, "__module__", None) == child)
            _refuse_member(name, key, ", ".join(f"{name}.{other}" for other in sorted(there)))
        return self._view(child)

    def _member(self, name: str, real: ModuleType, key: str) -> object:
        value = getattr(real, key)
        if not self._offers(name, key, value):
            _refuse_member(name, key, ", ".join(_ONLY.get(name, "").split()))
        return self._view(_name_of(value)) if isinstance(value, ModuleType) else value

    def _offers(self, name: str, key: str, value: object) -> bool:
        if isinstance(value, ModuleType):
            return name not in _ONLY and self._imports.allows(_name_of(value))
        if name in _ONLY:
            return key in _ONLY[name].split()
        home = getattr(value, "__module__", None) if callable(value) else None
        is_builtin = home == "builtins" and isinstance(value, BuiltinFunctionType)
        return home not in _SYSTEM_MODULES and not (is_builtin and key in rules.REFUSED_BUILTINS)


class _OpenView(ModuleType):
    def __init__(self, name: str, real: ModuleType, member: Callable[..., object]) -> None:
        super().__init__(name, real.__doc__)
        vars(self).update(_view_of=(name, real, member))

    def __getattr__(self, key: str) -> Any:
        name, real, member = self._view_of
        value = member(name, real, key)
        # Cache functions, classes and modules. Other values may change, so they are read each time.
        if callable(value) or isinstance(value, ModuleType):
            vars(self)[key] = value
        return value

    def __setattr__(self, key: str, value: object) -> None:
        """Forward to the real module, for settings such as `sys.stdout`."""
        name, real, member = self._view_of
        if name in _ONLY:
            member(name, real, key)
        vars(self).pop(key, None)
        setattr(real, key, value)


def _name_of(module: ModuleType) -> str:
    return module.__spec__.name if module.__spec__ else module.__name__


def _refuse_member(module: str, name: str, examples: str) -> NoReturn:
    refuse(
        f"Attribute '{name}' of module '{module}' is not allowed: it is internal, another "
        f"module, or reaches outside the sandbox; use the public names of '{module}' itself"
        + (f", such as {examples}" if examples else "")
    )
