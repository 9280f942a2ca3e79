"""The calls that wait for the owner's decision."""

import asyncio
import contextlib
import secrets
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Literal

from homeiq_executor.schemas import Approval
from homeiq_executor.tools.call_context import Arguments

State = Literal["asked", "approved", "denied", "expired", "withdrawn"]
MAX_SHOWN_BYTES = 65_536  # Of one call's arguments


@dataclass(eq=False)
class Question:
    """One call. It is asked at most once, and ends once."""

    tool: str
    arguments: Arguments
    audited: dict[str, object] | None  # Those that the audit log may record
    shown: Approval = field(init=False)
    state: State = "asked"
    by: str | None = None  # Who decided
    why_not: str = ""  # For the code, unless it was approved
    ended: asyncio.Event = field(default_factory=asyncio.Event)

    def end(self, state: State, why_not: str) -> None:
        self.state, self.why_not = state, f"{why_not}, so the call was not made"
        self.ended.set()


class Approvals:
    def __init__(self, most_runs: int) -> None:
        self.waiting: dict[str, Question] = {}  # By id, oldest first
        # Each hears of a question as it is asked, and again as it ends.
        self.listeners: list[Callable[[Question], None]] = []
        self._most_runs = most_runs
        self._runs: Counter[str] = Counter()
        self._closed_because = ""

    @contextlib.contextmanager
    def asking(
        self, questions: Sequence[Question], caller: str, request_id: str, seconds: float
    ) -> Iterator[bool]:
        """Ask one run's questions, and withdraw those that are open at the end of the block.

        Yields False if they cannot be asked. They have then ended already.
        """
        if refusal := self._closed_because or self._why_no_room(caller):
            for question in questions:
                question.end("withdrawn", refusal)
            yield False
            return
        expires = (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()
        late = f"its approval expired, since the owner did not decide in {seconds:.0f} seconds"
        timer = asyncio.get_running_loop().call_later(
            seconds, self._end, questions, "expired", late
        )
        self._runs[caller] += 1
        try:
            for question in questions:
                question.shown = Approval(
                    id=secrets.token_hex(8),
                    tool=question.tool,
                    arguments=question.arguments,
                    caller=caller,
                    request_id=request_id,
                    expires=expires,
                )
                self.waiting[question.shown.id] = question
                self._tell(question)
            yield True
        finally:
            self._runs[caller] -= 1
            timer.cancel()
            self._end(questions, "withdrawn", "the run ended")

    def decide(self, question_id: str, *, approve: bool, by: str) -> bool:
        """False if no such question waits."""
        if question := self.waiting.get(question_id):
            question.by = by
            self._end([question], "approved" if approve else "denied", "the owner denied it")
        return question is not None

    def close(self, because: str) -> None:
        """Withdraw every question, and ask no more."""
        self._closed_because = because
        self._end(list(self.waiting.values()), "withdrawn", because)

    def _why_no_room(self, caller: str) -> str:
        """The last place is kept for a caller that has none."""
        if self._runs.total() + (self._runs[caller] > 0) < self._most_runs:
            return ""
        return "too many runs wait for approval already (MAX_WAITING_RUNS)"

    def _end(self, questions: Sequence[Question], state: State, why_not: str) -> None:
        for question in questions:
            if self.waiting.pop(question.shown.id, None):
                question.end(state, why_not)
                self._tell(question)

    def _tell(self, question: Question) -> None:
        for listener in self.listeners:
            listener(question)
