"""The error that an operator, rather than a caller, has to act on. The launcher raises it too."""

from homeiq_launcher import SetupError

__all__ = ["SetupError"]
