"""Ansible module: replaces the service's files together, and restores them if the service fails.

The units name their release, so the files are the whole state of a deployment, and a rollback
restores the old code, settings, token and tools together. The whole switch runs on the host, so a
laptop that sleeps or loses its connection cannot leave it half done.

A change to the tools file alone is reloaded, so the service goes on serving.
"""

import contextlib
import fcntl
import grp
import os
import re
import shlex
import shutil
import signal
import stat
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: homeiq_executor_switch
short_description: Switch homeiq-executor to a set of files, or leave it as it was
description: Does nothing if the files are as given and the service is enabled and running.
options:
  units: {description: The units. The first is enabled and started., type: list, required: true}
  release: {description: The release that the files name. Without one the units stop., type: path}
  keep_releases: {description: How many of the latest releases to keep., type: int}
  self_test: {description: A command that succeeds if the service works., type: list}
  check_environment: {description: The environment of a file's check., type: dict}
  check_secrets: {description: More of it that is never logged., type: dict}
  secrets: {description: Named sets of variables that are never logged., type: dict}
  files:
    description: A file with no content, variables or secret set is removed.
    type: list
    required: true
    suboptions:
      path: {description: Where it goes., type: path, required: true}
      content: {description: Its text., type: str}
      variables: {description: Its text as an environment file., type: dict}
      secret_set: {description: The same from one of the named sets., type: str}
      mode: {description: In octal., type: str}
      group: {description: Its group. Root owns it., type: str}
      force: {description: If false an existing file keeps its text., type: bool}
      check: {description: A command that is given a copy and must succeed., type: list}
      checks_read_it_as: {description: A variable that names a copy to checks., type: str}
      reloadable: {description: Whether a reload is enough for a change to it., type: bool}
"""

LOCK = "/run/homeiq-executor-switch.lock"
_RELOAD_SECONDS = 60


class SwitchError(Exception):
    pass


class File(NamedTuple):
    content: bytes
    mode: int
    uid: int
    gid: int


# None stands for a file that does not exist.
Files = Mapping[Path, File | None]


def read(path: Path) -> File | None:
    if not path.exists():
        return None
    status = path.stat()
    return File(path.read_bytes(), stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid)


def write(files: Files) -> None:
    for path, file in files.items():
        if file is None:
            path.unlink(missing_ok=True)
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as scratch:
            draft = Path(scratch) / path.name
            with draft.open("wb") as stream:
                stream.write(file.content)
                stream.flush()
                os.fsync(stream.fileno())
            os.chown(draft, file.uid, file.gid)
            draft.chmod(file.mode)
            draft.replace(path)


def as_text(variables: Mapping[str, object]) -> dict[str, str]:
    def text(value: object) -> str:
        if isinstance(value, list):
            return ",".join(map(str, value))
        return str(value).lower() if isinstance(value, bool) else str(value)

    for name, value in variables.items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise SwitchError(f"'{name}' cannot be the name of an environment variable.")
        if value is None:
            raise SwitchError(f"{name} has no value.")
    return {name: text(value) for name, value in sorted(variables.items())}


def wanted(entry: Mapping[str, Any], secrets: Mapping[str, Mapping[str, object]]) -> File | None:
    text = entry["content"]
    for variables in (entry["variables"], secrets.get(entry["secret_set"])):
        if variables is not None:  # systemd and sh both read this quoting.
            text = "".join(f"{k}={shlex.quote(v)}\n" for k, v in as_text(variables).items())
    if text is None:
        return None
    present = read(Path(entry["path"]))
    content = present.content if present and not entry["force"] else text.encode()
    gid = os.getegid()
    if entry["group"]:
        with contextlib.suppress(KeyError):  # In check mode, the group may be yet to come.
            gid = grp.getgrnam(entry["group"]).gr_gid
    return File(content, int(entry["mode"], 8), os.geteuid(), gid)


def run(*command: str, environment: Mapping[str, str] | None = None) -> str:
    try:
        done = subprocess.run(
            command,
            env={**os.environ, **(environment or {})},
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            check=False,
        )
    except OSError as error:
        raise SwitchError(f"Cannot run {command[0]}: {error.strerror}") from None
    if done.returncode:
        raise SwitchError(done.stdout.strip() or f"{command[0]} exited with {done.returncode}")
    return done.stdout


class Service:
    def __init__(self, units: Sequence[str], self_test: Sequence[str]) -> None:
        self._units = units
        self._self_test = self_test

    def _shows(self, unit: str, name: str) -> str:
        return run("systemctl", "show", "--value", "--property", name, unit).strip()

    def is_enabled(self) -> bool:
        return self._shows(self._units[0], "UnitFileState") == "enabled"

    def is_running(self) -> bool:
        return all(self._shows(unit, "ActiveState") == "active" for unit in self._units)

    def stop(self) -> None:
        """Returns once the runs in flight have finished."""
        if units := [unit for unit in self._units if self._shows(unit, "LoadState") == "loaded"]:
            run("systemctl", "stop", *units)

    def retire(self, files: Files) -> None:
        self.stop()
        if self.is_enabled():
            run("systemctl", "disable", "--no-reload", self._units[0])
        write(files)
        run("systemctl", "daemon-reload")
        with contextlib.suppress(SwitchError):  # systemd refuses this if a unit has not failed.
            run("systemctl", "reset-failed", *self._units)

    def start_with(self, files: Files) -> None:
        """Raises `SwitchError`, with the service's log, unless it starts and runs a snippet."""
        self.stop()
        write(files)
        run("systemctl", "enable", "--no-reload", self._units[0])
        run("systemctl", "daemon-reload")
        began = time.time()
        try:
            run("systemctl", "start", self._units[0])
            run(*self._self_test)
        except SwitchError as error:
            raise SwitchError(f"{error}\n{self._journal(began)}") from None

    def reload(self) -> bool:
        """Returns whether the service confirms the reload. Raises `SwitchError` if it failed."""
        unit, deadline = self._units[0], time.monotonic() + _RELOAD_SECONDS
        earlier = self._shows(unit, "StatusText")  # Each reload gives a new one.
        run("systemctl", "reload", unit)  # This only sends the signal.
        while (status := self._shows(unit, "StatusText")) in (earlier, ""):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.5)
        if self._shows(unit, "StatusErrno") != "0":
            raise SwitchError(status)
        return True

    def _journal(self, since: float) -> str:
        units = [f"--unit={unit}" for unit in self._units]
        with contextlib.suppress(SwitchError):
            run("journalctl", "--sync")
            return run("journalctl", "--output=cat", "--lines=60", f"--since=@{since:.3f}", *units)
        return ""


def switch(service: Service, before: Files, after: Files) -> None:
    was_installed = service.is_enabled() or service.is_running()
    try:
        service.start_with(after)
    except (SwitchError, OSError) as error:
        try:
            if was_installed:
                service.start_with(before)
                outcome = "The previous release and settings are back, and ran a snippet."
            else:
                service.retire(before)
                outcome = "Nothing ran here before, and nothing runs now."
        except (SwitchError, OSError) as second:
            outcome = f"Going back to the previous release failed too:\n{second}\n"
        raise SwitchError(f"The new deployment failed. {outcome} The cause:\n{error}") from None


def reload(service: Service, before: Files, after: Files) -> None:
    try:
        write(after)
        confirmed = service.reload()
    except (SwitchError, OSError) as error:
        write(before)
        raise SwitchError(
            "The reload failed. The service goes on with the previous tools, and their file is "
            f"back. The cause:\n{error}"
        ) from None
    if not confirmed:
        switch(service, before, after)


def check(entries: Mapping[Path, Any], files: Files, environment: dict[str, str]) -> Iterator[str]:
    """Run each file's check on a copy, and yield its output."""
    with tempfile.TemporaryDirectory() as scratch:
        copies = {Path(scratch, path.name): path for path, file in files.items() if file}
        write({copy: files[path] for copy, path in copies.items()})
        for copy, path in copies.items():
            if variable := entries[path]["checks_read_it_as"]:
                environment[variable] = str(copy)
        for copy, path in copies.items():
            try:
                if command := entries[path]["check"]:
                    yield run(*command, str(copy), environment=environment)
            except SwitchError as error:
                raise SwitchError(
                    f"{copy.name} was refused, and the service is untouched:\n{error}"
                ) from None


def prune(release: Path, keep: int) -> None:
    """Keep the releases that ran last, by mtime. A release that never ran has a date in 2001."""
    os.utime(release)
    others = sorted(set(release.parent.iterdir()) - {release}, key=os.path.getmtime, reverse=True)
    for old in others[max(keep - 1, 0) :]:
        # Move it away before deleting, so that a half-deleted tree is never taken for a release.
        with tempfile.TemporaryDirectory(dir=release.parent.parent) as scratch:
            shutil.move(old, scratch)


@contextlib.contextmanager
def alone() -> Iterator[None]:
    """Lock out a concurrent switch. An earlier one may still run after its playbook was stopped."""
    with open(os.open(LOCK, os.O_CREAT | os.O_WRONLY, 0o600), "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SwitchError(
                "Another deployment is still at work on this host. Try again once it has ended."
            ) from None
        yield


@alone()
def apply(params: Mapping[str, Any], *, check_mode: bool = False) -> dict[str, Any]:
    entries = {Path(entry["path"]): entry for entry in params["files"]}
    files = {path: wanted(entry, params["secrets"]) for path, entry in entries.items()}
    after = {path: file for path, file in files.items() if file != read(path)}
    before = {path: read(path) for path in after}
    service = Service(params["units"], params["self_test"])
    down = bool(params["release"]) and not (service.is_enabled() and service.is_running())
    result = {"changed": bool(after) or down, "files": list(map(str, after))}
    if check_mode or not result["changed"]:
        return result
    if not params["release"]:
        service.retire(after)
        return result
    environment = as_text({**params["check_secrets"], **params["check_environment"]})
    result["checks"] = list(check(entries, files, environment))
    if not down and all(entries[path]["reloadable"] for path in after):
        reload(service, before, after)
    else:
        switch(service, before, after)
    prune(Path(params["release"]), params["keep_releases"])
    return result


def main() -> None:
    file_options = {
        "path": {"type": "path", "required": True},
        "content": {"type": "str"},
        "variables": {"type": "dict"},
        "secret_set": {"type": "str"},
        "mode": {"type": "str", "default": "0644"},
        "group": {"type": "str"},
        "force": {"type": "bool", "default": True},
        "check": {"type": "list", "elements": "str"},
        "checks_read_it_as": {"type": "str"},
        "reloadable": {"type": "bool", "default": False},
    }
    module = AnsibleModule(
        argument_spec={
            "units": {"type": "list", "elements": "str", "required": True},
            "release": {"type": "path"},
            "keep_releases": {"type": "int", "default": 3},
            "self_test": {"type": "list", "elements": "str"},
            "check_environment": {"type": "dict", "default": {}},
            # Not inside `files`: Ansible's masking of nested values misses any with a quote in it.
            "secrets": {"type": "dict", "default": {}, "no_log": True},
            "check_secrets": {"type": "dict", "default": {}, "no_log": True},
            "files": {
                "type": "list",
                "elements": "dict",
                "required": True,
                "options": file_options,
            },
        },
        required_by={"release": "self_test"},
        supports_check_mode=True,
    )
    for interruption in (signal.SIGHUP, signal.SIGINT):
        signal.signal(interruption, signal.SIG_IGN)
    os.umask(0o022)
    try:
        module.exit_json(**apply(module.params, check_mode=module.check_mode))
    except (SwitchError, OSError) as error:
        module.fail_json(msg=str(error))


if __name__ == "__main__":
    main()
