"""Turns what came back into a model or an error. No I/O happens here."""

import contextlib
import json
from collections.abc import Iterator
from typing import TypeVar

import httpx

from tests.released.at_3a5db4e.client.requests import Request
from tests.released.at_3a5db4e.schemas import EVENT_TYPES, NDJSON, Event, ExecuteReply, Output

NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
Result = httpx.Response | httpx.HTTPError
_T = TypeVar("_T")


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


def was_turned_away(response: httpx.Response) -> bool:
    """Whether the service itself answered 429 or 503, which means that the code did not run.

    A proxy's 503 proves nothing. Ours has the headers X-Request-ID and Retry-After.
    """
    ours = (
        "X-Request-ID" in response.headers and response.headers.get("Retry-After", "").isdecimal()
    )
    return ours and response.status_code in (429, 503)


def read(result: Result, request: Request[_T]) -> _T:
    if isinstance(result, httpx.HTTPError):
        where = result.request.url.copy_with(path="/", userinfo=b"")
        if not isinstance(result, NEVER_SENT):
            raise OutcomeUnknown(f"No reply from {where}: {result!r}") from result
        hint = ""
        if "unable to get local issuer" in str(result) or "self-signed" in str(result):
            hint = ". To trust a private authority, name its certificate in SSL_CERT_FILE."
        raise NotRun(f"Cannot reach {where}: {result}{hint}") from result
    status = result.status_code
    try:
        if result.is_success:
            return request.parse(result.content)
        body = result.json()
        if request.path == "/health" and "status" in body:
            return request.parse(result.content)
        detail = body["detail"]
    except (ValueError, KeyError, TypeError):
        detail = f"The reply, with status {status}, is not the executor's"
    refused = result.is_client_error or was_turned_away(result)
    raise (NotRun if refused else OutcomeUnknown)(detail, status)


def is_stream(response: httpx.Response) -> bool:
    return response.is_success and response.headers.get("Content-Type") == NDJSON


def events_of(reply: ExecuteReply) -> Iterator[Event]:
    """Make events from a whole reply, for a service of release 0.1, which does not stream."""
    if reply.stdout:
        yield Output(stream="stdout", text=reply.stdout)
    if reply.stderr:
        yield Output(stream="stderr", text=reply.stderr)
    yield from reply.tool_calls
    yield reply


def event_of(line: str) -> Event | None:
    """Parse one line of a stream. Return None for an event type from a later release."""
    fields = json.loads(line)
    model = EVENT_TYPES.get(fields["type"])
    return model.model_validate(fields) if model else None


@contextlib.contextmanager
def until_the_reply() -> Iterator[None]:
    try:
        yield
    except (httpx.HTTPError, EOFError, ValueError, KeyError, TypeError) as error:
        raise OutcomeUnknown(f"The stream broke off before its reply: {error!r}") from error
