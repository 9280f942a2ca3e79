"""Reading a request's body and writing a long reply, each within a size and a time."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable, Mapping
from types import MappingProxyType

from aiohttp import web

from homeiq_executor.errors import Reason, Refused
from homeiq_executor.execution.memory import Reservation

_BODY_SECONDS = 30
_REPLY_SECONDS = 60
_PIECE_BYTES = 2**18
_UNWATCHED_BYTES = 2**16  # A reply this small fits in the kernel's buffer.
# Headers for a streamed reply. X-Accel-Buffering stops nginx from buffering it.
AS_IT_HAPPENS = MappingProxyType({"Cache-Control": "no-store", "X-Accel-Buffering": "no"})


async def read_body(request: web.Request, limit: int, held: Reservation | None) -> bytearray:
    """Memory is counted as the bytes arrive, so an upload that stalls holds only what it sent."""
    if request.content.is_eof() and request.content.total_bytes <= limit:  # It has all arrived.
        if held:
            held.grow_or_refuse(request.content.total_bytes)
        return bytearray(request.content.read_nowait())
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            while (request.content_length or 0) <= limit:
                if not (chunk := await request.content.readany()):
                    return body
                if len(body) + len(chunk) > limit:
                    break
                if held:
                    held.grow_or_refuse(len(body) + len(chunk))
                body += chunk
    except TimeoutError:
        late = f"The body did not arrive within {_BODY_SECONDS} seconds"
        raise Refused(Reason.TOO_SLOW, late) from None
    except (web.RequestPayloadError, ConnectionError):
        raise Refused(Reason.INVALID, "The body is cut short or badly framed") from None
    finally:
        body = bytearray()  # An error's traceback would keep it.
    settings = " (MAX_CONTEXT_BYTES and MAX_FILES_BYTES)" if held else ""
    raise Refused(Reason.TOO_LARGE, f"The body is too large; limit is {limit} bytes{settings}")


async def send(
    request: web.Request,
    pieces: Iterable[bytes],
    size: int,
    headers: Mapping[str, str],
    status: int = 200,
) -> web.StreamResponse:
    """Return once the caller has taken a large reply, so that its memory is counted until then."""
    if size <= _UNWATCHED_BYTES:
        return web.Response(body=b"".join(pieces), status=status, headers=headers)
    response = web.StreamResponse(status=status, headers=headers)
    response.content_length = size
    async with streaming(request, response):
        await write(response, pieces)
    return response


@contextlib.asynccontextmanager
async def streaming(request: web.Request, response: web.StreamResponse) -> AsyncIterator[None]:
    """Begin a reply. If the block does not finish it, the connection is cut."""
    try:
        await response.prepare(request)
        yield
        async with asyncio.timeout(_REPLY_SECONDS):
            await response.write_eof()
    except Exception as error:
        if request.transport:
            request.transport.abort()
        if not isinstance(error, ConnectionError | TimeoutError):
            raise


async def write(response: web.StreamResponse, pieces: Iterable[bytes]) -> None:
    async with asyncio.timeout(_REPLY_SECONDS):
        for piece in pieces:
            for start in range(0, len(piece), _PIECE_BYTES):
                await response.write(piece[start : start + _PIECE_BYTES])
                await asyncio.sleep(0)  # A quick reader never makes `write` wait.
