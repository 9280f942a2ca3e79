"""Checks a proposal's `when` and `allow` against the house, and puts them into words."""

import ast
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from homeiq_executor.errors import Reason, Refused, bad_field
from homeiq_executor.home.connection import CommandFailed, Connection
from homeiq_executor.home.entry import HomeAssistantEntry, houses
from homeiq_executor.home.house import House, Json
from homeiq_executor.home.rules import Rules
from homeiq_executor.home.session import require_admin
from homeiq_executor.home.triggers import config, firing, words
from homeiq_executor.schemas import Proposal
from homeiq_executor.tools.failures import CallRefused, ToolFailure
from homeiq_executor.tools.tool import Tool

_STATE_AS_TEXT = re.compile(
    r"""trigger(\[|\.get\()["'](from|to)_state["'][\])] *([!=]= *["']|in [(\[{])"""
)


async def checked(
    proposal: Proposal, tools: Sequence[str], callable_: Mapping[str, Tool]
) -> dict[str, Any]:
    """The fields of a `Version` that come from `when` and `allow`. Raises `Refused`."""
    when = _shaped(proposal.when or [])
    allow = sorted({name.strip().lower() for name in proposal.allow or ()})
    fields: dict[str, Any] = {"when": when or None, "allow": allow or None}
    lines = [words.WAKES for trigger in when if trigger["trigger"] == config.WAKE]
    theirs = [trigger for trigger in when if trigger["trigger"] != config.WAKE]
    if lines:
        fields["sample_trigger"] = {"kind": config.WAKE, "time": datetime.now(UTC).isoformat()}
    if theirs or allow:
        fields["house"], entry = _house("when" if theirs else "allow", tools, callable_)
        try:
            snapshot = await entry.snapshot()
            if theirs:
                async with entry.admin_link.connected() as admin:
                    await _check_triggers(when, snapshot.house, entry.hide, admin)
        except ToolFailure as failure:
            message = f"`when` and `allow` cannot be checked now: {failure.cause}"
            raise Refused(Reason.UNAVAILABLE, message, retry_after=5) from None
        rules = Rules(entry.allow, entry.ask, snapshot.house)
        fields["allow_text"] = [_allowed(name, rules) for name in allow]
        lines[:0] = [words.sentence(trigger, snapshot.house) for trigger in theirs]
        if theirs:
            fields["sample_trigger"] = firing.sample(theirs[0], snapshot)
    return fields | {"when_text": "\n".join(lines) or None}


def _shaped(given: list[Json]) -> list[Json]:
    when: list[Json] = []
    for index, trigger in enumerate(given):
        try:
            when.append(config.shaped(trigger))
        except CallRefused as refusal:
            raise bad_field(["when", index], str(refusal)) from None
        if when[-1] in when[:-1]:
            raise bad_field(["when", index], "it is given twice, and so would fire twice")
    return when


def _house(
    field: str, tools: Sequence[str], callable_: Mapping[str, Tool]
) -> tuple[str, HomeAssistantEntry]:
    """The house whose tools the program lists, or else the only one."""
    found = houses({name: callable_[name] for name in tools}) or houses(callable_)
    if not found:
        needs = "a `home_assistant` entry in the tools file, and a token that is granted its tools"
        raise bad_field(field, f"this needs {needs}")
    if len(found) > 1:
        raise bad_field(field, f"list the tools of one house: {' or '.join(found)}")
    return next(iter(found.items()))


async def _check_triggers(
    when: list[Json], house: House, hide: Sequence[str], admin: Connection
) -> None:
    try:
        await require_admin(admin, "a trigger of Home Assistant's")
    except CallRefused as refusal:
        raise bad_field("when", str(refusal)) from None
    for index, trigger in enumerate(when):
        if trigger["trigger"] == config.WAKE:
            continue
        try:
            config.check(trigger, house, hide)
            error = (await admin.command("validate_config", triggers=trigger))["triggers"]["error"]
        except CallRefused as refusal:
            raise bad_field(["when", index], str(refusal)) from None
        except CommandFailed:  # Its check raises on some values of a wrong type.
            error = "one of its values has the wrong type or size"
        if error:
            raise bad_field(["when", index], f"Home Assistant says: {error}")


def _allowed(name: str, rules: Rules) -> str:
    house = rules.house
    if "*" in name:
        raise bad_field("allow", "name each entity or action exactly, since a glob could grow")
    if house.has_action(name) and name not in house.entities and not house.hides(name):
        if not rules.permits(name):
            raise bad_field("allow", f"{name} is refused unless the tools file allows it")
        text = f"The action {name}, on any entity"
    else:
        try:
            entity = house.entity(name)
        except CallRefused as refusal:
            raise bad_field("allow", str(refusal)) from None
        if entity.is_group:
            raise bad_field("allow", f"{name} is a group; name each of its members")
        text = words.name_of(name, house)
        # A scene under `allow` sets even a lock unasked.
        if members := [one for one in entity.members if one in house.entities]:
            text += f", which sets {', '.join(words.name_of(one, house) for one in members)}"
    return f"{text}, which still asks: it is under `ask`" if rules.why_listed(name) else text


def check_code(source: str, when: Sequence[Json], schema: Json, arguments: Sequence[str]) -> None:
    """Refuse code that would fail, or silently do nothing, at each triggered run."""
    may_wake = "wake" in arguments or any(one["trigger"] == config.WAKE for one in when)
    if _calls_undefined_wake(ast.parse(source)) and not may_wake:
        raise bad_field("when", "the code calls wake(), which needs {trigger: wake} here")
    if not when:
        return
    for name in {"trigger", "wake"}.intersection(arguments):
        raise bad_field("input", f"with `when`, the name '{name}' is reserved: choose another")
    for name in schema.get("required", ()):
        raise bad_field(
            "input",
            f"a trigger gives no arguments, so `{name}` needs a default in place of `required`",
        )
    if _STATE_AS_TEXT.search(source):
        raise bad_field("code", 'from_state and to_state are dicts: compare their ["state"]')


def _calls_undefined_wake(tree: ast.AST) -> bool:
    """Whether each mention of the name `wake` is a call, so that the code cannot have bound it."""
    nodes = list(ast.walk(tree))
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    fields = ("id", "name", "arg", "asname")
    mentions = [node for node in nodes if any(getattr(node, key, "") == "wake" for key in fields)]
    return bool(mentions) and all(node in called for node in mentions)
