"""The example programs that suit a house, and saving them while no service runs."""

import asyncio
import contextlib
import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from sqlite3 import Connection
from typing import TypeVar

from homeiq_executor.build.programs import shipped
from homeiq_executor.commands import programfile
from homeiq_executor.commands.connect.changes import FIRST_HOUSE, Changes
from homeiq_executor.commands.connect.dialogue import Dialogue, say
from homeiq_executor.commands.connect.survey import Survey
from homeiq_executor.errors import Refused, SetupError
from homeiq_executor.events import Events, ProgramChanged
from homeiq_executor.home.entry import HomeAssistantEntry
from homeiq_executor.programs import tables, versions
from homeiq_executor.programs.versions import Version
from homeiq_executor.schemas import Proposal
from homeiq_executor.settings import CLONE_STATE_DIR, DEPLOYED_FILE, Settings
from homeiq_executor.store import folder
from homeiq_executor.store.database import Database
from homeiq_executor.telemetry.audit import AuditLog
from homeiq_executor.telemetry.destination import open_destination
from homeiq_executor.tools.callers import ADMIN

_SUGGESTED = ("weekly_energy", "low_batteries")  # At most one message a week each
_Result = TypeVar("_Result")


def choose(
    found: Survey,
    entry: HomeAssistantEntry,
    settings: Settings,
    changes: Changes,
    owner: Dialogue,
    *,
    is_first: bool,
) -> dict[str, Version]:
    """The examples import `home`, and their triggers need an administrator."""
    if changes.name != FIRST_HOUSE or not found.user["is_admin"]:
        return {}
    if not are_ours_to_change(settings):
        say("No example programs are offered. Add any with `homeiq-executor programs save`.")
        return {}
    try:
        present = saved(settings)
    except SetupError as error:
        say(f"No example programs are offered this time. {error}")
        return {}
    names = [name for name in _suitable(found) if name not in present]
    offered = asyncio.run(_checked(names, entry, settings))
    labels = {name: f"{name}: {version.description}" for name, version in offered.items()}
    heading = "These programs suit your house. They run by themselves, and notify every phone:"
    chosen = owner.choose(heading, labels, "Which do you want?", _SUGGESTED if is_first else ())
    for name in chosen:
        changes.note(offered[name].sha256, "programs", name)
    return {name: offered[name] for name in chosen}


def _suitable(found: Survey) -> list[str]:
    """The examples that name no entity, and so need no edit, and have something to work on."""
    entities = found.house.entities.values()
    suits = {
        "weekly_energy": found.has_grid,
        "low_batteries": any(one.attributes.get("device_class") == "battery" for one in entities),
        "newly_offline": any(one.device for one in entities),
    }
    return [name for name in suits if suits[name]]


async def _checked(
    names: list[str], entry: HomeAssistantEntry, settings: Settings
) -> dict[str, Version]:
    """Check each as the service would, and leave out one that it would refuse."""
    tools, accepted = entry.tools(FIRST_HOUSE, owner_can_decide=True), {}
    for name in names:
        text = (shipped("examples/programs") / f"{name}.py").read_text("utf-8")
        proposal = Proposal.model_validate(programfile.parse(text))
        try:
            accepted[name] = await versions.checked(name, proposal, ADMIN.name, tools, settings)
        except Refused as refusal:
            say(f"The program {name} is not offered: {refusal}")
    await entry.link.close()
    return accepted


def are_ours_to_change(settings: Settings) -> bool:
    """Not once they are deployed, or a service that began as root has given its user the folder."""
    state_dir = _state_dir(settings)
    return not DEPLOYED_FILE.exists() and (not state_dir.exists() or os.access(state_dir, os.W_OK))


def saved(settings: Settings) -> dict[str, str | None]:
    """Each program's name, and its active version's sha256."""
    if not _state_dir(settings).exists():
        return {}
    try:
        programs = _transaction(settings, tables.every)
    except SetupError as error:
        if not isinstance(error.__context__, BlockingIOError):
            raise
        raise SetupError(
            "This folder's service is running. Stop scripts/run, and run this again."
        ) from None
    return {one.name: one.active.sha256 if one.active else None for one in programs}


def store(settings: Settings, programs: Mapping[str, Version | None]) -> None:
    """Make each version active. None removes the program."""

    def write(db: Connection) -> None:
        for name, version in programs.items():
            tables.put(db, tables.Saved(name, version))

    if not programs:
        return
    with contextlib.ExitStack() as stack:
        events = Events()
        if settings.audit_log:
            audit = AuditLog(open_destination(settings.audit_log))
            events.subscribe(stack.enter_context(contextlib.closing(audit)).observe)
        _transaction(settings, write)
        for name, version in programs.items():
            sha256 = version.sha256 if version else None
            events.emit(ProgramChanged("saved" if version else "removed", name, sha256, ADMIN.name))


def remove_folder_if_empty(settings: Settings) -> None:
    """Remove the usual state folder if it has no program, and no service has kept runs in it."""
    with contextlib.suppress(OSError, SetupError):
        is_unused = _state_dir(settings) == CLONE_STATE_DIR and os.listdir(CLONE_STATE_DIR) == [
            "programs.db"
        ]
        if is_unused and not saved(settings):
            shutil.rmtree(CLONE_STATE_DIR)


def _state_dir(settings: Settings) -> Path:
    return (settings.state_dir or CLONE_STATE_DIR).expanduser()


def _transaction(settings: Settings, work: Callable[[Connection], _Result]) -> _Result:
    """Raises `SetupError`, as it does while a service has the folder."""

    async def run(database: Database) -> _Result:
        try:
            return await database.write(work)
        except Refused as refusal:
            raise SetupError(str(refusal)) from None
        finally:
            await database.close()

    with folder.claimed(_state_dir(settings)) as claimed:
        assert claimed
        return asyncio.run(run(Database(claimed / "programs.db", tables.SCHEMA)))
