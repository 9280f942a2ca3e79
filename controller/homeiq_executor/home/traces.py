"""`traces`: the last runs of an automation or a script, as a person would tell them.

A trace holds every variable and whole states. Only the few parts that are picked here reach code.
"""

import json
import re
from collections.abc import Iterator
from types import MappingProxyType
from typing import Any

from homeiq_executor.home import automations, content
from homeiq_executor.home.house import Entity, Json, folded
from homeiq_executor.home.masking import HIDDEN, Masks
from homeiq_executor.home.session import HomeSession
from homeiq_executor.home.tables import Table
from homeiq_executor.tools.call_context import Arguments, Unparsed
from homeiq_executor.tools.redaction import MARK

WITHHELD = "Its error is withheld, since it may speak of a hidden entity."
# From Home Assistant's `script_execution` to our `outcome`, and a sentence
_ENDS = MappingProxyType(
    {
        "finished": ("finished", "It ran to its end."),
        "failed_conditions": ("stopped", "A condition stopped it."),
        "aborted": ("stopped", "It stopped before its end."),
        "cancelled": ("stopped", "It was restarted, turned off or reloaded while it ran."),
        "failed_single": ("skipped", "An earlier run was still going, and its mode is single."),
        "failed_max_runs": ("skipped", "As many runs as `max` allows were still going."),
        "disallowed_recursion_detected": ("skipped", "It called itself."),
        "not_triggered": ("not_triggered", "The trigger saw a change, and did not fire."),
    }
)
# The keys of a config for which a part of a trace's path may stand
_KEYS = MappingProxyType(
    {
        "trigger": ("triggers", "trigger"),
        "action": ("actions", "action"),
        "condition": ("conditions", "condition"),
        "conditions": ("conditions", "and", "or", "not", "condition"),
    }
)
_FACTS = MappingProxyType(
    {
        "now_time": "the time was {}",
        "now_weekday": "the day was {}",
        "wanted_time_after": "it had to be after {}",
        "wanted_time_before": "it had to be before {}",
        "wanted_state_above": "it had to be above {}",
        "wanted_state_below": "it had to be below {}",
        "duration": "it had to be so since {}",
        "message": "{}",
    }
)


async def traces(session: HomeSession, arguments: Arguments) -> Unparsed:
    entity = _find(session, arguments["automation_id"])
    # Any other may call a script, and pass it a secret or a hidden entity's state.
    related = automations.everything(session.house) if entity.domain == "script" else [entity.id]
    raw = await automations.configs(session, related)
    item = {"domain": entity.domain, "item_id": entity.registered["unique_id"]}
    listing = await session.get("trace/list", **item) if item["item_id"] else []
    listing.sort(key=lambda one: one["timestamp"]["start"], reverse=True)
    runs = [
        await session.get("trace/get", **item, run_id=one["run_id"])
        for one in listing[: arguments["limit"]]
    ]
    issues = []
    if entity.state == "unavailable" and "repairs" in session.config["components"]:
        issues = (await session.get("repairs/list_issues"))["issues"]

    def make() -> Table:
        masks = Masks(
            session.house, [*raw.values(), *(part for run in runs for part in _data(run))]
        )
        notes = [*_hindrances(entity, raw[entity.id], issues, masks, session)]
        if not runs:
            notes += _why_no_runs(entity, raw[entity.id], masks, session)
        reads_hidden = entity.id in automations.reading_hidden(raw, masks)
        rows = [_Run(run, masks, session, reads_hidden=reads_hidden).row() for run in runs]
        return Table(notes=[f"{entity.id} {note}" for note in notes]).add(rows)

    return session.table(make, len(session.house.entities))


def _find(session: HomeSession, wanted: str) -> Entity:
    """By its entity, or else by the `id` in its config, or by its name."""
    ours = session.house.of("automation", "script")
    found = [one for one in ours if one.registered["unique_id"] == wanted]
    found = found or [one for one in ours if folded(one.name) == folded(wanted)]
    return found[0] if len(found) == 1 else session.house.entity(wanted, "automation", "script")


def _data(run: Json) -> Iterator[Any]:
    """The parts of a trace from which an error may quote a secret."""
    yield run["config"]
    for step in (step for steps in run["trace"].values() for step in steps):
        yield step.get("result", {}).get("params")
        variables = step.get("changed_variables", {})
        yield {key: variables[key] for key in variables.keys() - {"this", "trigger", "context"}}
        if isinstance(trigger := variables.get("trigger"), dict):
            yield [trigger.get(key) for key in ("event", "json", "data", "query", "payload")]


def _hindrances(
    entity: Entity, config: Json, issues: list[Json], masks: Masks, session: HomeSession
) -> Iterator[str]:
    if not config:
        yield "is no longer in Home Assistant's configuration."
    elif entity.state == "unavailable":
        about = [issue["translation_placeholders"] or {} for issue in issues]
        errors = [one.get("error", "") for one in about if one.get("entity_id") == entity.id]
        shown = [masks.error(error) or WITHHELD for error in errors]
        yield " ".join(["could not be loaded, so it does not run.", *shown])
    elif entity.domain == "automation" and entity.state == "off":
        yield "is turned off, so it does not fire."
    if gone := automations.missing(config, session.house):
        yield f"names what does not exist: {', '.join(gone)}."


def _why_no_runs(entity: Entity, config: Json, masks: Masks, session: HomeSession) -> Iterator[str]:
    house, last = session.house, session.clock.local(entity.attributes.get("last_triggered"))
    ran = f"Its actions last ran at {last}." if last else "Its actions have never run."
    if not entity.registered["unique_id"]:
        yield f"has no `id`, so Home Assistant keeps no traces of it. {ran}"
    elif last or (config.get("trace") or {}).get("stored_traces") == 0:
        yield f"has no kept traces. {ran}"
    else:
        yield "has never been triggered, as far as Home Assistant knows."
    triggers = config.get("triggers") or config.get("trigger") or []
    for trigger in triggers if isinstance(triggers, list) else [triggers]:
        now = [
            f" {one.id} is {masks.config(one.state, 'above')} now."
            for one in filter(None, map(house.entities.get, automations.named(trigger, house)))
        ]
        is_off = isinstance(trigger, dict) and trigger.get("enabled") is False
        verb = "has a disabled trigger" if is_off else "waits for"
        yield f"{verb} {_brief(masks.config(trigger))}.{''.join(now[:10])}"


def _brief(config: Any) -> str:
    text = json.dumps(config, ensure_ascii=False)
    return text if len(text) <= 400 else f"{text[:400]}…"


class _Run:
    def __init__(
        self, run: Json, masks: Masks, session: HomeSession, *, reads_hidden: bool
    ) -> None:
        self._run = run
        self._masks = masks
        self._session = session
        self._config = masks.config(run["config"] or {})  # As it was then
        every = (step for steps in run["trace"].values() for step in steps)
        self._steps: list[Json] = sorted(every, key=lambda step: step["timestamp"])
        self._last = {step["path"]: step for step in self._steps}  # A loop repeats its paths.
        # A variable or a template can carry a hidden entity's state to any other step.
        texts = (text for _, text in content.texts(run))
        self._reads_hidden = reads_hidden or any(map(masks.may_read_hidden, texts))

    def row(self) -> Json:
        run, clock = self._run, self._session.clock
        outcome, path, why = self._end()
        return {
            "time": clock.text(clock.read(run["timestamp"]["start"])),
            "trigger": self._trigger(),
            "outcome": outcome,
            "step": path,
            "why": why,
            "step_config": self._at(path) if path else None,
            "actions": list(filter(None, map(self._action, self._steps))),
        }

    def _action(self, step: Json) -> str | None:
        """The action that a step carried out, if any."""
        result, config = step.get("result", {}), self._at(step["path"])
        if "error" in step or result.get("enabled") is False or not isinstance(config, dict):
            return None
        if called := result.get("params"):
            return str(self._masks.config(f"{called['domain']}.{called['service']}", "action"))
        if "device_id" in config and not config.keys() & {"trigger", "platform", "condition"}:
            return f"{config.get('domain')}.{config.get('type')}"
        return "scene.turn_on" if "scene" in result else None

    def _trigger(self) -> str:
        if not self._steps and self._run["domain"] == "automation":  # Its variables failed.
            return "not recorded"
        if not self._run.get("trigger"):
            return "started by hand, or by an action"
        trigger = self._steps[0].get("changed_variables", {}).get("trigger", {})
        own = {key: trigger[key] for key in trigger if not key.endswith("_state")}
        is_gone = self._session.house.may_hide(str(trigger.get("entity_id") or ""))
        if is_gone or self._masks.has_hidden_id(json.dumps(own)):
            return "a hidden entity"
        states = [trigger.get(key) or {} for key in ("from_state", "to_state")]
        if key := trigger.get("attribute"):
            values = [self._masks.config(one.get("attributes", {}).get(key), key) for one in states]
        else:
            values = [self._value(one.get("state")) for one in states]
        change = f": {key or 'it'} went from {values[0]} to {values[1]}" if any(states) else ""
        return self._masks.text(self._run["trigger"]) + change

    def _value(self, value: Any) -> str:
        if isinstance(value, dict) and "isoformat" in value:  # A time of day
            value = value["isoformat"]
        if isinstance(value, str):
            value = re.sub(r"(?<=\d\d:\d\d:\d\d)\.\d+", "", self._session.clock.local(value))
        return self._masks.error(str(self._session.house.scrubbed(value))) or HIDDEN

    def _error(self, text: str) -> str:
        return (not self._reads_hidden and self._masks.error(text)) or WITHHELD

    def _end(self) -> tuple[str, str | None, str]:
        """The outcome, the step at which the run ended, and why."""
        run = self._run
        last: Json = self._steps[-1] if self._steps else {"path": None}
        result, failed = last.get("result", {}), [one for one in self._steps if "error" in one]
        if run["state"] == "running":
            return "running", last["path"], "It is still running."
        if "error" in run:
            return "error", (failed or [last])[-1]["path"], self._error(run["error"])
        outcome, why = _ENDS.get(run["script_execution"], ("stopped", "It did not end normally."))
        path, unmet = last["path"], list(filter(self._is_unmet, self._last))
        if "stop" in result:
            outcome = "error" if result.get("error") else "stopped"
            why = f"It reached a stop: {self._masks.config(result['stop'], 'stop')}."
        elif result.get("timeout"):
            why = "Its wait timed out."
        elif outcome == "not_triggered":
            why += f" The reason: {self._error(str(result.get('reason')))}"
        elif outcome == "stopped" and run["script_execution"] != "cancelled":
            if stops := [one for one in unmet if f"{last['path']}/".startswith(f"{one}/")]:
                path, why = stops[0], " ".join(self._causes(stops[0], False))
            elif failed:
                return "error", failed[-1]["path"], self._error(failed[-1]["error"])
        skipped = [one for one in unmet if one != path or outcome == "finished"]
        more = [
            f"It skipped a branch at {one}. {' '.join(self._causes(one, False))}" for one in skipped
        ]
        more += [
            f"It went on after an error at {one['path']}: {self._error(one['error'])}"
            for one in failed[-1:]
            if outcome == "finished"
        ]
        return outcome, path, " ".join([why, *more])

    def _result(self, path: str) -> Any:
        """Whether a condition was met. One that failed with an error counts as not met."""
        step = self._last.get(path, {})
        is_condition = re.search(r"(^|/)(conditions?|entity_id)/\d+$", path)
        has_failed = is_condition and "error" in step
        return step.get("result", {}).get("result", False if has_failed else None)

    def _is_unmet(self, path: str) -> bool:
        """True of an outermost condition that was not met, unless it only ended a loop."""
        parents = [path[: found.start()] for found in re.finditer("/", path)]
        is_inner = any(self._result(one) is not None for one in parents if self._holds(one, path))
        return (
            self._result(path) is False
            and not is_inner
            and not re.search("/(while|until|repeat$)", path)
        )

    def _holds(self, parent: str, path: str) -> bool:
        """Whether the path is a part of a condition, and no action that the condition guards."""
        return bool(re.fullmatch(rf"{parent}(/(conditions?|entity_id)/\d+)+", path))

    def _causes(self, path: str, met: bool) -> Iterator[str]:
        """A sentence for each of the innermost conditions that gave this one its result."""
        config, step = self._at(path), self._last[path]
        negates = isinstance(config, dict) and ("not" in config or config.get("condition") == "not")
        inner = [
            one
            for one, child in self._last.items()
            if self._holds(path, one) and one.count("/") == path.count("/") + 2
            if self._result(one) is (met != negates) and child["timestamp"] >= step["timestamp"]
        ]
        for one in inner:
            yield from self._causes(one, met != negates)
        if not inner:
            verdict = "was met, and had to fail" if met else "was not met"
            facts = "; ".join(self._facts(path, config, step))
            yield f"The condition {_brief(config)} {verdict}{facts and ': '}{facts}."

    def _facts(self, path: str, config: Any, step: Json) -> Iterator[str]:
        result, is_template = step.get("result", {}), "{{" in str(config)
        if HIDDEN in str(config) or MARK in str(config) or (is_template and self._reads_hidden):
            return
        if "error" in step or "template_errors" in step:
            yield self._error(step.get("error") or step["template_errors"][0])
        if "state" in result and isinstance(config, dict):
            names = config.get("entity_id")
            index = int(path.rpartition("/")[2]) if "/entity_id/" in path else 0
            name = names[index] if isinstance(names, list) else names
            of = "the template's value for " if is_template else config.get("attribute", "")
            of += " of " if "attribute" in config else ""
            yield f"{of}{name} was {self._value(result['state'])}"
        yield from (_FACTS[key].format(self._value(result[key])) for key in _FACTS if key in result)
        if result.get("entities"):
            yield f"it read {self._value(', '.join(sorted(result['entities'])))}"

    def _at(self, path: str) -> Any:
        """The part of the config to which a path leads. A list of one may be its item alone."""
        config = self._config
        for part in re.sub(r"/entity_id/\d+$|(?<=/if)/condition", "", path).split("/"):
            if part.isdecimal():
                config = config[int(part)] if config[int(part) :] else None
            elif isinstance(config, dict):
                key = next((key for key in _KEYS.get(part, [part]) if key in config), None)
                config = config[key] if key else config
            if not part.isdecimal() and part != "repeat" and not isinstance(config, list):
                config = [config]
        return config
