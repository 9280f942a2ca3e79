"""A web server on loopback that gives the answers it was handed, in order."""

import contextlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG_UP = None


@contextlib.contextmanager
def in_a_thread(server):
    """Yields the server's URL while it serves."""
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextlib.contextmanager
def answering(*answers):
    """Each answer is `(status, headers, body)` or `HANG_UP`, and the last one repeats.

    Yields the URL, and a list that gains the body of each request.
    """
    received = []

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            received.append(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            if answer := answers[min(len(received), len(answers)) - 1]:
                status, headers, body = answer
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

        do_GET = do_POST = answer

        def log_message(self, *_message):
            pass

    with in_a_thread(ThreadingHTTPServer(("127.0.0.1", 0), Handler)) as url:
        yield url, received


@contextlib.contextmanager
def nobody_listening():
    """The URL of a port that refuses connections, held so that nothing else can take it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
