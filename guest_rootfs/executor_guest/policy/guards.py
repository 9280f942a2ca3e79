"""The run-time guards on attributes. Every way of reaching an attribute by name uses one."""

# Code can read a guard's annotations. Postponed evaluation keeps them as strings, so they cannot
# leak a class such as the real `type`.
from __future__ import annotations

import functools
import string
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from executor_guest.policy import rules
from executor_guest.policy.frozen import is_library_class
from executor_guest.policy.rules import Access
from executor_guest.policy.transformer import is_plain_template
from executor_guest.policy.violations import refuse, refusing

# Generic aliases forward attribute reads to another class, so their own type proves nothing.
_FORWARDERS = (types.GenericAlias, vars(typing)["_BaseGenericAlias"])
_NATIVE_METHODS = (types.BuiltinMethodType, types.MethodDescriptorType)
_NEVER_GIVEN = (types.FrameType, types.CodeType, types.CellType)


def guarded_getattr(owner: object, name: str, /, *default: object) -> Any:
    name = check_name(owner, name)
    value = getattr(owner, name, *default)
    if rules.access(name) is not Access.VETTED or (default and value is default[0]):
        return value
    return _checked_accessor(value) if name in rules.ACCESSORS else _vetted(name, value)


def guarded_hasattr(owner: object, name: str, /) -> bool:
    return hasattr(owner, check_name(owner, name))


def guarded_setattr(owner: object, name: str, value: object, /) -> None:
    setattr(owner, check_name(owner, name), value)


def guarded_delattr(owner: object, name: str, /) -> None:
    delattr(owner, check_name(owner, name))


def check_name(owner: object, name: str) -> str:
    """Refuse a forbidden attribute name, or return it as a plain `str`.

    A `str` subclass could compare as one name during the check and as another afterwards.
    """
    if not issubclass(type(name), str):
        raise TypeError(f"attribute name must be string, not '{type(name).__name__}'")
    name = str.__str__(name)
    access = rules.access(name)
    if access is Access.REFUSED:
        refuse(rules.attribute_refusal(name))
    if access is Access.PRIVATE:
        check_ownership(owner, name)
    return name


def check_ownership(owner: Any, name: str) -> None:
    """Refuse a name that any of the object's library classes defines or uses."""
    if issubclass(type(owner), super):
        owner = vars(super)["__self__"].__get__(owner)
    kind = type(owner)
    classes = kind.__mro__ + (owner.__mro__ if issubclass(kind, type) else ())
    if issubclass(kind, _FORWARDERS) or any(
        name in _names_known_to(cls) for cls in classes if is_library_class(cls)
    ):
        refuse(
            f"Attribute '{name}' is not allowed on this object: it is internal to a library "
            "class, so use the public interface, or another name for your own attribute"
        )


def private_guard(own: set[type]) -> Callable[[object, str], object]:
    """Make the guard on `x._name`. It caches in `own` the classes that need no check."""

    def guard(owner: object, name: str) -> object:
        kind = type(owner)
        if kind not in own:
            check_name(owner, name)
            if kind is not object and not any(map(is_library_class, kind.__mro__[:-1])):
                own.add(kind)
        return owner

    return guard


@functools.cache
def _names_known_to(cls: type) -> frozenset[str]:
    names = set(vars(cls))
    for member in vars(cls).values():
        function = member.fget if isinstance(member, property) else member
        if isinstance(function, staticmethod | classmethod):
            function = function.__func__
        if isinstance(function, types.FunctionType):
            names.update(_names_in(function.__code__))
    return frozenset(names)


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _vetted(name: str, value: Any) -> Any:
    kind = type(value)
    if name == "obj":  # `AttributeError.obj` can be any object that a library failed on.
        if kind in _NEVER_GIVEN or (kind is types.ModuleType and value.__spec__):
            refuse(rules.attribute_refusal(name))
    elif issubclass(kind, _NATIVE_METHODS) and value.__name__ == name:
        if name not in ("format", "format_map"):
            refuse(rules.attribute_refusal(name))
        guarded = guarded_format if name == "format" else guarded_format_map
        if kind is types.MethodDescriptorType:
            return guarded if value.__objclass__ is str else value
        if issubclass(type(value.__self__), str):
            return types.MethodType(guarded, value.__self__)
    return value


def _checked_accessor(method: Any) -> Callable[..., Any]:
    """Wrap one of `rules.ACCESSORS`, bound or not, so that the name given to it is checked."""
    bound = type(method) in (types.MethodType, types.MethodWrapperType)

    def accessor(*args: Any) -> Any:
        position = 0 if bound else 1
        if len(args) <= position:
            raise TypeError("expected the name of an attribute")
        name = check_name(method.__self__ if bound else args[0], args[position])
        value = method(*args[:position], name, *args[position + 1 :])
        if name in rules.ACCESSORS and value is not None:
            return _checked_accessor(value)
        return _vetted(name, value) if name in rules.WATCHED else value

    return accessor


def guarded_format(template: str, /, *args: object, **kwargs: object) -> str:
    _check_fields(template, lambda key: args[key] if isinstance(key, int) else kwargs[key])
    return str.format(template, *args, **kwargs)


def guarded_format_map(template: str, mapping: Mapping[Any, object], /) -> str:
    _check_fields(template, mapping.__getitem__)
    return str.format_map(template, mapping)


def _check_fields(template: str, argument: Callable[[Any], object]) -> None:
    """Refuse a format string unless each attribute is plain, or private directly on an argument."""
    for first, position, name in _guarded_fields(str.__str__(template)):
        if rules.access(name) is Access.REFUSED or position:
            refuse(f"Attribute '{name}' is not allowed in a format string: use an f-string")
        check_ownership(argument(first), name)


@functools.lru_cache(maxsize=256)
def _guarded_fields(template: str) -> tuple[tuple[int | str, int, str], ...]:
    """For each attribute that is not plain: its argument, its place in the field and its name."""
    if is_plain_template(template):
        return ()
    split = vars(string)["_string"].formatter_field_name_split
    found = []
    automatic = 0
    try:
        for field in _fields(template):
            first, rest = split(field)
            if first == "":
                first, automatic = automatic, automatic + 1
            if field.endswith(".__class__.__name__"):
                _, rest = split(field.removesuffix(".__class__.__name__"))
            for position, (is_attribute, name) in enumerate(rest):
                if is_attribute and rules.access(name) is not Access.PLAIN:
                    found.append((first, position, name))
    except ValueError:
        pass  # `str.format` stops at the same fault, and reports it in its own words.
    return tuple(found)


def _fields(template: str) -> Iterator[str]:
    for _, field, spec, _ in string.Formatter().parse(template):
        if field is not None:
            yield field
            yield from _fields(spec or "")


class _TypeStandIn(type):
    """Makes `guarded_type` act as `type` does, short of creating classes."""

    def __call__(cls, *args: object) -> type:
        if len(args) == 1:
            found = type(args[0])
            return cls if found is type or found is _TypeStandIn else found
        if len(args) == 3:
            refuse(rules.TYPE_REFUSAL)
        raise TypeError("type() takes 1 or 3 arguments")

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, type)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return subclass is cls or issubclass(subclass, type)

    def __getitem__(cls, item: object) -> types.GenericAlias:
        return types.GenericAlias(cls, item)


refuse_metaclass = refusing(
    "Defining a metaclass is not allowed: use a class decorator or __init_subclass__"
)
guarded_type = _TypeStandIn(
    "type", (), {"__module__": "builtins", "__init_subclass__": refuse_metaclass}
)
