"""Tokens. A handler checks one before it reads the body."""

import base64
import contextlib
import hashlib
import hmac
from collections.abc import Mapping

from aiohttp import web

from homeiq_executor.api.errors import HttpError
from homeiq_executor.api.keys import RECORD
from homeiq_executor.api.server import UNAUTHENTICATED
from homeiq_executor.tools.callers import OPERATOR, Caller


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode("utf-8", "surrogatepass")).digest()


class Tokens:
    def __init__(self, callers: Mapping[str, Caller]) -> None:
        self.replace(callers)

    def replace(self, callers: Mapping[str, Caller]) -> None:
        self._callers = [(_digest(token), caller) for token, caller in callers.items()]

    def holder(self, token: str) -> Caller | None:
        """Digests have one length and all are compared, so the time taken tells nothing."""
        offered = _digest(token)
        found = [caller for digest, caller in self._callers if hmac.compare_digest(digest, offered)]
        return found[0] if found else None


TOKENS = web.AppKey("tokens", Tokens)


def authenticate(
    request: web.Request, *, operator_only: bool = False, basic: bool = False
) -> Caller:
    """Set `basic` only where no other site's page can cause harm: browsers send it unasked."""
    offered = [
        request.headers.get("X-Executor-Token", ""),
        _from_authorization(request.headers.get("Authorization", ""), basic=basic),
    ]
    caller = next(filter(None, map(request.app[TOKENS].holder, offered)), None)
    if caller is None or (operator_only and caller is not OPERATOR):
        raise HttpError(401, "Invalid or missing executor token")
    request[RECORD].caller = caller.name
    request.app[UNAUTHENTICATED].discard(request.protocol)
    return caller


def _from_authorization(header: str, *, basic: bool) -> str:
    scheme, _, credentials = header.partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip()
    if scheme.lower() == "basic" and basic:
        with contextlib.suppress(ValueError):
            return base64.b64decode(credentials).decode().partition(":")[2]
    return ""
