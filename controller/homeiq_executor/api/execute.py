"""POST /execute"""

from aiohttp import web

from homeiq_executor.api import bodies
from homeiq_executor.api.auth import authenticate
from homeiq_executor.api.keys import EXECUTOR, RECORD
from homeiq_executor.execution.events import result_of


async def execute(request: web.Request) -> web.StreamResponse:
    caller = authenticate(request)
    executor, record = request.app[EXECUTOR], request[RECORD]
    with executor.admitted(caller) as memory:
        parsed = await executor.read(await bodies.read_body(request, memory.request), record)
        job = executor.prepare(parsed, caller, record, memory)
        result = await result_of(executor.run(job, record))
        del parsed, job
        memory.request.set(0)
        timings = (f"{phase};dur={seconds * 1000:.3f}" for phase, seconds in record.phases.items())
        headers = {"Content-Type": "application/json", "Server-Timing": ", ".join(timings)}
        size, pieces = result.as_json()
        return await bodies.send(request, pieces, size, headers)
