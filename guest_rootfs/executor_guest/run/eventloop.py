"""An asyncio loop with timers and tool calls, and no sockets, processes or threads."""

import asyncio
import sys
import time
from collections.abc import Callable
from typing import Any

from executor_guest.policy.violations import refusing
from executor_guest.run.failures import headline

_KEPT = frozenset(
    """
    run_forever run_until_complete stop close is_running is_closed time create_future create_task
    call_soon call_later call_at shutdown_asyncgens shutdown_default_executor call_soon_threadsafe
    get_debug set_debug get_task_factory set_task_factory
    get_exception_handler set_exception_handler call_exception_handler
    """.split()
)


def install(wait: Callable[[float | None], None], paused: Callable[[], float]) -> None:
    """Make every loop wait in `wait(timeout)`, which is where answers to tool calls arrive.

    Its timers leave out the seconds for which the run was `paused` for approvals.
    """

    class Selector:
        def select(self, timeout: float | None) -> None:
            wait(timeout)

    class EventLoop(asyncio.BaseEventLoop):
        _selector = Selector()

        def time(self) -> float:
            return time.monotonic() - paused()

        def _process_events(self, _events: None) -> None:
            """`wait` has settled its futures already."""

        def _write_to_self(self) -> None:
            """No other thread exists that would have to wake the loop."""

        def default_exception_handler(self, context: dict[str, Any]) -> None:
            error = context.get("exception")
            print(context["message"], headline(error) if error else "", sep=": ", file=sys.stderr)

    for name, member in list(vars(asyncio.BaseEventLoop).items()):
        if callable(member) and not name.startswith("_") and name not in _KEPT:
            reason = (
                f"Use of '{name}' is not allowed: there are no threads, sockets or processes; "
                "call the function directly, or use asyncio.gather"
            )
            setattr(asyncio.BaseEventLoop, name, refusing(reason))
    events = vars(asyncio.events)
    policy = events.get("_get_event_loop_policy", events["get_event_loop_policy"])()
    policy._loop_factory = EventLoop
