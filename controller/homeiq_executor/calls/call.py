"""One tool call's life. Everything that changes a call's state is in this file.

    State      Means                                           May become
    new        The guest has sent it.                          checked, refused, failed, withdrawn
    checked    Its grant and its arguments have passed.        asked, sent, planned, refused,
                                                               withdrawn
    asked      The owner can see it.                           approved, denied, expired, withdrawn
    approved   The owner said yes.                             sent
    sent       It may have reached the upstream.               answered, failed, refused, cancelled

    answered   The upstream answered.
    failed     The upstream failed, or could not be reached.
    refused    A rule stopped it, and nothing was sent.
    planned    It is a write of a dry run, and was not sent.
    denied     The owner said no.
    expired    The owner did not decide in time.
    withdrawn  Before it was sent, the code cancelled it, its run ended, or a reload took it away.
    cancelled  Its run ended while it was being sent.

Three promises follow from the table. No state leads back, so a call is sent at most once. The
arguments are fixed at `checked`, so what is shown is what is sent. And a call that needs approval
reaches `sent` only from `approved`, after which the end of its run no longer stops it.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import UTC, datetime
from types import MappingProxyType
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from homeiq_executor.schemas import Approval, CallOutcome, Decided, ToolCall
from homeiq_executor.tools.call_context import Arguments
from homeiq_executor.tools.failures import CallRefused

if TYPE_CHECKING:
    from homeiq_executor.tools.tool import Plan, Tool

_Open = Literal["new", "checked", "asked", "approved", "sent"]
_Ended = Literal[
    "answered", "failed", "refused", "planned", "denied", "expired", "withdrawn", "cancelled"
]
State = _Open | _Ended

_NEXT: Mapping[State, tuple[State, ...]] = MappingProxyType(
    {
        "new": ("checked", "refused", "failed", "withdrawn"),
        "checked": ("asked", "sent", "planned", "refused", "withdrawn"),
        "asked": ("approved", "denied", "expired", "withdrawn"),
        "approved": ("sent",),
        "sent": ("answered", "failed", "refused", "cancelled"),
    }
)
# The outcome that a reply reports for each state. Any other state reports `refused`, since nothing
# was sent.
_OUTCOMES: Mapping[State, CallOutcome] = MappingProxyType(
    {"sent": "cancelled", "cancelled": "cancelled", "answered": "ok", "failed": "error"}
)


class Answer(NamedTuple):
    value: bytes = b"null"
    binary: bool = False  # Or else the value is JSON
    notes: Sequence[str] = ()


class Rules(Protocol):
    """What a call needs from its run."""

    @property
    def dry_run(self) -> bool: ...

    def why_revoked(self, call: "Call") -> str | None:
        """The reason, if a reload has taken away the right to make this call."""

    def explain(self, call: "Call", error: Exception) -> str:
        """The text of the code's `ToolError`, without secrets."""

    def on_end(self, call: "Call") -> None: ...


class Call:
    shown: Approval  # From `asked` on

    def __init__(self, name: str, tool: "Tool | None", arguments: Arguments, rules: Rules) -> None:
        self.name = name
        self.tool = tool
        self.state: State = "new"
        self.arguments = arguments  # As given, and from `checked` on as they will be sent
        self.audited: dict[str, object] | None = None  # The arguments that the audit log records
        self.why: str | None = None  # The rule by which it needs approval
        self.notes: list[str] = []
        self.decision: Decided | None = None  # How its question ended
        self.decided_at = ""
        self.by: str | None = None  # Who decided
        self.status: int | None = None  # The upstream's HTTP status, if it failed with one
        # The call as the reply, the audit log and the stored run report it. `_move` keeps it
        # current.
        effect = tool.effect if tool else None
        self.entry = ToolCall(name=name, effect=effect, outcome="cancelled", time=0)
        self._rules = rules
        self._began = time.monotonic()
        self._changed = asyncio.Event()
        self._on_question: Callable[[Call], None] = lambda _call: None

    @property
    def needs_approval(self) -> bool:
        return self.why is not None

    @property
    def ended(self) -> bool:
        return self.state not in _NEXT

    @property
    def outlives_its_run(self) -> bool:
        return self.decision == "approved" and not self.ended

    async def wait_while(self, *states: State) -> None:
        while self.state in states:
            await self._changed.wait()

    async def wait_until_ended(self) -> None:
        await self.wait_while(*_NEXT)

    async def run(
        self, check: Callable[[], Awaitable["Plan"]], send: Callable[[], Awaitable[Answer]]
    ) -> Answer:
        """Check the call, await any approval, and send it.

        If `entry.error` is set afterwards, ignore the returned answer.
        """
        try:
            plan = None if self.ended else await check()
            if plan is None or self.ended:
                return Answer()
            self.arguments, self.why = plan.arguments, plan.why
            self.notes += plan.notes
            self._move("checked")
            if self._rules.dry_run and self.entry.effect == "write":
                self._move("planned")
            elif self.needs_approval:
                await self.wait_while("checked", "asked")
            else:
                self.withdraw_if_revoked()
            if self.ended:
                return Answer()
            self._move("sent")
            answer = await send()
        except asyncio.CancelledError:
            # An approved call is cancelled only when the service shuts down.
            if self.state == "approved":
                self._move("sent")
            if self.state == "sent":
                self._move("cancelled")
            self.withdraw("the run ended")
            raise
        except Exception as error:
            if not self.ended:
                self.status = getattr(error, "status", None)
                self._move("refused" if isinstance(error, CallRefused) else "failed", error)
            return Answer()
        self.notes += answer.notes
        self._move("answered")
        return answer

    def ask(self, shown: Approval, on_question: Callable[["Call"], None]) -> None:
        """`on_question` is called now, and once more when the question ends."""
        self.withdraw_if_revoked()
        if self.state == "checked":
            self.shown, self._on_question = shown, on_question
            self._move("asked")

    def decide(self, *, approve: bool, by: str) -> bool:
        """Returns False if the question has ended already."""
        self.withdraw_if_revoked()
        if self.state != "asked":
            return False
        self.by = by
        if approve:
            self._move("approved")
        else:
            self._move("denied", _not_made("the owner denied it"))
        return True

    def expire(self, seconds: float) -> None:
        if self.state == "asked":
            late = f"its approval expired, since the owner did not decide in {seconds:.0f} seconds"
            self._move("expired", _not_made(late))

    def withdraw(self, because: str) -> None:
        """Does nothing once the call has been approved or sent."""
        if "withdrawn" in _NEXT.get(self.state, ()):
            self._move("withdrawn", _not_made(because))

    def withdraw_if_revoked(self) -> None:
        if reason := self._rules.why_revoked(self):
            self.withdraw(reason)

    def _move(self, state: State, error: Exception | None = None) -> None:
        before, entry = self.state, self.entry
        unapproved = state == "sent" and self.needs_approval and before != "approved"
        if state not in _NEXT.get(before, ()) or unapproved:
            raise RuntimeError(f"a call cannot go from {before} to {state}")
        self.state = state
        entry.outcome = _OUTCOMES.get(state, "refused")
        if state == "withdrawn" and not (self.tool and self.tool.asks):
            # Report a call that needs no approval the same whether its run ended just before or
            # just after it was sent.
            entry.outcome = "cancelled"
        entry.time = round(time.monotonic() - self._began, 6)
        if error:
            entry.error = self._rules.explain(self, error)
        if before == "asked" and state in ("approved", "denied", "expired", "withdrawn"):
            self.decision, self.decided_at = state, datetime.now(UTC).isoformat()
            entry.approval = None if state == "withdrawn" else state
        self._changed.set()
        self._changed.clear()
        if "asked" in (before, state):
            self._on_question(self)
        if self.ended:
            self._rules.on_end(self)


def _not_made(because: str) -> CallRefused:
    return CallRefused(f"{because}, so the call was not made")
