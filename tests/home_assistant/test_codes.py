"""A lock's or an alarm's code reaches Home Assistant, and is masked wherever it is kept."""

import json

import pytest

from tests.home_assistant.calling import START, TOOLS
from tests.support.calling import audit_line
from tests.support.owner import Owner
from tests.support.service import eventually

pytestmark = pytest.mark.home_assistant


def everything_kept(service, reply):
    """The audit log, the log, the questions, the kept run and the store's own files, as text."""
    owner = Owner(service)
    audit_line(service, reply["request_id"])
    shown = [
        owner.ask("GET", path).text for path in (f"/runs/{reply['run_id']}", "/approvals/ended")
    ]
    files = [path for path in service.settings["STATE_DIR"].rglob("*") if path.is_file()]
    stored = [path.read_bytes().decode("latin-1") for path in files]
    return "".join([service.stdout, service.log, *shown, *stored])


@pytest.mark.parametrize(
    ("secret", "written"),
    [
        ("739154826", "'739154826'"),
        ("739154827", "739154827"),
        ("739154829.0", "739154829.0"),
        ("Sesam-oeffne", "'Sesam-oeffne'"),
        ("739154828", "pin"),
    ],
)
def test_a_code_is_sent_and_is_in_nothing_that_is_kept(whole, relay, secret, written):
    call = f"relayed.call_service('lock', 'unlock', 'lock.front_door', code={written})"
    code = f"{START}await {call}\nprint('Unlocked with', {written})\nused = {written}\n"
    code += "await home.notify(f'The code is {used}', target='persistent_notification')\n"
    code += "f'Code:\\n{used}'"
    owner = Owner(whole)
    with owner.asked_by(code, tools=TOOLS, context={"pin": secret}) as (running, question):
        assert question["arguments"]["data"] == {"code": "[redacted]"}
        assert question["arguments"]["entity_id"] == ["lock.front_door"]
        owner.decide(question)
        reply = running.result()
    [sent] = eventually(lambda: [one for one in relay.sent if one["type"] == "call_service"])
    assert str(sent["service_data"]["code"]) == secret
    assert secret not in everything_kept(whole, reply)
    whole.run(f"{START}await home.call_service('lock', 'lock', 'lock.front_door')", tools=TOOLS)


@pytest.mark.parametrize(
    "code",
    [
        "await home.call_service('lock', 'unlock', 'lock.no_such_door', code='{}')",
        "await home.call_service('lock', 'unlock', 'lock.front_door', data={{'code': '{}'}})",
        "await home.call_service('script', 'no_such', variables={{'door_pin': '{}'}})",
        "1 / 0\nawait home.call_service('lock', 'unlock', 'lock.front_door', code='{}')",
    ],
)
def test_a_code_is_not_kept_when_its_call_is_refused_or_never_made(whole, code):
    reply = whole.run(START + code.format("864209753"), tools=TOOLS)
    assert "864209753" not in everything_kept(whole, reply)


def test_code_cannot_hide_another_argument_by_giving_it_as_a_code(whole):
    code = START + "await home.call_service('lock', 'unlock', 'lock.front_door', code='unlock')"
    with Owner(whole).asked_by(code, tools=TOOLS) as (_, question):
        assert '"service": "unlock"' in json.dumps(question["arguments"])
