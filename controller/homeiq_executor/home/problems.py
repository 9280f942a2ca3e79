"""`problems`: integrations that did not load, open repairs, failed runs, and the log."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from homeiq_executor.home import automations
from homeiq_executor.home.connection import CommandFailed
from homeiq_executor.home.house import Json
from homeiq_executor.home.masking import Masks
from homeiq_executor.home.session import HomeSession
from homeiq_executor.home.tables import Table
from homeiq_executor.home.traces import WITHHELD
from homeiq_executor.tools.call_context import Arguments, Unparsed

_FAILED = ("setup_error", "setup_retry", "migration_error", "failed_unload")


async def problems(session: HomeSession, _arguments: Arguments) -> Unparsed:
    house, clock, notes = session.house, session.clock, []

    async def read(kind: str, /, **fields: object) -> Any:
        with contextlib.suppress(CommandFailed):
            return await session.get(kind, **fields)
        notes.append(f"This lacks what {kind} gives, since Home Assistant refused that command.")
        return {}

    raw = await automations.configs(session, automations.everything(house))
    entries, log = await read("config_entries/get"), await read("system_log/list")
    notifications = await read("persistent_notification/get")
    runs = [run for one in ("automation", "script") for run in await read("trace/list", domain=one)]
    issues = (await read("repairs/list_issues")).get("issues", ())
    issues = [issue for issue in issues if not issue["ignored"]]
    wanted = {"category": "issues", "integration": sorted({issue["domain"] for issue in issues})}
    titles = await read("frontend/get_translations", language="en", **wanted) if issues else {}

    def make() -> Table:
        masks, rows = Masks(house, raw.values()), []
        private = automations.reading_hidden(raw, masks)
        for row in (
            *_integrations(entries, notifications),
            *_repairs(issues, titles.get("resources", {})),
            *_failed_runs(runs, session),
            *_logged(log, session),
        ):
            message = masks.error(row["message"])
            if row["source"] in private and not house.hides(row["source"]):
                message = WITHHELD
            if message and masks.error(row["source"]):
                empty = dict.fromkeys(["kind", "source", "severity", "message", "time", "count"])
                rows.append(empty | clock.local(row) | {"message": message})
            else:
                notes.append("Problems that speak of a hidden entity are left out.")
        return Table(notes=notes or ([] if rows else ["Home Assistant reports none."])).add(rows)

    return session.table(make, len(house.entities))


def _integrations(entries: list[Json], notifications: list[Json]) -> Iterator[Json]:
    failed = {"kind": "integration", "severity": "error"}
    for entry in entries:
        if entry["state"] in _FAILED:
            message = f"{entry['title']} is in {entry['state']}: {entry['reason'] or 'see the log'}"
            yield failed | {"source": entry["domain"], "message": message}
    for one in notifications:  # An integration from configuration.yaml has no entry.
        if one["notification_id"] == "invalid_config":
            for name in re.findall(r"\?filter=([\w.]+)", one["message"]):
                yield failed | {"source": name, "message": "It could not be set up; see the log."}


def _repairs(issues: list[Json], titles: Json) -> Iterator[Json]:
    for issue in issues:
        key, about = issue["translation_key"], issue["translation_placeholders"] or {}
        title = titles.get(f"component.{issue['domain']}.issues.{key}.title", str(key))
        for name, value in about.items():
            title = title.replace(f"{{{name}}}", str(value))
        yield {
            "kind": "repair",
            "source": about.get("entity_id") or issue["issue_domain"] or issue["domain"],
            "severity": issue["severity"],
            "message": ": ".join(filter(None, [title, about.get("service"), about.get("error")])),
            "time": issue["created"],
        }


def _failed_runs(runs: list[Json], session: HomeSession) -> Iterator[Json]:
    """The log forgets an error at a restart, or after 50 others, and the traces do not."""
    failed: dict[tuple[str, str], list[Json]] = {}
    for run in runs:
        if "error" in run:
            failed.setdefault((run["domain"], run["item_id"]), []).append(run)
    for entity in session.house.of("automation", "script"):
        if own := failed.get((entity.domain, entity.registered["unique_id"])):
            last = max(own, key=lambda run: run["timestamp"]["start"])
            row = {"kind": "run", "source": entity.id, "severity": "error", "count": len(own)}
            yield row | {"message": last["error"], "time": last["timestamp"]["start"]}


def _logged(log: list[Json], session: HomeSession) -> Iterator[Json]:
    for entry in log:
        # Of a traceback, only the exception's line is taken.
        raised = re.findall(r"^[\w.]+: .*|^[\w.]+$", entry["exception"], re.M)[-1:]
        # An entry has the last five messages of one line of code, and the first one's exception.
        for index, message in enumerate(entry["message"]):
            is_first = index == 0 and len(entry["message"]) < 5
            yield {
                "kind": "log",
                "source": entry["name"].removeprefix("homeassistant.components."),
                "severity": entry["level"].lower(),
                "message": " ".join([message, *raised]) if is_first else message,
                "time": session.clock.text(entry["timestamp"]),
                "count": entry["count"],
            }
