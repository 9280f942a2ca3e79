"""The bounds on a run that the host and the guest both know."""

from typing import NamedTuple

CHUNK_BYTES = 256 * 1024  # Of a file, in one message
MAX_OPEN_CALLS = 8
MAX_PICTURE_BYTES = 10_000_000  # The most that a phone shows in a notification
MAX_STATE_BYTES = 64 * 1024
MAX_WAKE_TIME = 2**33  # In the year 2242
MAX_VALUE_DEPTH = 64
MAX_ERROR_CHARS = 1_000
MAX_TRACEBACK_CHARS = 8_000


class Limits(NamedTuple):
    """The operator's settings, as the host sends them to each sandbox."""

    memory_mb: int
    cpu_seconds: float
    max_output_bytes: int
    max_result_bytes: int
    max_tool_calls: int
    max_files: int
    max_files_bytes: int
    folder_mib: int
    imports: list[str]
