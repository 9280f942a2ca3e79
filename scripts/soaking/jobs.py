"""The soak's seeded mix of requests, and the upstream that its tools call."""

import base64
import contextlib
import json
import random
from collections import Counter
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from tests.support.service import ROOT
from tests.support.stub import in_a_thread

Fields = dict[str, Any]  # A JSON object

CASES = [
    json.loads(line) for line in (ROOT / "tests/cases/ordinary.jsonl").read_text().splitlines()
]
ASSISTANT_TOKEN = "assistant-Wf5Hn2Cx8Lq3"
COPY = "open('out', 'w').write(open('in').read() * 2)"
FRAME = "import pandas\npandas.read_csv('in.csv').groupby('room').w.sum()"


def marking(number: int) -> tuple[Fields, Fields]:
    """A write that the upstream counts, so that code which ran twice would show."""
    request = {
        "code": "tools['soak.mark'].run(n=n)",
        "context": {"n": number},
        "tools": ["soak.mark"],
    }
    return request, {"return_value": [number]}


def kinds(number: int, case: Fields) -> list[tuple[int, Fields, Fields]]:
    """Each kind's weight, its request, and the fields that its reply must have."""
    copied = base64.b64encode(f"{number:06}".encode() * 2).decode()
    made = {"name": "out", "media_type": "application/octet-stream", "size": 12, "content": copied}
    return [
        (400, {"code": "n * 3", "context": {"n": number}}, {"return_value": 3 * number}),
        (250, case, {"stdout": case["stdout"], "return_value": case["return_value"]}),
        (100, *marking(number)),
        (
            70,
            {"code": f"print({number})\n{{}}['k']"},
            {"error": "KeyError: 'k'", "stdout": f"{number}\n"},
        ),
        (50, {"code": COPY, "files": [{"name": "in", "text": f"{number:06}"}]}, {"files": [made]}),
        (30, {"code": "getattr(1, '__class__')"}, {"error_kind": "policy"}),
        (30, {"code": "'x' * 2**30"}, {"error_kind": "memory"}),
        (20, {"code": "print('x' * 10**5)"}, {"truncated": ["stdout"]}),
        (15, {"code": "tools['soak.fail'].run()"}, {"error_kind": "exception"}),
        (
            15,
            {
                "code": FRAME,
                "files": [{"name": "in.csv", "text": f"room,w\nhall,1\nhall,{number}"}],
            },
            {"return_value": {"hall": number + 1}},
        ),
        (10, {"code": "len(s)", "context": {"s": "x" * 300_000}}, {"return_value": 300_000}),
        (10, {"code": "while True: pass", "timeout": 0.1}, {"error_kind": "timeout"}),
    ]


def job(number: int) -> tuple[Fields, Fields]:
    chance = random.Random(number)
    choices = kinds(number, chance.choice(CASES))
    return chance.choices(choices, [kind[0] for kind in choices])[0][1:]


@contextlib.contextmanager
def upstream() -> Iterator[tuple[Fields, Counter[int]]]:
    """Yields the content of a tools file, and how often each number has been marked."""
    marks = Counter[int]()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            # The body is missing if the run was killed as it made the call.
            arguments = json.loads(self.rfile.read(int(self.headers["Content-Length"])) or "{}")
            marks.update(arguments.values())
            self.send_response(200 if arguments else 500)
            self.end_headers()
            self.wfile.write(json.dumps(list(arguments.values())).encode())

        def log_message(self, *_message: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        def handle_error(self, *_request: Any) -> None:
            """A killed run also breaks its connection, which is no error here."""

    with in_a_thread(Server(("127.0.0.1", 0), Handler)) as url:
        tool = {
            "kind": "http",
            "description": "Soak",
            "method": "POST",
            "url": url,
            "private": True,
        }
        write = tool | {"effect": "write", "input": {"properties": {"n": {}}}, "audit": ["n"]}
        callers = {"assistant": {"token": ASSISTANT_TOKEN, "tools": ["soak.ask"]}}
        tools = {
            "soak.mark": write,
            "soak.ask": write | {"approval": True},
            "soak.fail": tool | {"effect": "read"},
        }
        yield {"tools": tools, "callers": callers}, marks
