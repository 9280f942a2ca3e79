"""Runs one piece of code to its end, and says what became of it."""

import asyncio
import functools
import gc
import inspect
import sys
from collections.abc import Callable
from types import CodeType

from executor_guest.channel import Channel
from executor_guest.policy import violations
from executor_guest.policy.validator import CodeRejected
from executor_guest.run import failures, files, results, streams
from executor_guest.run.calls import Calls
from executor_guest.run.figures import Figures
from executor_guest.run.language import Language
from executor_guest.run.state import ProgramState
from executor_protocol.limits import Limits
from executor_protocol.messages import Done, Rejected, Run


def out_of_memory(limits: Limits, traceback: str | None = None) -> Done:
    error = (
        f"MemoryError: the code needs more than the memory limit of {limits.memory_mb} MB "
        "(MAX_MEMORY_MB); hold less data at once"
    )
    return Done(error_kind="memory", error=error, traceback=traceback)


class Runner:
    def __init__(
        self, language: Language, figures: Figures | None, channel: Channel, limits: Limits
    ) -> None:
        """This runs while the worker is idle, so it prepares all that it can."""
        self._language = language
        self._figures = figures
        self._channel = channel
        self._limits = limits
        self._folder = files.Folder(channel, limits)
        self._imports = frozenset(limits.imports)
        self.calls = Calls(channel, limits, figures.png if figures else None)
        sys.stdout = stdout = streams.Stream(channel, "stdout", limits.max_output_bytes)
        sys.stderr = stderr = streams.Stream(channel, "stderr", limits.max_output_bytes)
        self._streams = stdout, stderr
        self._file_for = figures.file_for if figures else None
        display = functools.partial(streams.display, self._file_for)
        self._variables = language.new_globals(streams.gathering_print(stdout), display)

    def run(self, run: Run, after_code: Callable[[], None] | None = None) -> Done | Rejected:
        """`after_code` is called as soon as the code has ended, however it did."""
        state = ProgramState(self._channel, self._variables, run) if run.state else None
        with violations.recording() as refused:
            try:
                done = self._result(self._evaluate(run, state, after_code))
            except CodeRejected as rejection:
                return Rejected(rejection.detail)
            except BaseException as error:
                done = self._failure(refused[0] if refused else error, run)
            else:
                if refused:
                    done = self._failure(refused[0], run)
                elif state and done.error is None:
                    done = self._send_state(state) or done
            if state and done.error is not None:
                state.send_if_written()
        if self._limits.folder_mib:
            self._send_files()
        return done

    def _send_state(self, state: ProgramState) -> Done | None:
        """Returns the run's failure if the state cannot be saved."""
        try:
            state.send()
        except Exception as error:
            reason = error if isinstance(error, results.ResultError) else failures.headline(error)
            return Done(error_kind="result", error=f"The state cannot be saved: {reason}")
        return None

    def _send_files(self) -> None:
        pictures = list(self._figures.collect()) if self._figures else []
        streams.flush_all(self._streams)
        stdout, stderr = self._streams
        wrapped = stdout.buffer.is_wrapped or stderr.buffer.is_wrapped
        if pictures or wrapped or not self._folder.is_empty():
            # As CPython does at its exit, this closes the files that the code left open.
            self._variables.clear()
            gc.collect()
            self._folder.send_changes(pictures, self._figures.saved_as if self._figures else ())

    def _evaluate(
        self, run: Run, state: ProgramState | None, after_code: Callable[[], None] | None
    ) -> object:
        try:
            self._folder.receive(run.files, run.code)
            program = self._language.prepare(run, self._variables, self._imports, self.calls)
            with self.calls.during(run, state):
                self._execute(program.code)
        finally:
            if after_code:
                after_code()
        return program.result(self._variables)

    def _execute(self, code: CodeType) -> None:
        gc.enable()  # Only while the code runs: the agent's own work makes no reference cycles.
        try:
            started = eval(code, self._variables)
            if code.co_flags & inspect.CO_COROUTINE:
                asyncio.run(started)
        except SystemExit as stop:
            if stop.code not in (None, 0):
                raise
        finally:
            self._language.finish()
            gc.disable()

    def _result(self, value: object) -> Done:
        try:
            return Done(value=results.to_json(value, self._limits.max_result_bytes, self._file_for))
        except MemoryError:
            raise
        except results.ResultError as error:
            reason = str(error)
        except Exception as error:
            reason = f"converting it raised {failures.headline(error)}"
        return Done(error_kind="result", error=f"The result cannot be returned: {reason}")

    def _failure(self, error: BaseException, run: Run) -> Done:
        try:
            traceback = failures.describe(error, run.code, self._variables)
        except BaseException:  # The exception's own methods, such as `__str__`, may raise.
            traceback = None
        if isinstance(error, MemoryError):
            return out_of_memory(self._limits, traceback)
        kind = "policy" if isinstance(error, violations.PolicyError) else "exception"
        line = failures.headline(error) + files.explain(error, self._limits.folder_mib)
        if type(error) is NameError and error.name in run.tool_modules:
            line += f". Add `import {error.name}`."
        return Done(error_kind=kind, error=line, traceback=traceback)
