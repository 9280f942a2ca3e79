"""What a request's headers say about the client's limits."""

from collections.abc import Mapping
from typing import NamedTuple

# Home Assistant's MCP client times out after 30 seconds, handshake included. End the run before
# that: our timeout reply gives its model the output so far and the calls that were made.
_HOME_ASSISTANT_SECONDS = 25


class Client(NamedTuple):
    run_seconds: float | None  # The longest run that the client will wait for, if it has a limit
    sees_pictures: bool
    # True for Basic auth, which comes from a token in the URL. Such a client must get no HTTP
    # error: Home Assistant passes the error's text, with the URL and so the token, to its model.
    token_in_url: bool

    @classmethod
    def of(cls, headers: Mapping[str, str]) -> "Client":
        named = headers.get("User-Agent", "").startswith("HomeAssistant/")
        # Basic auth exists for Home Assistant, so it identifies that client even if a proxy has
        # changed the User-Agent.
        basic = headers.get("Authorization", "").lower().startswith("basic ")
        # Home Assistant would pass a picture to its model as Base64 text, so it gets none.
        return cls(_HOME_ASSISTANT_SECONDS if named or basic else None, not named, basic)
