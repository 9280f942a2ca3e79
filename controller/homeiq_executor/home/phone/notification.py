"""One question as the companion app shows it."""

import json
import math
import re
import secrets
from datetime import UTC, datetime
from typing import Literal

from homeiq_executor.display import visible
from homeiq_executor.schemas import Approval

Platform = Literal["android", "ios"]

# The app may truncate longer text, and the owner must see everything that they approve.
_MOST_CHARS, _MOST_LINES = 500, 10
# Android's app turns the two characters \n or \r into a line break, and :name: into an emoji.
# It then reads the text as HTML, which joins spaces. A time of day is no emoji's name.
_ALTERED_BY_ANDROID = re.compile(r"\\[\\nr]|(?<= ) |:(?!\d\d([+-]\d\d)?:)(?=[\w+-]+[:|])")
_JSON_ESCAPES = {r"\\": "\\", r"\n": "\n", r"\r": "\r"}
# The value of `authenticationRequired`. Android needs a string, or the push relay drops the
# notification. iOS needs a boolean, since it reads any string as false.
_NEEDS_UNLOCKING: dict[Platform, bool | str] = {"android": "true", "ios": True}


class Notification:
    def __init__(self, approval: Approval, public_url: str | None = None) -> None:
        link = f"{public_url}/console#approvals/{approval.id}"
        # What a tap on the notification itself opens, on iOS and on Android
        self._link = {"url": link, "clickAction": link} if public_url else {}
        self._approval = approval
        self._tag = f"homeiq-executor-{approval.id}"
        self._text = "\n".join(
            _as_written(f"{_as_json(name)[1:-1]}: {_as_json(value)}")
            for name, value in approval.arguments.items()
        )
        self._fits = len(self._text) <= _MOST_CHARS and len(approval.arguments) <= _MOST_LINES
        if not self._fits:
            self._text = "Its arguments are too long for a notification. Open the console."
        if approval.why:  # Last, so that it is what a phone cuts off.
            self._text = f"{self._text}\n{_as_written(_as_json(approval.why)[1:-1])}".lstrip()
        # The button ids are random and never given to a caller, so code cannot guess them.
        self._approve, self._deny = (f"HOMEIQ_{secrets.token_hex(16).upper()}" for _ in range(2))
        # From a button's id to whether it approves
        self.buttons = {self._approve: True, self._deny: False}

    def showing(self, platform: Platform | None) -> dict[str, object]:
        """Approve is left out for an unknown platform, where it might work on a locked phone."""
        actions: list[dict[str, object]] = [{"action": self._deny, "title": "Deny"}]
        if self._fits and platform:
            approve = {"action": self._approve, "title": "Approve"}
            actions.insert(0, {**approve, "authenticationRequired": _NEEDS_UNLOCKING[platform]})
        # `ttl` and `priority` wake an Android phone at once, and `push` wakes an iPhone.
        urgent = {"ttl": 0, "priority": "high", "push": {"interruption-level": "time-sensitive"}}
        # Android removes the notification after this time, even if `clearing` never arrives.
        left = datetime.fromisoformat(self._approval.expires) - datetime.now(UTC)
        timeout = max(1, math.ceil(left.total_seconds()))
        program = f" of the program {self._approval.program}" if self._approval.program else ""
        return {
            "title": f"Approve a call{program} for {self._approval.caller}?",
            # Start with the tool's name, so that the app cannot mistake the message for one of its
            # commands, such as `clear_notification`.
            "message": f"{self._approval.tool}\n{self._text}".rstrip(),
            "data": {
                "tag": self._tag,
                "actions": actions,
                "timeout": timeout,
                **urgent,
                **self._link,
            },
        }

    def clearing(self) -> dict[str, object]:
        return {"message": "clear_notification", "data": {"tag": self._tag}}


def _as_json(value: object) -> str:
    """JSON, with nothing in it that Android would take for HTML."""
    return visible(json.dumps(value, ensure_ascii=False), also_escape="<>&")


def _as_written(json_text: str) -> str:
    """The same JSON, with a Unicode escape for whatever Android would show as something else."""
    return _ALTERED_BY_ANDROID.sub(
        lambda found: f"\\u{ord(_JSON_ESCAPES.get(found[0], found[0])):04x}", json_text
    )
