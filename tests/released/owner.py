"""The service as a release's owner set it up: with its settings, tools files and audit log."""

import contextlib
import json
import re
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import yaml

from tests.support.service import ADMIN_TOKEN, Service, eventually
from tests.support.stub import in_a_thread
from tests.support.toolfiles import write

API_KEY = "the-upstreams-key"
SECRETS = {
    "DATA_API_KEY": API_KEY,
    "HA_TOKEN": API_KEY,
    "DB_PASSWORD": "the-databases-password",
    "ASSISTANT_TOKEN": "assistant-Jd7Rk2Vn9Qs4",
}


class Release:
    def __init__(self, commit):
        self.commit = commit
        self.folder = Path(__file__).with_name(f"at_{commit}")

    def __str__(self):
        return self.commit

    def json(self, name):
        return json.loads((self.folder / name).read_text())

    def yaml(self, name):
        return yaml.safe_load((self.folder / name).read_text())

    @property
    def tools_files(self):
        return sorted((self.folder / "tools").iterdir())


FIRST, LATEST = RELEASES = Release("24e1ceb"), Release("3a5db4e")
DEFAULTS = {name: text for name, text in LATEST.json("settings.json").items() if text is not None}


class _Upstream(BaseHTTPRequestHandler):
    """Answers with what it was asked."""

    def do_POST(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200 if self.headers["Authorization"] == f"Bearer {API_KEY}" else 401)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps([self.command, self.path, json.loads(sent or "null")]).encode())

    do_GET = do_POST

    def log_message(self, *parts):
        pass


@contextlib.contextmanager
def upgraded_service(release, folder):
    """With every setting spelt out, and all its tools. The audit log is in the folder."""
    with in_a_thread(upstream := ThreadingHTTPServer(("127.0.0.1", 0), _Upstream)):
        merged = {"tools": {}, "callers": {}}
        for path in release.tools_files:
            if path.name == "home.yaml":  # Its tools have the names of home-assistant.yaml's.
                continue
            text = re.sub(r":(8006|8123)/", f":{upstream.server_port}/", path.read_text())
            for section, entries in merged.items():
                entries |= yaml.safe_load(text).get(section, {})
        settings = DEFAULTS | SECRETS
        settings |= {
            "SERVICE_PORT": 0,
            "START_TIMEOUT": 60,
            "ENABLE_MCP_NETWORK_TOOLS": True,
            "TOOLS_FILE": write(folder / "tools.yaml", merged),
            "ADMIN_TOKEN": ADMIN_TOKEN,
            "AUDIT_LOG": folder / "audit.jsonl",
        }
        del settings["ISOLATION"]
        with Service("local", **settings) as service:
            yield service


def send_the_audited_requests(release, service):
    """A request with `approve` asks the owner, who decides so."""
    with ThreadPoolExecutor(1) as thread, service.client(ADMIN_TOKEN) as admin:
        for request in release.json("requests.json"):
            route, body, headers = request["route"], request["body"], request["headers"]
            reply = thread.submit(service.http.post, route, json=body, headers=headers)
            if "approve" in request:
                [question] = eventually(lambda: admin.get("/approvals").json(), "the question")
                admin.post(
                    f"/approvals/{question['id']}",
                    json={"approve": request["approve"]},
                    headers={"X-Request-ID": f"{headers['X-Request-ID']}-decision"},
                ).raise_for_status()
            reply.result()
