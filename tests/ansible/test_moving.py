"""Moving a clone's house to a host and back. The appliance tier does it with the whole playbook.

Here the role's own tasks for the house run against a service on this machine.
"""

import base64
import json
import os
import pty
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import yaml

from homeiq_executor.client import Client
from homeiq_executor.errors import SetupError
from moving.deciding import decide
from tests.ansible.playing import FIT, ROLE, load
from tests.support.service import ADMIN_TOKEN, COMMAND, ROOT, TOKEN, Service, environment
from tests.support.toolfiles import write
from virtual_nuc.machine import free_port

COUNT = "state['n'] = state.get('n', 0) + 1\nstate['n']"
ALARM = "import datetime\nwake(datetime.timedelta(days=1))"
SECRET = "0123{{6*7}}'#Qz7-Lk2w"
TOOLS = {"callers": {"panel": {"token": "${PANEL_TOKEN}", "tools": []}}}
DOT_ENV = f"""
TOOLS_FILE=tools.yaml
ENABLE_MCP_NETWORK_TOOLS=true
EXECUTOR_API_TOKEN=the-clones-Pw7Yd2Lq9
ADMIN_TOKEN=the-clones-admin-Jd5Rm8
PANEL_TOKEN="{SECRET}"
APPROVAL_HA_TOKEN=007
UNRELATED_KEY=not-the-houses
EXECUTION_TIMEOUT=45.5
MAX_FILES_BYTES=2MiB
PUBLIC_URL=http://laptop.test
"""
FAILING = ("sh", "-c", "exit 4")


class Clone:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        write(folder / "tools.yaml", TOOLS)
        (folder / ".env").write_text(DOT_ENV)
        path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
        settings = {"PATH": path, "PYTHONPATH": ROOT / "scripts", "LC_ALL": "C.UTF-8"}
        self.env = environment("local", SERVICE_PORT=free_port(), SSL_CERT_FILE="", **settings)

    def run(self, *command, **settings):
        return subprocess.run(
            command,
            cwd=self.folder,
            env=self.env | settings,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )

    def move(self, *arguments, **options):
        return self.run(sys.executable, "-m", "moving", *arguments, **options)

    def serving(self):
        start = ("sh", "-c", 'cd "$0" && exec "$@"', self.folder, sys.executable, "-P")
        return keeping(
            self.folder / ".state", (*start, *COMMAND[1:], "serve"), APPROVAL_HA_TOKEN=" "
        )

    def files(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}


def keeping(state_dir, *command, **settings):
    settings |= {"STATE_DIR": state_dir, "ADMIN_TOKEN": ADMIN_TOKEN, "POOL_SIZE": 0}
    return Service("local", *command, **settings)


def result(service, program):
    return service.http.post(f"/programs/{program}/run", json={}).json()["return_value"]


def playbook(folder, *tasks, **variables):
    """A command that plays these tasks here, with the role's variables."""
    load_role = {"import_role": {"name": str(ROLE), "tasks_from": "news"}, "when": False}
    play = {"hosts": "all", "gather_facts": False, "tasks": [load_role, *tasks]}
    (folder / "play.json").write_text(json.dumps([play]))
    given = {f"homeiq_executor_{name}": value for name, value in variables.items()}
    given["ansible_python_interpreter"] = sys.executable
    options = ("-i", "localhost,", "-c", "local", "-e", json.dumps(given, default=str))
    return "ansible-playbook", folder / "play.json", *options


@pytest.fixture
def clone(tmp_path):
    return Clone(tmp_path / "clone")


@pytest.fixture
def store():
    """The host's STATE_DIR. Its owner must reach it, and pytest's folder is closed to others."""
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


@pytest.mark.slow
def test_programs_move_once_never_replace_the_hosts_and_come_back(clone, store, tmp_path):
    with clone.serving() as old, Client(old.url, ADMIN_TOKEN) as admin:
        for name, code in (("count", "'first'"), ("count", COUNT), ("shared", "'the clone'")):
            admin.save_program(name, code, "A program")
        assert result(old, "count") == 1
        admin.save_program("alarm", ALARM, "A program", when=[{"trigger": "wake"}])
        result(old, "alarm")
        wake = admin.program("alarm").next_wake
        refusal = clone.move("decide", "localhost", "--with-house")
        assert (refusal.returncode, "service is running" in refusal.stdout) == (2, True)
    before = clone.files()
    failed = clone.move("take", "localhost", *FAILING)
    assert (failed.returncode, "as it was" in failed.stdout, clone.files()) == (4, True, before)

    (tmp_path / "token.env").write_text(f"EXECUTOR_API_TOKEN={TOKEN}\n")
    (tmp_path / "admin.env").write_text(f"ADMIN_TOKEN={ADMIN_TOKEN}\n")
    tasks = yaml.safe_load((ROLE / "tasks/house.yml").read_text())
    del tasks[-1]["block"][0]  # No systemd reloads this service.
    here = {"etc": tmp_path, "state_dir": store}
    with keeping(store) as host, Client(host.url, ADMIN_TOKEN) as admin:
        admin.save_program("shared", "'the host'", "A program")
        deploy = playbook(tmp_path, *tasks, port=host.port, **here)
        told = clone.move("take", "localhost", *deploy).stdout
        assert "Programs that moved: alarm, count." in told, told
        assert (admin.program("alarm").armed, admin.program("alarm").next_wake) == (True, wake)
        assert "keeps its own: shared." in told
        assert result(host, "shared") == "the host"
        assert [version.code for version in admin.program("count").versions] == ["'first'"]
        assert (clone.folder / ".deployed.json").stat().st_mode & 0o777 == 0o600
        assert clone.run(*COMMAND, "programs", "run", "count").stdout == "2\n"

        admin.remove_program("alarm")
        admin.remove_program("shared")
        assert clone.move("decide", "localhost").stdout == "take\n"
        with clone.serving() as later:
            assert later.http.post("/programs/count/run", json={}).status_code == 404
            assert clone.move("take", "localhost", *deploy).returncode == 0
        assert [program.name for program in admin.programs()] == ["count"]
        assert admin.program("count").state == {"n": 2}

    giving_back = yaml.safe_load((ROLE / "tasks/uninstall.yml").read_text())[1]
    told = clone.move("return", "localhost", *playbook(tmp_path, giving_back, **here)).stdout
    assert "The programs are back" in told, told
    with clone.serving() as again:
        assert result(again, "count") == 3
    # The host has none left to run, and would give the same again if its reply had been lost.
    programs = load("library/homeiq_executor_programs.py")
    repeated = programs.take(store)
    assert repeated["changed"] is False
    assert programs.add(store, base64.b64decode(repeated["content"]))["added"] == ["count"]


def test_the_houses_settings_and_secrets_arrive_as_written_and_no_others(clone, certificate):
    task = yaml.safe_load((ROLE / "tasks/activate.yml").read_text())[0]
    shown = clone.folder.parent / "shown.json"
    wanted = {
        "environment": "{{ homeiq_executor_environment }}",
        "secrets": task["homeiq_executor_switch"]["secrets"],
        "authorities": "{{ homeiq_executor_house.authorities }}",
    }
    show = {
        "vars": task["vars"] | {"wanted": wanted},
        "copy": {"dest": str(shown), "content": "{{ wanted | to_json }}"},
    }
    own = {"about": {"release": "1"}, "settings": {"MAX_FILES_BYTES": "3MiB"}, "rotate_token": True}
    deploy = playbook(clone.folder.parent, show, **own)
    done = clone.move("take", "nuc", *deploy, SSL_CERT_FILE=str(certificate), MAX_FILES="7")
    assert done.returncode == 0, done.stdout
    settings, secrets, authorities = json.loads(shown.read_text()).values()
    assert secrets["tools"] == {"PANEL_TOKEN": SECRET, "APPROVAL_HA_TOKEN": "007"}
    assert secrets["admin"] == {"ADMIN_TOKEN": "the-clones-admin-Jd5Rm8"}
    assert len(secrets["token"]["EXECUTOR_API_TOKEN"]) == 48
    assert ("CERTIFICATE" in authorities, "PRIVATE KEY" in authorities) == (True, False)
    assert "PUBLIC_URL" not in settings
    expected = {
        "EXECUTION_TIMEOUT": 46,
        "MAX_FILES": 7,
        "MAX_FILES_BYTES": "3MiB",
        "SERVICE_PORT": 8030,
        "ISOLATION": "firecracker",
        "TOOLS_FILE": "/etc/homeiq-executor/tools.yaml",
        "SSL_CERT_FILE": "/etc/homeiq-executor/authorities.pem",
    }
    assert {name: settings[name] for name in expected} == expected


@pytest.mark.slow
def test_lan_opens_the_service_with_links_by_number_until_it_is_taken_back(tmp_path):
    """scripts/deploy with the role's variables. One task, which shows them, stands for the role."""
    scripts, ansible = tmp_path / "scripts", tmp_path / "ansible"
    scripts.mkdir(), ansible.mkdir()
    shutil.copy(ROOT / "scripts/deploy", scripts)
    (scripts / "moving").symlink_to(ROOT / "scripts/moving")
    stubs = "say() { :; }; need_packages() { :; }; python_package() { :; }; need_python() { :; }"
    (scripts / "setup.bash").write_text(f"ROOT={tmp_path} VENV=\n{stubs}\n")
    shown = "<{{ homeiq_executor_listen }} {{ homeiq_executor_chosen.PUBLIC_URL | default('') }}>"
    playbook(ansible, {"debug": {"msg": shown}})[1].rename(ansible / "site.yml")
    facts = json.dumps({"homeiq_executor_host": FIT})
    clone = Clone(tmp_path / "clone")

    def deployed(*options):
        deploy = (scripts / "deploy", "localhost", "--uninstall", "-e", facts, *options)
        done = clone.run(*deploy, XDG_CONFIG_HOME=str(tmp_path / "config"))
        assert done.returncode == 0, done.stdout
        return re.search("<(.*)>", done.stdout)[1].split()

    opened = ["0.0.0.0", "http://192.168.1.20:8030"]
    assert deployed("--lan") == opened
    assert deployed("--no-lan", "--check") == ["127.0.0.1"]
    assert deployed() == opened
    assert deployed("--no-lan") == deployed() == ["127.0.0.1"]


ON_NUC = {"target": "you@nuc", "address": "::", "port": 1, "tokens": {}, "programs_arrived": True}


@pytest.mark.parametrize(
    ("deployed", "arguments", "expected"),
    [
        (None, "nuc", "none"),
        (None, "nuc --with-house", "take"),
        (None, "nuc --without-house", "leave"),
        (None, "nuc --with-house --without-house", "not both"),
        (None, "nuc --uninstall --with-house", "none to bring back"),
        (ON_NUC, "root@nuc", "take"),
        (ON_NUC, "other", "none"),
        (ON_NUC, "other --with-house", "First bring it back"),
        (ON_NUC, "nuc --uninstall", "none"),
        (ON_NUC, "nuc --uninstall --with-house", "return"),
        (ON_NUC | {"programs_arrived": False}, "nuc --uninstall --with-house", "cut short"),
        ({"target": "nuc"}, "nuc", "is damaged"),
    ],
)
def test_the_house_goes_only_where_it_is_sent(clone, monkeypatch, deployed, arguments, expected):
    monkeypatch.chdir(clone.folder)
    if deployed:
        (clone.folder / ".deployed.json").write_text(json.dumps(deployed))
    target, *options = arguments.split()
    if " " in expected:
        with pytest.raises(SetupError, match=expected):
            decide(target, set(options))
    else:
        assert decide(target, set(options)) == expected


@pytest.mark.parametrize(("answer", "plan"), [("\n", "take\n"), ("n\n", "none\n")])
def test_a_terminal_is_asked(clone, answer, plan):
    keyboard, terminal = pty.openpty()
    with open(keyboard, "w") as typing, open(terminal) as stdin:
        print(answer, end="", file=typing, flush=True)
        decided = subprocess.check_output(
            [sys.executable, "-m", "moving", "decide", "nuc"],
            cwd=clone.folder,
            env=clone.env,
            stdin=stdin,
            text=True,
        )
    assert decided == plan


def test_a_damaged_store_is_not_taken_along_as_an_empty_one(clone):
    (clone.folder / ".state").mkdir()
    (clone.folder / ".state/programs.db").write_text("not a database" * 100)
    done = clone.move("take", "nuc", *FAILING)
    assert (done.returncode, "cannot be taken along" in done.stdout) == (2, True), done.stdout
