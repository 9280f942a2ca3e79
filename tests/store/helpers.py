"""A service that keeps runs, and ways to ask it."""

import os
import secrets
from pathlib import Path

from homeiq_executor.record import Details, Origin, Record, RecordedCall
from homeiq_executor.schemas import ToolCall
from homeiq_executor.system import namespaces
from tests.support.owner import Owner, serving
from tests.support.service import COMMAND, eventually

# Plain code writes this picture of one red pixel, so that no package is needed.
PNG = bytes.fromhex(
    "89504e470d0a1a0a0000000d4948445200000001000000010802000000907753de"
    "0000000c49444154789c63f8cfc0000003010100c9fe92ef0000000049454e44ae426082"
)
DRAW = f"open('chart.png', 'wb').write(bytes.fromhex('{PNG.hex()}'))"
SWITCH = "door.switch"


def keeping(house, folder, **settings):
    return serving(house, folder, **{"STATE_DIR": folder / "state", **settings})


def switching(tag):
    return f"tools['door.switch'].run(domain='light', tag={tag!r})"


def listed(service, **filters):
    return Owner(service).ask("GET", "/runs", params=filters).raise_for_status().json()


def ids(service, **filters):
    return [run["run_id"] for run in listed(service, **filters)]


def opened(service, run_id):
    return Owner(service).ask("GET", f"/runs/{run_id}")


def fetch(service, url, method="GET"):
    """A link, with no token. Only its path counts, since a restart changes the port."""
    with service.client(token=None) as stranger:
        return stranger.request(method, url[url.index("/files/") :])


def problems(service):
    return " ".join(service.http.get("/health").json()["problems"])


def wait_until_healthy(service):
    eventually(lambda: service.http.get("/health").json()["status"] == "healthy", "health")


def on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.iterdir())


def with_mount(folder, options, then="true"):
    """Our command, in a mount namespace of its own that has a tmpfs at `folder`.

    The shell runs `then` first, with the folder as $0.
    """
    unshare, uid = namespaces.program("unshare"), os.geteuid()
    as_root = ["--map-root-user"] if uid else []
    as_before = [unshare, f"--map-user={uid}", f"--map-group={os.getegid()}"] if uid else []
    mount = [
        "sh",
        "-c",
        f'mount -t tmpfs -o {options} tmpfs "$0" || exit; {then}; exec "$@"',
        folder,
    ]
    return [unshare, *as_root, "--mount", *mount, *as_before, *COMMAND]


def seen_by(service, folder):
    return Path(f"/proc/{service.process.pid}/root{folder}")


def record_of(code, caller="me", output=b"", wrote=False, **origin):
    """The record of a run that has ended."""
    write = ToolCall(name=SWITCH, effect="write", outcome="ok", time=0)
    return Record(
        Origin("id", "peer", "/execute", caller=caller, **origin),
        seconds=0.1,
        outcome="success",
        run_id=secrets.token_hex(16),
        calls=[RecordedCall(write, True, None, None)] * wrote,
        details=Details(code, output={"stdout": output, "stderr": b""}),
    )
