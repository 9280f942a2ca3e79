"""One tool call's states. `Session.run` takes a call through them.

    State      Means                                           May become
    new        The guest has sent it.                          checked, refused, failed, withdrawn,
                                                               cancelled
    checked    Its grant and its arguments have passed.        asked, sent, planned, refused,
                                                               withdrawn, cancelled
    asked      The owner can see it.                           approved, denied, expired, withdrawn
    approved   The owner said yes.                             sent, cancelled
    sent       It is being recorded, or may have reached the   answered, failed, refused, cancelled,
               upstream.                                       unknown

    answered   The upstream answered.
    failed     The upstream failed, or could not be reached.
    refused    A rule stopped it, and nothing was sent.
    planned    It is a write of a dry run, and was not sent.
    denied     The owner said no.
    expired    The owner did not decide in time.
    withdrawn  Its question was taken back, or a reload took the tool away. It was not sent.
    cancelled  The code cancelled it, or its run ended, and nothing went out.
    unknown    It was sent, and no answer came.

Three promises follow from the table. No state leads back, so a call is sent at most once. The
arguments are fixed at `checked`, so what is shown is what is sent. And a call that needs approval
reaches `sent` only from `approved`, after which the end of its run no longer stops it.
"""

import asyncio
import json
import time
from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import Any

from executor_protocol import frames
from homeiq_executor.calls.grant import Grant
from homeiq_executor.events import CallChanged, Emit
from homeiq_executor.record import RecordedCall
from homeiq_executor.schemas import Approval, CallFacts, CallOutcome, CallState, ToolCall
from homeiq_executor.tools.call_context import Arguments
from homeiq_executor.tools.failures import CallRefused, ToolFailure
from homeiq_executor.tools.redaction import in_prose, masking
from homeiq_executor.tools.tool import Plan

_NEXT: Mapping[CallState, tuple[CallState, ...]] = MappingProxyType(
    {
        "new": ("checked", "refused", "failed", "withdrawn", "cancelled"),
        "checked": ("asked", "sent", "planned", "refused", "withdrawn", "cancelled"),
        "asked": ("approved", "denied", "expired", "withdrawn"),
        "approved": ("sent", "cancelled"),
        "sent": ("answered", "failed", "refused", "cancelled", "unknown"),
    }
)
_MAX_ERROR_CHARS = 600
_MAX_CHANGES, _MAX_CHANGED_CHARS = 100, 300  # Entities of one write; an attribute's two values


class Call:
    def __init__(
        self, number: int, name: str, arguments: Arguments, grant: Grant, emit: Emit
    ) -> None:
        self._number = number  # Its place among the run's calls
        self.name = name
        self.tool = tool = grant.tools.get(name)
        self.writes = tool is not None and tool.effect == "write"
        self.state: CallState = "new"
        self.arguments = arguments  # As given, and from `checked` on as they will be sent
        self.why: str | None = None  # The rule by which it needs approval
        self.question: Approval | None = None
        self.secrets: set[str] = set()  # Values among its arguments that must not be kept
        self.may_have_arrived = False  # At the upstream. An approved call counts from its approval.
        self.status: int | None = None  # The upstream's HTTP status, if it failed with one
        # The call as the reply reports it. Each move replaces it.
        self.entry = ToolCall(
            name=name, effect=tool.effect if tool else None, outcome="cancelled", time=0
        )
        self._facts = CallFacts()
        self._grant = grant
        self._emit = emit
        self._by: str | None = None
        self._cause: str | None = None
        self._began = time.monotonic()
        self._changed = asyncio.Event()
        # Audit the arguments as given, so that an attempt shows even if it goes no further.
        self._audited = self._audit(tool.as_declared(arguments)) if tool else None

    @property
    def ended(self) -> bool:
        return self.state not in _NEXT

    @property
    def outlives_its_run(self) -> bool:
        return self.entry.approval == "approved" and not self.ended

    def recorded(self, secrets: Collection[str]) -> RecordedCall:
        """`secrets` are the whole run's, since one call's message may hold another's code."""
        audited = in_prose(self._audited, masking(secrets)) if secrets else self._audited
        is_declared = self._grant.is_declared(self.name)
        return RecordedCall(self.entry, is_declared, self._cause, audited, self._facts)

    def keep_changes(self, changes: list[dict[str, Any]]) -> None:
        """Keep what the write did to the house, without secrets and within a size."""
        kept = [self._grant.redactor.value(dict(change)) for change in changes[:_MAX_CHANGES]]
        for change in kept:
            change["attributes"] = {
                name: pair if len(json.dumps(pair)) <= _MAX_CHANGED_CHARS else ["…", "…"]
                for name, pair in change["attributes"].items()
            }
        more = {"changes": kept, "changes_omitted": len(changes) - len(kept)}
        self._facts = CallFacts.model_validate(dict(self._facts) | more)

    def shown(self) -> Arguments:
        """The arguments as a question shows them."""
        assert self.tool
        return self.tool.masked(self.arguments, self.secrets)

    async def wait_while(self, *states: CallState) -> None:
        while self.state in states:
            await self._changed.wait()

    async def wait_until_ended(self) -> None:
        await self.wait_while(*_NEXT)

    def checked(self, plan: Plan) -> None:
        if not self.ended:
            self.arguments, self.why = plan.arguments, plan.why
            self._audited = self._audit(plan.arguments)
            self.move("checked")

    def ask(self, question: Approval) -> None:
        self.question = question
        self.move("asked")

    def decide(self, *, approve: bool, by: str) -> bool:
        """Returns False if the question has ended already."""
        self.withdraw_if_revoked()
        if self.state != "asked":
            return False
        self._by = by
        if approve:
            self.move("approved")
        else:
            self.move("denied", not_made("the owner denied it"))
        return True

    def expire(self, seconds: float) -> None:
        if self.state == "asked":
            late = f"its approval expired, since the owner did not decide in {seconds:.0f} seconds"
            self.move("expired", not_made(late))

    def cancel(self, because: str) -> None:
        """Does nothing once the call has been approved or sent."""
        if "withdrawn" in _NEXT.get(self.state, ()):
            self.move("withdrawn" if self.state == "asked" else "cancelled", not_made(because))

    def withdraw_if_revoked(self) -> None:
        if "withdrawn" in _NEXT.get(self.state, ()) and (
            reason := self._grant.why_revoked(self.name)
        ):
            self.move("withdrawn", not_made(reason))

    def fail(self, failure: ToolFailure) -> None:
        if isinstance(failure, CallRefused):
            self.move("refused", failure)
        else:
            self.move(
                "unknown" if failure.unanswered and self.state == "sent" else "failed", failure
            )

    def move(self, state: CallState, failure: ToolFailure | None = None) -> None:
        before = self.state
        unapproved = state == "sent" and self.why and before != "approved"
        if state not in _NEXT.get(before, ()) or unapproved:
            raise RuntimeError(f"a call cannot go from {before} to {state}")
        self.state = state
        self.may_have_arrived |= state in ("approved", "sent")
        changes: dict[str, object] = {
            "outcome": self._outcome(failure),
            "time": round(time.monotonic() - self._began, 6),
            "ended": state if self.ended else None,
        }
        if state in ("approved", "denied", "expired"):
            changes["approval"] = state
        if failure:
            self.may_have_arrived &= not failure.unsent
            self.status = failure.status
            self._cause, changes["error"] = self._line(failure.cause), self._line(failure.detail)
        self.entry = self.entry.model_copy(update=changes)
        self._facts = self._facts.model_copy(update={"state": state, "sent": self.may_have_arrived})
        if self.ended and state != "planned":
            self.arguments = {}  # They may be large, and the run keeps each of its calls.
        self._changed.set()
        self._changed.clear()
        self._emit(
            CallChanged(
                before,
                state,
                self.entry,
                self.question,
                self._by,
                self._audited,
                self._number,
                self._facts,
            )
        )

    def _outcome(self, failure: ToolFailure | None) -> CallOutcome:
        match self.state:
            case "answered":
                return "ok"
            case "failed" | "unknown" if failure:
                return "error"
            case "sent" | "unknown":
                return "cancelled"
            # A call that needs no approval has the same outcome whether its run ended just before
            # or just after it was sent.
            case "cancelled" | "withdrawn" if not (self.tool and self.tool.asks):
                return "cancelled"
        return "refused"

    def _line(self, text: str) -> str:
        # Redact before cutting, or the cut could leave most of a secret.
        text = self._grant.redactor.text(frames.well_formed(text))[:_MAX_ERROR_CHARS]
        return f"{self.name}: {' '.join(text.split())}"

    def _audit(self, arguments: Arguments) -> dict[str, object] | None:
        """The arguments that the tool's `audit` names, without secrets and within a size."""
        tool = self.tool
        if not tool or not tool.audit:
            return None
        arguments = tool.masked(arguments, self.secrets)
        kept = {name: arguments[name] for name in tool.audit if name in arguments}
        for name, value in kept.items():
            kept[name] = value = self._grant.redactor.value(value)
            if len(text := json.dumps(value)) > tool.max_audited_chars:
                kept[name] = {"cut": text[: tool.max_audited_chars], "characters": len(text)}
        return kept


def not_made(because: str) -> CallRefused:
    return CallRefused(f"{because}, so the call was not made")
