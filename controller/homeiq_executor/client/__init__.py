"""A typed client for the HTTP API, in a sync and an async form.

    with Client() as client:  # Or Client("http://127.0.0.1:8030", token)
        reply = client.execute("sum(watts)", context={"watts": [40, 60]})

A request is sent again only when the code certainly did not run: no connection was made, or the
service answered 429 or 503. So code that calls a write tool never runs twice.

The two clients here only send and wait. `requests.py` has each method's arguments and request,
and `replies.py` reads what comes back.
"""

import asyncio
import contextlib
import functools
import itertools
import os
import ssl
import time
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from pathlib import Path
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

import httpx

from homeiq_executor.client import replies
from homeiq_executor.client.outcome import ExecuteReply
from homeiq_executor.client.replies import ExecutorError, NotRun, OutcomeUnknown, Result
from homeiq_executor.client.requests import Files, Request, Requests
from homeiq_executor.schemas import (
    NDJSON,
    Approval,
    EndedApproval,
    Event,
    Health,
    LastRun,
    OmittedFile,
    Output,
    OutputFile,
    PlannedCall,
    PoolReport,
    Program,
    ProgramSummary,
    ProgramVersion,
    SavedProgram,
    Sensor,
    ToolCall,
    ToolView,
)

__all__ = [
    "Approval",
    "AsyncClient",
    "Client",
    "EndedApproval",
    "Event",
    "ExecuteReply",
    "ExecutorError",
    "Files",
    "Health",
    "LastRun",
    "NotRun",
    "OmittedFile",
    "OutcomeUnknown",
    "Output",
    "OutputFile",
    "PlannedCall",
    "PoolReport",
    "Program",
    "ProgramSummary",
    "ProgramVersion",
    "SavedProgram",
    "Sensor",
    "ToolCall",
    "ToolView",
]

DEFAULT_URL = "http://127.0.0.1:8030"
_LONGEST_PAUSE = 60.0
_REQUESTS = Requests()
_P = ParamSpec("_P")
_T = TypeVar("_T")
_Http = TypeVar("_Http", httpx.Client, httpx.AsyncClient)


def _from_environment(name: str) -> str:
    return os.environ.get(name, "").strip()  # A sourced file with CRLF leaves a CR.


def _check_url(url: str) -> None:
    with contextlib.suppress(httpx.InvalidURL):
        parts = httpx.URL(url)
        if parts.scheme in ("http", "https") and parts.host and 0 <= (parts.port or 0) < 2**16:
            return
    raise ValueError(f"'{url}' is not a URL such as {DEFAULT_URL}")


def _trusting(verify: str | Path | ssl.SSLContext | None) -> ssl.SSLContext:
    if isinstance(verify, ssl.SSLContext):
        return verify
    try:
        # Without `verify`, httpx reads SSL_CERT_FILE or SSL_CERT_DIR, or else its own list.
        return ssl.create_default_context(cafile=verify) if verify else httpx.create_ssl_context()
    except OSError as error:
        where = verify or f"SSL_CERT_FILE, {os.environ.get('SSL_CERT_FILE')},"
        raise ValueError(f"{where} must be a PEM file of certificates: {error.strerror}") from None


class _Base(Generic[_Http]):
    """What both clients share: their options, and the retry policy."""

    _http_class: type[_Http]

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        retries: int = 3,
        timeout: float = 120,
        verify: str | Path | ssl.SSLContext | None = None,
    ) -> None:
        if url is None:
            url = _from_environment("EXECUTOR_URL") or DEFAULT_URL
        if token is None:
            token = _from_environment("EXECUTOR_TOKEN") or _from_environment("EXECUTOR_API_TOKEN")
        _check_url(url)
        if not (token.isascii() and token.isprintable()) or token != token.strip():
            raise ValueError(
                "The token must be printable ASCII, with no space or line end around it"
            )
        self._retries = retries
        self._http: _Http = self._http_class(
            base_url=url,
            headers={"X-Executor-Token": token, "Content-Type": "application/json"},
            timeout=timeout,
            verify=_trusting(verify) if httpx.URL(url).scheme == "https" else True,
            trust_env=False,  # A proxy from the environment would be handed the token.
        )

    def _message(self, request: Request[Any], streamed: bool) -> httpx.Request:
        headers = {"Accept": f"{NDJSON}, application/json"} if streamed else None
        return self._http.build_request(
            request.method, request.path, content=request.body, headers=headers
        )

    def _pause(self, request: Request[Any], result: Result, tries: int) -> float | None:
        """How long to wait before sending again, or None to stop here."""
        if not request.retried or tries > self._retries:
            return None
        if isinstance(result, replies.NEVER_SENT):
            return min(0.1 * 2.0**tries, _LONGEST_PAUSE)
        if isinstance(result, httpx.Response) and replies.was_turned_away(result):
            return min(float(result.headers["Retry-After"]), _LONGEST_PAUSE)
        return None


def _blocking(
    build: Callable[Concatenate[Requests, _P], Request[_T]],
) -> Callable[Concatenate["Client", _P], _T]:
    @functools.wraps(build)
    def method(self: "Client", /, *arguments: _P.args, **options: _P.kwargs) -> _T:
        request = build(_REQUESTS, *arguments, **options)
        return replies.read(self._send(request), request)

    return method


def _awaited(
    build: Callable[Concatenate[Requests, _P], Request[_T]],
) -> Callable[Concatenate["AsyncClient", _P], Coroutine[Any, Any, _T]]:
    @functools.wraps(build)
    async def method(self: "AsyncClient", /, *arguments: _P.args, **options: _P.kwargs) -> _T:
        request = build(_REQUESTS, *arguments, **options)
        return replies.read(await self._send(request), request)

    return method


def _streamed(
    build: Callable[Concatenate[Requests, _P], Request[ExecuteReply]],
) -> Callable[Concatenate["Client", _P], Generator[Event, None, None]]:
    @functools.wraps(build, assigned=())
    def stream(
        self: "Client", /, *arguments: _P.args, **options: _P.kwargs
    ) -> Generator[Event, None, None]:
        """Run, with each event as it happens and the reply last. Closing it ends the run."""
        result = self._send(build(_REQUESTS, *arguments, **options), streamed=True)
        if isinstance(result, httpx.HTTPError) or not result.is_success:
            replies.raise_error(result)
        with contextlib.closing(result), replies.until_the_reply():
            event = None
            for event in filter(None, map(replies.event_of, result.iter_lines())):
                yield event
            if not isinstance(event, ExecuteReply):
                raise EOFError

    return stream


def _streamed_async(
    build: Callable[Concatenate[Requests, _P], Request[ExecuteReply]],
) -> Callable[Concatenate["AsyncClient", _P], AsyncGenerator[Event, None]]:
    @functools.wraps(build, assigned=())
    async def stream(
        self: "AsyncClient", /, *arguments: _P.args, **options: _P.kwargs
    ) -> AsyncGenerator[Event, None]:
        """Run, with each event as it happens and the reply last. Closing it ends the run."""
        result = await self._send(build(_REQUESTS, *arguments, **options), streamed=True)
        if isinstance(result, httpx.HTTPError) or not result.is_success:
            replies.raise_error(result)
        event = None
        async with contextlib.aclosing(result):
            with replies.until_the_reply():
                async for line in result.aiter_lines():
                    if event := replies.event_of(line):
                        yield event
                if not isinstance(event, ExecuteReply):
                    raise EOFError

    return stream


class Client(_Base[httpx.Client]):
    """The blocking client.

    `url` defaults to EXECUTOR_URL, and `token` to EXECUTOR_TOKEN or else EXECUTOR_API_TOKEN.

    `timeout` bounds the wait for a reply, so it should exceed the time that a request may spend
    queued, running and waiting for approvals.

    `verify` is a PEM file of the certificates to trust, or an `ssl.SSLContext`.
    """

    _http_class = httpx.Client

    execute = _blocking(Requests.execute)
    tools = _blocking(Requests.tools)
    prompt = _blocking(Requests.prompt)
    programs = _blocking(Requests.programs)
    program = _blocking(Requests.program)
    save_program = _blocking(Requests.save_program)
    run_program = _blocking(Requests.run_program)
    try_program = _blocking(Requests.try_program)
    approve_program = _blocking(Requests.approve_program)
    reject_program = _blocking(Requests.reject_program)
    pause_program = _blocking(Requests.pause_program)
    resume_program = _blocking(Requests.resume_program)
    remove_program = _blocking(Requests.remove_program)
    approvals = _blocking(Requests.approvals)
    ended_approvals = _blocking(Requests.ended_approvals)
    decide = _blocking(Requests.decide)
    reload = _blocking(Requests.reload)
    health = _blocking(Requests.health)
    pool = _blocking(Requests.pool)
    stream = _streamed(Requests.execute)
    stream_program = _streamed(Requests.run_program)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def _send(self, request: Request[Any], streamed: bool = False) -> Result:
        """Send with retries. A streamed response is returned open; any other is read in full."""
        result: Result
        for tries in itertools.count(1):
            try:
                result = self._http.send(self._message(request, streamed), stream=True)
                if not (streamed and result.is_success):
                    result.read()
            except httpx.HTTPError as error:
                result = error
            if (pause := self._pause(request, result, tries)) is None:
                break
            time.sleep(pause)
        return result


class AsyncClient(_Base[httpx.AsyncClient]):
    """`Client` for asyncio."""

    _http_class = httpx.AsyncClient

    execute = _awaited(Requests.execute)
    tools = _awaited(Requests.tools)
    prompt = _awaited(Requests.prompt)
    programs = _awaited(Requests.programs)
    program = _awaited(Requests.program)
    save_program = _awaited(Requests.save_program)
    run_program = _awaited(Requests.run_program)
    try_program = _awaited(Requests.try_program)
    approve_program = _awaited(Requests.approve_program)
    reject_program = _awaited(Requests.reject_program)
    pause_program = _awaited(Requests.pause_program)
    resume_program = _awaited(Requests.resume_program)
    remove_program = _awaited(Requests.remove_program)
    approvals = _awaited(Requests.approvals)
    ended_approvals = _awaited(Requests.ended_approvals)
    decide = _awaited(Requests.decide)
    reload = _awaited(Requests.reload)
    health = _awaited(Requests.health)
    pool = _awaited(Requests.pool)
    stream = _streamed_async(Requests.execute)
    stream_program = _streamed_async(Requests.run_program)

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_error: object) -> None:
        await self.close()

    async def _send(self, request: Request[Any], streamed: bool = False) -> Result:
        result: Result
        for tries in itertools.count(1):
            try:
                result = await self._http.send(self._message(request, streamed), stream=True)
                if not (streamed and result.is_success):
                    await result.aread()
            except httpx.HTTPError as error:
                result = error
            if (pause := self._pause(request, result, tries)) is None:
                break
            await asyncio.sleep(pause)
        return result
