"""Carries out a planned write, once, and finds out what it changed."""

import asyncio
import contextlib
import re

from homeiq_executor.home import effects, pushes
from homeiq_executor.home.connection import CommandFailed
from homeiq_executor.home.history import shown_state
from homeiq_executor.home.house import Entity, Json
from homeiq_executor.home.link import HomeLink, explained
from homeiq_executor.home.pictures import KEPT_SECONDS, Pictures
from homeiq_executor.home.session import HomeSession, home_session
from homeiq_executor.home.times import Clock
from homeiq_executor.tools.call_context import Arguments, CallContext, Noted, Unparsed
from homeiq_executor.tools.failures import ToolFailure, too_slow
from homeiq_executor.tools.redaction import MARK

OWN_NOTIFICATIONS = "notify.persistent_notification"
_CONFIRM_SECONDS = 3
AFTER_ANSWER_SECONDS = _CONFIRM_SECONDS + 8  # With time to replace a dead connection
_POLL_SECONDS = 0.02
_BEFORE_ACTING = ("invalid_format", "not_found", "unauthorized")  # Codes of Home Assistant's errors
_MOST_NAMED = 10
_WEBHOOKS = re.compile(r"(?<=webhook id\(s\) )\w+(, \w+)*")  # One can act as its phone's user.


async def write(
    link: HomeLink,
    admin_link: HomeLink,
    pictures: Pictures,
    planned: Arguments,
    context: CallContext,
    timeout: float,
) -> Unparsed:
    """`timeout` is for Home Assistant's answer. The wait for the entities comes after it."""
    sent: _Write | None = None
    try:
        async with asyncio.timeout(timeout), home_session(link, context) as session:
            await session.connect()
            picture = await pictures.upload(context.attachment) if context.attachment else None
            sent = _Write(session, admin_link, planned, picture)
            await sent.send()
    except TimeoutError:
        if sent:
            raise too_slow(timeout, writes=True) from None
        raise ToolFailure(
            "Home Assistant did not answer, so nothing was sent", unsent=True
        ) from None
    except ToolFailure as failure:
        if not sent:  # At most a picture was.
            failure.unsent, failure.unanswered = True, False
        raise
    if picture and sent.reached_nobody:
        await pictures.remove(picture)
    return await sent.outcome(link)


class _Write:
    def __init__(
        self, session: HomeSession, admin_link: HomeLink, planned: Arguments, picture: str | None
    ) -> None:
        self._session = session
        self._admin_link = admin_link
        self._picture = picture  # Its path in Home Assistant
        self._house = session.house  # As it was before the write
        self._domain, self._service = planned["domain"], planned["service"]
        self._data = planned["data"]
        # Each phone has an action of its own, and is no entity.
        self._by_action = self._domain == "notify" and self._service != "send_message"
        self._targets: list[str] = planned["entity_id"]
        if self._by_action and not self._targets:
            self._targets = [f"notify.{self._service}"]
        self._response: object = None
        self._errors: dict[str, CommandFailed] = {}  # By action

    @property
    def reached_nobody(self) -> bool:
        return len(self._errors) == len(self._targets)

    async def send(self) -> None:
        if self._picture and self._targets == [OWN_NOTIFICATIONS]:
            # A browser sends no login for a picture, so the path must carry its own signature.
            link = await self._session.get(
                "auth/sign_path", path=self._picture, expires=KEPT_SECONDS
            )
            self._data = self._data | {"message": f"{self._data['message']}\n\n![]({link['path']})"}
        elif self._picture:
            self._data = self._data | {"data": {"image": self._picture}}
        if self._by_action:
            for name in self._targets:  # A phone that is away must not stop the others.
                await self._call(name.removeprefix("notify."))
        elif self._targets:
            await self._call(self._service, target={"entity_id": self._targets})
        else:
            await self._call(self._service)

    async def _call(self, service: str, **target: object) -> None:
        about = self._house.services.get(self._domain, {}).get(service, ())
        fields = target | {"service_data": self._data, "return_response": "response" in about}
        try:
            async with pushes.watching(self._admin_link, service):
                result = await self._session.get(
                    "call_service", domain=self._domain, service=service, **fields
                )
        except CommandFailed as error:
            message = _WEBHOOKS.sub(MARK, self._house.scrubbed(str(error)))
            self._errors[f"{self._domain}.{service}"] = CommandFailed(message, error.code)
        except (OSError, ToolFailure):
            raise ToolFailure(
                "the call was sent, but Home Assistant broke off or its answer was too large, so "
                "it may have been carried out. It was not sent again; read the state to find out",
                unanswered=True,
            ) from None
        else:
            self._response = result.get("response")

    async def outcome(self, link: HomeLink) -> Unparsed:
        error = next(iter(self._errors.values()), None)
        if self._by_action:
            if error and self.reached_nobody:
                raise explained(error)
            notes = [f"{name} did not get it: {error}" for name, error in self._errors.items()]
            return self._answer(
                [one for one in self._targets if one not in self._errors], [], notes
            )
        if error and (error.code in _BEFORE_ACTING or not self._targets):
            raise explained(error)
        before = list(filter(None, map(self._house.entities.get, self._targets)))
        action = f"{self._domain}.{self._service}"
        checks = {one.id: effects.expected(action, self._data, one) for one in before}
        reached = [one.id for one in before if one.state != "unavailable"]
        # Home Assistant calls all the entities, and reports only the first error.
        awaited = [] if error and len(reached) == 1 else reached
        after = await _settled(link, {name: checks[name] for name in awaited}) if before else {}
        changes = [
            _change(one, after.get(one.id), checks[one.id], self._session.clock) for one in before
        ]
        self._session.context.report_changes(changes)
        lacks = [
            _lack(name, after.get(name), checks[name])
            for change in changes
            if change["confirmed"] is False and (name := change["entity_id"])
        ]
        if error:
            raise _partly_failed(error, changes, lacks)
        note = f"Not confirmed within {_CONFIRM_SECONDS} seconds: {_some(lacks)}."
        return self._answer(reached, changes, [note] if lacks else [])

    def _answer(self, reached: list[str], changes: list[Json], notes: list[str]) -> Unparsed:
        missed = set(self._targets) - set(reached)
        answer = {
            "entities": reached,
            "unavailable": [name for name in self._targets if name in missed],
            "changes": changes,
        }
        local, scrubbed = self._session.clock.local, self._house.scrubbed
        return self._session.answer(
            lambda: Noted(answer | {"response": local(scrubbed(self._response))}, notes)
        )


async def _settled(link: HomeLink, checks: dict[str, list[effects.Check]]) -> dict[str, Entity]:
    """The entities, once these pass their checks or the time is over. Empty if none can be read."""
    now = asyncio.get_running_loop().time
    deadline = now() + _CONFIRM_SECONDS
    with contextlib.suppress(ToolFailure, TimeoutError):
        async with asyncio.timeout(AFTER_ANSWER_SECONDS - 1):
            while True:
                is_last = now() >= deadline
                found = (await link.snapshot()).house.entities
                waiting = (
                    effects.unmet(checks[name], found[name]) for name in checks if name in found
                )
                if is_last or not any(waiting):
                    return found
                await asyncio.sleep(_POLL_SECONDS)
    return {}


def _change(
    before: Entity, after: Entity | None, checks: list[effects.Check], clock: Clock
) -> Json:
    confirmed: bool | None = None
    if checks and (not after or before.state == "unavailable" or effects.unmet(checks, after)):
        confirmed = False
    elif checks and all(test for _, test in checks):
        confirmed = True
    old, new = before.attributes, (after or before).attributes
    pairs = {key: [old.get(key), new.get(key)] for key in old | new}
    return {
        "entity_id": before.id,
        "before": shown_state(before.id, before.state, clock),
        "after": after and shown_state(after.id, after.state, clock),
        "attributes": clock.local({key: pair for key, pair in pairs.items() if pair[0] != pair[1]}),
        "confirmed": confirmed,
    }


def _lack(name: str, entity: Entity | None, checks: list[effects.Check]) -> str:
    if not entity:
        return f"{name} cannot be read now"
    values = {key: effects.shown(entity, key) for key in effects.unmet(checks, entity)}
    parts = [
        f"has no {key}" if value is None else f"has {key} {value}"
        for key, value in values.items()
        if key != "state"
    ]
    return " and ".join([f"{name} is {entity.state}", *parts])


def _partly_failed(error: CommandFailed, changes: list[Json], lacks: list[str]) -> ToolFailure:
    done = [
        f"{one['entity_id']} is {one['after']} (was {one['before']})"
        for one in changes
        if one["confirmed"]
    ]
    unknown = [one["entity_id"] for one in changes if one["confirmed"] is None]
    parts = {"Done": done, "Not done": lacks, "Not known": unknown}
    template = "".join(f". {title}: {{}}" for title, some in parts.items() if some)
    quoted = [_some(some) for some in parts.values() if some]
    return ToolFailure("Home Assistant said: {}" + template, str(error).rstrip("."), *quoted)


def _some(texts: list[str]) -> str:
    more = f"; and {len(texts) - _MOST_NAMED} more" if len(texts) > _MOST_NAMED else ""
    return "; ".join(texts[:_MOST_NAMED]) + more
