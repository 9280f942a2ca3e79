"""A typed client for the HTTP API, in a sync and an async form.

    with Client("http://127.0.0.1:8030", token) as client:
        reply = client.execute("sum(watts)", context={"watts": [40, 60]})

A request is sent again only when the code certainly did not run: no connection was made, or the
service answered 429 or 503. So code that calls a write tool never runs twice.
"""

import asyncio
import contextlib
import json
import time
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeVar

import httpx
import pydantic

from tests.released.at_24e1ceb.schemas import ExecuteReply, Health, PoolReport, ToolCall

__all__ = [
    "AsyncClient",
    "Client",
    "ExecuteReply",
    "ExecutorError",
    "Health",
    "NotRun",
    "OutcomeUnknown",
    "PoolReport",
    "ToolCall",
]

DEFAULT_URL = "http://127.0.0.1:8030"
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_LONGEST_PAUSE = 60.0
_Model = TypeVar("_Model", bound=pydantic.BaseModel)


class ExecutorError(Exception):
    """`status` is the HTTP status, or None if no reply came. `detail` is the service's reason."""

    def __init__(self, detail: object, status: int | None = None) -> None:
        super().__init__(detail if isinstance(detail, str) else json.dumps(detail))
        self.detail = detail
        self.status = status


class NotRun(ExecutorError):
    """The request was refused, or never arrived. The code did not run."""


class OutcomeUnknown(ExecutorError):
    """The connection broke or the service failed. The code may have run."""


class _Call:
    """One request and its retries, without the I/O."""

    def __init__(self, retries: int) -> None:
        self._retries = retries
        self._tried = 0

    def pause(self, result: httpx.Response | httpx.HTTPError) -> float | None:
        """How long to wait before sending again, or None to stop here."""
        self._tried += 1
        if self._tried > self._retries:
            return None
        if isinstance(result, _NEVER_SENT):
            return min(0.1 * 2.0**self._tried, _LONGEST_PAUSE)
        if isinstance(result, httpx.Response) and _was_turned_away(result):
            return min(float(result.headers["Retry-After"]), _LONGEST_PAUSE)
        return None


def _was_turned_away(response: httpx.Response) -> bool:
    """A proxy's 503 says nothing about the code. Ours has a request id and a time to wait."""
    ours = (
        "X-Request-ID" in response.headers and response.headers.get("Retry-After", "").isdecimal()
    )
    return ours and response.status_code in (429, 503)


def _read(result: httpx.Response | httpx.HTTPError, model: type[_Model]) -> _Model:
    if isinstance(result, httpx.HTTPError):
        where = result.request.url.copy_with(path="/", userinfo=b"")
        if isinstance(result, _NEVER_SENT):
            raise NotRun(f"Cannot reach {where}: {result}") from result
        raise OutcomeUnknown(f"No reply from {where}: {result!r}") from result
    status = result.status_code
    try:
        body = result.json()
        if result.is_success or (model is Health and "status" in body):
            return model.model_validate(body)
        detail = body["detail"]
    except (ValueError, KeyError, TypeError):
        detail = f"The reply, with status {status}, is not the executor's"
    refused = result.is_client_error or _was_turned_away(result)
    raise (NotRun if refused else OutcomeUnknown)(detail, status)


def _check_url(url: str) -> None:
    with contextlib.suppress(httpx.InvalidURL):
        parts = httpx.URL(url)
        if parts.scheme in ("http", "https") and parts.host and 0 <= (parts.port or 0) < 2**16:
            return
    raise ValueError(f"'{url}' is not a URL such as {DEFAULT_URL}")


def _options(url: str, token: str, timeout: float) -> dict[str, Any]:
    _check_url(url)
    if not (token.isascii() and token.isprintable()) or token != token.strip():
        raise ValueError("The token must be printable ASCII, with no space or line end around it")
    # A proxy from the environment would be handed the token.
    headers = {"X-Executor-Token": token, "Content-Type": "application/json"}
    return {"base_url": url, "headers": headers, "timeout": timeout, "trust_env": False}


def _body(
    code: str, context: Mapping[str, Any] | None, timeout: float | None, tools: Sequence[str] | None
) -> bytes:
    fields = {
        "code": code,
        "context": None if context is None else dict(context),
        "timeout": timeout,
        # The letters of "data.*" would include "*", so a string is left for the service to refuse.
        "tools": tools if tools is None or isinstance(tools, str) else list(tools),
    }
    return json.dumps(fields, separators=(",", ":")).encode()


class Client:
    """`timeout` bounds the wait for a reply: keep it above the queue's and the run's together."""

    def __init__(
        self, url: str = DEFAULT_URL, token: str = "", *, retries: int = 3, timeout: float = 120
    ) -> None:
        self._http = httpx.Client(**_options(url, token, timeout))
        self._retries = retries

    def execute(
        self,
        code: str,
        context: Mapping[str, Any] | None = None,
        *,
        timeout: float | None = None,
        tools: Sequence[str] | None = None,
    ) -> ExecuteReply:
        """Run code. If the code itself fails, the reply says so and nothing is raised."""
        body, call = _body(code, context, timeout, tools), _Call(self._retries)
        while (pause := call.pause(result := self._send("POST", "/execute", body))) is not None:
            time.sleep(pause)
        return _read(result, ExecuteReply)

    def health(self) -> Health:
        return _read(self._send("GET", "/health"), Health)

    def pool(self) -> PoolReport:
        return _read(self._send("GET", "/pool"), PoolReport)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def _send(
        self, method: str, path: str, body: bytes | None = None
    ) -> httpx.Response | httpx.HTTPError:
        try:
            return self._http.request(method, path, content=body)
        except httpx.HTTPError as error:
            return error


class AsyncClient:
    """`Client` for asyncio."""

    def __init__(
        self, url: str = DEFAULT_URL, token: str = "", *, retries: int = 3, timeout: float = 120
    ) -> None:
        self._http = httpx.AsyncClient(**_options(url, token, timeout))
        self._retries = retries

    async def execute(
        self,
        code: str,
        context: Mapping[str, Any] | None = None,
        *,
        timeout: float | None = None,
        tools: Sequence[str] | None = None,
    ) -> ExecuteReply:
        body, call = _body(code, context, timeout, tools), _Call(self._retries)
        while (
            pause := call.pause(result := await self._send("POST", "/execute", body))
        ) is not None:
            await asyncio.sleep(pause)
        return _read(result, ExecuteReply)

    async def health(self) -> Health:
        return _read(await self._send("GET", "/health"), Health)

    async def pool(self) -> PoolReport:
        return _read(await self._send("GET", "/pool"), PoolReport)

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_error: object) -> None:
        await self.close()

    async def _send(
        self, method: str, path: str, body: bytes | None = None
    ) -> httpx.Response | httpx.HTTPError:
        try:
            return await self._http.request(method, path, content=body)
        except httpx.HTTPError as error:
            return error
