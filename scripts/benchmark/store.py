"""The store's two targets: /runs with 100,000 runs kept, and what keeping adds to a pool hit."""

import argparse
import asyncio
import contextlib
import itertools
import json
import random
import secrets
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlencode

from benchmark import snippets
from benchmark.report import ms
from benchmark.target import Connection, serving, wait_for_rest
from homeiq_executor.record import Details, Origin, Record, RecordedCall, Stream
from homeiq_executor.schemas import ToolCall
from homeiq_executor.store import kept, tables
from homeiq_executor.store.database import Database
from homeiq_executor.store.schema import SCHEMA

_TWO_WEEKS_MS = 13 * 86_400_000  # A day short, so that none expires meanwhile
_QUERIES: dict[str, dict[str, str]] = {
    "The first page": {},
    "A page from a week ago": {"before": time.strftime("%F", time.gmtime(time.time() - 604_800))},
    "A common word": {"q": "power"},
    "A text in one run": {"q": "room 4242?"},
    "A word in no run": {"q": "zeppelin"},
    "A rare caller": {"caller": "guest"},
    "A rare tool": {"tool": "door.unlock"},
    "Changes to the house": {"effect": "write"},
    "A program that never ran": {"program": "never"},
    "Common filters that no run has together": {"q": "power", "tool": "home.*", "caller": "script"},
}


def _rows(count: int) -> Iterator[tables.Row]:
    """Each run has three ordinary cases as its code, a purpose, some output, and mostly a call."""
    chance = random.Random(1)
    codes = [code for code, _ in snippets.ordinary()]
    first = int(1000 * time.time()) - _TWO_WEEKS_MS
    for number in range(count):
        caller = "guest" if number % 10_000 == 0 else chance.choice(["assistant", "script"])
        origin = Origin("id", "peer", "/execute", caller=caller)
        purpose = f"What was the power of the lamp in the rest of the room {number}?"
        output: dict[Stream, bytes] = {"stdout": b"a line of output\n" * 10, "stderr": b""}
        details = Details("\n".join(chance.sample(codes, 3)), purpose, output, value=b"41.5")
        calls = []
        if caller != "script":
            name = "door.unlock" if number % 1000 == 0 else "home.history"
            call = ToolCall(
                name=name, effect="read" if number % 1000 else "write", outcome="ok", time=0.1
            )
            calls = [RecordedCall(call, True, None, {"entity_id": f"sensor.lamp_{number % 500}"})]
        record = Record(origin, 0.1, "success", secrets.token_hex(16), calls=calls, details=details)
        millisecond = first + number * _TWO_WEEKS_MS // count
        yield tables.row_of(kept.snapshot(record, 2**17), 1000 * millisecond)


async def _fill(file: Path, count: int) -> None:
    database, rows = Database(file, SCHEMA), _rows(count)
    for _ in range(0, count, 200):
        await database.write(
            lambda db: [tables.put(db, row, {}) for row in itertools.islice(rows, 200)]
        )
    await database.close()


def _cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def _time_queries(connection: Connection, pid: int, rounds: int) -> None:
    print("| `/runs` | Runs found | p50 | CPU time |\n|---|---|---|---|")
    for title, query in _QUERIES.items():
        began = _cpu_seconds(pid)
        answers = [connection.request(f"GET /runs?{urlencode(query)}") for _ in range(rounds)]
        cpu = (_cpu_seconds(pid) - began) / rounds
        if not isinstance(answers[0].body, list):
            raise RuntimeError(json.dumps(answers[0].body))
        median = statistics.median(answer.seconds for answer in answers)
        print(f"| {title} | {len(answers[0].body)} | {ms(median)} | {ms(cpu)} |")


def _time_hits(without: Connection, keeping: Connection, rounds: int) -> None:
    """The two services take turns, so that the machine's drift falls on both alike."""
    seconds: dict[Connection, list[float]] = {without: [], keeping: []}
    for _ in range(rounds):
        for connection, samples in seconds.items():
            for each in seconds:
                wait_for_rest(each, 0.02)
            samples.append(connection.execute(snippets.TRIVIAL).seconds)
    plain, stored = map(statistics.median, seconds.values())
    print(
        f"\nA pool hit takes {ms(stored)} with that store and {ms(plain)} without one: "
        f"{stored / plain - 1:+.1%}. The target is at most +10%."
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench --store", description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000, help="how many are kept")
    parser.add_argument("--rounds", type=int, default=400, help="samples of a pool hit")
    options = parser.parse_args()
    admin = secrets.token_urlsafe(32)
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp"))
        asyncio.run(_fill(file := Path(folder, "runs.db"), options.runs))
        keeping = stack.enter_context(serving("local", STATE_DIR=folder, ADMIN_TOKEN=admin))
        without = stack.enter_context(serving("local", STATE_DIR="", ADMIN_TOKEN=""))
        print(f"{options.runs:,} runs take {file.stat().st_size / 2**20:.0f} MiB.\n")
        with contextlib.closing(Connection(keeping.port, admin)) as connection:
            _time_queries(connection, keeping.pid, max(options.rounds // 40, 3))
        with without.connection() as plain, keeping.connection() as stored:
            _time_hits(plain, stored, options.rounds)


if __name__ == "__main__":
    main()
