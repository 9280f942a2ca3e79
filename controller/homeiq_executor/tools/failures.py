"""The ways in which a call ends badly. Each becomes a `ToolError` in the sandbox."""

import contextlib
import math
import time
from email.utils import mktime_tz, parsedate_tz


class ToolFailure(Exception):
    """A call was refused or failed.

    `template` is in our own words. Each `{}` in it takes one of `quoted`, which is where anything
    belongs that came from the code or the upstream:

        CallRefused("there is no entity '{}'", name)

    The code sees `detail`, with secrets redacted. A kept run has only `cause`.
    """

    def __init__(
        self,
        template: str,
        *quoted: object,
        status: int | None = None,
        unanswered: bool = False,
        unsent: bool = False,
    ) -> None:
        super().__init__(template, *quoted)
        self.status = status  # The upstream's HTTP status, if it answered with one
        self.unanswered = unanswered  # The request may have arrived, and no answer came.
        self.unsent = unsent or isinstance(self, CallRefused)  # It certainly did not arrive.
        self.detail = _filled(template, [str(value) for value in quoted])
        cause = _filled(template, ["…" if str(value) else "" for value in quoted])
        self.cause = "its error is not kept" if cause == "…" else cause.removesuffix(": …")

    def __str__(self) -> str:
        return self.detail


class CallRefused(ToolFailure):
    """The call was not made."""


class Transient(ToolFailure):
    """A temporary failure: a retry may succeed."""

    retry_after: float | None = None  # Seconds, if the upstream said


def _filled(template: str, values: list[str]) -> str:
    parts = template.split("{}", len(values))
    return "".join(part + value for part, value in zip(parts, [*values, ""], strict=True))


def too_large(max_bytes: int) -> ToolFailure:
    return ToolFailure(
        f"the answer is over the limit of {max_bytes} bytes (MAX_TOOL_RESULT_BYTES); ask for less"
    )


def bad_status(status: int, body: str = "", retry_after: str = "") -> ToolFailure:
    cause = f"the upstream answered {status}"
    if 300 <= status < 400:
        return ToolFailure(f"{cause}, a redirect, which is not followed", status=status)
    wait = _seconds(retry_after) if status in (429, 503) else None
    if wait is not None:
        cause += f", and asked for a wait of {wait} seconds"
    quoted = [f"{cause}: {{}}", body] if body else [cause]
    if status not in (429, 502, 503, 504):
        return ToolFailure(*quoted, status=status)
    failure = Transient(*quoted, status=status)
    failure.retry_after = wait
    return failure


def _seconds(retry_after: str) -> int | None:
    """Parse Retry-After, which holds either seconds or a date. Return None if it is neither."""
    with contextlib.suppress(ValueError, OverflowError):
        date = parsedate_tz(retry_after)
        return max(0, math.ceil(mktime_tz(date) - time.time() if date else float(retry_after)))
    return None


def too_slow(seconds: float, *, writes: bool = False) -> ToolFailure:
    cause = f"no answer came within its timeout of {seconds:g} seconds"
    if writes:
        cause += ". It may still be carried out, so check before you send it again"
    return ToolFailure(cause, unanswered=True)
