"""One call's time with Home Assistant.

Each call has its own connection and reads the registries afresh, so nothing can be stale, and a
restart of Home Assistant fails only the calls that were under way.
"""

import asyncio
import contextlib
import functools
import json
import re
import time
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import aiohttp

from homeiq_executor.home import connection, tables
from homeiq_executor.home.house import COMMANDS, House, Json
from homeiq_executor.home.times import Clock
from homeiq_executor.system.offload import offload
from homeiq_executor.tools.call_context import WIRE_FACTOR, CallContext, Unparsed
from homeiq_executor.tools.failures import ToolFailure, Transient

_LEAST_WIRE_BYTES = 24 * 2**20  # However small answers must be, the registries have to arrive.
_AFTER_REFUSAL_SECONDS = 300
_OLDEST_VERSION = (2025, 12)
_Result = TypeVar("_Result")


@dataclass
class Logins:
    """What an entry's calls share. Home Assistant may ban an address after a few failed logins."""

    one_at_a_time: asyncio.Lock = field(default_factory=asyncio.Lock)
    not_before: float = 0
    zone: str | None = None  # As of the last login


class Visit:
    def __init__(
        self,
        link: connection.Connection,
        config: Json,
        hide: Sequence[str],
        context: CallContext,
    ) -> None:
        self.config = config
        self.clock = Clock(config["time_zone"])
        self.context = context
        self._link = link
        self._hide = hide
        self._read = 0

    async def unparsed(
        self, kind: str, digest: Callable[[bytes], bytes] | None = None, /, **fields: object
    ) -> bytes:
        """With `digest`, only what that makes of the result is held, and counts to the limit."""
        result = await self._link.unparsed(kind, **fields)
        if digest:
            result = await _parsed(functools.partial(digest, result), len(result))
        self._read += len(result)
        if self._read > (most := _most_bytes(self.context)):
            raise tables.too_much(self._read / most)
        await self.context.make_room(self._read, most=self._read)
        return result

    async def expect_much(self) -> None:
        """Reserve memory first: a WebSocket message cannot be held back once it is asked for."""
        await self.context.make_room(_most_bytes(self.context), most=_most_bytes(self.context))

    async def get(self, kind: str, /, **fields: object) -> Any:
        result = await self.unparsed(kind, **fields)
        return await _parsed(lambda: json.loads(result), len(result))

    async def house(self, whole: Collection[str] = ()) -> House:
        results = [await self.unparsed(kind) for kind in COMMANDS]
        house = await _parsed(lambda: House(results, self._hide, whole), sum(map(len, results)))
        ids = list(house.entities)
        house.add_aliases(await self.get("config/entity_registry/get_entries", entity_ids=ids))
        return house

    async def response(self, action: str, entity_ids: list[str], **data: object) -> Any:
        """Call an action that only reads."""
        domain, service = action.split(".")
        result = await self.get(
            "call_service",
            domain=domain,
            service=service,
            target={"entity_id": entity_ids},
            service_data=data,
            return_response=True,
        )
        return result["response"]

    def answer(self, make: Callable[[], Any]) -> Unparsed:
        return Unparsed(self._read, make)

    def table(self, make: Callable[[], tables.Table]) -> Unparsed:
        return self.answer(lambda: make().packed(self.context.max_bytes))


def _most_bytes(context: CallContext) -> int:
    return max(WIRE_FACTOR * context.max_bytes, _LEAST_WIRE_BYTES)


async def _parsed(parse: Callable[[], _Result], size: int) -> _Result:
    return await offload(parse, size=size, memory=2**26 + 64 * size)


@contextlib.asynccontextmanager
async def visiting(
    session: aiohttp.ClientSession,
    url: str,
    token: str,
    logins: Logins,
    *,
    hide: Sequence[str],
    context: CallContext,
) -> AsyncIterator[Visit]:
    """Log in. Whatever goes wrong with the connection inside the block becomes a `ToolFailure`."""
    most = _most_bytes(context)
    try:
        async with contextlib.AsyncExitStack() as stack:
            async with logins.one_at_a_time:
                if time.monotonic() < logins.not_before:
                    raise _bad_token()
                link = await stack.enter_async_context(
                    connection.connected(
                        f"{url}/api/websocket",
                        token,
                        through=session,
                        max_bytes=most,
                        answer_seconds=None,
                    )
                )
            config = await link.command("get_config")
            _require_version(config["version"])
            logins.zone = config["time_zone"]
            if config["state"] != "RUNNING":  # Some entities would be missing.
                raise Transient("Home Assistant is starting or stopping; try again in a minute")
            yield Visit(link, config, hide, context)
    except connection.BadToken:
        logins.not_before = time.monotonic() + _AFTER_REFUSAL_SECONDS
        raise _bad_token() from None
    except connection.Refused as refusal:
        raise _explained(refusal) from None
    except connection.TooLarge as error:
        raise tables.too_much(error.size / most) from None
    except aiohttp.WSServerHandshakeError as error:
        cause = f"the upstream answered {error.status} where Home Assistant's WebSocket should be"
        failure = Transient(cause) if error.status >= 500 else ToolFailure(cause)
        failure.status = error.status
        raise failure from None
    except (OSError, aiohttp.ClientError):
        raise Transient("Home Assistant broke off the connection") from None


def _require_version(version: str) -> None:
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_VERSION:
        oldest = ".".join(map(str, _OLDEST_VERSION))
        raise ToolFailure(
            f"Home Assistant {{}} is too old; update it to {oldest} or later", version
        )


def _bad_token() -> ToolFailure:
    return ToolFailure(
        "Home Assistant refuses the entry's token. The owner must correct it and reload; "
        "until then it is tried only every five minutes, since failed logins can lead to a ban"
    )


def _explained(refusal: connection.Refused) -> ToolFailure:
    if refusal.code == "unknown_command":
        return ToolFailure(
            "this needs an integration that Home Assistant has not loaded, or a newer version"
        )
    if refusal.code == "unauthorized" or str(refusal) == "Unauthorized":
        return ToolFailure("Home Assistant allows this only with an administrator's token")
    return ToolFailure("Home Assistant said: {}", refusal)
