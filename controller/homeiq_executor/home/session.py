"""One call's dealings with Home Assistant: the house as the call found it, and its commands."""

import asyncio
import contextlib
import functools
import json
from collections.abc import AsyncIterator, Callable
from typing import Any, TypeVar

from homeiq_executor.home import tables
from homeiq_executor.home.connection import Connection, TooLarge
from homeiq_executor.home.link import HomeLink, Snapshot, as_tool_failures
from homeiq_executor.home.times import Clock
from homeiq_executor.system.offload import offload
from homeiq_executor.tools.call_context import WIRE_FACTOR, CallContext, Unparsed
from homeiq_executor.tools.failures import CallRefused

_LEAST_WIRE_BYTES = 24 * 2**20  # However small answers must be, the list of statistics must arrive.
_BYTES_PER_ENTITY = 400  # About the size of a row, to judge whether an answer is much work
_Result = TypeVar("_Result")


class HomeSession:
    def __init__(self, link: HomeLink, snapshot: Snapshot, context: CallContext) -> None:
        self.config, self.house = snapshot
        self.clock = Clock(self.config["time_zone"])
        self.context = context
        self._link = link
        self._most_bytes = max(WIRE_FACTOR * context.max_bytes, _LEAST_WIRE_BYTES)
        self._read = 0
        self._connecting = asyncio.Lock()
        self._connection: Connection | None = None

    async def connect(self) -> Connection:
        """Borrow a connection for this call's commands. Many calls need none."""
        async with self._connecting:
            self._connection = self._connection or await self._link.borrow(self._most_bytes)
        return self._connection

    async def aclose(self) -> None:
        if self._connection:
            await self._link.give_back(self._connection)

    async def unparsed(
        self, kind: str, digest: Callable[[bytes], bytes] | None = None, /, **fields: object
    ) -> bytes:
        """With `digest`, only what that makes of the result is held, and counts to the limit."""
        try:
            result = await (await self.connect()).unparsed(kind, **fields)
        except TooLarge as error:
            raise tables.too_much(error.size / self._most_bytes) from None
        if digest:
            result = await _parsed(functools.partial(digest, result), len(result))
        self._read += len(result)
        if self._read > self._most_bytes:
            raise tables.too_much(self._read / self._most_bytes)
        await self.context.make_room(self._read, most=self._read)
        return result

    async def expect_much(self) -> None:
        """Reserve memory first: a WebSocket message cannot be held back once it is asked for."""
        await self.context.make_room(self._most_bytes, most=self._most_bytes)

    async def get(self, kind: str, /, **fields: object) -> Any:
        result = await self.unparsed(kind, **fields)
        return await _parsed(lambda: json.loads(result), len(result))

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

    def answer(self, make: Callable[[], Any], entities: int = 0) -> Unparsed:
        """`entities` is how many `make` goes through. Much work is done in a child process."""
        return Unparsed(self._read + entities * _BYTES_PER_ENTITY, make)

    def table(self, make: Callable[[], tables.Table], entities: int = 0) -> Unparsed:
        return self.answer(lambda: make().packed(self.context.max_bytes), entities)


async def require_admin(connection: Connection, what: str) -> None:
    """Ask first, since over REST a refusal of any other user counts as a failed login."""
    if not (await connection.command("auth/current_user"))["is_admin"]:
        raise CallRefused(
            f"{what} needs an administrator's token. The owner can give one as `admin_token` in "
            "the house's entry of the tools file"
        )


async def _parsed(parse: Callable[[], _Result], size: int) -> _Result:
    return await offload(parse, size=size)


@contextlib.asynccontextmanager
async def home_session(
    link: HomeLink, context: CallContext, commands: HomeLink | None = None
) -> AsyncIterator[HomeSession]:
    """Whatever goes wrong with a connection inside the block becomes a `ToolFailure`.

    The house is as `link` sees it. The session's commands go over `commands`, if that is given.
    """
    commands = commands or link
    async with (
        link.in_use(),
        commands.in_use(),
        contextlib.aclosing(HomeSession(commands, await link.snapshot(), context)) as session,
    ):
        with as_tool_failures():
            yield session
