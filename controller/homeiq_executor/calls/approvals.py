"""The calls that wait for the owner's decision, and a history of the latest decisions."""

import asyncio
import contextlib
import secrets
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from homeiq_executor.calls.call import Call, not_made
from homeiq_executor.events import CallChanged, Event, Events
from homeiq_executor.schemas import Approval, EndedApproval, ToolCall

_ENDED_KEPT = 100


class Asker(NamedTuple):
    """The run that a question comes from."""

    caller: str
    request_id: str
    run_id: str
    program: str | None = None
    purpose: str | None = None


class _Ended(NamedTuple):
    approval: str  # An `EndedApproval` as JSON, which is far smaller than its arguments as objects
    entry: ToolCall  # The call's latest
    sent: bool  # Whether the call may have reached the upstream

    def view(self) -> EndedApproval:
        view = EndedApproval.model_validate_json(self.approval)
        view.error = self.entry.error
        if view.state == "approved":
            call = {None: "sending", "answered": "sent"}.get(self.entry.ended, "failed")
            return view.model_copy(update={"call": call if self.sent else "not_sent"})
        return view


class Approvals:
    def __init__(self, most_runs: int, events: Events) -> None:
        self._calls: dict[str, Call] = {}  # By the question's id, oldest first
        self._ended: dict[str, _Ended] = {}  # The same
        self._most_runs = most_runs
        self._runs: Counter[str] = Counter()
        self._closed_because = ""
        events.subscribe(self._observe)

    @property
    def waiting(self) -> dict[str, Approval]:
        """The open questions by their ids, oldest first."""
        calls = self._calls.values()
        return {call.question.id: call.question for call in calls if call.question}

    @contextlib.contextmanager
    def asking(self, calls: Sequence[Call], asker: Asker, seconds: float) -> Iterator[bool]:
        """Ask about one run's calls, and withdraw those that are open at the end of the block.

        Yields False if approvals are closed or too many runs wait. The calls are then refused.
        """
        if refusal := self._closed_because or self._why_no_room(asker.caller):
            for call in calls:
                call.fail(not_made(refusal))
            yield False
            return
        expires = (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()
        loop = asyncio.get_running_loop()
        timers = [loop.call_later(seconds, call.expire, seconds) for call in calls]
        self._runs[asker.caller] += 1
        try:
            for call in calls:
                call.withdraw_if_revoked()
                if not call.ended:
                    question = Approval(
                        id=secrets.token_hex(8),
                        tool=call.name,
                        arguments=call.shown(),
                        why=call.why,
                        expires=expires,
                        **asker._asdict(),
                    )
                    self._calls[question.id] = call
                    call.ask(question)
            yield True
        finally:
            self._runs[asker.caller] -= 1
            for call, timer in zip(calls, timers, strict=True):
                timer.cancel()
                call.cancel("the run ended")

    def decide(self, question_id: str, *, approve: bool, by: str) -> bool:
        """Returns False if no such question waits."""
        call = self._calls.get(question_id)
        return call is not None and call.decide(approve=approve, by=by)

    def ended(self, question_id: str | None = None) -> list[EndedApproval]:
        """The latest questions that have ended, newest first, or the one with this id."""
        newest_first = reversed(self._ended.items())
        return [one.view() for its_id, one in newest_first if question_id in (None, its_id)]

    def withdraw_revoked(self) -> None:
        for call in list(self._calls.values()):
            call.withdraw_if_revoked()

    def close(self, because: str) -> None:
        """Withdraw every question, and ask no more."""
        self._closed_because = because
        for call in list(self._calls.values()):
            call.cancel(because)

    def _why_no_room(self, caller: str) -> str:
        """Say why another run may not wait for approval, or return "" if it may.

        The last place is reserved for a caller with no waiting run, so one caller cannot starve the
        rest.
        """
        if self._runs.total() + (self._runs[caller] > 0) < self._most_runs:
            return ""
        return "too many runs wait for approval already (MAX_WAITING_RUNS)"

    def _observe(self, event: Event) -> None:
        if not isinstance(event, CallChanged) or not (question := event.question):
            return
        if event.before == "asked":
            del self._calls[question.id]
            end = {"state": event.state, "by": event.by, "ended": datetime.now(UTC).isoformat()}
            ended = EndedApproval.model_validate(dict(question) | end)
            self._ended[question.id] = _Ended(
                ended.model_dump_json(), event.entry, event.facts.sent
            )
            if len(self._ended) > _ENDED_KEPT:
                del self._ended[next(iter(self._ended))]
        elif question.id in self._ended:
            approval = self._ended[question.id].approval
            self._ended[question.id] = _Ended(approval, event.entry, event.facts.sent)
