"""POST /execute"""

import asyncio

from aiohttp import web

from homeiq_executor.api.auth import authenticate
from homeiq_executor.api.errors import HttpError
from homeiq_executor.api.keys import EXECUTOR, RECORD
from homeiq_executor.execution import intake
from homeiq_executor.execution.events import result_of
from homeiq_executor.execution.executor import timed

_BODY_SECONDS = 30


async def execute(request: web.Request) -> web.Response:
    caller = authenticate(request)
    executor, record = request.app[EXECUTOR], request[RECORD]
    with executor.admitted(caller):
        body = await read_body(request)
        with timed(record, "check"):
            parsed = intake.parse_request(body)
        job = executor.prepare(parsed, caller, record)
        del body, parsed
        result = await result_of(executor.run(job, record))
    response = web.Response(body=b"".join(result.json_pieces()), content_type="application/json")
    response.headers["Server-Timing"] = ", ".join(
        f"{phase};dur={seconds * 1000:.3f}" for phase, seconds in record.phases.items()
    )
    return response


async def read_body(request: web.Request) -> bytes:
    """The body, within a size and a time. Unlike `request.read`, this keeps no copy."""
    limit = intake.max_body_bytes(request.app[EXECUTOR].settings)
    chunks: list[bytes] = []
    size = 0
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            while max(size, request.content_length or 0) <= limit:
                if not (chunk := await request.content.readany()):
                    return b"".join(chunks)
                chunks.append(chunk)
                size += len(chunk)
    except TimeoutError:
        raise HttpError(408, f"The body did not arrive within {_BODY_SECONDS} seconds") from None
    except (web.RequestPayloadError, ConnectionError):
        raise HttpError(400, "The body is cut short or badly framed") from None
    raise HttpError(
        413,
        f"The body is too large; limit is {limit} bytes (MAX_CONTEXT_BYTES and MAX_FILES_BYTES)",
    )
