"""Runs model-written Python in throw-away Firecracker microVMs.

The public Python surface is the client: the names below, and the models of its replies in
`homeiq_executor.client`. Every other module is internal.
"""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = ["AsyncClient", "Client", "ExecuteReply", "ExecutorError", "NotRun", "OutcomeUnknown"]

if TYPE_CHECKING:
    from homeiq_executor.client import (
        AsyncClient,
        Client,
        ExecuteReply,
        ExecutorError,
        NotRun,
        OutcomeUnknown,
    )
else:

    def __getattr__(name: str) -> object:
        """Import the client on first use, since the service and most commands do without it."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.client"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
