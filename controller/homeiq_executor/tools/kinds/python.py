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
        """Return the reason why the language policy rejects the snippet, or None if it passes."""
        try:
            checked = validator.validate(
                self.code,
                max_bytes=settings.max_code_bytes,
                max_nodes=settings.max_ast_nodes,
                imports=settings.importable,
                context_keys=self.parameters,
            )
            # Compiling on the host is safe here, since the operator wrote the code.
            compile_program(checked.source, Imports(settings.importable))
        except validator.CodeRejected as rejection:
            return rejection.detail
        return None

    async def call(self, arguments: Arguments, context: CallContext) -> Unparsed:
        reply, value = await context.run_snippet(
            self.code, dict.fromkeys(self.parameters) | arguments
        )
        if not reply.success:
            raise ToolFailure("{}", reply.error)
        return Unparsed(len(value), lambda: json.loads(value))
