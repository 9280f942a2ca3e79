"""What a request's headers say about the client's limits."""

from collections.abc import Mapping
from typing import NamedTuple

# Home Assistant gives up after 30 seconds, which include its handshake. Its model learns more
# from our reply, with the output so far and the calls that were made.
_HOME_ASSISTANT_SECONDS = 25


class Client(NamedTuple):
    run_seconds: float | None  # The longest run whose reply it would wait for
    sees_pictures: bool
    # Home Assistant hands its model the text of any HTTP error, with the URL and so the token.
    token_in_url: bool

    @classmethod
    def of(cls, headers: Mapping[str, str]) -> "Client":
        named = headers.get("User-Agent", "").startswith("HomeAssistant/")
        # Basic is there for Home Assistant, and a proxy on the way may change the User-Agent.
        basic = headers.get("Authorization", "").lower().startswith("basic ")
        # It would hand a picture to its model as Base64 text.
        return cls(_HOME_ASSISTANT_SECONDS if named or basic else None, not named, basic)
