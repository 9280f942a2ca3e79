"""One question as the companion app shows it."""

import json
import secrets

from homeiq_executor.schemas import Approval
from homeiq_executor.telemetry.display import visible

_MOST_CHARS, _MOST_LINES = 500, 10  # More might be cut off, and what is approved must be seen.


class Notification:
    def __init__(self, approval: Approval) -> None:
        self._approval = approval
        self._tag = f"homeiq-executor-{approval.id}"
        self._text = "\n".join(
            f"{_as_text(name)[1:-1]}: {_as_text(value)}"
            for name, value in approval.arguments.items()
        )
        fits = len(self._text) <= _MOST_CHARS and len(approval.arguments) <= _MOST_LINES
        if not fits:
            self._text = "Its arguments are too long for a notification. Open the console."
        # Whether each approves, by its id. No caller is ever told these ids.
        self.buttons = {
            f"HOMEIQ_{secrets.token_hex(16).upper()}": approves
            for approves in ((True, False) if fits else (False,))
        }

    def showing(self) -> dict[str, object]:
        actions = [
            {
                "action": button,
                "title": "Approve" if approves else "Deny",
                "authenticationRequired": approves,
            }
            for button, approves in self.buttons.items()
        ]
        # The first two wake an Android phone at once, and the third an iPhone.
        urgent = {"ttl": 0, "priority": "high", "push": {"interruption-level": "time-sensitive"}}
        return {
            "title": f"Approve a call for {self._approval.caller}?",
            # It opens with the tool's name, so that the app cannot take it for a command.
            "message": f"{self._approval.tool}\n{self._text}".rstrip(),
            "data": {"tag": self._tag, "actions": actions, **urgent},
        }

    def clearing(self) -> dict[str, object]:
        return {"message": "clear_notification", "data": {"tag": self._tag}}


def _as_text(value: object) -> str:
    """JSON, with nothing in it that Android would take for HTML."""
    return visible(json.dumps(value, ensure_ascii=False), also_escape="<>&")
