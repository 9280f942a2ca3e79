"""The routes by which an operator watches the service."""

from homeiq_executor.api.openapi import Route

ROUTES: tuple[Route, ...] = ()
