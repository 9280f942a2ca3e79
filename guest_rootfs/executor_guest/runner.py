"""Runs one piece of code to its end, and says what became of it."""

import asyncio
import gc
import inspect
import sys
from types import CodeType
from typing import NamedTuple

from executor_guest import failures, limits, refusals, results, streams, wire
from executor_guest.calls import Calls
from executor_guest.channel import Channel
from executor_guest.language import Language
from executor_guest.limits import Limits
from executor_guest.validator import Rejected


class Ending(NamedTuple):
    """The fields of a `done` frame."""

    value: bytes = b"null"
    error_kind: str | None = None
    error: str | None = None
    traceback: str | None = None


def out_of_memory(budget: Limits, traceback: str | None = None) -> Ending:
    error = (
        f"MemoryError: the code needs more than the memory limit of {budget.memory_mb} MB "
        "(MAX_MEMORY_MB); hold less data at once"
    )
    return Ending(error_kind="memory", error=error, traceback=traceback)


class Runner:
    def __init__(self, language: Language, channel: Channel, budget: Limits) -> None:
        self._language = language
        self._channel = channel
        self._budget = budget
        self._variables: dict[str, object] = {}
        self.calls = Calls(channel, budget)

    def run(self, run: wire.Message) -> Ending:
        with refusals.recording() as refused:
            try:
                ending = self._result(self._evaluate(run))
            except BaseException as error:
                ending = self._failure(refused[0] if refused else error, run["code"])
            else:
                if refused:
                    ending = self._failure(refused[0], run["code"])
        return ending

    def _evaluate(self, run: wire.Message) -> object:
        stdout = streams.Stream(self._channel, "stdout", self._budget.max_output_bytes)
        sys.stdout = stdout
        sys.stderr = streams.Stream(self._channel, "stderr", self._budget.max_output_bytes)
        try:
            program, self._variables = self._language.prepare(
                run, self._budget.imports, self.calls, streams.gathering_print(stdout)
            )
            self._execute(program.code)
        finally:
            if not run["rehearsal"]:
                limits.open_reserve()
        return program.result(self._variables)

    def _execute(self, code: CodeType) -> None:
        gc.enable()  # For the code alone: parsing a context and converting a result make no cycles.
        try:
            started = eval(code, self._variables)
            if code.co_flags & inspect.CO_COROUTINE:
                asyncio.run(started)
        except SystemExit as stop:
            if stop.code not in (None, 0):
                raise
        finally:
            gc.disable()

    def _result(self, value: object) -> Ending:
        try:
            return Ending(results.to_json(value, self._budget.max_result_bytes))
        except MemoryError:
            raise
        except results.ResultError as error:
            reason = str(error)
        except Exception as error:
            reason = f"converting it raised {failures.headline(error)}"
        return Ending(error_kind="result", error=f"The result cannot be returned: {reason}")

    def _failure(self, error: BaseException, source: str) -> Ending:
        if isinstance(error, Rejected):
            return Ending(error_kind="policy", error=error.detail)
        try:
            traceback = failures.describe(error, source, self._variables)
        except BaseException:  # An exception's own methods are code too.
            traceback = None
        if isinstance(error, MemoryError):
            return out_of_memory(self._budget, traceback)
        kind = "policy" if isinstance(error, refusals.PolicyError) else "exception"
        return Ending(error_kind=kind, error=failures.headline(error), traceback=traceback)
