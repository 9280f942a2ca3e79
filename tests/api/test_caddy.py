"""examples/Caddyfile, in front of a service on loopback."""

import contextlib
import json
import os
import ssl
import subprocess
from types import SimpleNamespace

import httpx
import pytest

from homeiq_executor.client import AsyncClient, Client, ExecutorError, NotRun
from tests.support.service import ADMIN_TOKEN, PATIENCE, TOKEN, Service, eventually
from tests.support.toolfiles import example, write
from virtual_nuc.machine import free_port

pytestmark = pytest.mark.services


@pytest.fixture(scope="module")
def front(tmp_path_factory):
    folder, url = tmp_path_factory.mktemp("caddy"), f"https://127.0.0.1:{free_port()}"
    root, log = folder / "caddy/pki/authorities/local/root.crt", folder / "log"
    settings = {"ADMIN_TOKEN": ADMIN_TOKEN, "PUBLIC_URL": url, "STATE_DIR": "state"}
    with contextlib.ExitStack() as stack:
        service = stack.enter_context(Service("local", POOL_SIZE=1, **settings))
        config = example("Caddyfile").replace("https://127.0.0.1:8443", url)
        write(folder / "Caddyfile", config.replace(":8030", f":{service.port}"))
        caddy = subprocess.Popen(
            ["/usr/bin/caddy", "run"],
            cwd=folder,
            env=dict.fromkeys(["HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"], folder),
            stderr=stack.enter_context(log.open("w")),
        )
        stack.callback(stack.enter_context(caddy).kill)

        def answers():
            assert caddy.poll() is None, log.read_text()
            with contextlib.suppress(ValueError, ExecutorError), Client(url, verify=root) as client:
                return client.health()

        eventually(answers, "Caddy")
        trusting = ssl.create_default_context(cafile=root)
        http = stack.enter_context(httpx.Client(verify=trusting, timeout=PATIENCE, trust_env=False))
        yield SimpleNamespace(url=url, root=root, log=log, service=service, http=http)


async def test_a_private_certificate_is_trusted_only_when_it_is_named(front, command, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    with Client(front.url, retries=0) as client, pytest.raises(NotRun, match="SSL_CERT_FILE"):
        client.health()
    async with AsyncClient(front.url, TOKEN, verify=str(front.root)) as client:
        assert (await client.execute("6 * 7")).return_value == 42
    arguments = ("run", "--url", front.url, "-c", "6 * 7")
    assert command(*arguments, SSL_CERT_FILE=front.root) == (0, "42\n", "")
    status, _, errors = command(*arguments, SSL_CERT_FILE="absent.pem")
    assert (status, "SSL_CERT_FILE, absent.pem, must be a PEM file" in errors) == (3, True)


def test_output_streams_and_a_hang_up_ends_the_run(front):
    with Client(front.url, TOKEN, verify=front.root) as client:
        events = client.stream("import time\nprint('begun')\ntime.sleep(999)")
        assert next(events).text == "begun\n"
        events.close()
    eventually(lambda: '"outcome":"abandoned"' in front.service.stdout)


def test_mcp_gives_a_link_that_opens_with_no_token(front):
    call = {"name": "execute_python", "arguments": {"code": "open('a.txt', 'w').write('on')"}}
    answer = front.http.post(
        f"{front.url}/mcp",
        json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call},
        headers={"Authorization": f"Bearer {TOKEN}"},
    )
    [file] = json.loads(answer.json()["result"]["content"][0]["text"])["files"]
    assert file["url"].startswith(f"{front.url}/")
    assert front.http.get(file["url"]).text == "on"


def test_the_console_runs_code(front):
    from playwright.sync_api import sync_playwright

    from tests.console.screens import sign_in

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path="/usr/bin/chromium", chromium_sandbox=os.geteuid() != 0
        )
        page = browser.new_page(ignore_https_errors=True)
        page.set_default_timeout(1000 * PATIENCE)
        sign_in(page, front)
        page.fill("#code", "print('through', 'Caddy')")
        page.click("#run")
        page.get_by_text("through Caddy").wait_for()


def test_caddys_log_of_a_failed_request_has_no_token_or_link(front):
    """This stops the service, so it comes last."""
    front.service.stop()
    failed = front.http.get(f"{front.url}/files/secret-part", headers={"X-Executor-Token": TOKEN})
    assert failed.status_code == 502
    log = eventually(lambda: "connection refused" in (text := front.log.read_text()) and text)
    assert (TOKEN in log, "secret-part" in log) == (False, False)
