"""Checks of this host, from its CPU to a guest that answers."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from homeiq_executor.checks import kernel
from homeiq_executor.checks.findings import Finding, fail, ok, skip, warn
from homeiq_executor.display import visible
from homeiq_executor.errors import SetupError
from homeiq_executor.sandbox.local import installed
from homeiq_executor.settings import Settings
from homeiq_executor.tools.tool import Tool
from homeiq_launcher import host, orders
from homeiq_launcher.images import SUPPORTED_FIRECRACKER, Manifest

_STALE_DAYS = 90
_AUDIT_ROOM_MB = 100


def examine(settings: Settings, root: Path = Path("/")) -> Iterator[Finding]:
    """Run every check of the host. `root` is the folder that holds /proc and /sys."""
    yield from (needed := list(_backends_needs(settings, root)))
    yield packages(settings)
    yield memory(settings, root)
    if settings.isolation == "firecracker":
        yield kernel.favordynmods(root)
    yield from kernel.side_channels(root)
    yield token(settings)
    yield tools(settings)
    yield from phones(settings)
    yield audit_log(settings)
    yield store(settings)
    if failed := [finding.name for finding in needed if finding.status == "fail"]:
        yield skip("guest", f"None can boot until these pass: {', '.join(failed)}")
    else:
        yield guest(settings)


def _backends_needs(settings: Settings, root: Path) -> Iterator[Finding]:
    if settings.isolation == "local":
        missing = None if shutil.which("bwrap") else "Run: sudo apt-get install bubblewrap"
        yield _unless("bubblewrap", missing, "Installed, for ISOLATION=local")
        return
    yield _unless("kvm", host.kvm_problem(), "The CPU has virtualisation, and /dev/kvm is there")
    yield _unless("cgroups", host.cgroup_problem(), "Version 2")
    yield from images(settings, root)


def _unless(name: str, problem: str | None, otherwise: str) -> Finding:
    return fail(name, problem) if problem else ok(name, otherwise)


def images(settings: Settings, root: Path = Path("/")) -> Iterator[Finding]:
    try:
        manifest = Manifest.read(settings.images)
        manifest.verify(settings.images, allow_unsupported=settings.allow_unsupported_firecracker)
    except SetupError as error:
        yield fail("images", str(error))
        return
    versions = ", ".join(f"{name} {version}" for name, version in manifest.versions.items())
    if manifest.versions["firecracker"] == SUPPORTED_FIRECRACKER:
        yield ok("images", f"{versions}, in {settings.images}")
    else:
        remedy = (
            f"Only Firecracker {SUPPORTED_FIRECRACKER} is supported. "
            "Build or deploy without --test-firecracker and FIRECRACKER_DIR."
        )
        yield warn("images", f"{versions}, in {settings.images}", remedy)
    if problem := kernel.restore_problem(manifest.versions["firecracker"], root):
        yield warn("restore", problem, "Build or deploy without --test-firecracker.")
    days = max(0, int((time.time() - manifest.packages_from) / 86_400))
    age = f"The guest's packages are {days} days old"
    if days > _STALE_DAYS:
        remedy = "Run `scripts/deploy HOST --refresh`, or `homeiq-executor build --refresh`."
        yield warn("images' age", age, remedy)
    else:
        yield ok("images' age", age)


def packages(settings: Settings) -> Finding:
    """Check that the data packages are set up. `images` checks their disk; `verify` imports one."""
    if "packages" not in settings.pool_sizes:
        return ok("packages", "ALLOWED_IMPORTS names none, so there is only the lean template")
    pool = f"{settings.pool_sizes['packages']} sandboxes with packages are kept ready"
    if settings.isolation == "firecracker":
        lean = orders.guest_mib(settings.max_memory_mb, settings.files_mib)
        return ok("packages", f"{pool}; their snapshot takes {lean + orders.PACKAGES_MIB} MB")
    try:
        if installed.packages(settings.extra_imports):
            return ok("packages", pool)
    except SetupError as error:
        return fail("packages", str(error))
    remedy = "Run: pip install 'homeiq-executor[data]'"
    return warn("packages", "They are not installed, so code cannot import pandas", remedy)


def memory(settings: Settings, root: Path) -> Finding:
    found = re.search(r"MemAvailable:\s+(\d+)", kernel.read(root / "proc/meminfo"))
    if not found:
        return skip("memory", "/proc/meminfo cannot be read")
    available = int(found[1]) // 1024
    each = orders.guest_mib(settings.max_memory_mb, settings.files_mib)
    needed = settings.max_concurrent_executions * each
    detail = f"{available} MB are available, and the runs may take {needed} MB"
    if available < needed:
        return warn("memory", detail, "Lower MAX_MEMORY_MB or MAX_CONCURRENT_EXECUTIONS.")
    return ok("memory", detail)


def token(settings: Settings) -> Finding:
    if settings.executor_api_token is None:
        remedy = "`serve` needs one. On a deployed host, only root can read it: use sudo."
        return warn("token", "EXECUTOR_API_TOKEN is not set", remedy)
    try:
        settings.operator_token()
        settings.admins_token()
    except SetupError as error:
        return fail("token", str(error))
    return ok("token", f"Fit for listening on {settings.service_host}")


def tools(settings: Settings) -> Finding:
    if not (path := settings.tools_file or settings.callers_file):
        return ok("tools", "None are set up")
    from homeiq_executor.toolfile.loading import load_broker

    try:
        load_broker(settings)
    except SetupError as error:
        return fail("tools", str(error), "`homeiq-executor tools check` reviews the file.")
    return ok("tools", f"The service can start with {path}")


def phones(settings: Settings, tools: Iterable[Tool] | None = None) -> list[Finding]:
    """Check approvals on a phone, if they are set up. `tools` defaults to those of TOOLS_FILE."""
    from homeiq_executor.home.phone.checks import check
    from homeiq_executor.home.phone.settings import PhoneSettings
    from homeiq_executor.toolfile.reading import read

    try:
        if (phone := PhoneSettings.of(settings)) is None:
            return []
        if tools is None:
            tools = read(settings.tools_file, settings).tools.values()
    except SetupError as error:
        return [fail("phone", str(error))]
    faults = [fail("phone", visible(str(fault))) for fault in asyncio.run(check(phone, tools))]
    return faults or [ok("phone", "Its token, users and actions are right; nothing was sent")]


def audit_log(settings: Settings) -> Finding:
    if settings.audit_log is None:
        return ok("audit log", "Goes to standard output")
    folder = settings.audit_log.absolute().parent
    try:
        free = shutil.disk_usage(folder).free // 2**20
    except OSError as error:
        return fail("audit log", f"{folder}: {error.strerror}", "Make it, or change AUDIT_LOG.")
    detail = f"{settings.audit_log}, with {free} MB free"
    if free < _AUDIT_ROOM_MB:
        return warn("audit log", detail, "Make room: on a full disk, runs go unrecorded.")
    return ok("audit log", detail)


def store(settings: Settings) -> Finding:
    """Check the free disk space for STATE_DIR. The service reports other faults in /health."""
    if settings.state_dir is None:
        return ok("store", "STATE_DIR is not set, so no run or program is kept on disk")
    folder = settings.state_dir.absolute()
    try:
        free = shutil.disk_usage(next(filter(os.path.exists, [folder, *folder.parents]))).free
    except OSError as error:
        return fail("store", f"{folder}: {error.strerror}", "Change STATE_DIR.")
    detail = f"{folder}, with {free >> 20} MB free"
    if free < settings.state_max_bytes:
        return warn("store", detail, "It may fill the disk. Make room, or lower STATE_MAX_BYTES.")
    return ok("store", detail)


def guest(settings: Settings) -> Finding:
    """Boot, snapshot, restore and run a guest. A child process does so, since it gives up root."""
    own = {"ISOLATION": settings.isolation, "ENABLE_MCP_NETWORK_TOOLS": "false", "TOOLS_FILE": ""}
    own |= {"CALLERS_FILE": "", "STATE_DIR": ""}  # A running service holds the lock on STATE_DIR.
    environment = {**os.environ, **own, "IMAGES_DIR": str(settings.images)}
    # With a launcher of its own, the guest takes no slot or snapshot from a running service.
    environment.pop("LAUNCHER_SOCKET", None)
    began = time.monotonic()
    done = subprocess.run(
        [sys.executable, "-P", "-m", "homeiq_executor", "run", "--json", "-c", "6 * 7"],
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode == 0 and json.loads(done.stdout)["return_value"] == 42:
        return ok("guest", f"One started and ran a snippet, in {time.monotonic() - began:.1f} s")
    cause = (done.stderr or done.stdout).strip().removeprefix("homeiq-executor: ")
    return fail("guest", cause, "If that names no cause, `sudo dmesg` may.")
