"""What we are compared with, on the same host."""

import gc
import importlib
import json
import subprocess
import sys
import tempfile
import time
from typing import Any

# RestrictedPython's own policy refuses most ordinary code, so the snippet is compiled without one.
# That only makes the baseline quicker.
_FRESH = """
import json, sys, RestrictedPython
code, context = json.load(sys.stdin)
variables = {"__name__": "__main__", **(context or {})}
awaited = eval(compile(code, "<code>", "exec", 0x2000), variables)
if awaited:
    import asyncio
    asyncio.run(awaited)
"""
_PLAIN = """
import math, re, sys, time
source = sys.stdin.read()
began = time.perf_counter()
exec(source, {"__name__": "__main__"})
print(time.perf_counter() - began)
"""


def fresh_process(code: str, context: object = None) -> float:
    """Seconds for a new CPython to import RestrictedPython, run the snippet and exit."""
    job = json.dumps([code, context]).encode()
    command = [sys.executable, "-c", _FRESH]
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        subprocess.run(command, input=job, stdout=subprocess.DEVNULL, cwd=folder, check=True)
        return time.perf_counter() - began


def parsing(text: bytes) -> float:
    """Seconds for one `json.loads`, at its best: with garbage collection off."""
    gc.disable()
    began = time.perf_counter()
    value = json.loads(text)
    seconds = time.perf_counter() - began
    del value
    gc.enable()
    return seconds


def monty(jobs: list[tuple[str, object]]) -> list[float | None]:
    """Seconds for each job in a new session of a warm Monty pool; None where Monty fails it.

    Monty is a subset of Python in a worker process, called here with no HTTP in between. Where
    it is not installed, the list is empty.
    """
    try:
        library: Any = importlib.import_module("pydantic_monty")
    except ImportError:
        return []
    seconds: list[float | None] = []
    with library.Monty() as pool:
        for code, context in [("0", None), *jobs]:
            began = time.perf_counter()
            try:
                with pool.checkout() as session:
                    session.feed_run(code, inputs=context or None, print_callback=lambda *_: None)
            except library.MontyError:
                seconds.append(None)
            else:
                seconds.append(time.perf_counter() - began)
    return seconds[1:]


def plain_cpython(code: str) -> float:
    """Seconds that the snippet alone takes, with no guard and no start-up."""
    return float(subprocess.check_output([sys.executable, "-c", _PLAIN], input=code.encode()))
