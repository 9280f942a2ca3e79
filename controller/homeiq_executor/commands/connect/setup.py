"""`connect` from top to bottom: find the house, ask, say what will change, and then change it."""

import asyncio
import contextlib
import secrets

from homeiq_executor.checks import doctor
from homeiq_executor.commands.connect import address, examples, phones
from homeiq_executor.commands.connect.changes import (
    FIRST_HOUSE,
    Changes,
    all_or_nothing,
    filled,
    unused,
)
from homeiq_executor.commands.connect.dialogue import Dialogue, say
from homeiq_executor.commands.connect.survey import Survey, survey
from homeiq_executor.commands.connect.upstream import Upstream
from homeiq_executor.commands.deployed import Deployed
from homeiq_executor.errors import SetupError
from homeiq_executor.settings import CLONE_STATE_DIR, Settings, load_settings
from homeiq_executor.toolfile import reading

_USERS = {"token": "HomeIQ executor", "admin_token": "HomeIQ executor admin"}  # By entry's field
_NOT_YET = "not-made-yet"  # Stands for a new user's token, in memory, until the owner has agreed
_PLAIN_USER = (
    "This user is no administrator, so code will act as this user, and the token is kept. Missing:",
    "  the executor's own users, approvals on a phone, triggers and so the example programs,",
    "  pictures in messages, and `inspect`. To add them, run this with an administrator's token.",
)
_INSPECT = (
    "With `inspect`, code can read your automations, scripts, traces and the error log, to find",
    "out why something did not run. Those may hold private details, which a model would then see.",
)


def set_up(typed: str | None, name: str | None, owner: Dialogue) -> None:
    settings, deployed = load_settings(), Deployed.read()
    changes = Changes(settings)
    upstream = _find_house(typed, name, changes, owner)
    say(f"Home Assistant answers at {upstream.url}.")
    token, is_new = _token_to_use(upstream, changes, owner)
    found = asyncio.run(survey(upstream, token))
    user, is_admin = found.user["name"], found.user["is_admin"]
    source = "your token" if is_new else "the saved token"
    say(f"Signed in to version {found.version} as {user}, with {source}.")

    # Only a first run suggests additions, so that a later one keeps the owner's earlier answers.
    is_first = is_new and not (changes.recorded("users") and filled(changes.entry.get("token")))
    new_users, old_users, test = {}, [], None
    if is_first or not changes.record.get(changes.name):
        _set_up_service(settings, changes)
    if is_new:
        if is_admin:
            old_users = [one for one in changes.recorded("users") if one in found.users]
            taken = [name for one, name in found.users.items() if one not in old_users]
            new_users = {field: unused(name, taken, " ") for field, name in _USERS.items()}
        for field in new_users or ["token"]:
            changes.set_token(field, _NOT_YET if is_admin else token)
    if is_admin:
        test = phones.choose(found, settings, changes, owner, is_first=is_first)
        has_moved = bool(changes.fields)
        if is_new or has_moved or not changes.env.get("APPROVAL_HA_URL"):
            phones.set_connection(changes, upstream.url, _NOT_YET if is_new else token)
    elif found.user["id"] not in changes.recorded("users"):
        say(*_PLAIN_USER)
    _ask_about_switches(found, changes, owner)
    if is_admin and "inspect" not in changes.entry:
        say(*_INSPECT)
        if owner.confirm("Allow `inspect`?", False):
            changes.set_field("inspect", True)
            if not is_first:
                say("To give an earlier caller these tools, remove it and add it again.")
    programs = examples.choose(
        found, upstream.entry(token), settings, changes, owner, is_first=is_first
    )

    roles = {
        "token": "no administrator, for code",
        "admin_token": "an administrator, never for code",
    }
    plan = [
        *(f"In Home Assistant, add the user '{new_users[key]}': {roles[key]}" for key in new_users),
        *(f"In Home Assistant, delete the earlier user '{found.users[one]}'" for one in old_users),
        *changes.described(),
        *(f"Save the program {name}, and make it active" for name in programs),
        *([f"Send a test to {found.phones[test].name}"] if test else []),
    ]
    if not plan:
        say("The house is connected already. Nothing was changed.")
        _check_approvals()
        return
    owner.agree_to(plan)
    with all_or_nothing() as back:
        if new_users:
            _add_users(upstream, token, new_users, found, changes, back)
        changes.save(back)
        reading.read(changes.tools.path, load_settings())  # Check the files as the service will.
        back.callback(examples.remove_folder_if_empty, settings)
        examples.store(settings, programs)
        back.callback(examples.store, settings, dict.fromkeys(programs))
    if old_users:
        asyncio.run(upstream.delete_users(token, old_users))
    if test:
        asyncio.run(phones.send_test(upstream, token, test, found.phones[test].name))
    if new_users and token not in changes.env.text + changes.tools.text:
        say("The pasted token was not kept. You can delete it in Home Assistant.")
    if deployed:
        say(f"{deployed.host} gets these changes with: {deployed.command}")
    else:
        say(
            "The house is connected. Put it on a NUC with scripts/deploy, or start or restart it",
            f"here with scripts/run. The console asks for ADMIN_TOKEN, in {changes.env.path}.",
        )
    _check_approvals()


def _check_approvals() -> None:
    """The test can arrive though no tap would count, as when a tool has that user's token."""
    findings = doctor.phones(load_settings())
    if faults := [f"  {one.detail}" for one in findings if one.status == "fail"]:
        say("Approvals on a phone need your attention:", *faults)


def _find_house(typed: str | None, name: str | None, changes: Changes, owner: Dialogue) -> Upstream:
    """Find Home Assistant, and which entry of the tools file is its."""
    known = {
        key: address.origins(url)[0]
        for key in changes.tools.section("tools")
        if str(changes.tools.get("tools", key, "kind")).lower() == "home_assistant"
        and (url := filled(changes.tools.get("tools", key, "url")))
    }
    usual = name or (next(iter(known)) if len(known) == 1 else FIRST_HOUSE)
    candidates = address.origins(typed or known.get(usual) or owner.address())
    candidates = asyncio.run(address.safe_to_try(candidates))
    pinned = [asyncio.run(address.without_mdns(origin)) for origin in candidates]
    same = [key for key in known if known[key] in candidates + pinned and name in (key, None)]
    changes.name = same[0] if same else name or FIRST_HOUSE
    try:
        reading.tool_name(f"{changes.name}.overview")
    except ValueError as error:
        raise SetupError(f"--name {changes.name}: {error}") from None
    if same:
        return Upstream(asyncio.run(address.find([known[same[0]]], changes.entry)), changes.entry)

    url = asyncio.run(address.find(pinned, {}))
    if filled(changes.entry.get("token")) or changes.entry.keys() & {"admin_token", "headers"}:
        _require_same_house(Upstream(url, {}), changes, owner)
    changes.set_field("kind", "home_assistant")
    changes.set_field("url", url)
    return Upstream(url, changes.entry)


def _require_same_house(upstream: Upstream, changes: Changes, owner: Dialogue) -> None:
    """The entry's secrets may go to a new address only if the house there has our users."""
    if ours := set(changes.recorded("users")):
        say(
            f"`{changes.name}` has another address. An administrator's token shows if it has moved."
        )
        if ours & asyncio.run(upstream.users(owner.required_token())).keys():
            return
    raise SetupError(
        f"{changes.tools.path} has `{changes.name}` already, at another address. To add a second "
        "house, pass a name for it, such as --name cabin. If the house has moved, change its `url`."
    )


def _token_to_use(upstream: Upstream, changes: Changes, owner: Dialogue) -> tuple[str, bool]:
    """The token to work with, and whether it is a pasted one that brings new tokens."""
    plain, admin = (filled(changes.entry.get(field)) for field in _USERS)
    user, administrator = (asyncio.run(upstream.user_of(token)) for token in (plain, admin))
    if plain and user and not user["is_admin"]:
        if admin and administrator and administrator["is_admin"]:
            return admin, False
        if "admin_token" not in changes.entry and user["id"] in changes.recorded("users"):
            return plain, False  # The owner has taken the administrator out.
        owner.hint("The entry has a plain user's token. To go on with that alone, press Enter.")
        if owner.token in (None, plain):
            return plain, False
    return owner.required_token(), True


def _set_up_service(settings: Settings, changes: Changes) -> None:
    if not settings.enable_mcp_network_tools:
        changes.set_variable("ENABLE_MCP_NETWORK_TOOLS", "true")
    usual = {
        "TOOLS_FILE": str(changes.tools.path),
        "STATE_DIR": str(CLONE_STATE_DIR),
        "EXECUTOR_API_TOKEN": secrets.token_hex(24),
        "ADMIN_TOKEN": secrets.token_hex(24),  # A double click selects all of it.
    }
    for name, value in usual.items():
        if getattr(settings, name.lower()) is None:
            changes.set_variable(name, value)


def _ask_about_switches(found: Survey, changes: Changes, owner: Dialogue) -> None:
    labels = {one: f"{found.house.entities[one].name} ({one})" for one in found.unasked}
    heading = "Code can turn on or open these switches and covers without asking:"
    if "ask" in changes.entry and labels:
        say(heading, *(f"  {label}" for label in labels.values()))
        say(f"If one opens or guards something, add it to `ask` in {changes.tools.path}.")
    elif risky := owner.choose(heading, labels, "Which must ask first, as for a gate?", ()):
        changes.set_field("ask", risky)


def _add_users(
    upstream: Upstream,
    token: str,
    names: dict[str, str],
    found: Survey,
    changes: Changes,
    back: contextlib.ExitStack,
) -> None:
    @back.callback
    def delete_them() -> None:
        """Look them up by name, since the answer with a new user's id may have been lost."""
        try:
            users = asyncio.run(upstream.users(token))
            new = [one for one in users.keys() - found.users.keys() if users[one] in names.values()]
            asyncio.run(upstream.delete_users(token, new))
        except SetupError:
            left = "' and '".join(names.values())
            say(
                f"If Home Assistant now has the users '{left}', delete them under Settings, People."
            )

    ids = []
    for field, name in names.items():
        user_id, made = asyncio.run(upstream.add_user(token, name, admin=field == "admin_token"))
        ids.append(user_id)
        changes.set_token(field, made)
        if field == "admin_token":
            phones.set_connection(changes, upstream.url, made)
    changes.note(ids, "users")
