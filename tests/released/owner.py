"""The service as an owner of the release set it up: with its settings, tools file and audit log."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import yaml

from tests.support.service import Service

FIXTURES = Path(__file__).with_name("fixtures")
DATA_API_KEY = "the-data-apis-key"


def read_json(name):
    return json.loads((FIXTURES / name).read_text())


def released_defaults():
    return {name: text for name, text in read_json("settings.json").items() if text is not None}


def released_host():
    """The `variables` that the released role was given, and the `files` that it wrote."""
    return yaml.safe_load((FIXTURES / "host.yml").read_text())


class _DataApi(BaseHTTPRequestHandler):
    """Answers with what it was asked."""

    def do_POST(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        allowed = self.headers["Authorization"] == f"Bearer {DATA_API_KEY}"
        self.send_response(200 if allowed else 401)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps([self.path, json.loads(sent or "null")]).encode())

    def log_message(self, *parts):
        pass


@contextlib.contextmanager
def serving(folder, **options):
    """With every setting spelt out. The audit log is `audit.jsonl` in the folder."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _DataApi) as data_api:
        threading.Thread(target=data_api.serve_forever, args=[0.02], daemon=True).start()
        tools = (FIXTURES / "tools.yaml").read_text()
        (folder / "tools.yaml").write_text(tools.replace(":8006/", f":{data_api.server_port}/"))
        settings = released_defaults() | {
            "SERVICE_PORT": 0,
            "START_TIMEOUT": 60,
            "ENABLE_MCP_NETWORK_TOOLS": True,
            "TOOLS_FILE": folder / "tools.yaml",
            "DATA_API_KEY": DATA_API_KEY,
            "AUDIT_LOG": folder / "audit.jsonl",
        }
        del settings["ISOLATION"]
        try:
            with Service("local", **options, **settings) as service:
                yield service
        finally:
            data_api.shutdown()


def send_the_audited_requests(service):
    for request in read_json("requests.json"):
        service.http.post(request["route"], json=request["body"], headers=request["headers"])
