"""Turns what came back into a model or an error. No I/O happens here."""

import contextlib
import json
import ssl
from collections.abc import Iterator
from typing import NoReturn, TypeVar

import httpx

from homeiq_executor.client.outcome import ExecuteReply
from homeiq_executor.client.requests import Request
from homeiq_executor.schemas import EVENT_TYPES, Event

NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_UNTRUSTED = (18, 19, 20)  # OpenSSL's codes for a self-signed or unknown issuer
Result = httpx.Response | httpx.HTTPError
_T = TypeVar("_T")
_EVENT_TYPES = {**EVENT_TYPES, "reply": ExecuteReply}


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


def raise_error(result: Result) -> NoReturn:
    if isinstance(result, httpx.HTTPError):
        where = result.request.url.copy_with(path="/", userinfo=b"")
        if not isinstance(result, NEVER_SENT):
            raise OutcomeUnknown(f"No reply from {where}: {_cause(result)}") from result
        raise NotRun(f"Cannot reach {where}: {result}{_certificate_hint(result)}") from result
    try:
        detail = result.json()["detail"]
    except (ValueError, KeyError, TypeError):
        detail = f"The reply, with status {result.status_code}, is not the executor's"
    if result.status_code == 401 and not result.request.headers["X-Executor-Token"]:
        detail = f"{detail}: give the client a token, or set EXECUTOR_TOKEN"
    refused = result.is_client_error or was_turned_away(result)
    raise (NotRun if refused else OutcomeUnknown)(detail, result.status_code)


def read(result: Result, request: Request[_T]) -> _T:
    """Parse the reply, or raise `ExecutorError`."""
    # An unhealthy service sends its report with an error status.
    if isinstance(result, httpx.Response) and (result.is_success or request.path == "/health"):
        with contextlib.suppress(ValueError, KeyError, TypeError):
            return request.parse(result.content)
    raise_error(result)


def _cause(error: Exception) -> str:
    if not isinstance(error, httpx.ReadTimeout):
        return repr(error)
    seconds = error.request.extensions["timeout"]["read"]
    return f"nothing came for {seconds:g} seconds, which is the `timeout` of the client itself"


def _certificate_hint(error: BaseException | None) -> str:
    while error:
        if isinstance(error, ssl.SSLCertVerificationError) and error.verify_code in _UNTRUSTED:
            return ". To trust a private authority, name its certificate in SSL_CERT_FILE."
        error = error.__cause__ or error.__context__
    return ""


def event_of(line: str) -> Event | None:
    """Parse one line of a stream. Return None for an event type from a later release."""
    fields = json.loads(line)
    model = _EVENT_TYPES.get(fields["type"])
    return model.model_validate(fields) if model else None


@contextlib.contextmanager
def until_the_reply() -> Iterator[None]:
    try:
        yield
    except (httpx.HTTPError, EOFError, ValueError, KeyError, TypeError) as error:
        raise OutcomeUnknown(f"The stream broke off before its reply: {_cause(error)}") from error
