"""Home Assistant as `connect` reaches it, and the users that `connect` makes there."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from homeiq_executor.errors import SetupError
from homeiq_executor.home.connection import BadToken, CommandFailed, Connection, connected
from homeiq_executor.home.entry import HomeAssistantEntry
from homeiq_executor.home.house import Json
from homeiq_executor.home.link import as_tool_failures
from homeiq_executor.tools.failures import ToolFailure
from homeiq_executor.tools.variables import Variables

_MAX_MESSAGE_BYTES = 128 * 2**20  # The entity registry comes as one message.
_ANSWER_SECONDS = 60
_TOKEN_DAYS = 3650  # As for a token from the profile page
_CLIENT = "http://localhost/"  # The login needs a URL as the client's id, and never visits it.
_PASSWORDS = "config/auth_provider/homeassistant"


class TokenRefused(SetupError):
    pass


@dataclass(frozen=True)
class Upstream:
    url: str
    fields: Mapping[str, Any]  # Of the house's entry so far, such as the headers for a proxy

    @property
    def websocket_url(self) -> str:
        return f"{self.url}/api/websocket"

    def entry(self, token: str = "none") -> HomeAssistantEntry:
        ours = {"kind": "home_assistant", "url": self.url, "token": token, "admin_token": None}
        try:
            return HomeAssistantEntry.model_validate({**self.fields, **ours}, context=Variables())
        except ValidationError as error:
            problem = error.errors()[0]
            cause = [*map(str, problem["loc"]), problem["msg"].removeprefix("Value error, ")]
            raise SetupError(f"The house's entry cannot be used: {': '.join(cause)}") from None

    @contextlib.asynccontextmanager
    async def logged_in(self, token: str) -> AsyncIterator[Connection]:
        """Turns each failure of the connection, or of a command on it, into `SetupError`."""
        limits: dict[str, Any] = {
            "max_bytes": _MAX_MESSAGE_BYTES,
            "answer_seconds": _ANSWER_SECONDS,
        }
        try:
            with as_tool_failures():
                try:
                    http = self.entry().session()
                    async with connected(self.websocket_url, token, http=http, **limits) as link:
                        yield link
                except BadToken as error:
                    raise TokenRefused(f"{self.url} refuses the token: {error}") from None
        except ToolFailure as failure:
            raise SetupError(f"{self.url}: {failure}") from None

    async def user_of(self, token: str | None) -> Json | None:
        """None unless the token works."""
        if token:
            with contextlib.suppress(TokenRefused):
                async with self.logged_in(token) as link:
                    return dict(await link.command("auth/current_user"))
        return None

    async def users(self, token: str) -> dict[str, str]:
        """The users' names, by id."""
        async with self.logged_in(token) as link:
            return {user["id"]: user["name"] for user in await link.command("config/auth/list")}

    async def delete_users(self, token: str, ids: Collection[str]) -> None:
        async with self.logged_in(token) as link:
            for user_id in ids:
                await link.command("config/auth/delete", user_id=user_id)

    async def add_user(self, token: str, name: str, *, admin: bool) -> tuple[str, str]:
        """Return the new user's id and long-lived token.

        Only a user can make its own token, so the user has a password until that is done.
        """
        login = {"username": f"homeiq-{secrets.token_hex(8)}", "password": secrets.token_hex(24)}
        groups = ["system-admin" if admin else "system-users"]
        async with self.logged_in(token) as link:
            user = (await link.command("config/auth/create", name=name, group_ids=groups))["user"]
            try:
                await link.command(f"{_PASSWORDS}/create", user_id=user["id"], **login)
            except CommandFailed as error:
                raise ToolFailure("it cannot give a user a password: {}", error) from None
            async with self.logged_in(await self._short_lived_token(login)) as own:
                made = await own.command(
                    "auth/long_lived_access_token",
                    client_name="homeiq-executor",
                    lifespan=_TOKEN_DAYS,
                )
            await link.command(f"{_PASSWORDS}/delete", username=login["username"])
        return user["id"], made

    async def _short_lived_token(self, login: Mapping[str, str]) -> str:
        async with asyncio.timeout(_ANSWER_SECONDS), self.entry().session() as http:

            async def post(path: str, wanted: str, **body: Any) -> str:
                async with http.post(self.url + path, **body) as answer:
                    if answer.ok and (value := (await answer.json()).get(wanted)):
                        return str(value)
                raise ToolFailure(f"the new user cannot log in (status {answer.status})")

            client = {"client_id": _CLIENT}
            start = client | {"redirect_uri": _CLIENT, "handler": ["homeassistant", None]}
            flow = await post("/auth/login_flow", "flow_id", json=start)
            code = await post(f"/auth/login_flow/{flow}", "result", json={**client, **login})
            grant = client | {"grant_type": "authorization_code", "code": code}
            form = {"Content-Type": "application/x-www-form-urlencoded"}
            return await post("/auth/token", "access_token", data=grant, headers=form)
