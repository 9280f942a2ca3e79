"""`kind: mcp`: one tool of an upstream MCP server.

The file is the allow-list. Descriptions and schemas are the operator's, never the upstream's, so
nothing that a model is told or may send changes without review.
"""

import difflib
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from homeiq_executor.tools import extras
from homeiq_executor.tools.call_context import Arguments, CallContext, Unparsed
from homeiq_executor.tools.endpoint import Endpoint
from homeiq_executor.tools.failures import ToolFailure


class McpTool(Endpoint):
    kind: Literal["mcp"]
    tool: str = Field(min_length=1)

    @model_validator(mode="after")
    def _installed(self) -> Self:
        if problem := extras.missing("mcp", "mcp"):
            raise ValueError(problem)
        return self

    async def load(self) -> None:
        await extras.import_with_mcp("homeiq_executor.tools.kinds.mcp_client")

    async def listed(self, max_bytes: int) -> list[dict[str, Any]]:
        """Every tool of the server. Raises `ToolFailure`, which may name the address."""
        from homeiq_executor.tools.kinds.mcp_client import upstream_tools

        await self.connect_test()
        return await upstream_tools(self, max_bytes)

    async def probe(self, context: CallContext) -> str:
        names = [listed["name"] for listed in await self.listed(context.max_bytes)]
        if self.tool not in names:
            prefixed = [name for name in names if name.endswith(self.tool)]
            near = prefixed or difflib.get_close_matches(self.tool, names, 1)
            hint = f"; is it {near[0]}?" if near else ""
            raise ToolFailure(f"the server lists no tool named {self.tool}{hint}")
        return f"the server lists {self.tool}"

    async def call(self, arguments: Arguments, context: CallContext) -> Unparsed:
        from homeiq_executor.tools.kinds.mcp_client import call_upstream

        return await call_upstream(self, self.tool, arguments, context)
