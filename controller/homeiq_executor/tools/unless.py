"""Whether a call matches a tool's `approval.unless`, and so goes out without asking the owner.

In JSON Schema, `pattern` accepts whatever is not text, and `maximum` whatever is not a number.
That would let `["lock.front"]` through a rule about lights. So a call must also pass a second
reading, in three-valued logic, in which a rule that says nothing about a value's type is UNKNOWN.
`not` leaves UNKNOWN as it is, and only YES exempts a call.
"""

from collections.abc import Iterator
from typing import Any

from homeiq_executor.tools.arguments import Schema, fits, referred
from homeiq_executor.tools.budget import Budget
from homeiq_executor.tools.failures import CallRefused

_NO, _UNKNOWN, _YES = -1, 0, 1  # So "and" is min, "or" is max, and "not" is the minus sign.
_TYPE_OF_KEYWORD = {
    keyword: kind
    for kind, keywords in {
        "string": "pattern minLength maxLength format",
        "number": "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf",
        "array": "items prefixItems contains minItems maxItems uniqueItems",
        "object": "properties additionalProperties propertyNames required dependentRequired "
        "dependentSchemas minProperties maxProperties",
    }.items()
    for keyword in keywords.split()
}
_HOLD_SCHEMAS = frozenset(
    "$ref allOf anyOf oneOf not if items prefixItems contains properties additionalProperties "
    "propertyNames dependentSchemas".split()
)
_MEMBERS = {"array": {"items"}, "object": {"properties", "additionalProperties"}}
_JSON_TYPES = {bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}


def exempts(rule: Schema, arguments: dict[str, Any], budget: Budget) -> bool:
    try:
        matches = fits(arguments, rule, rule, budget)
        return matches and _Reading(rule, budget).verdict(rule, arguments) == _YES
    except (CallRefused, RecursionError):  # The check ran out of budget, so ask the owner.
        return False


def _type_of(value: Any) -> str:
    return "null" if value is None else _JSON_TYPES.get(type(value), "string")


def _covers_type(rule: Schema, kind: str) -> bool:
    """Whether the rule's own keywords say anything about a value of this type."""
    if "const" in rule or "enum" in rule:
        return kind in map(_type_of, [rule["const"]] if "const" in rule else rule["enum"])
    named = rule.get("type", [])
    named = [named] if isinstance(named, str) else named
    if named and kind not in named and not (kind == "number" and "integer" in named):
        return False
    if named and kind in ("null", "boolean"):  # No keyword could say more about these.
        return True
    limited = {_TYPE_OF_KEYWORD[keyword] for keyword in rule.keys() & _TYPE_OF_KEYWORD.keys()}
    # A rule such as `pattern` with `maxItems` is meant for text, and does not limit a list's items.
    # So require a keyword that checks the members.
    if kind in _MEMBERS and limited - {kind}:
        return bool(rule.keys() & _MEMBERS[kind])
    return not limited or kind in limited


def _tests_only_the_type(rule: Any) -> bool:
    return isinstance(rule, dict) and rule.keys() == {"type"}


class _Reading:
    def __init__(self, root: Schema, budget: Budget) -> None:
        self._root = root
        self._budget = budget

    def verdict(self, rule: Schema | bool, value: Any) -> int:
        self._budget.spend(1)
        if isinstance(rule, bool):
            return _YES if rule else _NO
        if not _covers_type(rule, _type_of(value)):
            return _UNKNOWN
        own = {keyword: rule[keyword] for keyword in rule.keys() - _HOLD_SCHEMAS}
        if self._validated(own, value) == _NO:
            return _NO
        return min([_YES, *self._of_the_whole(rule, value), *self._of_members(rule, value)])

    def _validated(self, rule: Schema, value: Any) -> int:
        return _YES if fits(value, rule, self._root, self._budget) else _NO

    def _of_the_whole(self, rule: Schema, value: Any) -> Iterator[int]:
        if "$ref" in rule:
            yield self.verdict(referred(rule["$ref"], self._root), value)
        yield from (self.verdict(part, value) for part in rule.get("allOf", ()))
        if "anyOf" in rule:
            yield max(self.verdict(choice, value) for choice in rule["anyOf"])
        if "oneOf" in rule:
            verdicts = [self.verdict(choice, value) for choice in rule["oneOf"]]
            yield _NO if verdicts.count(_YES) > 1 else max(verdicts)
        if "not" in rule:
            read = self._validated if _tests_only_the_type(rule["not"]) else self.verdict
            yield -read(rule["not"], value)
        if "if" in rule:
            by_type = _tests_only_the_type(rule["if"]) and "else" in rule
            holds = (self._validated if by_type else self.verdict)(rule["if"], value)
            branch = rule.get("then" if holds == _YES else "else", True)
            yield _UNKNOWN if holds == _UNKNOWN else self.verdict(branch, value)

    def _of_members(self, rule: Schema, value: Any) -> Iterator[int]:
        if isinstance(value, dict):
            others = rule.get("additionalProperties", True)
            for name, member in value.items():
                yield self.verdict(rule.get("properties", {}).get(name, others), member)
                yield self.verdict(rule.get("propertyNames", True), name)
                yield self.verdict(rule.get("dependentSchemas", {}).get(name, True), value)
        elif isinstance(value, list):
            first, others = rule.get("prefixItems", ()), rule.get("items", True)
            for index, item in enumerate(value):
                yield self.verdict(first[index] if index < len(first) else others, item)
            if "contains" in rule:
                verdicts = [self.verdict(rule["contains"], item) for item in value]
                least, most = rule.get("minContains", 1), rule.get("maxContains", len(value))
                counts = range(verdicts.count(_YES), len(value) - verdicts.count(_NO) + 1)
                inside = sum(least <= count <= most for count in counts)
                yield _YES if inside == len(counts) else _UNKNOWN if inside else _NO
