"""The routes by which a caller finds and uses tools."""

from aiohttp import web

from homeiq_executor.api.openapi import Route

ROUTES: tuple[Route, ...] = ()


def set_up(_app: web.Application) -> None:
    """Attach what these routes need to the application."""
