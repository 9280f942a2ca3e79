"""The optional libraries, which are imported only when something uses them."""

import asyncio
import importlib
import importlib.util
import logging


def missing(package: str, extra: str) -> str | None:
    """Return a message that says how to install the package, or None if it is installed."""
    if importlib.util.find_spec(package):
        return None
    return f"the package '{package}' is not installed: pip install 'homeiq-executor[{extra}]'"


async def import_with_mcp(module: str) -> None:
    """Import a module of ours that uses the MCP SDK, in a thread, since it takes over a second."""

    def load() -> None:
        # These loggers quote whole messages and addresses. "client" is that of the SDK's sessions.
        for talkative in ("mcp.client", "client", "httpx2", "httpcore2"):
            logging.getLogger(talkative).setLevel(logging.CRITICAL)
        logging.getLogger("mcp").setLevel(logging.WARNING)
        importlib.import_module("mcp")  # First, or two importing threads could deadlock.
        importlib.import_module(module)

    await asyncio.to_thread(load)
