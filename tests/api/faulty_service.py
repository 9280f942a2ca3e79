"""`homeiq-executor serve`, with faults that a test turns on by making a file in its folder."""

from pathlib import Path

from homeiq_executor import cli
from homeiq_executor.api import bodies
from homeiq_executor.sandbox.base import StartError
from homeiq_executor.sandbox.local.backend import ForkTemplate

CAUSE = "a cause that names /srv/private"


def main():
    real_start, real_read, usual_wait = ForkTemplate.start, bodies.read_body, bodies._BODY_SECONDS

    async def start(source):
        if Path("no-sandboxes").exists():
            raise StartError(f"[bold]{CAUSE}")
        return await real_start(source)

    async def read_body(request, limit, hold):
        if Path("bug").exists():
            raise RuntimeError(CAUSE)
        bodies._BODY_SECONDS = 0.05 if Path("impatient").exists() else usual_wait
        return await real_read(request, limit, hold)

    ForkTemplate.start, bodies.read_body = start, read_body
    cli.main()


if __name__ == "__main__":
    main()
