"""Who holds a token, and what they were granted."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Caller:
    name: str
    grants: tuple[str, ...] = ()


# The holder of EXECUTOR_API_TOKEN, who is granted every tool and may watch the pool.
OPERATOR = Caller("operator", ("*",))
