"""The HTTP status of each way in which a request is turned down."""

from collections.abc import Mapping
from types import MappingProxyType

from homeiq_executor.execution.errors import Reason, RequestRefused

_STATUSES: Mapping[Reason, int] = MappingProxyType(
    {
        Reason.INVALID: 400,
        Reason.FORBIDDEN: 403,
        Reason.NOT_FOUND: 404,
        Reason.CONFLICT: 409,
        Reason.CANCELLED: 409,
        Reason.TOO_LARGE: 413,
        Reason.MALFORMED: 422,
        Reason.BUSY: 429,
        Reason.UNAVAILABLE: 503,
    }
)


class HttpError(Exception):
    """`detail` goes to the caller, and never to a log."""

    def __init__(
        self, status: int, detail: object, retry_after: int | None = None, **more: object
    ) -> None:
        super().__init__(detail)
        self.status = status
        self.detail = detail
        self.more = more  # Further fields of the body
        self.headers = {"Retry-After": str(retry_after)} if retry_after else {}

    @classmethod
    def of(cls, error: "HttpError | RequestRefused") -> "HttpError":
        if isinstance(error, HttpError):
            return error
        return cls(_STATUSES[error.reason], error.detail, error.retry_after)
