"""Decides which Repairs are open. Each closes by itself once its cause is gone."""

import json
from collections.abc import Iterator
from typing import Any

from homeassistant.helpers import issue_registry as ir

from .const import DOMAIN
from .coordinator import Coordinator, Program
from .readings import kind_of, value_of
from .results import Kept, shortened

MISSING = "missing_programs"
_WARNINGS = (MISSING, "old_service")

_Issue = tuple[str, object]  # The key of its text, and the detail that the text quotes


def report_issues(coordinator: Coordinator) -> None:
    if not coordinator.last_update_success:
        return  # Nothing is known, so the Repairs stay as they are.
    with ir.async_refresh_issues(coordinator.hass, DOMAIN):
        for issue in _of_service(coordinator):
            _create(coordinator, issue)
        for name, program in coordinator.data.programs.items():
            for issue in _of_program(program, coordinator.results.of(name)):
                _create(coordinator, issue, name)


def _of_service(coordinator: Coordinator) -> Iterator[_Issue]:
    status = coordinator.data
    if status.health["problems"]:
        yield "service_problems", "; ".join(status.health["problems"])
    if any("last_run" not in program for program in status.programs.values()):
        yield "old_service", status.health["version"]
    if missing := coordinator.missing_programs():
        yield MISSING, ", ".join(sorted(missing))


def _of_program(program: Program, kept: Kept) -> Iterator[_Issue]:
    failure = kept.get("failure")
    if program["status"] == "stopped":
        yield "stopped", program["problem"]
    elif program.get("when") and not (program["armed"] or program["paused"]):
        yield "not_armed", program["why_not_armed"]
    if failure and failure["sha256"] == program["sha256"]:
        if failure["error"]:
            yield f"run_{failure['outcome']}", failure["error"]
        else:
            yield "others_run_failed", failure["caller"]
    if kept.get("omitted"):
        yield "result_omitted", ""
    if program.get("sensor") is not None:
        yield from _of_sensor(program["sensor"], kept)


def _of_sensor(sensor: dict[str, Any], kept: Kept) -> Iterator[_Issue]:
    if fault := kind_of(sensor).fault:
        yield fault, ", ".join(f"{name}: {value}" for name, value in sensor.items() if value)
    try:
        value_of(kept, sensor)
    except ValueError:
        yield "wrong_value", json.dumps(kept["reading"]["value"], ensure_ascii=False)


def _create(coordinator: Coordinator, issue: _Issue, program: str = "") -> None:
    key, detail = issue
    ir.async_create_issue(
        coordinator.hass,
        DOMAIN,
        f"{key}.{program}" if program else key,
        config_entry_id=coordinator.config_entry.entry_id,
        data={"programs": str(detail)} if key == MISSING else None,
        is_fixable=key == MISSING,
        learn_more_url=coordinator.executor.console + (f"#programs/{program}" if program else ""),
        severity=ir.IssueSeverity.WARNING if key in _WARNINGS else ir.IssueSeverity.ERROR,
        translation_key=key,
        translation_placeholders={
            "program": program,
            "detail": str(detail) if key == MISSING else _quoted(str(detail)),
        },
    )


def _quoted(text: str) -> str:
    """A Repair is Markdown, and code chooses its own errors. In a code span they stay text."""
    return "`" + shortened(" ".join(text.replace("`", "'").split()), 1000) + "`"
