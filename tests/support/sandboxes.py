"""A running service's sandboxes, as the host sees them."""

import contextlib
import json
import os
import signal
import socket
from pathlib import Path

import proctree
from tests.support.service import PATIENCE, TOKEN

STATE = Path("/run/homeiq-executor")


def pids(service):
    """One process for each sandbox: Firecracker, or its PID 1."""
    return proctree.named(
        service.process.pid, "firecracker" if service.isolation != "local" else "sandbox"
    )


def send(number, processes):
    for pid in processes:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


@contextlib.contextmanager
def frozen(service):
    """Stop every waiting sandbox, so that a run stays in flight for as long as a test needs."""
    service.wait_for_pool()
    processes = [pid for top in pids(service) for pid in [top, *proctree.descendants(top)]]
    send(signal.SIGSTOP, processes)
    try:
        yield
    finally:
        send(signal.SIGCONT, processes)


def paused(service):
    """A process of each sandbox that the service has frozen."""
    if service.isolation == "local":
        workers = proctree.named(service.process.pid, "worker")
        return [pid for pid in workers if proctree.status(pid).get("State", "R")[0] == "T"]
    found = []
    for group in footprint(service)[1].glob("slot*"):
        with contextlib.suppress(OSError):  # It has just gone.
            if (group / "cgroup.freeze").read_text() == "1\n":
                found += (group / "cgroup.procs").read_text().split()[:1]
    return list(map(int, found))


def instance_number(service):
    """The controller's uid is the first of its instance's range."""
    return int(proctree.status(service.process.pid)["Uid"].split()[0]) % 100_000 // 1000


def footprint(service):
    """The folders that are this service's alone, and must go when it does."""
    if service.isolation == "local":
        return []
    number = instance_number(service)
    return [STATE / str(number), Path(f"/sys/fs/cgroup/homeiq-executor-{number}")]


def jails_and_cgroups(service):
    if service.isolation == "local":
        return []
    folder, cgroup = footprint(service)
    return [*folder.glob("store/firecracker/*"), *cgroup.glob("slot*")]


def send_request(service, code, token=TOKEN, **fields):
    """Send a request on a socket of its own, which the test may close before the reply."""
    body = json.dumps({"code": code, **fields}).encode()
    head = f"POST /execute HTTP/1.0\r\nX-Executor-Token: {token}\r\nContent-Length: {len(body)}"
    connection = socket.create_connection(("127.0.0.1", service.port), PATIENCE)
    connection.sendall(head.encode() + b"\r\n\r\n" + body)
    return connection


def read_reply(connection):
    with connection, connection.makefile("rb") as stream:
        head, _, body = stream.read().partition(b"\r\n\r\n")
    return int(head.split()[1]), json.loads(body)
