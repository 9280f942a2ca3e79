"""Finds out why approvals on a phone would not work, without sending a notification."""

import base64
import json
from collections.abc import Iterable
from typing import NamedTuple

import aiohttp

from homeiq_executor.home.connection import BadToken, CommandFailed, Connection, connected
from homeiq_executor.home.entry import HomeAssistantTool
from homeiq_executor.home.phone.delivery import platform_of
from homeiq_executor.home.phone.settings import PhoneSettings
from homeiq_executor.tools.tool import Tool

MAX_MESSAGE_BYTES = 16 * 2**20  # The list of all devices comes as one message.


class Fault(NamedTuple):
    cause: str  # In our own words, since anyone can read /health
    detail: str  # For the owner: the user, the action, or what Home Assistant said

    def __str__(self) -> str:
        return f"{self.cause}: {self.detail}"

    @classmethod
    def of(cls, error: Exception) -> "Fault":
        if isinstance(error, BadToken):
            return cls("Home Assistant refuses APPROVAL_HA_TOKEN", str(error))
        if isinstance(error, CommandFailed) and error.code == "unauthorized":
            return cls("APPROVAL_HA_TOKEN must be an administrator's", str(error))
        detail = f"{type(error).__name__}: {error}"
        return cls("Home Assistant cannot be reached at APPROVAL_HA_URL", detail)


async def check(settings: PhoneSettings, tools: Iterable[Tool]) -> list[Fault]:
    """Connect once, as `doctor` and `tools check --connect` do."""
    try:
        async with connected(settings.url, settings.token, max_bytes=MAX_MESSAGE_BYTES) as link:
            held = [await users_behind(one, settings, link) for one in tokens_of(tools)]
            return await faults(settings, link, set().union(*held))
    except (CommandFailed, OSError, aiohttp.ClientError) as error:
        return [Fault.of(error)]


async def faults(settings: PhoneSettings, link: Connection, tools_users: set[str]) -> list[Fault]:
    active = {one["id"] for one in await link.command("config/auth/list") if one["is_active"]}
    actions = (await link.command("get_services")).get("notify", {})
    devices = await link.command("config/device_registry/list")
    found = {
        "APPROVAL_HA_USERS names a user who is unknown or disabled": settings.users - active,
        "A tool holds the token of a user in APPROVAL_HA_USERS, whose taps are therefore ignored. "
        "Give the tools a user of their own": settings.users & tools_users,
        "APPROVAL_HA_NOTIFY names an action that Home Assistant lacks": {
            f"notify.{name}" for name in settings.services if name not in actions
        },
        "APPROVAL_HA_NOTIFY names an action that gets no Approve button; list each phone's own": {
            f"notify.{name}"
            for name in settings.services
            if name in actions and not platform_of(name, devices)
        },
    }
    return [Fault(cause, ", ".join(sorted(names))) for cause, names in found.items() if names]


def tokens_of(tools: Iterable[Tool]) -> set[str]:
    """The Home Assistant tokens with which code can act through these tools."""
    held = set()
    for tool in tools:
        tokens = list(tool.credentials())
        if isinstance(tool, HomeAssistantTool) and tool.entry.admin_token:
            tokens.remove(tool.entry.admin_token)
        held |= {token.strip() for token in tokens}
    return set(filter(_looks_like_home_assistants, held))


async def users_behind(token: str, settings: PhoneSettings, link: Connection) -> set[str]:
    try:
        async with connected(settings.url, token) as as_the_tool:
            return {(await as_the_tool.command("auth/current_user"))["id"]}
    except BadToken as error:
        if error.is_unknown:
            return set()
    # The token is valid, but its user is local-only or disabled. It may still work from the
    # tool's own address, or later, so suspect every such user.
    users = await link.command("config/auth/list")
    return {user["id"] for user in users if user["local_only"] or not user["is_active"]}


def _looks_like_home_assistants(token: str) -> bool:
    """Whether the token is a JWT with the claims of Home Assistant's access tokens.

    The tool's URL cannot tell, since one Home Assistant has many addresses. This check keeps the
    tools' other secrets from being sent to Home Assistant.
    """
    try:
        _, claims, _ = token.split(".")
        return set(json.loads(base64.urlsafe_b64decode(claims + "=="))) == {"iss", "iat", "exp"}
    except (ValueError, TypeError):
        return False
