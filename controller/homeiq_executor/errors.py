"""The two errors that reach a person: one for a caller, and one for the operator."""

import enum
import logging
import math
from collections.abc import Sequence

from homeiq_launcher import SetupError

__all__ = ["Reason", "Refused", "SetupError", "bad_field", "logged_failure"]

log = logging.getLogger(__name__)


class Reason(enum.Enum):
    """Why a request was refused. Each value is the status that HTTP gives it."""

    INVALID = 400  # The code or the context breaks a rule.
    NO_TOKEN = 401
    FORBIDDEN = 403
    NOT_FOUND = 404
    TOO_SLOW = 408
    CONFLICT = 409  # With the present state of a program or a run
    EXPIRED = 410
    TOO_LARGE = 413
    MALFORMED = 422  # The request is not JSON of the right shape.
    BUSY = 429
    FAILED = 500  # The service's own fault
    NOT_INSTALLED = 501
    UNAVAILABLE = 503


class Refused(Exception):
    """A request was turned down, and no code ran. The message is for the caller, not a log."""

    def __init__(
        self,
        reason: Reason,
        message: str,
        fields: Sequence[dict[str, object]] = (),
        *,
        retry_after: float | None = None,
        **more: object,
    ) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message
        self.fields = list(fields)  # `{type, loc, msg}` for each bad field of the body
        self.retry_after = None if retry_after is None else max(1, math.ceil(retry_after))
        self.more = more  # Further members of the reply's body

    def __str__(self) -> str:
        return self.message

    @property
    def detail(self) -> object:
        """The `detail` of the reply."""
        return self.fields or self.message


def logged_failure(request_id: str) -> Refused:
    """Log the current exception, and return a 500 that reveals none of its details."""
    log.exception("Request %s failed", request_id)
    return Refused(
        Reason.FAILED, f"The service failed. Its log has the cause under request {request_id}"
    )


def bad_field(path: str | Sequence[str | int], problem: str, kind: str = "value_error") -> Refused:
    """Refuse one field of the body. An empty path stands for the whole body."""
    steps = [path] if isinstance(path, str) else path
    message = f"{'.'.join(map(str, steps))}: {problem}" if steps else problem
    return Refused(
        Reason.MALFORMED, message, [{"type": kind, "loc": ["body", *steps], "msg": problem}]
    )
