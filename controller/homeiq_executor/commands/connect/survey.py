"""What `connect` learns of a house before it asks anything. Nothing here changes the house."""

import contextlib
from dataclasses import dataclass

from homeiq_executor.commands.connect.upstream import Upstream
from homeiq_executor.home.connection import CommandFailed, Connection
from homeiq_executor.home.house import House, Json
from homeiq_executor.home.phone.delivery import phones_of, platform_of


@dataclass(frozen=True)
class Phone:
    name: str
    owners: set[str]  # The ids of the users whose persons it tracks


@dataclass(frozen=True)
class Survey:
    user: Json  # Whose token it was made with
    version: str
    house: House
    unasked: list[str]  # The switches and covers that need no approval
    has_grid: bool  # On the energy dashboard
    # Only an administrator learns these two.
    users: dict[str, str]  # Names, by id
    phones: dict[str, Phone]  # By notify action


async def survey(upstream: Upstream, token: str) -> Survey:
    entry = upstream.entry(token)
    async with upstream.logged_in(token) as link:
        user = await link.command("auth/current_user")
        tool = entry.tools("home", owner_can_decide=True)["home.call_service"]
        try:
            config, house = await entry.link.snapshot()  # It refuses a version that is too old.
            unasked = await tool.unasked()
        finally:
            await tool.close()
        has_grid = False
        with contextlib.suppress(CommandFailed):  # The dashboard was never set up.
            sources = (await link.command("energy/get_prefs"))["energy_sources"]
            has_grid = any(source["type"] == "grid" for source in sources)
        users = await upstream.users(token) if user["is_admin"] else {}
        phones = await _phones(link, house) if user["is_admin"] else {}
    return Survey(user, config["version"], house, unasked, has_grid, users, phones)


async def _phones(link: Connection, house: House) -> dict[str, Phone]:
    """No API says who is signed in on a phone, but its tracker is added to that user's person."""
    actions = [name for name in house.services.get("notify", {}) if name.startswith("mobile_app_")]
    if not actions:
        return {}
    devices = await link.command("config/device_registry/list")
    registry = await link.command("config/entity_registry/list")
    active = {user["id"] for user in await link.command("config/auth/list") if user["is_active"]}
    people = [one for source in (await link.command("person/list")).values() for one in source]
    phones = {}
    for action in sorted(filter(lambda action: platform_of(action, devices), actions)):
        reached = phones_of(action, devices)
        ids = {identifier[1] for device in reached for identifier in device["identifiers"]}
        trackers = {one["entity_id"] for one in registry if one.get("unique_id") in ids}
        owners = {one.get("user_id") for one in people if trackers & {*one["device_trackers"]}}
        name = ", ".join(device["name_by_user"] or device["name"] for device in reached)
        phones[f"notify.{action}"] = Phone(name, owners & active)
    return phones
