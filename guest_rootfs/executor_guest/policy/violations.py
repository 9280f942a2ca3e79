"""The policy's refusals at run time. A refusal fails the run even if the code catches it.

Code that went on after a refusal could give an answer that CPython would not have given.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NoReturn


class PolicyError(BaseException):
    """The policy refused what the code tried to do."""


_RECORD: ContextVar[list[PolicyError]] = ContextVar("violations")


@contextmanager
def recording() -> Iterator[list[PolicyError]]:
    """Yield a list that receives the first refusal."""
    record: list[PolicyError] = []
    token = _RECORD.set(record)
    try:
        yield record
    finally:
        _RECORD.reset(token)


def refuse(reason: str) -> NoReturn:
    error = PolicyError(reason)
    record = _RECORD.get([])
    if not record:
        record.append(error)
    raise error


def refusing(reason: str) -> Callable[..., NoReturn]:
    """A stand-in for a function that code may not call."""

    def refused(*_args: object, **_kwargs: object) -> NoReturn:
        refuse(reason)

    return refused
