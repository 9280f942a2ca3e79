"""Links to kept files: /files/{run_id}/{place}-{expiry}-{signature}/{name}.

Links are signed with a random key that is stored with each run. So a link survives a restart and a
change of tokens, and stops working when its run is deleted. `place` is the file's index.
"""

import hmac
import re
import time

from homeiq_executor.errors import Reason, Refused

LIFETIME_SECONDS = 24 * 3600
_TOKEN = re.compile(r"([0-9]{1,3})-([0-9]{1,12})-[0-9a-f]{32}")


def path(key: bytes, run_id: str, place: int, name: str) -> str:
    # Markdown and chat apps cut a link at a space or a bracket. The download has the real name.
    plain = re.sub(r"[^A-Za-z0-9._-]+", "_", name.rpartition("/")[2])
    token = _token(key, place, int(time.time()) + LIFETIME_SECONDS, plain)
    return f"/files/{run_id}/{token}/{plain}"


def place_of(key: bytes, token: str, name: str) -> int | None:
    """Return the index of the file that a link names, or None if its signature is wrong.

    Raises `Refused` if the link has expired.
    """
    if not (parts := _TOKEN.fullmatch(token)):
        return None
    place, expiry = map(int, parts.groups())
    if not hmac.compare_digest(token, _token(key, place, expiry, name)):
        return None
    if expiry < time.time():
        raise Refused(Reason.EXPIRED, "This link has expired. The console's Runs has a new one")
    return place


def _token(key: bytes, place: int, expiry: int, name: str) -> str:
    signature = hmac.digest(key, f"{place}-{expiry}/{name}".encode(errors="replace"), "sha256")
    return f"{place}-{expiry}-{signature[:16].hex()}"
