"""Runs model-written Python in throw-away Firecracker microVMs.

The public Python surface is `homeiq_executor.client`. Every other module is internal.
"""

__version__ = "0.1.0"
