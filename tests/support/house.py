"""A stand-in for the house's HTTP services, on loopback. It remembers what it was sent."""

import base64
import contextlib
import gzip
import json
import threading
import time
from collections import defaultdict
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote

from tests.support.service import PATIENCE

KEY = 's3cr3t/key+of"the&house'
ROWS = 10_000


@dataclass
class Seen:
    method: str
    target: str
    headers: Message
    body: bytes


class House(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.port = self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.seen = []
        self.eight = threading.Barrier(8)
        self.holding = defaultdict(threading.Event)
        self.busy_until = {}
        self.released = defaultdict(threading.Event)
        self.hung_up = defaultdict(threading.Event)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def asked(self, text):
        return [seen for seen in self.seen if text in seen.target]


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(Seen(self.command, self.path, self.headers, body))
        path, _, query = self.path.partition("?")
        parts = [unquote(part) for part in path.split("/")[1:]]
        with contextlib.suppress(ConnectionError):
            if self.headers["Authorization"] != f"Bearer {KEY}":
                self.send({"detail": "Not authenticated"}, 401)
            else:
                self.route(parts, parse_qs(query), json.loads(body or "null"))

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def route(self, parts, query, body):
        house = self.server
        match parts:
            case ["mcp", "tools", "get_devices"]:
                devices = [
                    {"device_id": "a1", "name": "Lamp"},
                    {"device_id": "b2", "name": "Meter"},
                ]
                self.send({"count": 2, "devices": devices})
            case ["mcp", "tools", "query_device_history"]:
                asked = {key: body[key] for key in ("entity_id", "start_time", "end_time")}
                data = _records(body["entity_id"], ROWS)
                self.send({**asked, "data_points": len(data), "data": data[:1000]})
            case ["mcp", "tools", "search_events"]:
                events = _records("light.porch", int(query.get("limit", [100])[0]))
                self.send({"count": len(events), "events": events})
            case ["do", "rows", entity]:
                self.send(_records(entity, ROWS))
            case ["do", "large", size]:
                self.send("x" * int(size))
            case ["do", "bytes", _]:
                self.send(bytes.fromhex(query.get("hex", [""])[0]), kind=query["type"][0])
            case ["do", "later", _]:  # Busy until the wait that it asks for is over
                now = time.monotonic()
                if now >= house.busy_until.setdefault(self.path, now + 1):
                    self.send("ready")
                else:
                    asked = body or {name: value for name, [value] in query.items()}
                    self.send("busy", int(asked["status"]), **{"Retry-After": asked["wait"]})
            case ["api", "states", entity]:
                self.send({"entity_id": entity})
            case ["do", "together", tag]:  # Answers only once eight requests are waiting.
                house.eight.wait(PATIENCE)
                self.send(tag)
            case ["do", "hold", tag]:
                house.holding[tag].set()
                with contextlib.suppress(ConnectionError):
                    self.rfile.read(1)
                house.hung_up[tag].set()
            case ["do", "await-hold", tag]:
                self.send(house.holding[tag].wait(PATIENCE))
            case ["do", "release", tag]:
                self.send(house.released[tag].wait(PATIENCE))
            case ["do", "busy-twice", _]:
                attempts = len(house.asked(self.path))
                self.send(attempts, 503 if attempts < 3 else 200)
            case ["do", "drop", _]:
                self.close_connection = True
            case ["do", "status", status]:
                self.send({"detail": "as asked"}, int(status), Location="/do/echo/redirected")
            case ["do", "raw", _]:
                self.send(query.get("body", [""])[0].encode(), kind=query["type"][0])
            case ["do", "gzip", _]:
                self.send(gzip.compress(b"[]"), **{"Content-Encoding": "gzip"})
            case ["do", "endless", _]:
                self.send(b'"')
                while True:
                    self.wfile.write(b"x" * 65536)
            case ["do", "leak", status]:
                self.send(_leaks(), int(status))
            case ["do", "leak-after", padding]:
                self.send(b"." * int(padding) + KEY.encode(), 400, "text/plain")
            case _:
                self.send({"query": query, "json": body}, **{"Set-Cookie": "visit=1"})

    def send(self, body, status=200, kind="application/json", **headers):
        self.send_response(status)
        for name, value in {"Content-Type": kind, **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *parts):
        pass


def _records(entity, count):
    """As InfluxDB's client gives them, and HomeIQ's data API passes them on."""
    fixed = {"_time": "2026-01-05T00:00:00+00:00", "_field": "state", "entity_id": entity}
    return [{"_value": n % 100, **fixed} for n in range(count)]


def _leaks():
    echoes = [
        f"Bearer {KEY}",
        {KEY: 1},
        json.dumps(KEY),
        quote(KEY, safe=""),
        base64.b64encode(KEY.encode()).decode().rstrip("="),
    ]
    escaped = "".join(f"\\u{ord(character):04x}" for character in KEY)
    return f'{json.dumps(echoes)[:-1]}, "{escaped}"]'.encode()
