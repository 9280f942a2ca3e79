"""Sends notifications through Home Assistant's notify actions, and detects failed pushes."""

import fnmatch
import functools
import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any

from homeiq_executor.home import pushes
from homeiq_executor.home.connection import CommandFailed, Connection
from homeiq_executor.home.phone.notification import Notification, Platform

log = logging.getLogger(__name__)

_ANDROID_12 = 31  # The app registers Android's API level as the version.
_Device = dict[str, Any]


class Delivery:
    """One notification on its way to each phone."""

    def __init__(self, notification: Notification, services: Sequence[str]) -> None:
        self.notification = notification
        self.unsent = list(services)
        self.has_failed = False  # Whether the last try left a phone without it
        self._services = services
        self._log_once = functools.cache(log.error)

    async def send(self, connection: Connection) -> None:
        """Try each phone in `unsent` once. A retry is safe, since it replaces the earlier copy."""
        devices = await connection.command("config/device_registry/list")
        for service in list(self.unsent):
            self._warn_of_old_androids(phones_of(service, devices))
            showing = self.notification.showing(platform_of(service, devices))
            try:
                await push(connection, service, showing)
                self.unsent.remove(service)
            # This also happens while Home Assistant is starting, before the action exists.
            except CommandFailed as error:
                self._log_once(f"notify.{service} failed, and will be tried again: {error}")
        self.has_failed = bool(self.unsent)

    async def clear(self, connection: Connection) -> None:
        for service in self._services:
            try:
                await _notify(connection, service, self.notification.clearing())
            except CommandFailed as error:
                if service not in self.unsent:
                    log.error("notify.%s did not withdraw a notification: %s", service, error)

    def _warn_of_old_androids(self, phones: list[_Device]) -> None:
        for phone in phones:
            apple, version = phone["manufacturer"] == "Apple", str(phone["sw_version"])
            if not apple and version.isdecimal() and int(version) < _ANDROID_12:
                self._log_once(
                    f"The phone '{phone['name']}' is older than Android 12, so Approve works "
                    "there without unlocking."
                )


def platform_of(service: str, devices: list[_Device]) -> Platform | None:
    """None unless all the phones that a notify action may reach are of one kind."""
    apple = {phone["manufacturer"] == "Apple" for phone in phones_of(service, devices)}
    return None if len(apple) != 1 else "ios" if apple.pop() else "android"


def phones_of(service: str, devices: list[_Device]) -> list[_Device]:
    """Return the phones whose name best matches the notify action's name.

    If no name matches, as for a notify group, return all phones.
    """

    def fit(phone: _Device) -> int:
        # Home Assistant transliterates the name, so match only its ASCII letters and digits.
        pattern = "mobile_app_" + re.sub(r"[^a-z0-9]+", "*", str(phone["name"]).lower())
        return len(pattern) if fnmatch.fnmatchcase(service, pattern) else 0

    phones = [
        device
        for device in devices
        if any(identifier[0] == "mobile_app" for identifier in device.get("identifiers", ()))
    ]
    best = max(map(fit, phones), default=0)
    return [phone for phone in phones if fit(phone) == best]


async def push(connection: Connection, service: str, data: Mapping[str, object]) -> None:
    """Send a notification, and raise `CommandFailed` if the push fails."""
    before = await pushes.failures(connection)
    await _notify(connection, service, data)
    for time, messages in (await pushes.failures(connection)).items():
        if time not in before:
            raise CommandFailed(messages[-1])


async def _notify(connection: Connection, service: str, data: Mapping[str, object]) -> None:
    await connection.command("call_service", domain="notify", service=service, service_data=data)
