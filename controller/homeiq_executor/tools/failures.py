"""The ways in which a call ends badly. Each becomes a `ToolError` in the sandbox."""

import contextlib
import math
import time
from email.utils import mktime_tz, parsedate_tz


class ToolFailure(Exception):
    """A call was refused or failed. The broker redacts the message before a sandbox sees it."""

    status: int | None = None  # The upstream's HTTP status, if it answered with one


class CallRefused(ToolFailure):
    """The call was not made."""


class Transient(ToolFailure):
    """A temporary failure: a retry may succeed."""

    def __init__(self, cause: str, retry_after: float | None = None) -> None:
        super().__init__(cause)
        self.retry_after = retry_after  # Seconds, if the upstream said


def too_large(max_bytes: int) -> ToolFailure:
    return ToolFailure(
        f"the answer is over the limit of {max_bytes} bytes (MAX_TOOL_RESULT_BYTES); ask for less"
    )


def bad_status(status: int, body: str = "", retry_after: str = "") -> ToolFailure:
    wait = _seconds(retry_after) if status in (429, 503) else None
    asked = "" if wait is None else f", and asked for a wait of {wait} seconds"
    cause = f"the upstream answered {status}{asked}: {body}".removesuffix(": ")
    if 300 <= status < 400:
        cause = f"the upstream answered {status}, a redirect, which is not followed"
    failure = Transient(cause, wait) if status in (429, 502, 503, 504) else ToolFailure(cause)
    failure.status = status
    return failure


def _seconds(retry_after: str) -> int | None:
    """Parse Retry-After, which holds either seconds or a date. Return None if it is neither."""
    with contextlib.suppress(ValueError, OverflowError):
        date = parsedate_tz(retry_after)
        return max(0, math.ceil(mktime_tz(date) - time.time() if date else float(retry_after)))
    return None


def too_slow(seconds: float) -> ToolFailure:
    return ToolFailure(f"no answer came within its timeout of {seconds:g} seconds")
