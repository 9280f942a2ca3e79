"""Checks of the live service on this host, made as a caller would make them."""

import secrets
import time
from collections.abc import Callable, Iterator

from homeiq_executor.checks.findings import Finding, fail, ok, skip, warn
from homeiq_executor.client import Client, ExecutorError, NotRun
from homeiq_executor.schemas import ExecuteReply
from homeiq_executor.settings import Settings

_SEE_THE_LOG = "See `journalctl -u 'homeiq-executor*'`."
_RESTART = "The service may be running with other settings: deploy again, or restart it."


class Probes:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._url = settings.own_url
        self._token = settings.operator_token()

    def self_test(self) -> Iterator[Finding]:
        """Run the checks that a new release must pass, or else the deployment is rolled back."""
        yield self._try("run", self._run)
        for module in self._settings.extra_imports:
            yield self._try(f"import {module}", self._added_module)

    def all(self) -> Iterator[Finding]:
        yield (health := self._try("health", self._health))
        if health.status == "fail":
            return
        yield self._try("auth", self._auth)
        yield from self.self_test()
        yield self._try("policy", self._policy)
        yield self._try("code limit", self._code_limit)
        yield self._try("time limit", self._time_limit)
        yield self._try("memory limit", self._memory_limit)
        yield self._try("output limit", self._output_limit)
        yield self._try("packages run", self._packages)

    def _client(self, token: str) -> Client:
        settings = self._settings
        seconds = settings.queue_timeout + settings.boot_timeout + settings.execution_timeout
        return Client(self._url, token, timeout=seconds)

    def _try(self, name: str, probe: Callable[[str, Client], Finding]) -> Finding:
        try:
            with self._client(self._token) as client:
                return probe(name, client)
        except ExecutorError as error:
            return fail(name, str(error), _RESTART if error.status == 401 else _SEE_THE_LOG)

    def _health(self, name: str, client: Client) -> Finding:
        health = client.health()
        detail = ". ".join(
            [f"{health.version} at {self._url} is {health.status}", *health.problems]
        )
        if health.status == "healthy":
            return ok(name, detail)
        return (warn if health.status == "degraded" else fail)(name, detail, _SEE_THE_LOG)

    def _auth(self, name: str, _client: Client) -> Finding:
        for token in ("", secrets.token_urlsafe(32)):
            with self._client(token) as outsider:
                if _refusal(outsider, "1") != 401:
                    remedy = f"Stop whatever answers at {self._url}, and deploy again."
                    return fail(name, "A caller without the token was not turned away", remedy)
        return ok(name, "A missing token and a wrong one get 401")

    def _run(self, name: str, client: Client) -> Finding:
        number = secrets.randbelow(10**6)
        reply = client.execute("number + 1", {"number": number})
        if reply.return_value != number + 1:
            cause = reply.error or f"it gave {reply.return_value!r}"
            return fail(name, f"A snippet failed: {cause}", _SEE_THE_LOG)
        if reply.isolation != "microvm":
            detail = f"A snippet ran with {reply.isolation} isolation, not in a microVM"
            return fail(name, detail, "Serve with ISOLATION=firecracker.")
        return ok(name, f"A snippet ran in a microVM, in {1000 * reply.execution_time:.0f} ms")

    def _packages(self, name: str, client: Client) -> Finding:
        if client.pool().packages is None or "pandas" not in self._settings.allowed_imports:
            return skip(name, "This service does not offer pandas")
        code = "import pandas\nopen('sum.txt', 'w').write(str(pandas.read_csv('in.csv').w.sum()))"
        reply = self._once_loaded(client, code, {"in.csv": "w\n40\n2\n"})
        if [file.data for file in reply.files] != [b"42"]:
            return fail(name, f"A snippet with pandas failed: {reply.error}", _SEE_THE_LOG)
        return ok(name, "pandas read a file, and its answer came back in another")

    def _added_module(self, name: str, client: Client) -> Finding:
        if (reply := self._once_loaded(client, name, {})).success:
            return ok(name, "It imports in a sandbox")
        remedy = "Add what it lacks to the requirements, or take it out of EXTRA_IMPORTS."
        return fail(name, f"`{name}` failed: {reply.error}", remedy)

    def _once_loaded(self, client: Client, code: str, files: dict[str, str]) -> ExecuteReply:
        """Run code that imports a package, and retry while the packages template is loading."""
        deadline = time.monotonic() + self._settings.template_timeout("packages")
        while True:
            try:
                return client.execute(code, files=files)
            except NotRun as error:
                pool = client.pool().packages if error.status == 503 else None
                may_come = pool and (pool.starting or not pool.last_failure)
                if not may_come or time.monotonic() > deadline:
                    raise

    def _policy(self, name: str, client: Client) -> Finding:
        return _holds(name, _refusal(client, "import os") == 400, "`import os` is refused")

    def _code_limit(self, name: str, client: Client) -> Finding:
        most = int(self._settings.max_code_bytes)
        refused = _refusal(client, "0" + "#" * most) in (400, 413)
        return _holds(name, refused, f"Code over {most} bytes is refused")

    def _time_limit(self, name: str, client: Client) -> Finding:
        reply = client.execute("while True: pass", timeout=1)
        return _holds(name, reply.error_kind in ("timeout", "cpu"), "An endless loop is stopped")

    def _memory_limit(self, name: str, client: Client) -> Finding:
        most = self._settings.max_memory_mb
        reply = client.execute(f"len(bytearray({2 * most} * 2**20))")
        return _holds(name, reply.error_kind == "memory", f"Twice the {most} MB is refused")

    def _output_limit(self, name: str, client: Client) -> Finding:
        most = int(self._settings.max_output_bytes)
        reply = client.execute(f"print('x' * {most})")
        return _holds(name, reply.truncated == ["stdout"], f"Output is cut at {most} bytes")


def _refusal(client: Client, code: str) -> int | None:
    """The status with which the request itself was refused, or None if the code ran."""
    try:
        client.execute(code)
    except NotRun as error:
        if error.status in (None, 429, 503):
            raise
        return error.status
    return None


def _holds(name: str, holds: bool, claim: str) -> Finding:
    return ok(name, claim) if holds else fail(name, f"Not so: {claim}", _RESTART)
