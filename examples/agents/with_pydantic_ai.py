"""Ask about the house through Pydantic AI. Install `pydantic-ai-slim[mcp]`."""

import os

from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models import Model


def ask(model: Model, question: str) -> str:
    url, token = os.environ["EXECUTOR_URL"], os.environ["EXECUTOR_TOKEN"]
    # With the default max_retries, the agent stops at its second failed program.
    executor = MCPToolset(f"{url}/mcp", auth=token, max_retries=10)
    return Agent(model, toolsets=[executor]).run_sync(question).output
