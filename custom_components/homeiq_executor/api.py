"""The executor's HTTP API. No run is ever sent twice, since a run may change the house."""

import json
from collections.abc import Mapping
from typing import Any

import aiohttp
from homeassistant.const import CONF_TOKEN, CONF_URL, CONF_VERIFY_SSL
from homeassistant.core import HomeAssistant
from homeassistant.exceptions import HomeAssistantError, ServiceValidationError
from homeassistant.helpers.aiohttp_client import async_get_clientsession

from .const import DOMAIN

ANSWER_SECONDS = 20
RUN_SECONDS = 3600  # The service ends a run itself, but a run may first wait for approvals.
# The service limits a run to 25 seconds if it sees Home Assistant's own User-Agent, because the
# built-in MCP client times out. This integration can wait longer.
_USER_AGENT = "homeiq-executor-integration/1"


class ExecutorError(HomeAssistantError):
    """`key` names the message in the translations. `status` is the HTTP status, if one came."""

    def __init__(self, key: str, cause: object = "", status: int | None = None) -> None:
        super().__init__(
            translation_domain=DOMAIN,
            translation_key=key,
            translation_placeholders={"cause": str(cause)},
        )
        self.cause, self.status = str(cause), status


class BadRequest(ExecutorError, ServiceValidationError):
    """The action's own data is at fault, such as a program's name or an argument."""


class Executor:
    def __init__(self, hass: HomeAssistant, settings: Mapping[str, Any]) -> None:
        self._session = async_get_clientsession(hass, settings[CONF_VERIFY_SSL])
        self._url = settings[CONF_URL]
        self._token = settings[CONF_TOKEN]
        self.console = f"{self._url}/console"

    async def ask(self, path: str, body: object = None, seconds: float = ANSWER_SECONDS) -> Any:
        """GET, or POST if there is a body. Raises `ExecutorError`."""
        status, data = await self._send(path, body, seconds)
        try:
            answer = loads(data)
            if status == 200 or (path == "/health" and "problems" in answer):
                return answer
            detail = answer["detail"]
            if isinstance(detail, list):
                detail = "; ".join(f"{one['loc'][-1]}: {one['msg']}" for one in detail)
        except (ValueError, LookupError, TypeError):
            raise ExecutorError("not_an_executor", status, status) from None
        if status in (400, 404, 413, 422):
            raise BadRequest("refused", detail, status)
        key = {401: "invalid_auth", 500: "no_reply"}.get(status, "refused")
        raise ExecutorError(key, detail, status)

    async def health(self) -> dict[str, Any]:
        health = await self.ask("/health")
        if not (isinstance(health, dict) and "isolation" in health):
            raise ExecutorError("not_an_executor", 200)
        return health

    async def download(self, link: str) -> bytes | None:
        """A run's file, or None if the service no longer has it.

        Only the link's path is used. Its host may be a public one that Home Assistant cannot reach.
        """
        path = "/files/" + link.rpartition("/files/")[2]
        status, data = await self._send(path, None, ANSWER_SECONDS)
        return data if status == 200 else None

    async def _send(self, path: str, body: object, seconds: float) -> tuple[int, bytes]:
        try:
            async with self._session.request(
                "GET" if body is None else "POST",
                self._url + path,
                json=body,
                headers={"Authorization": f"Bearer {self._token}", "User-Agent": _USER_AGENT},
                timeout=aiohttp.ClientTimeout(total=seconds, sock_connect=10),
                allow_redirects=False,
            ) as response:
                return response.status, await response.read()
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise ExecutorError("cannot_connect", error) from error
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ExecutorError("no_reply", str(error) or "Timeout") from error


def loads(text: str | bytes) -> Any:
    return json.loads(text, parse_int=_integer)


def _integer(digits: str) -> int | str:
    """Home Assistant cannot write an integer of over 64 bits as JSON. As text it stays exact."""
    return number if -(2**63) <= (number := int(digits)) < 2**63 else digits
