"""POST /execute with Accept: application/x-ndjson, and the client's iterator."""

import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from homeiq_executor.api.replies import UnreadLines
from homeiq_executor.client import AsyncClient, Client, NotRun, OutcomeUnknown, Output
from tests.support.service import TOKEN
from tests.support.stub import answering

NDJSON = "application/x-ndjson"
ENDLESS = "import time\nprint('begun')\ntime.sleep(999)"


def streamed(service, code, **fields):
    body = {"code": code, **fields}
    return service.http.stream("POST", "/execute", json=body, headers={"Accept": NDJSON})


def lines(service, code, **fields):
    with streamed(service, code, **fields) as response:
        assert response.headers["Content-Type"] == NDJSON
        return [json.loads(line) for line in response.iter_lines()]


def test_each_event_is_a_line_and_the_last_is_the_whole_usual_reply(service):
    code = """
import sys
print("one")
sys.stderr.write("two\\n")
open("made.txt", "w").write("three")
tools["no.such"].run()
"""
    one, two, call, last = lines(service, code)
    assert one == {"type": "output", "stream": "stdout", "text": "one\n"}
    assert two == {"type": "output", "stream": "stderr", "text": "two\n"}
    assert call == {"type": "tool_call", **last["tool_calls"][0]}
    usual = service.run(code)
    assert (last.pop("type"), last.keys()) == ("reply", usual.keys())
    assert all(last[field] == usual[field] for field in ("stdout", "stderr", "traceback", "files"))


@settings(max_examples=15)
@given(st.text(st.sampled_from('\n\r\x0b\x1c\x85\u2028\u2029"\\é😀'), min_size=1))
def test_no_text_breaks_a_line(service, text):
    output, reply = lines(service, "print(text, end='')\ntext", context={"text": text})
    assert output["text"] == reply["stdout"] == reply["return_value"] == text


@pytest.mark.parametrize("code", ["import os", "nonlocal x", 5])
def test_a_refusal_keeps_its_status_and_body(service, code):
    with streamed(service, code) as response:
        usual = service.post(code)
        assert usual.status_code in (400, 422)
        assert (response.status_code, response.read()) == (usual.status_code, usual.content)


@pytest.mark.both
def test_output_comes_while_the_code_runs_and_a_hang_up_ends_it(service):
    with Client(service.url, TOKEN) as client, contextlib.closing(client.stream(ENDLESS)) as events:
        assert next(events) == Output(stream="stdout", text="begun\n")
        assert service.pool()["busy"] == 1
    service.wait_for_pool(busy=0)


async def test_the_async_client_streams_too(service):
    async with AsyncClient(service.url, TOKEN) as client:
        output, reply = [event async for event in client.stream("print(1)\n2")]
        assert (output.text, reply.return_value) == ("1\n", 2)
        with pytest.raises(NotRun, match="os"):
            await anext(client.stream("import os"))


def test_a_stream_that_breaks_off_is_an_unknown_outcome_and_is_not_sent_again():
    body = b'{"type":"later"}\n{"type":"output","stream":"stdout","text":"a"}\n'
    with answering((200, {"Content-Type": NDJSON}, body)) as (url, received), Client(url) as client:
        events = client.stream("1")
        assert next(events).text == "a"
        with pytest.raises(OutcomeUnknown):
            next(events)
    assert len(received) == 1


def test_a_reply_that_is_no_stream_is_an_error_and_not_a_run_without_output(service):
    plain = (200, {}, service.post("print(1)").content)
    with answering(plain) as (url, _), Client(url) as client, pytest.raises(OutcomeUnknown):
        list(client.stream("print(1)"))


async def test_unread_output_is_joined_and_none_is_lost():
    unread, read = UnreadLines(), []
    for number in range(60_000):
        unread.put(Output(stream=("stdout", "stderr")[number % 2], text=str(number % 10)))
    unread.put(None)
    while event := await unread.get():
        read.append(event)
    assert len(read) < 300
    assert "".join(event.text for event in read if event.stream == "stderr") == "13579" * 6000
