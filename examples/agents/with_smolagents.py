"""Ask about the house through smolagents. Install `smolagents[mcp]` and `mcp<2`.

Keep to ToolCallingAgent: a CodeAgent runs the model's code in your own process.
"""

import os

from smolagents import MCPClient, Model, ToolCallingAgent


def ask(model: Model, question: str) -> object:
    url, token = os.environ["EXECUTOR_URL"], os.environ["EXECUTOR_TOKEN"]
    server = {"url": f"{url}/mcp", "headers": {"Authorization": f"Bearer {token}"}}
    with MCPClient(server, structured_output=False) as tools:
        return ToolCallingAgent(tools, model).run(question)
