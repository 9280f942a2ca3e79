"""Finds the pushes to phones that failed. A notify action succeeds either way, and only logs it."""

import contextlib
from collections.abc import AsyncIterator

from homeiq_executor.home.connection import CommandFailed, Connection
from homeiq_executor.home.house import folded
from homeiq_executor.home.link import HomeLink
from homeiq_executor.home.session import require_admin
from homeiq_executor.tools.failures import ToolFailure

PHONE = "mobile_app_"  # Each phone's notify action starts so.
_LOGGER = "homeassistant.components.mobile_app.notify"
_MAX_LOG_BYTES = 24 * 2**20


async def failures(admin: Connection) -> dict[float, list[str]]:
    """The log has one entry for each kind of failure: its last time, and its last few messages."""
    entries = await admin.command("system_log/list")
    return {one["timestamp"]: one["message"] for one in entries if one["name"] == _LOGGER}


@contextlib.asynccontextmanager
async def watching(admin_link: HomeLink, service: str) -> AsyncIterator[None]:
    """Raise `CommandFailed` after the block, if a push to the phone of this action failed in it."""
    before = await _readable_failures(admin_link) if service.startswith(PHONE) else None
    yield
    if before is None:
        return
    phone = folded(service.removeprefix(PHONE)).replace(" ", "")
    for time, messages in (await _readable_failures(admin_link) or {}).items():
        for message in messages:
            # Another program's push may fail meanwhile, so the message must name this phone.
            if time not in before and folded(message).replace(" ", "").endswith(phone):
                raise CommandFailed(message)


async def _readable_failures(admin_link: HomeLink) -> dict[float, list[str]] | None:
    """None if the log cannot be read, as without an administrator's token."""
    with contextlib.suppress(ToolFailure):
        async with admin_link.connected(_MAX_LOG_BYTES) as admin:
            await require_admin(admin, "the log")
            return await failures(admin)
    return None
