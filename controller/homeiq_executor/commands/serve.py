"""homeiq-executor serve"""

from homeiq_executor.settings import load_settings


def serve() -> None:
    """Serve the HTTP API until SIGTERM, with settings from the environment or .env."""
    from homeiq_executor import service

    service.serve(load_settings())
