"""Loads the operator's modules (EXTRA_IMPORTS) into the template, where that is safe.

A template is not confined yet, and every sandbox inherits all that it holds. So each import is
tried in a child first. A module that fails the trial is left for each run to import, confined.
"""

import importlib
import os
import signal
from collections.abc import Iterable
from pathlib import Path

from executor_protocol.templates import FOLDER

# For all the modules together. With its memory and its folder full, a guest has about 25 MiB spare.
_MOST_BYTES = 16 * 2**20
_TRIAL_SECONDS = 60


def preload(modules: Iterable[str]) -> None:
    ceiling = _private_bytes() + _MOST_BYTES
    for name in modules:
        if (child := os.fork()) == 0:
            harmless = False
            try:
                signal.alarm(_TRIAL_SECONDS)
                before = _shared_resources()
                importlib.import_module(name)
                harmless = _shared_resources() == before and _private_bytes() <= ceiling
            finally:
                os._exit(0 if harmless else 1)
        if os.waitpid(child, 0)[1] == 0:
            importlib.import_module(name)


def _shared_resources() -> list[int]:
    """Count what would outlive the import: a thread would escape the seccomp filter, and a
    process, descriptor, file or shared mapping would carry data from one run to the next.
    """
    places = ("/proc", "/proc/self/task", "/proc/self/fd", FOLDER)
    mappings = Path("/proc/self/maps").read_text().count(" rw-s ")
    return [*(len(os.listdir(place)) for place in places), mappings]


def _private_bytes() -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("RssAnon:")[2].split()[0])
