"""The phone shares the tools' connection class."""

from homeiq_executor.tools.kinds.home_assistant.connection import (
    BadToken,
    Connection,
    Refused,
    connected,
)

__all__ = ["BadToken", "Connection", "Refused", "connected"]
