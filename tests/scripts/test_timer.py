"""The example timer's command, on `local`. tests/appliance runs the units under systemd."""

import configparser
import shlex

from tests.support.service import ADMIN_TOKEN, Service
from tests.support.toolfiles import example


def test_the_timers_command_runs_the_program_and_fails_if_that_does(command, tmp_path):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string(example("homeiq-program@.service"))
    _, *arguments = shlex.split(unit["Service"]["ExecStart"].replace("%i", "count_up"))
    code = "state['n'] = state.get('n', 0) + 1\nassert state['n'] < 3\nprint(state['n'])"
    with Service("local", STATE_DIR=tmp_path / "state", ADMIN_TOKEN=ADMIN_TOKEN) as service:
        with service.client(ADMIN_TOKEN) as admin:
            program = {"code": code, "description": "Counts"}
            admin.put("/programs/count_up", json=program).raise_for_status()
        mornings = [command(*arguments, SERVICE_PORT=service.port)[:2] for _ in range(3)]
    assert mornings == [(0, "1\n"), (0, "2\n"), (1, "")]
