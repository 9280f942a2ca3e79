"""The service under test, and a client light enough not to show in the figures."""

import contextlib
import json
import os
import re
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Answer:
    seconds: float
    body: Any
    phases: dict[str, float]


def body_of(code: str, context: object = None, files: object = None) -> bytes:
    fields = {"code": code, "context": context, "files": files}
    return json.dumps(fields, separators=(",", ":")).encode()


class Connection:
    """One kept-alive HTTP connection."""

    def __init__(self, port: int, token: str) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._token = token

    def request(self, line: str, body: bytes = b"") -> Answer:
        """Timed from the first byte sent to the last received."""
        head = f"{line} HTTP/1.1\r\nHost: localhost\r\nX-Executor-Token: {self._token}\r\n"
        message = f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body
        began = time.perf_counter()
        self._socket.sendall(message)
        received = bytearray()
        while (end := received.find(b"\r\n\r\n")) < 0:
            received += self._receive()
        length = int(received[:end].partition(b"Content-Length: ")[2].split(b"\r")[0])
        while len(received) < end + 4 + length:
            received += self._receive()
        seconds = time.perf_counter() - began
        timings = re.findall(r"(\w+);dur=([\d.]+)", received[:end].decode())
        phases = {name: float(milliseconds) / 1000 for name, milliseconds in timings}
        return Answer(seconds, json.loads(received[end + 4 :]), phases)

    def execute(self, code: str, context: object = None, files: object = None) -> Answer:
        return self.post(body_of(code, context, files))

    def post(self, body: bytes) -> Answer:
        answer = self.request("POST /execute", body)
        if not answer.body.get("success"):
            raise RuntimeError(f"A benchmark snippet failed: {answer.body}")
        return answer

    def close(self) -> None:
        self._socket.close()

    def _receive(self) -> bytes:
        if not (data := self._socket.recv(2**20)):
            raise ConnectionError("The service hung up")
        return data


@dataclass
class Target:
    isolation: str
    pid: int
    port: int
    token: str
    log: Path

    @contextlib.contextmanager
    def connection(self) -> Iterator[Connection]:
        with contextlib.closing(Connection(self.port, self.token)) as connection:
            yield connection


def wait_for_rest(connection: Connection, pause: float) -> Any:
    """Wait until each pool is full and nothing is starting or stopping. Returns /pool."""
    while True:
        time.sleep(pause)
        pool = connection.request("GET /pool").body
        each = filter(None, [pool, pool["packages"]])
        if all(one["target"] <= one["ready"] == len(one["vms"]) for one in each):
            return pool


@contextlib.contextmanager
def serving(isolation: str, **settings: str) -> Iterator[Target]:
    """Auth, validation, limits and the audit log are on; the rate limit is only set high."""
    token = secrets.token_urlsafe(32)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:  # On a disk, as /tmp may not be
        log = Path(folder) / "log"
        env = os.environ | settings
        env.update(ISOLATION=isolation, EXECUTOR_API_TOKEN=token, SERVICE_PORT="0")
        env.update(AUDIT_LOG=f"{folder}/audit.jsonl", RATE_LIMIT_PER_MINUTE="1000000")
        env.update(SERVICE_HOST="127.0.0.1", LOG_LEVEL="INFO", QUEUE_TIMEOUT="300")
        env.setdefault("PACKAGES_POOL_SIZE", "0")  # Its template would load beside the first rows.
        env.setdefault("EXECUTION_TIMEOUT", "300")  # An emulator needs long for the largest inputs.
        command = [sys.executable, "-m", "homeiq_executor", "serve"]
        with (
            log.open("w") as errors,
            subprocess.Popen(command, env=env, cwd=folder, stderr=errors) as service,
        ):
            try:
                while not (found := re.search(r"Listening on \S+:(\d+)", log.read_text())):
                    if service.poll() is not None:
                        raise RuntimeError(log.read_text())
                    time.sleep(0.5)
                yield Target(isolation, service.pid, int(found[1]), token, log)
            finally:
                service.terminate()
