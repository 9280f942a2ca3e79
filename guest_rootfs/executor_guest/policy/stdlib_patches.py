"""Patches the functions in the strict modules that could bypass the guards.

Each of these modules reads attributes, or evaluates text, on behalf of its caller. They are
patched in place: with a patched copy, a subclass or a sibling function would reach the original.
"""

import abc
import collections
import copy
import dataclasses
import enum
import functools
import importlib.util
import string
import sys
import types
import typing
import unicodedata
from collections.abc import Iterable
from typing import Any

from executor_guest.policy import guards, rules
from executor_guest.policy.frozen import is_library_class
from executor_guest.policy.rules import Access
from executor_guest.policy.violations import refuse


def harden() -> None:
    # tarfile copies objects that have private slots, so it gets an unpatched `copy` of its own.
    if (tarfile := sys.modules.get("tarfile")) and (spec := copy.__spec__) and spec.loader:
        vars(tarfile)["copy"] = unpatched = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(unpatched)
    vars(string)["getattr"] = guards.guarded_getattr  # Formatter.get_field
    vars(copy)["setattr"] = guards.guarded_setattr  # The state that __reduce_ex__ returns
    _patch(collections.UserString, format=_user_string_format, format_map=_user_string_format_map)
    _harden_update_wrapper()
    _harden_dataclasses()
    for module in filter(None, [typing, sys.modules.get("annotationlib")]):
        vars(module)["eval"] = _evaluate_annotation
    for metaclass in (abc.ABCMeta, enum.EnumType):
        _patch(metaclass, __init_subclass__=classmethod(guards.refuse_metaclass))


def let_dataclasses_see_views() -> None:
    is_type = vars(dataclasses)["_is_type"]

    def is_type_through_view(text: str, cls: type, module: Any, wanted: Any, test: Any) -> Any:
        # dataclasses recognises "typing.ClassVar[int]" by the identity of the module `typing`, but
        # the code holds only a view of that module.
        prefix, _, name = text.partition("[")[0].strip().rpartition(".")
        view = vars(sys.modules["__main__"]).get(prefix)
        if isinstance(view, types.ModuleType) and view.__name__ == module.__name__:
            return test(vars(view).get(name), module)
        return is_type(text, cls, module, wanted, test)

    _patch(dataclasses, _is_type=is_type_through_view)


def _patch(target: object, **members: object) -> None:
    for name, member in members.items():
        setattr(target, name, member)


def _user_string_format(self: Any, /, *args: object, **kwargs: object) -> Any:
    return guards.guarded_getattr(self.data, "format")(*args, **kwargs)


def _user_string_format_map(self: Any, mapping: object) -> Any:
    return guards.guarded_getattr(self.data, "format_map")(mapping)


def _evaluate_annotation(code: object, *_scopes: object, **_named_scopes: object) -> object:
    """Evaluate a quoted annotation among the code's own globals, if it needs no guard."""
    if (
        not isinstance(code, types.CodeType)
        or any(isinstance(constant, types.CodeType) for constant in code.co_consts)
        or any(rules.access(name) is not Access.PLAIN for name in code.co_names)
    ):
        refuse("This quoted annotation is not allowed: write it without quotes")
    return eval(code, vars(sys.modules["__main__"]), {})


def _harden_update_wrapper() -> None:
    original = functools.update_wrapper

    def update_wrapper(
        wrapper: Any,
        wrapped: Any,
        assigned: Iterable[str] = functools.WRAPPER_ASSIGNMENTS,
        updated: Iterable[str] = functools.WRAPPER_UPDATES,
    ) -> Any:
        assigned, updated = tuple(map(str.__str__, assigned)), tuple(map(str.__str__, updated))
        usual = functools.WRAPPER_ASSIGNMENTS + functools.WRAPPER_UPDATES
        for name in (*assigned, *updated):
            if name not in usual and rules.access(name) is not Access.PLAIN:
                refuse(rules.attribute_refusal(name))
        if "__dict__" in assigned:
            refuse(rules.attribute_refusal("__dict__"))
        original(wrapper, wrapped, assigned, [name for name in updated if name != "__dict__"])
        if "__dict__" in updated:
            vars(wrapper).update(_shareable_attributes(wrapped))
        return wrapper

    _patch(functools, update_wrapper=update_wrapper)


def _shareable_attributes(owner: Any) -> dict[str, object]:
    """The part of an object's `__dict__` that code could have read one name at a time."""
    kind = type(owner)
    classes = (owner if issubclass(kind, type) else kind).__mro__[:-1]
    own = kind is types.FunctionType or not any(map(is_library_class, classes))
    return {
        name: value
        for name, value in getattr(owner, "__dict__", {}).items()
        if name != "__wrapped__" and (own or rules.access(name) is Access.PLAIN)
    }


def _harden_dataclasses() -> None:
    """Field names are pasted into generated source, so allow only real, checked fields."""
    internals = vars(dataclasses)
    slot = vars(dataclasses.Field)["name"]
    get_field = internals["_get_field"]

    def set_name(field: object, name: object) -> None:
        slot.__set__(field, name if name is None else _field_name(name))

    def checked_get_field(cls: type, name: object, *rest: object) -> object:
        return _true_field(get_field(cls, _field_name(name), *rest))

    _patch(dataclasses.Field, name=property(slot.__get__, set_name))
    internals.update(_get_field=checked_get_field, getattr=_dataclass_getattr)


def _field_name(name: object) -> str:
    if type(name) is not str or not name.isidentifier():
        refuse("This dataclass field is not allowed: its name must be an identifier")
    compiled = unicodedata.normalize("NFKC", name)
    if rules.is_dunder(compiled) or rules.access(compiled) is Access.REFUSED:
        refuse(rules.attribute_refusal(compiled))
    return name


def _true_field(field: object) -> object:
    if type(field) is not dataclasses.Field:
        refuse("This dataclass field is not allowed: make it with dataclasses.field")
    return field


def _dataclass_getattr(owner: object, name: str, *default: object) -> Any:
    if not rules.is_dunder(name):
        return guards.guarded_getattr(owner, name, *default)
    value = getattr(owner, name, *default)
    if name == "__dataclass_fields__" and value is not None:
        return {key: _true_field(field) for key, field in value.items()}
    return value
