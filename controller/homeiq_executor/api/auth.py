"""Tokens, and who may call a route."""

import base64
import contextlib
import enum
import hashlib
import hmac
from collections.abc import Mapping

from homeiq_executor.errors import Reason, Refused
from homeiq_executor.tools.callers import ADMIN, OPERATOR, Caller


class Who(enum.Enum):
    ANYONE = enum.auto()  # No token is needed.
    CALLER = enum.auto()  # EXECUTOR_API_TOKEN, or a token of the tools file
    MCP_CALLER = enum.auto()  # The same, also as the password of Basic authentication
    CALLER_OR_ADMIN = enum.auto()
    OPERATOR = enum.auto()  # EXECUTOR_API_TOKEN alone
    OPERATOR_IN_A_BROWSER = enum.auto()  # That or ADMIN_TOKEN, also as a Basic password
    ADMIN = enum.auto()

    def admits(self, holder: Caller) -> bool:
        if self in (Who.OPERATOR, Who.OPERATOR_IN_A_BROWSER):
            return holder is OPERATOR or (holder is ADMIN and self is not Who.OPERATOR)
        return self is Who.CALLER_OR_ADMIN or (holder is ADMIN) == (self is Who.ADMIN)


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode("utf-8", "surrogatepass")).digest()


class Tokens:
    def __init__(self, from_settings: Mapping[str, Caller]) -> None:
        self._from_settings = from_settings
        self.replace({})

    def replace(self, from_tools_file: Mapping[str, Caller]) -> None:
        callers = {**from_tools_file, **self._from_settings}
        self._callers = [(_digest(token), caller) for token, caller in callers.items()]

    def holder(self, token: str) -> Caller | None:
        """Digests have one length and all are compared, so the time taken tells nothing."""
        offered = _digest(token)
        found = [caller for digest, caller in self._callers if hmac.compare_digest(digest, offered)]
        return found[0] if found else None

    def authenticate(self, headers: Mapping[str, str], who: Who) -> Caller:
        """Return the token's owner, or raise 401."""
        # After a login to /status, a browser resends Basic credentials by itself, also for another
        # site's page. So MCP refuses them from a browser, whose every POST has an Origin header.
        basic = who is Who.OPERATOR_IN_A_BROWSER or (
            who is Who.MCP_CALLER and "Origin" not in headers
        )
        offered = [
            headers.get("X-Executor-Token", ""),
            _from_authorization(headers.get("Authorization", ""), basic=basic),
        ]
        for holder in map(self.holder, offered):
            if holder and who.admits(holder):
                return holder
        wanted = "ADMIN_TOKEN" if who is Who.ADMIN else "executor token"
        raise Refused(Reason.NO_TOKEN, f"Invalid or missing {wanted}")


def _from_authorization(header: str, *, basic: bool) -> str:
    scheme, _, credentials = header.partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip()
    if scheme.lower() == "basic" and basic:
        with contextlib.suppress(ValueError):
            return base64.b64decode(credentials).decode().partition(":")[2]
    return ""
