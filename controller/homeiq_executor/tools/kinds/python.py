"""`kind: python`: the operator's snippet, in a fresh sandbox, with the arguments as its context."""

from typing import Any, Literal

from executor_guest import validator
from homeiq_executor.settings import Settings
from homeiq_executor.tools.failures import ToolFailure
from homeiq_executor.tools.means import Arguments, Means
from homeiq_executor.tools.tool import Tool


class PythonTool(Tool):
    kind: Literal["python"]
    effect: Literal["read"] = "read"
    code: str

    def rejection(self, settings: Settings) -> str | None:
        """Why every call would be refused, if it would."""
        try:
            validator.validate(
                self.code,
                max_bytes=settings.max_code_bytes,
                max_nodes=settings.max_ast_nodes,
                imports=settings.allowed_imports,
                context_keys=self.parameters,
            )
        except validator.Rejected as rejection:
            return rejection.detail
        return None

    async def call(self, arguments: Arguments, means: Means) -> Any:
        reply = await means.run_snippet(self.code, dict.fromkeys(self.parameters) | arguments)
        if not reply.success:
            raise ToolFailure(reply.error)
        return reply.return_value
