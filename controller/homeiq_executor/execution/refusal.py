"""The answer to a request whose code did not run."""

import math


class Refusal(Exception):
    """`status` is the HTTP status. `detail` goes to the caller, and never to a log."""

    def __init__(self, status: int, detail: object, *, retry_after: float | None = None) -> None:
        super().__init__(detail)
        self.status = status
        self.detail = detail
        self.retry_after = None if retry_after is None else max(1, math.ceil(retry_after))


def stopping() -> Refusal:
    return Refusal(503, "The service is stopping", retry_after=5)
