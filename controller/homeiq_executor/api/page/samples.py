"""A call of a tool that can be pasted into Try, with a sample for each required argument."""

import contextlib
import itertools
import math
import re
import string
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any

from pydantic import BaseModel, Field

from homeiq_executor.tools.arguments import Schema, fits
from homeiq_executor.tools.budget import Budget
from homeiq_executor.tools.failures import CallRefused
from homeiq_executor.tools.signatures import flattened
from homeiq_executor.tools.spelling import python_names
from homeiq_executor.tools.tool import Tool

_MAX_DEPTH, _MAX_ITEMS, _VARIANTS = 5, 100, 20
_LETTERS = string.ascii_lowercase + "1234567890" + string.ascii_uppercase + string.punctuation + " "


class SampleCall(BaseModel):
    code: str
    problem: str | None = Field(description="Why the tool would refuse it, if no sample was found")


def sample_call(name: str, tool: Tool) -> SampleCall:
    arguments: dict[str, Any] = {}
    problem = None
    try:
        arguments = _Sampler(tool.input).some(tool.input, name, _MAX_DEPTH, 1)[0]
        tool.checked(arguments, Budget())
    except CallRefused as refusal:
        problem = str(refusal)
    spelt = python_names(tool.input)
    written = (
        f"{spelt[key]}={value!r}" if key in spelt else f"**{{{key!r}: {value!r}}}"
        for key, value in arguments.items()
    )
    return SampleCall(code=f'tools["{name}"].run({", ".join(written)})', problem=problem)


class _Sampler:
    def __init__(self, root: Schema) -> None:
        self._root, self._budget = root, Budget()

    def some(self, rule: Any, name: str, depth: int, count: int) -> list[Any]:
        """Values that the rule accepts, different ones if possible. Failing that, a first guess."""
        guesses, found = [], []
        for guess in self._guesses(flattened(rule, self._root), name, depth):
            guesses.append(guess)
            if guess not in found and fits(guess, rule, self._root, self._budget):
                found.append(guess)
            if len(found) >= count:
                break
        return list(itertools.islice(itertools.cycle(found or guesses[:1] or [None]), count))

    def _guesses(self, rule: Schema, name: str, depth: int) -> Iterator[Any]:
        yield from rule.get("examples", ())
        yield from (rule[key] for key in ("default", "const") if key in rule)
        yield from rule.get("enum", ())
        if not depth:
            return
        shared = {key: rule[key] for key in rule if key not in ("anyOf", "oneOf")}
        for choice in rule.get("anyOf") or rule.get("oneOf") or ():
            own = flattened(choice, self._root)
            required = [*shared.get("required", ()), *own.get("required", ())]
            yield from self._guesses(shared | own | {"required": required}, name, depth - 1)
        kinds = rule.get("type", "object" if "properties" in rule else "string")
        for kind in [kinds] if isinstance(kinds, str) else kinds:
            if kind == "object":
                rules = rule.get("properties", {})
                yield {
                    key: self.some(rules.get(key, {}), key, depth - 1, 1)[0]
                    for key in rule.get("required", ())
                }
            elif kind == "array":
                first = [
                    self.some(one, name, depth - 1, 1)[0] for one in rule.get("prefixItems", ())
                ]
                count = min(max(rule.get("minItems", 1) - len(first), 0), _MAX_ITEMS)
                yield first + self.some(rule.get("items", {}), name, depth - 1, count)
            elif kind in ("integer", "number"):
                yield from _numbers(rule)
            else:
                yield from {"boolean": (True, False), "null": [None]}.get(kind) or _texts(
                    rule, name
                )


def _numbers(rule: Schema) -> Iterator[float]:
    low: Any
    high: Any
    low = rule.get("minimum", rule.get("exclusiveMinimum", min(1, rule.get("maximum", 1))))
    high, step = rule.get("maximum", rule.get("exclusiveMaximum", low)), rule.get("multipleOf", 1)
    yield from ((math.ceil(low / step) + more) * step for more in range(_VARIANTS))
    yield from ((low + high) / 2, (math.ceil(high / step) - 1) * step)


def _texts(rule: Schema, name: str) -> Iterator[str]:
    # A range must not be empty, so its start is yesterday.
    day = datetime.now(UTC) - timedelta(days=not re.match("end|stop|until|to$", name))
    if form := {"date": "%F", "date-time": "%FT00:00:00Z", "time": "00:00:00Z"}.get(
        rule.get("format", "")
    ):
        yield day.strftime(form)
    least = min(rule.get("minLength", 1), 1000)
    for variant in range(_VARIANTS):
        if "pattern" not in rule:
            yield f"{variant or ''}example".ljust(least, "x")[: rule.get("maxLength")]
            continue
        with contextlib.suppress(re.error):  # Python lacks some syntax, such as \p{L}.
            pattern = _parser.parse(rule["pattern"])
            yield from (_matching(pattern, repeats, variant) for repeats in range(1, least + 1))
            yield _matching(pattern, 1, variant).ljust(least, "x")


def _matching(pattern: Any, repeats: int, variant: int) -> str:
    """A text for a parsed regular expression. `variant` chooses among letters and branches."""
    text = ""
    for part in pattern:
        kind, content = str(part[0]), part[1]
        if kind == "LITERAL":
            text += chr(content)
        elif kind.endswith("_REPEAT"):
            least, most, inner = content
            text += _matching(inner, repeats, variant) * min(max(least, repeats), most)
        elif kind == "SUBPATTERN":
            text += _matching(content[-1], repeats, variant)
        elif kind == "BRANCH":
            text += _matching(content[1][variant % len(content[1])], repeats, variant)
        elif kind != "AT":  # One character out of a set
            one = _compiler.compile(_parser.SubPattern(pattern.state, [part]))
            letters = list(filter(one.match, _LETTERS)) or ["?"]
            text += letters[variant % len(letters)]
    return text
