"""The client at a prompt: its import, its environment, the values that it takes and its reply."""

import dataclasses
import enum
import json
import socket
import subprocess
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

from homeiq_executor import Client, ExecuteReply, NotRun, OutcomeUnknown
from homeiq_executor.client import Sensor
from tests.support.service import ADMIN_TOKEN, PATIENCE, TOKEN, Service


@pytest.fixture(scope="module")
def client(service):
    with Client(service.url, TOKEN, timeout=PATIENCE) as connected:
        yield connected


def modules_after(statement):
    code = f"import json, sys; {statement}; print(json.dumps(list(sys.modules)))"
    return json.loads(subprocess.check_output([sys.executable, "-c", code], timeout=PATIENCE))


def test_the_client_loads_nothing_of_the_server():
    loaded = modules_after("from homeiq_executor import Client; Client()")
    ours = {".".join(name.split(".")[:2]) for name in loaded if name.startswith(("home", "exec"))}
    assert ours == {"homeiq_executor", "homeiq_executor.client", "homeiq_executor.schemas"}
    assert not {"aiohttp", "paramiko", "RestrictedPython", "pydantic_settings"} & set(loaded)
    assert "httpx" not in modules_after("import homeiq_executor")


def test_the_address_and_the_token_come_from_the_environment(service, monkeypatch):
    def run(*given):
        with Client(*given, timeout=PATIENCE) as client:
            return client.execute("6 * 7").return_value

    monkeypatch.setenv("EXECUTOR_URL", f"{service.url}\r")
    monkeypatch.delenv("EXECUTOR_TOKEN", raising=False)
    monkeypatch.delenv("EXECUTOR_API_TOKEN", raising=False)
    with pytest.raises(NotRun, match="set EXECUTOR_TOKEN"):
        run()
    monkeypatch.setenv("EXECUTOR_API_TOKEN", TOKEN)
    assert run() == 42
    monkeypatch.setenv("EXECUTOR_TOKEN", "a-caller-that-was-removed")
    with pytest.raises(NotRun, match=r"executor token$"):
        run()
    monkeypatch.setenv("EXECUTOR_URL", "no URL")
    assert run(service.url, TOKEN) == 42


class Mode(enum.Enum):
    HEAT = "heat"


@dataclasses.dataclass
class Reading:
    day: date


DAY = date(2030, 1, 2)


@pytest.mark.parametrize(
    ("given", "arrives"),
    [
        (DAY, "2030-01-02"),
        (datetime(2030, 1, 2, 3, 4, tzinfo=UTC), "2030-01-02T03:04:00+00:00"),
        ([time(22, 30), timedelta(minutes=1), 10**30], ["22:30:00", 60, 10**30]),
        ({DAY: 1, 2: 3, None: 4}, {"2030-01-02": 1, "2": 3, "null": 4}),
        ((Decimal("1.10"), Mode.HEAT, {3, 1}), ["1.10", "heat", [1, 3]]),
        (Reading(DAY), {"day": "2030-01-02"}),
        ([pd.Timestamp("2030-01-02 03:04"), pd.NaT], ["2030-01-02T03:04:00", None]),
        (np.array(["2030-01-02", "NaT"], "datetime64[ns]"), ["2030-01-02T00:00:00", None]),
        ([np.int64(3), np.eye(1), np.timedelta64(2 * 10**9, "ns")], [3, [[1]], 2]),
    ],
)
def test_a_context_takes_dates_and_other_values_that_json_lacks(client, given, arrives):
    assert client.execute("value", {"value": given}).return_value == arrives


@pytest.mark.parametrize(
    ("given", "error"),
    [
        ([pd.DataFrame()], r"context\['value'\]\[0\] is of the type DataFrame.*`files`"),
        (b"on", "of the type bytes"),
        ({DAY: 1, "2030-01-02": 2}, "The key '2030-01-02' of context"),
        ({(1, 2): 3}, r"The key \(1, 2\) of context"),
    ],
)
def test_a_value_without_a_json_form_is_named_with_its_place(client, given, error):
    with pytest.raises(TypeError, match=error):
        client.execute("value", {"value": given})


def test_a_replys_repr_is_short_and_hides_no_failure(client):
    assert repr(client.execute("6 * 7")) == "ExecuteReply(success=True, return_value=42)"
    *_, failed = client.stream("print('on')\n1 / 0")
    assert isinstance(failed, ExecuteReply)
    assert str(failed) == (
        r"ExecuteReply(success=False, error='ZeroDivisionError: division by zero', stdout='on\n')"
    )
    large = client.execute("print(t := 'x' * 9999); open('a.txt', 'w').write(t); [[t] * 9] * 9")
    assert len(repr(large)) < 500
    assert len(repr(large.files)) < 200
    assert repr(large).endswith("files=['a.txt'])")
    assert large.return_value == [["x" * 9999] * 9] * 9


def test_a_notebook_gets_each_picture_and_no_markup_of_the_code(client):
    code = """
print("<script>")
open('"><b>.png', "wb").write(b"one")
open("second.png", "wb").write(b"two")
open("page.html", "w").write("<i>")
"<u>"
"""
    reply, tags = client.execute(code), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(reply._repr_html_())
    assert [tag for tag in tags if tag[0] != "pre"] == [
        ("img", {"alt": '"><b>.png', "src": "data:image/png;base64,b25l"}),
        ("img", {"alt": "second.png", "src": "data:image/png;base64,dHdv"}),
    ]
    assert reply._repr_png_() == b"one"
    assert client.execute("1")._repr_png_() is None


def test_the_clients_own_timeout_is_named_when_it_strikes():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        named = r"0\.5 seconds, which is the `timeout` of the client"
        with Client(url, TOKEN, timeout=0.5) as client, pytest.raises(OutcomeUnknown, match=named):
            client.execute("1", timeout=300)


def test_the_client_reaches_a_programs_triggers_and_sensor():
    settings = {"ADMIN_TOKEN": ADMIN_TOKEN, "STATE_DIR": "state", "POOL_SIZE": 1}
    with (
        Service("local", **settings) as service,
        Client(service.url, ADMIN_TOKEN, timeout=PATIENCE) as admin,
        Client(service.url, TOKEN, timeout=PATIENCE) as caller,
    ):
        when, sensor = [{"trigger": "wake"}], Sensor(unit="W")
        admin.save_program("woken", "trigger", "Gives its trigger", when=when, sensor=sensor)
        saved = admin.program("woken")
        assert (saved.when, saved.sensor) == (when, sensor)
        with pytest.raises(NotRun, match="allow"):  # It has no house, so the field has arrived.
            admin.save_program("other", "1", "One", allow=["light.hall"])
        trigger = {"kind": "wake", "time": datetime(2030, 1, 2, tzinfo=UTC)}
        reply = caller.run_program("woken", trigger=trigger)
        assert reply.return_value == {"kind": "wake", "time": "2030-01-02T00:00:00+00:00"}
        assert admin.pause_program("woken").paused
        assert not admin.resume_program("woken").paused
