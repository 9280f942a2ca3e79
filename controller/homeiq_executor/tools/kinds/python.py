"""`kind: python`: the operator's snippet, in a fresh sandbox, with the arguments as its context."""

import json
from typing import Literal

from executor_guest.policy import validator
from executor_guest.policy.imports import Imports
from executor_guest.policy.program import compile_program
from homeiq_executor.settings import Settings
from homeiq_executor.tools.call_context import Arguments, CallContext, Unparsed
from homeiq_executor.tools.failures import ToolFailure
from homeiq_executor.tools.tool import Tool


class PythonTool(Tool):
    kind: Literal["python"]
    effect: Literal["read"] = "read"
    code: str

    def rejection(self, settings: Settings) -> str | None:
        """Why every call would be refused, if it would."""
        try:
            checked = validator.validate(
                self.code,
                max_bytes=settings.max_code_bytes,
                max_nodes=settings.max_ast_nodes,
                imports=settings.importable,
                context_keys=self.parameters,
            )
            compile_program(checked.source, Imports(settings.importable))  # It is trusted.
        except validator.CodeRejected as rejection:
            return rejection.detail
        return None

    async def call(self, arguments: Arguments, context: CallContext) -> Unparsed:
        reply, value = await context.run_snippet(
            self.code, dict.fromkeys(self.parameters) | arguments
        )
        if not reply.success:
            raise ToolFailure(reply.error)
        return Unparsed(len(value), lambda: json.loads(value))
