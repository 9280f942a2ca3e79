"""What happens in the service, as frozen events.

A run sends its events to the request that started it, and to the service's `Events`. The audit log,
the metrics, the list of questions and the phone subscribe there.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from homeiq_executor.record import Record, Stream
from homeiq_executor.schemas import Approval, CallFacts, CallState, ToolCall

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Printed:
    stream: Stream
    text: str
    cut: bool  # The stream has reached its limit, and the rest was dropped.


@dataclass(frozen=True)
class CallChanged:
    """A tool call has moved from one state to the next. `calls/call.py` has the states."""

    before: CallState
    state: CallState
    entry: ToolCall
    question: Approval | None  # From `asked` on
    by: str | None  # Who decided
    audited: dict[str, object] | None
    number: int  # The call's place among the run's calls
    facts: CallFacts

    @property
    def is_about_its_question(self) -> bool:
        """Whether the question has just been asked, or has just ended."""
        return "asked" in (self.before, self.state)


@dataclass(frozen=True)
class Finished:
    """A request has been answered, and its run and all of the run's calls have ended."""

    record: Record


@dataclass(frozen=True)
class ProgramChanged:
    action: Literal[
        "proposed", "saved", "approved", "rejected", "removed", "stopped", "paused", "resumed"
    ]
    name: str
    sha256: str | None
    by: str | None


@dataclass(frozen=True)
class Fired:
    """One of a program's triggers has fired, or was found to have been missed."""

    program: str
    sha256: str
    trigger: dict[str, Any]  # As `home/triggers/firing.py` makes it of an event


@dataclass(frozen=True)
class Rearmed:
    """These programs are armed again. Their triggers since this time may have been missed."""

    programs: list[str]
    since: str


Event = Printed | CallChanged | Finished | ProgramChanged | Fired | Rearmed
Emit = Callable[[Event], None]


class Events:
    def __init__(self, *listeners: Emit) -> None:
        self._listeners = list(listeners)

    def subscribe(self, listener: Emit) -> None:
        self._listeners.append(listener)

    def emit(self, event: Event) -> None:
        for listener in self._listeners:
            try:
                listener(event)
            except Exception:  # The other listeners, and the run, must go on.
                log.exception("A listener failed on %s", type(event).__name__)
