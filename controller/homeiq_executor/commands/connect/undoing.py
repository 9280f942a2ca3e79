"""`connect --undo`: takes back what the record lists, and nothing else."""

import asyncio
from pathlib import Path

from homeiq_executor.commands.connect import address, examples
from homeiq_executor.commands.connect.changes import FIRST_HOUSE, Changes, all_or_nothing, filled
from homeiq_executor.commands.connect.dialogue import Dialogue, say
from homeiq_executor.commands.connect.upstream import Upstream
from homeiq_executor.commands.deployed import Deployed
from homeiq_executor.errors import SetupError
from homeiq_executor.settings import load_settings


def undo(name: str | None, owner: Dialogue) -> None:
    settings = load_settings()
    changes = Changes(settings)
    houses = list(changes.record.get() or ())
    changes.name = name or (houses[0] if len(houses) == 1 else FIRST_HOUSE)
    if changes.name not in houses:
        known = f" It has connected: {', '.join(houses)}; pass one as --name." if houses else ""
        say(f"`connect` has made nothing for `{changes.name}` in {Path.cwd()}.{known}")
        return

    saved = {}
    if changes.recorded("programs") and examples.are_ours_to_change(settings):
        saved = examples.saved(settings)
    url = filled(changes.entry.get("url"))
    upstream = Upstream(address.origins(url)[0], changes.entry) if url else None
    ours, users = changes.recorded("users"), {}
    if ours and upstream:
        owner.hint("To delete the executor's users, give a token. To leave them, press Enter.")
        if owner.token:
            users = _deletable(upstream, owner.token, ours)
    programs = [
        one for one, sha256 in changes.recorded("programs").items() if saved.get(one) == sha256
    ]
    kept = [one for one in changes.recorded("programs") if one not in programs]
    deployed = Deployed.read()
    owner.agree_to(
        [
            *(f"In Home Assistant, delete the user '{user}'" for user in users.values()),
            *(f"Remove the program {program}, with its state" for program in programs),
            *changes.take_back(),
            *(["Cut off the NUC too, which has those users' tokens"] if users and deployed else []),
        ]
    )
    with all_or_nothing(signals_cancel=False) as back:
        changes.save(back)
        if users and upstream:
            asyncio.run(upstream.delete_users(owner.required_token(), users))
        examples.store(settings, dict.fromkeys(programs))
        examples.remove_folder_if_empty(settings)
    if ours and not (upstream and owner.token):
        say("The users named 'HomeIQ executor' remain. Delete them under Settings, People, Users.")
    if kept:
        say(f"These programs were changed or moved since, and were left alone: {', '.join(kept)}.")
    if deployed:
        option = "" if load_settings().tools_file else " --without-house"
        say(f"{deployed.host} keeps the house until you run: {deployed.command}{option}")
    else:
        say("The house is disconnected. Stop or restart a service that still runs.")


def _deletable(upstream: Upstream, token: str, ours: list[str]) -> dict[str, str]:
    users = asyncio.run(upstream.users(token))
    if (asyncio.run(upstream.user_of(token)) or {}).get("id") in ours:
        raise SetupError(
            "That token is the executor's, and no user can delete itself. Use your own."
        )
    return {one: users[one] for one in ours if one in users}
