"""The error that an operator, rather than a caller, has to act on."""


class SetupError(Exception):
    """Something on this host is missing or wrong. The message gives the cause and the remedy."""
