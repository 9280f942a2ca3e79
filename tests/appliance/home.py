"""An owner with a laptop and a virtual NUC, who uses the commands that the docs give."""

import contextlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time

import httpx

from tests.released.owner import LATEST
from tests.support.service import COMMAND, ROOT, environment
from virtual_nuc.machine import HOST, free_port

PASSWORD = "the owner's password"
TARGET = f"owner@{HOST}"
PATIENCE = 1800
NEWS = "Runs are now kept"
AUDIT_LOG = "/var/log/homeiq-executor/audit.jsonl"
STATE_DIR = "/var/lib/homeiq-executor"
RELEASES = "/opt/homeiq-executor/releases"
SLICE = "/sys/fs/cgroup/homeiq_executor.slice"
VMS = f"{SLICE}/homeiq-executor-launcher.service/vms"
ADDITIONS = {
    "homeiq_executor_extra_requirements": str(ROOT / "tests/support/extra-requirements.txt"),
    "homeiq_executor_extra_debian_packages": ["coreutils", "dash", "jq"],
}
SLIM = {
    "homeiq_executor_bundle_command": [
        *(sys.executable, "-P", str(ROOT / "tests/appliance/slim.py")),
        *("bundle", "--test-firecracker"),
    ]
}
# It has every character that is special to systemd or a shell.
DASHBOARD_TOKEN = "d4sh'b\"o$a\\r`d#%i;Qz7-Lk2w"
TOOLS = """
tools:
  self.health:
    kind: http
    description: The service's own health, as a stand-in for an API on the host
    effect: read
    method: GET
    url: http://127.0.0.1:8030/health
    private: true
  self.asked:
    kind: http
    description: The same, behind an approval
    effect: read
    url: http://127.0.0.1:8030/ready
    private: true
    approval: true
callers:
  dashboard: {token: "${DASHBOARD_TOKEN}", tools: ["self.*"]}
"""
DOT_ENV = f"""
TOOLS_FILE=tools.yaml
ENABLE_MCP_NETWORK_TOOLS=true
DASHBOARD_TOKEN={json.dumps(DASHBOARD_TOKEN)}
EXECUTOR_API_TOKEN=the-clones-own-Pw7Yd2Lq9
APPROVAL_TIMEOUT=1500
"""
COUNTER = """\
# /// program
# description: Counts its runs
# ///
state["n"] = state.get("n", 0) + 1
print("run number", state["n"])
"""

# What an installer leaves: a user with an SSH key, whose sudo asks for a password.
_INSTALLER = """
set -e
dpkg -i /srv/packages/sudo_*.deb
useradd --create-home --groups sudo owner
chpasswd
cp -r /root/.ssh /home/owner/
chown -R owner: /home/owner/.ssh
"""


class Home:
    def __init__(self, nuc, folder):
        self.nuc, self.folder = nuc, folder
        self.variables = LATEST.yaml("host.yml")["variables"]
        nuc.run(_INSTALLER, stdin=f"owner:{PASSWORD}\n")
        (folder / "homeiq-executor").mkdir()
        (folder / "password").write_text(PASSWORD)
        self.clone = folder / "clone"
        self.clone.mkdir()
        # This stands for ~/.ssh/config.
        (ssh := folder / "ssh").write_text(
            f"#!/bin/sh\nexec {shutil.which('ssh')} -F {shlex.quote(str(nuc.ssh_config))} "
            f'-o ConnectTimeout={PATIENCE} "$@"\n'
        )
        ssh.chmod(0o755)

    def set_up_house(self):
        """The clone gets tools, their secrets, and a program that has run once."""
        (self.clone / "tools.yaml").write_text(TOOLS)
        (self.clone / ".env").write_text(DOT_ENV)
        (self.clone / "count_up.py").write_text(COUNTER)
        self.command("programs", "save", "count_up.py")
        assert self.command("programs", "run", "count_up") == "run number 1\n"

    def command(self, *arguments):
        """The output of `homeiq-executor` in the clone."""
        path = f"{self.folder}:{os.environ['PATH']}"
        env = environment("local", SERVICE_PORT=free_port(), PATH=path)
        return subprocess.check_output(
            [*COMMAND, *arguments], cwd=self.clone, env=env, text=True, timeout=PATIENCE
        )

    def counted(self):
        """How often the program has run, by its state."""
        return json.loads(self.command("programs", "show", "count_up", "--json"))["state"]["n"]

    def clones_files(self):
        return {path: path.read_bytes() for path in self.clone.rglob("*") if path.is_file()}

    def deployed(self, *options, **variables):
        """The output of a deployment that succeeded."""
        done = self.deploy(*options, **variables)
        assert done.returncode == 0, done.stdout
        return words(done)

    def deploy(self, *options, bundle=None, **variables):
        """Without a bundle, scripts/deploy makes one from this checkout."""
        settings = self.folder / "homeiq-executor" / f"{HOST}.yml"
        settings.write_text(json.dumps({**self.variables, **variables}))
        return subprocess.run(
            [
                *(ROOT / "scripts/deploy", TARGET, "--test-firecracker", *options),
                *(["--bundle", bundle] if bundle else ["-e", json.dumps(SLIM)]),
                *("--become-password-file", self.folder / "password"),
            ],
            cwd=self.clone,
            env={
                **os.environ,
                "SSL_CERT_FILE": "",
                "XDG_CONFIG_HOME": str(self.folder),
                "ANSIBLE_SSH_COMMON_ARGS": f"-F {self.nuc.ssh_config}",
                "ANSIBLE_TIMEOUT": "120",
                # A connection that was kept from before a reboot would be dead.
                "ANSIBLE_SSH_CONTROL_PATH_DIR": tempfile.mkdtemp(dir=self.folder),
            },
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=PATIENCE,
            check=False,
        )

    def verify(self):
        return subprocess.run(
            [*COMMAND, "verify", TARGET, "-K", "--json", "-F", self.nuc.ssh_config],
            input=f"{PASSWORD}\n",
            capture_output=True,
            text=True,
            start_new_session=True,  # With no terminal, the password is read from the input.
            timeout=PATIENCE,
            check=False,
        )

    def files(self):
        """The checksum of each unit and each file of settings, by its path."""
        listing = self.nuc.run("sha256sum /etc/systemd/system/homeiq* /etc/homeiq-executor/*")
        files = {path: digest for digest, path in map(str.split, listing.splitlines())}
        files.pop("/etc/homeiq-executor/callers.yaml", None)  # The owner's, and no deployment's
        return files

    def stored(self, text):
        """Whether a file of the store holds this text."""
        return bool(self.nuc.run(f"grep -rl {text} {STATE_DIR} || true"))

    def reboot(self):
        boot_id = "cat /proc/sys/kernel/random/boot_id"
        before = self.nuc.run(boot_id)
        with subprocess.Popen(self.nuc.ssh("systemctl reboot"), stdin=subprocess.DEVNULL) as ssh:
            try:
                patiently(lambda: b"Restarting system" in self.nuc.console.read_bytes())
            finally:
                ssh.terminate()  # The machine may have gone without hanging up.
        self.nuc.wait_for_ssh()
        assert self.nuc.run(boot_id) != before

    def token(self, name="token"):
        return self.nuc.run(f"cat /etc/homeiq-executor/{name}.env").strip().partition("=")[2]

    def running_release(self):
        pid = "$(systemctl show --value -p MainPID homeiq-executor)"
        return re.search(r"releases/([^/]+)/", self.nuc.run(f"cat /proc/{pid}/cmdline"))[1]

    @contextlib.contextmanager
    def http(self):
        """A client with the token, through a tunnel to the service's port on the NUC's loopback."""
        token = self.token()
        # A free port could be taken before ssh binds it, and a busy emulator is slow to greet.
        options = ["-o", "ExitOnForwardFailure=yes", "-o", f"ConnectTimeout={PATIENCE}", "-L"]
        with (
            tempfile.TemporaryDirectory(dir="/tmp") as folder,
            subprocess.Popen(
                self.nuc.ssh("echo up; cat", options=[*options, f"{folder}/http:127.0.0.1:8030"]),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            ) as tunnel,
            httpx.Client(
                transport=httpx.HTTPTransport(uds=f"{folder}/http"),
                base_url="http://127.0.0.1:8030",
                headers={"X-Executor-Token": token, "Connection": "close"},
                timeout=PATIENCE,
                trust_env=False,
            ) as client,
        ):
            try:
                assert tunnel.stdout.readline() == b"up\n"
                yield client
            finally:
                tunnel.terminate()


def run_snippet(http):
    """Run code in a microVM, and return the id under which it is audited."""
    response = http.post("/execute", json={"code": "sum(watts)", "context": {"watts": [40, 2]}})
    assert response.status_code == 200, response.text
    reply = response.json()
    assert (reply["return_value"], reply["isolation"]) == (42, "microvm"), reply
    return reply["request_id"]


def make_a_file(http, text):
    """The reply to a run that writes this text to a file."""
    reply = http.post("/execute", json={"code": f"open('note.txt', 'w').write({text!r})"})
    assert reply.json().get("success"), reply.text
    return reply.json()


def fetch(http, reply):
    """A run's one file, by its link and with no token."""
    [file] = reply["files"]
    request = http.build_request("GET", httpx.URL(file["url"]).raw_path.decode())
    del request.headers["X-Executor-Token"]
    return http.send(request).raise_for_status().text


def audited(home, request_id):
    return request_id in home.nuc.run(f"cat {AUDIT_LOG} || true")


def patiently(check):
    """Poll, at the emulator's pace, through a service that is not up yet."""
    deadline = time.monotonic() + PATIENCE
    while True:
        with contextlib.suppress(httpx.TransportError):
            if check():
                return
        assert time.monotonic() < deadline
        time.sleep(2)


def wait_for(http, path, check):
    patiently(lambda: check(http.get(path).json()))


def words(done):
    """A command's output without Ansible's line folding."""
    return " ".join(done.stdout.split())
