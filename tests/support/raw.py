"""Requests that no HTTP library would send."""

import contextlib
import http.client
import json
import socket

from tests.support.service import PATIENCE, TOKEN


@contextlib.contextmanager
def begun(service, framing, body=b"", token=TOKEN, line="POST /execute"):
    """A connection on which a request has been begun, and perhaps not finished."""
    head = f"{line} HTTP/1.1\r\nHost: x\r\nX-Executor-Token: {token}\r\n{framing}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", service.port), PATIENCE) as connection:
        connection.sendall(head.encode("latin-1") + body)
        yield connection


def answer(connection):
    """The status and the `detail` of the reply."""
    with http.client.HTTPResponse(connection) as response:
        response.begin()
        return response.status, json.loads(response.read()).get("detail")
