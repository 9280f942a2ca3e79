"""The pictures of notifications. A phone fetches each from a folder in Home Assistant's media.

A file's name holds the time of its upload. So the folder itself says what is due to be removed,
and a restart of the service forgets nothing.
"""

import asyncio
import contextlib
import contextvars
import io
import logging
import re
import secrets
import time
from collections.abc import AsyncIterator, Callable

import aiohttp

from homeiq_executor.home.connection import CommandFailed, Connection
from homeiq_executor.home.link import HomeLink, as_tool_failures
from homeiq_executor.home.session import require_admin
from homeiq_executor.tools.call_context import Binary
from homeiq_executor.tools.failures import CallRefused, ToolFailure, Transient, bad_status

log = logging.getLogger(__name__)

KEPT_SECONDS = 7 * 86_400  # For a phone that is offline
_MOST_KEPT = 200
_TIDY_EVERY_SECONDS = 3600
_TIDY_SECONDS = 60
_MAX_LISTING_BYTES = 24 * 2**20
_MEDIA = "media-source://media_source"
_FOLDER = "homeiq-executor"
_OUR_NAME = re.compile(r"(\d{13})-[0-9a-f]{16}\.(png|jpeg|gif)")  # Starts with milliseconds
_SIGNATURES = (("png", b"\x89PNG\r\n\x1a\n"), ("jpeg", b"\xff\xd8\xff"), ("gif", b"GIF8"))


def checked_picture(image: object) -> bytes:
    """The bytes of the argument `image`. Raises `CallRefused` unless a phone can show them."""
    if not isinstance(image, Binary):
        raise CallRefused(
            "image takes a picture's bytes, a matplotlib figure or a Pillow image, and no name or "
            "address. For a file, give open(name, 'rb').read()"
        )
    kind(content := image.encode("latin-1"))
    return content


def kind(content: bytes) -> str:
    for name, signature in _SIGNATURES:
        if content.startswith(signature):
            return name
    raise CallRefused("the image is empty or of another type; a phone shows PNG, JPEG and GIF")


class Pictures:
    def __init__(
        self, admin_link: HomeLink, url: str, http: Callable[[], aiohttp.ClientSession]
    ) -> None:
        self._link = admin_link
        self._upload_url = f"{url}/api/media_source/local_source/upload"
        self._http = http
        self._tidying: asyncio.Task[None] | None = None
        self._is_closed = False

    @contextlib.asynccontextmanager
    async def _as_admin(self) -> AsyncIterator[Connection]:
        with as_tool_failures():
            async with contextlib.aclosing(await self._link.borrow(_MAX_LISTING_BYTES)) as admin:
                await require_admin(admin, "a picture")
                yield admin

    async def require_upload(self) -> None:
        """Raises `ToolFailure` if an upload cannot work. Changes nothing."""
        async with self._as_admin() as admin:
            await _folders(admin)

    async def upload(self, content: bytes) -> str:
        """Gives the path at which any user of Home Assistant can fetch the picture."""
        name = f"{time.time() * 1000:.0f}-{secrets.token_hex(8)}.{kind(content)}"
        async with self._as_admin() as admin:
            folders = await _folders(admin)
            await _remove_old(admin, folders, _MOST_KEPT - 1)
        form = aiohttp.FormData({"media_content_id": folders[0]})
        form.add_field(
            "file", io.BytesIO(content), filename=name, content_type=f"image/{kind(content)}"
        )
        self._tidy_after(_TIDY_EVERY_SECONDS)
        async with self._http() as http:
            headers = {"Content-Type": (body := form()).content_type}  # The session adds none.
            status = (await http.post(self._upload_url, data=body, headers=headers)).status
        if status == 401:  # It counts as a failed login.
            raise self._link.token_was_refused()
        if status != 200:
            raise bad_status(status, "the picture was not stored in Home Assistant's media")
        return f"/media{folders[0].removeprefix(_MEDIA)}/{name}"

    async def remove(self, path: str) -> None:
        """For a picture that reached nobody. If this fails, the picture is removed once old."""
        with contextlib.suppress(ToolFailure, TimeoutError):
            async with asyncio.timeout(5), self._as_admin() as admin:
                await _remove(admin, _MEDIA + path.removeprefix("/media"))

    def start(self) -> None:
        """Look for pictures from before the service's start."""
        if not self._tidying:
            self._tidy_after(0)

    async def close(self) -> None:
        self._is_closed = True
        if self._tidying and self._tidying.cancel():
            await asyncio.wait([self._tidying])

    def _tidy_after(self, seconds: float) -> None:
        if self._tidying:
            self._tidying.cancel()
        if not self._is_closed:
            self._tidying = asyncio.create_task(self._tidy(seconds), context=contextvars.Context())

    async def _tidy(self, seconds: float) -> None:
        """Goes on until no picture is left, or until the token proves to be of no use."""
        while True:
            await asyncio.sleep(seconds)
            seconds = _TIDY_EVERY_SECONDS
            try:
                async with asyncio.timeout(_TIDY_SECONDS), self._as_admin() as admin:
                    if not await _remove_old(admin, await _folders(admin), _MOST_KEPT):
                        return
            except (Transient, TimeoutError):
                continue
            except ToolFailure as failure:
                log.debug("Old pictures are not looked for: %s", failure.cause)
                return


async def _folders(admin: Connection) -> list[str]:
    """Our folder in each of Home Assistant's media folders. The first is for new pictures."""
    try:
        root = await admin.command("media_source/browse_media", media_content_id=_MEDIA)
    except CommandFailed as error:
        if error.code == "unknown_command":
            raise CallRefused(
                "a picture needs `media_source:` in Home Assistant's configuration.yaml"
            ) from None
        return [f"{_MEDIA}/local/{_FOLDER}"]  # The first upload makes the usual media folder.
    tops = root["children"] if root["media_content_id"] == _MEDIA else [root]
    names = [top["media_content_id"].split("/")[3] for top in tops]
    return [f"{_MEDIA}/{name}/{_FOLDER}" for name in sorted(names, key="local".__ne__)]


async def _remove_old(admin: Connection, folders: list[str], most: int) -> int:
    """Remove our pictures that are old, or beyond the newest `most`. Gives how many are left."""
    ours: dict[str, float] = {}
    for folder in folders:
        with contextlib.suppress(CommandFailed):  # The folder does not exist yet.
            listing = await admin.command("media_source/browse_media", media_content_id=folder)
            for file in listing["children"]:
                if name := _OUR_NAME.fullmatch(file["title"]):
                    ours[file["media_content_id"]] = int(name[1]) / 1000
    newest = sorted(ours, key=ours.__getitem__, reverse=True)[:most]
    kept = {file for file in newest if time.time() - ours[file] < KEPT_SECONDS}
    for file in ours.keys() - kept:
        await _remove(admin, file)
    return len(kept)


async def _remove(admin: Connection, file: str) -> None:
    try:
        await admin.command("media_source/local_source/remove", media_content_id=file)
    except CommandFailed as error:
        if error.code != "not_found":
            log.warning("A picture was not removed from Home Assistant's media: %s", error.code)
