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
from homeiq_executor.tools.callers import ADMIN, Caller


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


TOKENS = web.AppKey("tokens", Tokens)


def authenticate(
    request: web.Request, *, only: Caller | None = None, or_admin: bool = False, basic: bool = False
) -> Caller:
    """Admits `only` this holder, or else any caller. The admin is none, unless `or_admin`.

    Set `basic` only where no other site's page can cause harm: browsers send it unasked.
    """
    offered = [
        request.headers.get("X-Executor-Token", ""),
        _from_authorization(request.headers.get("Authorization", ""), basic=basic),
    ]
    holders = filter(None, map(request.app[TOKENS].holder, offered))
    admitted = (one for one in holders if (one is only if only else or_admin or one is not ADMIN))
    caller = next(admitted, None)
    if caller is None:
        wanted = "ADMIN_TOKEN" if only is ADMIN else "executor token"
        raise HttpError(401, f"Invalid or missing {wanted}")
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
