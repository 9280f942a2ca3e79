"""An entry's connections to Home Assistant.

One standing connection keeps the mirror current. Each call first makes a round trip on it, which
brings all earlier events and shows that the connection is alive.

A call's own commands, such as a query or a write, go over a spare connection that it has to itself
meanwhile. So a large answer, a timeout or a cancellation harms no other call.
"""

import asyncio
import contextlib
import contextvars
import re
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import NamedTuple

import aiohttp

from homeiq_executor.home.connection import BadToken, CommandFailed, Connection, log_in
from homeiq_executor.home.house import House, Json
from homeiq_executor.home.mirror import Mirror
from homeiq_executor.tools.failures import ToolFailure, Transient

_OLDEST_VERSION = (2025, 12)
_AFTER_REFUSAL_SECONDS = 300  # Home Assistant may ban an address after a few failed logins.
_LOGIN_SECONDS = 10
_ALIVE_SECONDS = 5  # A connection that is silent for longer after a question is replaced.
_LOAD_SECONDS = 60  # For each part of the mirror
_ZONE_SECONDS = 2
_MAX_REGISTRY_BYTES = 128 * 2**20  # Some 200,000 entities
_MAX_SPARES = 4


class Snapshot(NamedTuple):
    config: Json
    house: House


class HomeLink:
    def __init__(
        self, url: str, token: str, hide: Sequence[str], http: Callable[[], aiohttp.ClientSession]
    ) -> None:
        self.zone: str | None = None  # As last seen
        self._url = f"{url}/api/websocket"
        self._token = token
        self._hide = hide
        self._http = http
        self._standing: tuple[Connection, Mirror] | None = None
        self._spares: list[Connection] = []
        self._logging_in = asyncio.Lock()
        self._no_login_before = 0.0
        self._refreshing = asyncio.Lock()
        self._next_refresh: asyncio.Task[Snapshot] | None = None
        self._tasks: set[asyncio.Task[Snapshot]] = set()
        self._zone_was_tried = asyncio.Event()
        self._users = 0
        self._is_closed = False

    async def snapshot(self) -> Snapshot:
        """The house, with every change that was made before this call. Raises `ToolFailure`."""
        return await asyncio.shield(self._refresh_soon())

    async def time_zone(self) -> str | None:
        """The zone as last seen. Only the first attempt to learn it is waited for, and briefly."""
        if not self._is_closed and (not self._standing or self._standing[0].reading.done()):
            self._refresh_soon()
        if not self._zone_was_tried.is_set():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._zone_was_tried.wait(), _ZONE_SECONDS)
            self._zone_was_tried.set()
        return self.zone

    def _refresh_soon(self) -> asyncio.Task[Snapshot]:
        """Calls share a refresh that has not begun. It goes on if they are cancelled."""

        def forget(task: asyncio.Task[Snapshot]) -> None:
            self._tasks.remove(task)
            _ = task.cancelled() or task.exception()  # Nobody may be waiting for the error.

        if not self._next_refresh or self._next_refresh.done():
            self._next_refresh = asyncio.create_task(self._refresh(), context=contextvars.Context())
            self._next_refresh.add_done_callback(forget)
            self._tasks.add(self._next_refresh)
        return self._next_refresh

    async def _refresh(self) -> Snapshot:
        async with self._refreshing:
            self._next_refresh = None
            try:
                with as_tool_failures():
                    self._require_good_token()
                    if self._standing:
                        with contextlib.suppress(OSError, aiohttp.ClientError):
                            return await self._read(*self._standing, _ALIVE_SECONDS)
                        await self._disconnect()
                    connection = await self._log_in(_MAX_REGISTRY_BYTES, _LOAD_SECONDS)
                    self._standing = connection, Mirror(connection, self._hide)
                    await self._read_config(connection, _LOGIN_SECONDS)
                    await connection.subscribe(
                        "subscribe_events", self._on_config, event_type="core_config_updated"
                    )
                    await self._standing[1].subscribe()
                    return await self._read(*self._standing, _LOGIN_SECONDS)
            except Exception:
                self._zone_was_tried.set()
                await self._disconnect()
                raise

    async def _read(self, connection: Connection, mirror: Mirror, seconds: float) -> Snapshot:
        return Snapshot(await self._read_config(connection, seconds), await mirror.house())

    async def _read_config(self, connection: Connection, seconds: float) -> Json:
        """This is each call's round trip, since a reload of the core's settings fires no event."""
        async with asyncio.timeout(seconds):
            config: Json = await connection.command("get_config")
        _require_version(config["version"])
        self.zone = config["time_zone"]
        self._zone_was_tried.set()
        if config["state"] != "RUNNING":  # Some entities would be missing.
            raise Transient("Home Assistant is starting or stopping; try again in a minute")
        return config

    def _on_config(self, event: Json) -> None:
        self.zone = event.get("data", {}).get("time_zone", self.zone)

    async def _log_in(self, max_bytes: int, answer_seconds: float | None) -> Connection:
        async with self._logging_in, asyncio.timeout(_LOGIN_SECONDS):
            self._require_good_token()
            try:
                return await log_in(
                    self._url,
                    self._token,
                    http=self._http(),
                    max_bytes=max_bytes,
                    answer_seconds=answer_seconds,
                )
            except BadToken:
                raise self.token_was_refused() from None

    def token_was_refused(self) -> ToolFailure:
        """Stop using the token for a while, and give the error to raise."""
        self._no_login_before = time.monotonic() + _AFTER_REFUSAL_SECONDS
        return _bad_token()

    def _require_good_token(self) -> None:
        if time.monotonic() < self._no_login_before:
            raise _bad_token()

    async def borrow(self, max_bytes: int) -> Connection:
        """A connection that has just answered. Pass it to `give_back` afterwards."""
        if self._spares:
            spare = self._spares.pop()
            async with contextlib.AsyncExitStack() as unless_alive:
                unless_alive.push_async_callback(spare.aclose)
                with contextlib.suppress(OSError, aiohttp.ClientError):
                    async with asyncio.timeout(_ALIVE_SECONDS):
                        await spare.command("ping")
                    unless_alive.pop_all()
                    return spare
        return await self._log_in(max_bytes, None)

    async def give_back(self, spare: Connection) -> None:
        if spare.has_answered_all and len(self._spares) < _MAX_SPARES:
            self._spares.append(spare)
        else:
            await spare.aclose()

    @contextlib.asynccontextmanager
    async def connected(self, max_bytes: int = 2**20) -> AsyncIterator[Connection]:
        """A new connection, for a few commands of our own. Raises `ToolFailure`."""
        with as_tool_failures():
            async with contextlib.aclosing(await self._log_in(max_bytes, _LOGIN_SECONDS)) as new:
                yield new

    @contextlib.asynccontextmanager
    async def in_use(self) -> AsyncIterator[None]:
        """Surrounds each call, so that `close` cuts none off."""
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            if self._is_closed:
                await self.close()

    async def close(self) -> None:
        """Close the connections, now or when the last call that uses them ends."""
        self._is_closed = True
        if not self._users:
            self._next_refresh = None
            for task in (tasks := list(self._tasks)):
                task.cancel()
            await self._disconnect()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _disconnect(self) -> None:
        connections = [*self._spares, *(self._standing[:1] if self._standing else ())]
        self._standing, self._spares = None, []
        await asyncio.gather(*(connection.aclose() for connection in connections))


@contextlib.contextmanager
def as_tool_failures() -> Iterator[None]:
    """Turn whatever goes wrong with a connection into a `ToolFailure`."""
    try:
        yield
    except CommandFailed as error:
        raise explained(error) from None
    except aiohttp.WSServerHandshakeError as error:
        cause = f"the upstream answered {error.status} where Home Assistant's WebSocket should be"
        failure = Transient if error.status >= 500 else ToolFailure
        raise failure(cause, status=error.status) from None
    except TimeoutError:
        raise ToolFailure("Home Assistant does not answer") from None
    except (OSError, aiohttp.ClientError):
        raise Transient("Home Assistant broke off the connection") from None


def explained(error: CommandFailed) -> ToolFailure:
    if error.code == "unknown_command":
        return ToolFailure(
            "this needs an integration that Home Assistant has not loaded, or a newer version"
        )
    if error.code == "unauthorized":
        return ToolFailure("Home Assistant allows this only with an administrator's token")
    return ToolFailure("Home Assistant said: {}", error)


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
