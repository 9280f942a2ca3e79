"""Why the service would not run a request's code."""

import enum
import math


class Reason(enum.Enum):
    INVALID = enum.auto()  # The code or the context breaks a rule.
    MALFORMED = enum.auto()  # The request is not JSON of the right shape.
    TOO_LARGE = enum.auto()
    FORBIDDEN = enum.auto()
    NOT_FOUND = enum.auto()
    CONFLICT = enum.auto()  # With the present state of a saved program
    BUSY = enum.auto()
    UNAVAILABLE = enum.auto()
    CANCELLED = enum.auto()  # The only reason after which some of the code may have run


class RequestRefused(Exception):
    """The code did not run. `detail` goes to the caller, and never to a log."""

    def __init__(self, reason: Reason, detail: object, retry_after: float | None = None) -> None:
        super().__init__(reason, detail, retry_after)
        self.reason = reason
        self.detail = detail
        self.retry_after = None if retry_after is None else max(1, math.ceil(retry_after))

    def __str__(self) -> str:
        if isinstance(self.detail, list):  # One entry for each bad field
            return "; ".join(
                f"{'.'.join(map(str, one['loc'][1:])) or 'body'}: {one['msg']}"
                for one in self.detail
            )
        return str(self.detail)


def stopping() -> RequestRefused:
    return RequestRefused(Reason.UNAVAILABLE, "The service is stopping", retry_after=5)
