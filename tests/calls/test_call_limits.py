"""The host bounds a run's tool calls itself, whatever the guest does."""

import pytest

from executor_protocol import frames
from executor_protocol.limits import MAX_OPEN_CALLS
from executor_protocol.messages import Call, Done
from tests.support import catalogue, guests
from tests.support.house import House
from tests.support.toolfiles import write

ECHO = b'{"action":"echo","tag":"a"}'


@pytest.fixture(scope="module")
def escaped(tmp_path_factory):
    with House() as house:
        content = {"tools": {"house.do": catalogue.doing(house)}}
        file = write(tmp_path_factory.mktemp("tools") / "tools.yaml", content)
        settings = {"TOOLS_FILE": file, "ENABLE_MCP_NETWORK_TOOLS": True, **catalogue.SECRETS}
        with guests.service_with("no-policy", "local", POOL_SIZE=1, **settings) as service:
            yield service


def open_calls_and_finish(service, count):
    """The stand-in never answers `hold`, so all of these are open when the guest says `done`."""
    calls = [Call(n, "house.do", b'{"action":"hold","tag":"a"}') for n in range(count)]
    data = b"".join(map(frames.encode, [*calls, Done(value=b"1")]))
    code = f"import os, time\nos.write(channel, {data!r})\ntime.sleep(1000)"
    return service.run("0", context={"raw": code})


def test_one_open_call_over_the_cap_ends_the_run_and_is_not_made(escaped):
    assert open_calls_and_finish(escaped, MAX_OPEN_CALLS)["return_value"] == 1
    reply = open_calls_and_finish(escaped, MAX_OPEN_CALLS + 1)
    assert reply["error_kind"] == "crashed"
    assert "too many tool calls open" in reply["error"]
    assert [call["outcome"] for call in reply["tool_calls"]] == ["cancelled"] * MAX_OPEN_CALLS


def test_calls_past_the_limit_end_the_run_even_one_at_a_time(escaped):
    call, done = map(frames.encode, [Call(1, "no.such", b"{}"), Done(value=b"1")])
    code = f"""
import os, time
for _ in range(200):
    os.write(channel, {call!r})
    os.read(channel, 4096)
os.write(channel, {done!r})
time.sleep(1000)
"""
    reply = escaped.run("0", context={"raw": code})
    assert (reply["error_kind"], len(reply["tool_calls"])) == ("crashed", 101)
    assert "past the limit" in reply["error"]


def test_forged_call_of_a_tool_that_the_request_left_out_is_refused(escaped):
    call, done = map(frames.encode, [Call(1, "house.do", ECHO), Done(value=b"1")])
    code = f"import os\nos.write(channel, {call!r})\nos.read(channel, 4096)\n"
    code += f"os.write(channel, {done!r})\nos.read(channel, 1)"
    replies = [escaped.run("0", context={"raw": code}, tools=asked) for asked in (["*"], [])]
    assert [reply["tool_calls"][0]["outcome"] for reply in replies] == ["ok", "refused"]
