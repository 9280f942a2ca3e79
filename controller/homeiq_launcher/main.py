"""Starts the launcher.

The launcher is two processes. The server takes orders. Its parent supervises it: if the server is
killed, the parent ends all VMs and forks a new server.

Once listening, it prints one JSON line: its `socket` and the `uid` that may connect, or `error`.
"""

import argparse
import contextlib
import json
import logging
import os
import pwd
import select
import signal
import socket
import sys
import time
from pathlib import Path

from homeiq_launcher import SetupError, host, linux, orders, systemd
from homeiq_launcher.dispatch import Dispatcher
from homeiq_launcher.images import COPIED, Manifest
from homeiq_launcher.instance import Instance
from homeiq_launcher.log import DroppingHandler

log = logging.getLogger(__name__)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Starts and ends jailed VMs for one controller.")
    add = parser.add_argument
    add("--images", type=Path, required=True, help="the folder that `build` or `bundle` made")
    add("--memory-mb", type=int, required=True, help="the controller's MAX_MEMORY_MB")
    add("--files-mb", type=int, default=32, help="its MAX_FILES_BYTES, in MiB")
    add("--slots", type=int, required=True, help="the most VMs of one template at once")
    add("--socket", type=Path, help="where to listen; by default, in the instance's own folder")
    add("--user", type=pwd.getpwnam, help="the controller's user; by default, a spare uid")
    add("--delegated", action="store_true", help="keep VMs inside this systemd unit's cgroup")
    add("--until-eof", action="store_true", help="stop when standard input closes")
    add("--allow-unsupported", action="store_true", help="accept the Firecracker meant for tests")
    return parser.parse_args()


def main() -> None:
    logging.basicConfig(format="launcher: %(message)s", handlers=[DroppingHandler()])
    options = _arguments()
    os.umask(0o077)
    with contextlib.ExitStack() as cleanup:
        try:
            instance, listener, dispatcher = _set_up(options, cleanup)
        except (SetupError, OSError) as error:
            print(json.dumps({"error": str(error)}), flush=True)
            sys.exit(1)
        while server := os.fork():
            if _wait_for(server) == 0:
                cleanup.pop_all()  # The server has cleaned up, as it does if this parent is killed.
                return
            log.error("The process that takes orders died. Ending its VMs and starting another.")
            with contextlib.suppress(ProcessLookupError):
                # By process group too: a new jailer has not yet joined its VM's cgroup.
                os.killpg(server, signal.SIGKILL)
            instance.reset()
            time.sleep(0.1)
        os.setpgid(0, 0)
        try:
            _take_orders(listener, dispatcher, until_eof=options.until_eof)
        except Exception:
            log.exception("Taking orders failed")
            os._exit(1)  # Skip the clean-up: the next server needs the tmpfs and the socket.


def _set_up(
    options: argparse.Namespace, cleanup: contextlib.ExitStack
) -> tuple[Instance, socket.socket, Dispatcher]:
    if problem := (options.socket and host.socket_path_problem(options.socket)) or host.problem():
        raise SetupError(problem)
    manifest = Manifest.read(options.images)
    memory_mib = orders.guest_mib(options.memory_mb, options.files_mb)
    instance = Instance.claim(delegated=options.delegated)
    cleanup.callback(instance.release)
    instance.mount_store(options.images, memory_mib, options.slots)
    manifest.verify(instance.images, allow_unsupported=options.allow_unsupported, names=COPIED)
    linux.unshare(linux.CLONE_NEWNET)  # Every VM inherits this one empty network namespace.

    user = options.user
    uid, gid = (user.pw_uid, user.pw_gid) if user else (instance.spare_uid, instance.spare_uid)
    path = options.socket or instance.folder / "launcher.sock"
    path.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(str(path))
    cleanup.callback(path.unlink, missing_ok=True)
    os.chown(path, uid, gid)
    listener.listen(128)
    print(json.dumps({"socket": str(path), "uid": uid}), flush=True)
    systemd.notify("READY=1")
    packages_disk = options.images.resolve() / orders.PACKAGES_DISK
    dispatcher = Dispatcher(instance, memory_mib, options.slots, gid, manifest, packages_disk)
    return instance, listener, dispatcher


def _wait_for(server: int) -> int:
    signal.signal(signal.SIGTERM, lambda *_: os.kill(server, signal.SIGTERM))
    _, status = os.waitpid(server, 0)
    signal.signal(signal.SIGTERM, _stop)
    return status


def _stop(*_signal: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.exit(0)


def _take_orders(listener: socket.socket, dispatcher: Dispatcher, *, until_eof: bool) -> None:
    signal.signal(signal.SIGTERM, _stop)
    watched = [listener.fileno(), *([sys.stdin.fileno()] if until_eof else [])]
    try:
        while True:
            readable, _, _ = select.select(watched, [], [], systemd.watchdog_interval())
            systemd.notify("WATCHDOG=1")
            if readable == [listener.fileno()]:
                dispatcher.serve(listener.accept()[0])
            elif readable:
                return
    finally:
        dispatcher.close()
