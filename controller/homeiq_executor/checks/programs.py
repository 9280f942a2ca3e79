"""Checks that each `command` tool's program exists in the sandbox that will run it."""

import re
from collections.abc import Iterator, Mapping

from homeiq_executor.build.rootdisk import PROGRAMS
from homeiq_executor.checks.findings import Finding, fail, warn
from homeiq_executor.sandbox.local import bubblewrap
from homeiq_executor.settings import Settings
from homeiq_executor.tools.kinds.command import CommandTool
from homeiq_executor.tools.tool import Tool


def missing_programs(tools: Mapping[str, Tool], settings: Settings) -> Iterator[Finding]:
    listing = settings.images / PROGRAMS
    for name, tool in tools.items():
        if not isinstance(tool, CommandTool):
            continue
        program = tool.argv[0]
        if settings.isolation == "local":
            if not bubblewrap.shows_program(program):
                cause = f"{program} is not in the image, which on `local` is this host's /usr."
                yield fail(name, cause, "Install it there.")
        elif not listing.is_file():
            cause = f"There are no images in {settings.images} to look for {program} in."
            yield warn(name, cause, "Run `homeiq-executor build`.")
        elif re.sub("^(?=/s?bin/)", "/usr", program) not in listing.read_text().splitlines():
            remedy = "Add its package to EXTRA_DEBIAN_PACKAGES, and build or deploy again."
            yield fail(name, f"{program} is not in the image.", remedy)
