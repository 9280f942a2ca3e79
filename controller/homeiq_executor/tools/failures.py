"""The ways in which a call ends badly. Each becomes a `ToolError` in the sandbox."""


class ToolFailure(Exception):
    """A call was refused or failed. The broker redacts the message before a sandbox sees it."""


class CallRefused(ToolFailure):
    """The call was not made."""


class Transient(ToolFailure):
    """The same call may work in a moment."""


def too_large(max_bytes: int) -> ToolFailure:
    return ToolFailure(
        f"the answer is over the limit of {max_bytes} bytes (MAX_TOOL_RESULT_BYTES); ask for less"
    )


def bad_status(status: int, body: str = "") -> ToolFailure:
    if 300 <= status < 400:
        return ToolFailure(f"the upstream answered {status}, a redirect, which is not followed")
    kind = Transient if status in (429, 502, 503, 504) else ToolFailure
    return kind(f"the upstream answered {status}: {body}".removesuffix(": "))


def too_slow(seconds: float) -> ToolFailure:
    return ToolFailure(f"no answer came within its timeout of {seconds:g} seconds")
