"""Fails a run that forgot an `await`. Python only warns, and the light would stay as it was."""

import contextlib
import inspect
import re
import sys
import warnings
from collections.abc import Iterator
from types import CoroutineType, FrameType, TracebackType
from typing import Any

from executor_guest.policy import rules
from executor_protocol.messages import Run

_HOOK = "_warn_unawaited_coroutine"  # CPython calls this of `warnings` as it drops one.


class CallSite:
    """A call, and the line of the code that wrote it."""

    def __init__(self, name: str) -> None:
        frame: FrameType = sys._getframe()
        while frame.f_back and frame.f_code.co_filename != rules.FILENAME:
            frame = frame.f_back
        self._name = name
        self._traceback = TracebackType(None, frame, frame.f_lasti, frame.f_lineno)

    def error(self, consequence: str) -> BaseException:
        return RuntimeError(
            f"{self._name}() on line {self._traceback.tb_lineno} was never awaited, so "
            f"{consequence}; write `await {self._name}(...)`"
        ).with_traceback(self._traceback)


def _names_a_tool(run: Run) -> bool:
    modules = "|".join(run.tool_modules)
    return bool(re.search(rf"\btools\[|\b(from|import)\b.*\b({modules})\b", run.code))


class Forgotten:
    def __init__(self) -> None:
        self._unstarted: dict[CallSite, CoroutineType[Any, Any, object]] = {}
        self._first: BaseException | None = None

    def expect(self, site: CallSite, call: "CoroutineType[Any, Any, object]") -> None:
        self._unstarted[site] = call

    def started(self, site: CallSite) -> None:
        del self._unstarted[site]

    def abandoned(self, site: CallSite) -> None:
        """A write was still under way when its event loop ended."""
        self._first = self._first or site.error("it was cut off, and may not have happened")

    @contextlib.contextmanager
    def checking(self, run: Run) -> Iterator[None]:
        warn = getattr(warnings, _HOOK)

        def dropped(coroutine: "CoroutineType[Any, Any, object]") -> None:
            # The code's own `async def` may be what holds the tool calls.
            if coroutine.cr_code.co_filename == rules.FILENAME and _names_a_tool(run):
                self._first = self._first or CallSite(coroutine.__name__).error("it did not run")
            else:
                warn(coroutine)

        setattr(warnings, _HOOK, dropped)
        try:
            yield
        except (TypeError, AttributeError) as error:
            # Such as "'coroutine' object is not subscriptable", which does not say what to do
            if "coroutine" in str(error) and (cause := self._never_started()):
                raise cause from None
            raise
        finally:
            setattr(warnings, _HOOK, warn)
        if cause := self._never_started() or self._first:
            raise cause

    def _never_started(self) -> BaseException | None:
        for site, call in self._unstarted.items():
            if inspect.getcoroutinestate(call) == inspect.CORO_CREATED:  # Not cancelled or closed
                return site.error("the call was not made")
        return None
