"""An async client for Firecracker's API, in the shape that upstream's own tests use."""

import json
from typing import Any, NamedTuple, Self

import aiohttp


class Response(NamedTuple):
    status_code: int
    text: str

    def json(self) -> Any:
        return json.loads(self.text)


class ApiError(Exception):
    def __init__(self, request: str, status: int, fault_message: str) -> None:
        super().__init__(f"Firecracker refused {request} with {status}: {fault_message}")
        self.status = status
        self.fault_message = fault_message


class Resource:
    """One path of the API. With `id_field`, that field of the body completes the path."""

    def __init__(
        self, client: aiohttp.ClientSession, path: str, id_field: str | None = None
    ) -> None:
        self._client = client
        self._path = path
        self._id_field = id_field

    async def get(self) -> Response:
        return await self._request("GET", self._path, None)

    async def put(self, **fields: Any) -> Response:
        return await self._send("PUT", fields)

    async def patch(self, **fields: Any) -> Response:
        return await self._send("PATCH", fields)

    async def _send(self, method: str, fields: dict[str, Any]) -> Response:
        path = f"{self._path}/{fields[self._id_field]}" if self._id_field else self._path
        body = {name: value for name, value in fields.items() if value is not None}
        return await self._request(method, path, body)

    async def _request(self, method: str, path: str, body: object) -> Response:
        async with self._client.request(method, f"http://localhost{path}", json=body) as reply:
            response = Response(reply.status, await reply.text("utf-8", "replace"))
        if not reply.ok:
            try:
                fault = str(response.json()["fault_message"])
            except (ValueError, KeyError, TypeError):
                fault = response.text
            raise ApiError(f"{method} {path}", response.status_code, fault)
        return response


class Api:
    """Calls have no deadline of their own: the caller sets one for the whole start."""

    def __init__(self, socket: str) -> None:
        client = self._client = aiohttp.ClientSession(
            connector=aiohttp.UnixConnector(socket), timeout=aiohttp.ClientTimeout()
        )
        self.describe = Resource(client, "/")
        self.version = Resource(client, "/version")
        self.vm = Resource(client, "/vm")
        self.vm_config = Resource(client, "/vm/config")
        self.actions = Resource(client, "/actions")
        self.boot = Resource(client, "/boot-source")
        self.drive = Resource(client, "/drives", "drive_id")
        self.machine_config = Resource(client, "/machine-config")
        self.network = Resource(client, "/network-interfaces", "iface_id")
        self.vsock = Resource(client, "/vsock")
        self.logger = Resource(client, "/logger")
        self.mmds = Resource(client, "/mmds")
        self.mmds_config = Resource(client, "/mmds/config")
        self.create_snapshot = Resource(client, "/snapshot/create")
        self.load_snapshot = Resource(client, "/snapshot/load")

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_error: object) -> None:
        await self._client.close()
