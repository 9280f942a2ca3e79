"""The calls that wait for the owner's decision, and a history of the latest decisions."""

import asyncio
import contextlib
import logging
import secrets
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from homeiq_executor.calls.call import Call
from homeiq_executor.schemas import Approval, EndedApproval, ToolCall

log = logging.getLogger(__name__)

_ENDED_KEPT = 100


class Asker(NamedTuple):
    """The run that a question comes from."""

    caller: str
    request_id: str
    run_id: str
    program: str | None = None
    purpose: str | None = None


class _Ended(NamedTuple):
    """An ended question.

    It keeps the call's `entry`, which is updated as the call goes on. Keeping the `Call` itself
    would keep the whole run in memory.
    """

    approval: str  # An `EndedApproval` as JSON, which is far smaller than its arguments as objects
    id: str
    entry: ToolCall

    def view(self) -> EndedApproval:
        view = EndedApproval.model_validate_json(self.approval)
        view.error = self.entry.error
        if view.state == "approved" and self.entry.outcome == "ok":
            view.call = "sent"
        elif view.state == "approved":
            view.call = "failed" if view.error else "sending"
        return view


class Approvals:
    def __init__(self, most_runs: int) -> None:
        self.waiting: dict[str, Call] = {}  # By the question's id, oldest first
        # Each listener is called when a question is asked, and again when it ends.
        self.listeners: list[Callable[[Call], None]] = []
        self._ended: deque[_Ended] = deque(maxlen=_ENDED_KEPT)  # Newest first
        self._most_runs = most_runs
        self._runs: Counter[str] = Counter()
        self._closed_because = ""

    @contextlib.contextmanager
    def asking(self, calls: Sequence[Call], asker: Asker, seconds: float) -> Iterator[bool]:
        """Ask about one run's calls, and withdraw those that are open at the end of the block.

        Yields False if approvals are closed or too many runs wait. The calls are then already
        withdrawn.
        """
        if refusal := self._closed_because or self._why_no_room(asker.caller):
            for call in calls:
                call.withdraw(refusal)
            yield False
            return
        expires = (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()
        loop = asyncio.get_running_loop()
        timers = [loop.call_later(seconds, call.expire, seconds) for call in calls]
        self._runs[asker.caller] += 1
        try:
            for call in calls:
                shown = Approval(
                    id=secrets.token_hex(8),
                    tool=call.name,
                    arguments=call.arguments,
                    why=call.why,
                    expires=expires,
                    **asker._asdict(),
                )
                call.ask(shown, self._on_question)
            yield True
        finally:
            self._runs[asker.caller] -= 1
            for call, timer in zip(calls, timers, strict=True):
                timer.cancel()
                call.withdraw("the run ended")

    def decide(self, question_id: str, *, approve: bool, by: str) -> bool:
        """Returns False if no such question waits."""
        call = self.waiting.get(question_id)
        return call is not None and call.decide(approve=approve, by=by)

    def ended(self, question_id: str | None = None) -> list[EndedApproval]:
        """The latest questions that have ended, newest first, or the one with this id."""
        return [one.view() for one in self._ended if question_id in (None, one.id)]

    def withdraw_revoked(self) -> None:
        for call in list(self.waiting.values()):
            call.withdraw_if_revoked()

    def close(self, because: str) -> None:
        """Withdraw every question, and ask no more."""
        self._closed_because = because
        for call in list(self.waiting.values()):
            call.withdraw(because)

    def _why_no_room(self, caller: str) -> str:
        """Say why another run may not wait for approval, or return "" if it may.

        The last place is reserved for a caller with no waiting run, so one caller cannot starve the
        rest.
        """
        if self._runs.total() + (self._runs[caller] > 0) < self._most_runs:
            return ""
        return "too many runs wait for approval already (MAX_WAITING_RUNS)"

    def _on_question(self, call: Call) -> None:
        if call.decision is None:
            self.waiting[call.shown.id] = call
        else:
            del self.waiting[call.shown.id]
            ended = EndedApproval(
                **dict(call.shown), state=call.decision, by=call.by, ended=call.decided_at
            )
            self._ended.appendleft(_Ended(ended.model_dump_json(), ended.id, call.entry))
        for listener in self.listeners:
            try:
                listener(call)
            except Exception:  # The other listeners, and the run, must go on.
                log.exception("A listener failed on question %s", call.shown.id)
