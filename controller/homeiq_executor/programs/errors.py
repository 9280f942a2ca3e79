"""Why a request about a program is turned down."""

import contextlib
from collections.abc import Iterator

from homeiq_executor.execution.errors import Reason, RequestRefused
from homeiq_executor.store.database import StoreError


@contextlib.contextmanager
def as_unavailable() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise RequestRefused(Reason.UNAVAILABLE, str(error), retry_after=5) from None


def bad_field(field: str, problem: str) -> RequestRefused:
    detail = [{"type": "value_error", "loc": ["body", field], "msg": problem}]
    return RequestRefused(Reason.MALFORMED, detail)


def conflict(detail: str) -> RequestRefused:
    return RequestRefused(Reason.CONFLICT, detail)


def no_such_program(name: str) -> RequestRefused:
    """Also used for a program that is not granted, so that a caller cannot tell that it exists."""
    detail = f"There is no program '{name[:64]}' that is approved and granted to this token"
    return RequestRefused(Reason.NOT_FOUND, detail)
