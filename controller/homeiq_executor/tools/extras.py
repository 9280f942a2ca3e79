"""The optional libraries, which are imported only when something uses them."""

import asyncio
import functools
import importlib
import importlib.util
import logging
from concurrent.futures import Future, ThreadPoolExecutor
from types import ModuleType

_IMPORTER = ThreadPoolExecutor(1, "import")  # One thread, since two imports could deadlock


def missing(package: str, extra: str) -> str | None:
    """Return a message that says how to install the package, or None if it is installed."""
    if importlib.util.find_spec(package):
        return None
    return f"the package '{package}' is not installed: pip install 'homeiq-executor[{extra}]'"


async def import_with_mcp(module: str) -> None:
    """Import a module of ours that uses the MCP SDK, in a thread, since it takes over a second."""
    if not (importing := _import_once(module)).done():
        await asyncio.shield(asyncio.wrap_future(importing))
    importing.result()


@functools.cache
def _import_once(module: str) -> Future[ModuleType]:
    # These loggers quote whole messages and addresses. "client" is that of the SDK's sessions.
    for talkative in ("mcp.client", "client", "httpx2", "httpcore2"):
        logging.getLogger(talkative).setLevel(logging.CRITICAL)
    logging.getLogger("mcp").setLevel(logging.WARNING)
    return _IMPORTER.submit(importlib.import_module, module)
