"""What code may name, and how a refusal is worded. The host and the guest both decide by this."""

from collections.abc import Mapping
from enum import Enum, auto
from types import MappingProxyType

from executor_guest.policy.imports import Level

FILENAME = "<code>"


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _dunders(text: str) -> frozenset[str]:
    return frozenset(f"__{word}__" for word in text.split())


REFUSED_BUILTINS: Mapping[str, str] = MappingProxyType(
    {
        "eval": "write the expression itself, or parse data with json.loads, int or float",
        "exec": "write the statements themselves",
        "compile": "write the code itself; for a pattern, use re.compile",
        "open": "there are no files; take data from `context`, and use io.StringIO for text",
        "input": "there is no keyboard; take values from `context`",
        "globals": "use `context` for the inputs, or keep values in a dict",
        "locals": "keep values in a dict",
        "vars": "name the attributes, or use dataclasses.asdict",
        "dir": "test for an attribute with hasattr",
        "breakpoint": "use print",
        "__import__": "use an import statement",
    }
)

# The full level refuses only these builtins statically. It refuses `input` only when it is called,
# since code's own tests often patch it.
_REFUSED_AT_FULL = _words("eval exec compile breakpoint")

# The names that the policy writes into code, then RestrictedPython's other guards.
GUARD_NAMES = _words("""
    _getattr_ _private_ _type_ _own_ _patterns_ _assigned_ _last_
    _write_ _getitem_ _getiter_ _print_ _inplacevar_ _apply_
    _unpack_sequence_ _iter_unpack_sequence_
""")

_OPERATORS = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and or xor"
_PLAIN_DUNDERS = _dunders(
    " ".join(f"{name} r{name} i{name}" for name in _OPERATORS.split())
    + """
    new init post_init del init_subclass class_getitem set_name call copy deepcopy replace
    repr str bytes format hash bool eq ne lt le gt ge sizeof
    len length_hint getitem setitem delitem missing contains iter next reversed
    neg pos abs invert complex int float index round trunc floor ceil
    enter exit aenter aexit await aiter anext
    name qualname module doc annotations slots match_args wrapped members dataclass_fields
    cause context suppress_context notes
    """
)
# The special names that packages and pathlib use. The strict level refuses them.
WIDER_DUNDERS = _dunders("""
    version array array_function array_priority array_ufunc array_wrap fspath sklearn_tags
    sklearn_is_fitted sklearn_clone
""")
# Methods that take an attribute's name. Code gets them wrapped, so that the name is checked.
ACCESSORS = _dunders("getattribute getattr setattr delattr")
# Code may define these but not fetch them: a descriptor could be aimed at a library's object.
_DEFINABLE_DUNDERS = _dunders("get set delete all version author debug")

# Public names that are harmless on most objects and a way round the guards on a few.
WATCHED = _words("format format_map mro get_stack print_stack obj")
_FRAME_ATTRIBUTES = _words("""
    tb_frame tb_next f_back f_builtins f_code f_generator f_globals f_locals f_trace co_code
    gi_frame gi_code gi_yieldfrom cr_await cr_frame cr_code cr_origin ag_await ag_frame ag_code
""")
# The documented interfaces of named tuples and enums.
_PLAIN_UNDERSCORED = _words("""
    _asdict _replace _make _fields _field_defaults
    _name_ _value_ _missing_ _generate_next_value_ _member_names_ _member_map_ _value2member_map_
""")

_INSTEAD: Mapping[str, str] = MappingProxyType(
    {
        "__class__": "use type(x) or isinstance; x.__class__.__name__ is allowed",
        "__dict__": "use getattr with the names you need, or dataclasses.asdict",
        "__bases__": "use issubclass",
        "__mro__": "use issubclass",
        "__subclasses__": "keep your own list of classes",
        "__traceback__": "let the exception pass, and the reply holds its traceback",
    }
)


class Access(Enum):
    """How the policy treats an attribute, by its name alone."""

    PLAIN = auto()  # Compiled as written.
    PRIVATE = auto()  # Allowed unless the name belongs to one of the object's library classes.
    VETTED = auto()  # Fetched through a guard, which looks at the value.
    REFUSED = auto()


def is_dunder(name: str) -> bool:
    return len(name) > 4 and name.startswith("__") and name.endswith("__")


def access(attribute: str) -> Access:
    if attribute in WATCHED or attribute in ACCESSORS:
        return Access.VETTED
    if not attribute.startswith("_"):
        return Access.REFUSED if attribute in _FRAME_ATTRIBUTES else Access.PLAIN
    if attribute in _PLAIN_DUNDERS or attribute in WIDER_DUNDERS or attribute in _PLAIN_UNDERSCORED:
        return Access.PLAIN
    return Access.REFUSED if is_dunder(attribute) else Access.PRIVATE


def is_refused(attribute: str, level: Level) -> bool:
    if level is Level.STRICT and attribute in WIDER_DUNDERS:
        return True
    return level is not Level.FULL and access(attribute) is Access.REFUSED


def is_refused_builtin(name: str, level: Level) -> bool:
    if level is Level.FULL:
        return name in _REFUSED_AT_FULL
    return name in REFUSED_BUILTINS and (name != "open" or level is Level.STRICT)


def is_reserved_key(key: str) -> bool:
    """Whether a top-level context key would shadow a name that the sandbox defines."""
    return is_dunder(key) or key in GUARD_NAMES or key == "tools"


def name_refusal(name: str, level: Level) -> str | None:
    """Why a variable, function or class may not have this name, if it may not."""
    if name in GUARD_NAMES:
        return f"Use of '{name}' is not allowed: the name is reserved, so choose another"
    if not is_dunder(name) or name in _DEFINABLE_DUNDERS or not is_refused(name, level):
        return None
    if name in REFUSED_BUILTINS:
        return builtin_refusal(name)
    return f"Use of '{name}' is not allowed: use ordinary names and the usual special methods"


def builtin_refusal(name: str) -> str:
    return f"Use of '{name}' is not allowed: {REFUSED_BUILTINS[name]}"


def attribute_refusal(name: str) -> str:
    instead = _INSTEAD.get(name, "introspection is refused, so use the object's public attributes")
    return f"Attribute '{name}' is not allowed: {instead}"


TYPE_REFUSAL = "Use of 'type' is not allowed for making classes: write a plain class statement"
