"""An owner with a laptop and a virtual NUC, who uses the commands that the docs give."""

import contextlib
import dataclasses
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import httpx

from homeiq_executor.build.bundle import build_bundle, pack
from homeiq_executor.build.images import build_images
from homeiq_executor.settings import load_settings
from homeiq_launcher.images import Manifest, sha256
from homeiq_launcher.orders import PACKAGES_DISK
from tests.released.owner import FIRST
from tests.support.service import COMMAND, ROOT
from virtual_nuc.machine import HOST, free_port

PASSWORD = "the owner's password"
TARGET = f"owner@{HOST}"
PATIENCE = 1800
AUDIT_LOG = "/var/log/homeiq-executor/audit.jsonl"
SLICE = "/sys/fs/cgroup/homeiq_executor.slice"
VMS = f"{SLICE}/homeiq-executor-launcher.service/vms"
ADDITIONS = {
    "homeiq_executor_extra_requirements": str(ROOT / "tests/support/extra-requirements.txt"),
    "homeiq_executor_extra_debian_packages": ["coreutils", "dash", "jq"],
}

# What an installer leaves: a user with an SSH key, whose sudo asks for a password.
_INSTALLER = """
set -e
dpkg -i /srv/packages/sudo_*.deb
useradd --create-home --groups sudo owner
chpasswd
cp -r /root/.ssh /home/owner/
chown -R owner: /home/owner/.ssh
"""
# The template with packages takes minutes of the NUC's one CPU, so it boots only when code needs
# it. That is set outside the role, because a released host's files cannot say it.
_PACKAGES_ON_DEMAND = """
set -e
mkdir -p /etc/systemd/system.conf.d
cd /etc/systemd/system.conf.d
printf '[Manager]\\nDefaultEnvironment=PACKAGES_POOL_SIZE=0\\n' > tests.conf
systemctl daemon-reload
"""


class Home:
    def __init__(self, nuc, cache, folder):
        self.nuc, self.cache, self.folder = nuc, cache, folder
        self.bundle = None  # Without one, scripts/deploy makes its own.
        self.variables = FIRST.yaml("host.yml")["variables"]
        nuc.run(_INSTALLER, stdin=f"owner:{PASSWORD}\n")
        nuc.run(_PACKAGES_ON_DEMAND)
        (folder / "homeiq-executor").mkdir()
        (folder / "password").write_text(PASSWORD)

    def deploy(self, *options, bundle=None, **variables):
        settings = self.folder / "homeiq-executor" / f"{HOST}.yml"
        settings.write_text(json.dumps({**self.variables, **variables}))
        bundle = bundle or self.bundle
        return subprocess.run(
            [
                *(ROOT / "scripts/deploy", TARGET, "--test-firecracker", *options),
                *(["--bundle", bundle] if bundle else []),
                *("--become-password-file", self.folder / "password"),
            ],
            env={
                **os.environ,
                "XDG_CONFIG_HOME": str(self.folder),
                "ANSIBLE_SSH_COMMON_ARGS": f"-F {self.nuc.ssh_config}",
                "ANSIBLE_TIMEOUT": "120",
                # A connection kept from before a reboot would be a dead one.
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

    def another_bundle(self, *, kernel=None):
        """A release with other images: a little newer, or with this for a kernel.

        It holds no packages, which would take minutes to upload and unpack.
        """
        folder = self.folder / ("broken" if kernel else "newer")
        images = shutil.copytree(
            build_images(self.cache, load_settings(), test_firecracker=True), folder
        )
        (images / PACKAGES_DISK).write_bytes(b"no packages")
        if kernel:
            (images / "vmlinux").write_bytes(kernel)
        manifest = Manifest.read(images)
        sums = {name: sha256(images / name) for name in manifest.sha256}
        later = manifest.packages_from + 1
        dataclasses.replace(manifest, sha256=sums, packages_from=later).write(images)
        return build_bundle(self.cache, images, "3.13", self.folder)

    def released_bundle(self, release):
        """Says of a release that is on the host already what a bundle of 0.1.0 says of its own."""
        archive = self.folder / "released.tar.gz"
        about = FIRST.json("bundle.json") | {"release": release}
        pack(Path(tempfile.mkdtemp(dir=self.folder)), about, archive)
        return archive

    def released_files(self, release):
        """What the released role writes, for a release of ours."""
        theirs = FIRST.json("bundle.json")["release"]
        return {
            path: file | {"text": file["text"].replace(theirs, release)}
            for path, file in FIRST.yaml("host.yml")["files"].items()
        }

    def write(self, files):
        for path, file in files.items():
            self.nuc.run(f"cat > {path} && chmod {file['mode']} {path}", stdin=file["text"])

    def read(self, paths):
        listing = "".join(
            f"stat --printf '%a\\0' {path}; cat {path}; printf '\\0'; " for path in paths
        )
        parts = iter(self.nuc.run(listing).split("\0"))
        return {path: {"mode": next(parts), "text": next(parts)} for path in paths}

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

    def token(self):
        return self.nuc.run("cat /etc/homeiq-executor/token.env").strip().partition("=")[2]

    def running_release(self):
        pid = "$(systemctl show --value -p MainPID homeiq-executor)"
        return re.search(r"releases/([^/]+)/", self.nuc.run(f"cat /proc/{pid}/cmdline"))[1]

    @contextlib.contextmanager
    def http(self):
        """A client with the token, through a tunnel to the service's port on the NUC's loopback."""
        port = free_port()
        forward = ["-L", f"127.0.0.1:{port}:127.0.0.1:8030", "-o", "ExitOnForwardFailure=yes"]
        with (
            subprocess.Popen(
                self.nuc.ssh("echo up; cat", options=forward),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            ) as tunnel,
            httpx.Client(
                base_url=f"http://127.0.0.1:{port}",
                headers={"X-Executor-Token": self.token(), "Connection": "close"},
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
