"""Arguments as Python spells them: `from_` for `from`, and None for one that is left out."""

import functools
import keyword
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from typing import Any

from homeiq_executor.tools.arguments import Schema, fits
from homeiq_executor.tools.budget import Budget
from homeiq_executor.tools.failures import CallRefused


def python_names(schema: Schema) -> Mapping[str, str]:
    """Each parameter's keyword in Python. Where two would share a keyword, neither is renamed."""
    return _python_names(*schema.get("required", ()), *schema.get("properties", ()))


@functools.lru_cache(1024)
def _python_names(*declared: str) -> Mapping[str, str]:
    wanted = {name: _python_name(name) for name in declared}
    uses = Counter(wanted.values())
    return {
        name: spelt
        for name, spelt in wanted.items()
        if spelt.isidentifier() and (spelt == name or uses[spelt] == 1)
    }


def _python_name(name: str) -> str:
    name = unicodedata.normalize("NFKC", name)  # As Python does with every identifier
    if not name.isidentifier():
        name = re.sub(r"\W+", "_", name).strip("_")
    if name[:1].isdigit():
        return f"arg_{name}"
    return f"{name}_" if keyword.iskeyword(name) else name


def refuse_repeats(arguments: dict[str, Any], schema: Schema) -> None:
    for name, spelt in python_names(schema).items():
        if spelt != name and spelt in arguments and name in arguments:
            raise CallRefused(f"bad argument {name}: it is given twice, once as {{}}", spelt)


def as_declared(arguments: dict[str, Any], schema: Schema) -> dict[str, Any]:
    """Rename the arguments to the schema's names, and drop each optional None that it rejects."""
    if None not in arguments.values() and arguments.keys() <= schema.get("properties", {}).keys():
        return arguments
    declared = {
        spelt: name for name, spelt in python_names(schema).items() if name not in arguments
    }
    renamed = {declared.get(key, key): value for key, value in arguments.items()}
    properties, required = schema.get("properties", {}), schema.get("required", ())
    nones = {name for name, value in renamed.items() if value is None and name not in required}
    left_out = {name for name in nones & properties.keys() if _no_null(properties[name], schema)}
    # If the schema allows no other arguments, keep an unknown name, so that a typo is refused.
    if nones and (others := schema.get("additionalProperties")) and _no_null(others, schema):
        left_out |= nones - properties.keys()
    return {name: value for name, value in renamed.items() if name not in left_out}


def _no_null(rule: Schema | bool, root: Schema) -> bool:
    try:
        # A fresh budget is safe: only the operator's schema affects the cost.
        return not fits(None, rule, root, Budget())
    except CallRefused:  # The schema loops, which the check of the arguments will report.
        return False
