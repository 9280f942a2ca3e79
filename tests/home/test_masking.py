"""What is masked in configs and errors, and what must stay readable."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from homeiq_executor.home import automations
from homeiq_executor.home.house import House
from homeiq_executor.home.masking import Masks

PHONE = "f" * 32
NAMES = {"device_tracker.kims_phone": "Kim's phone", "light.hall": "Hall", "zone.home": "Home"}
WHEN = dict.fromkeys(["last_changed", "last_updated"], "2026-01-01T00:00:00+00:00")
HOUSE = House(
    {
        entity: {"entity_id": entity, "state": "on", "attributes": {"friendly_name": name}} | WHEN
        for entity, name in NAMES.items()
    },
    {"device_tracker.kims_phone": {"entity_id": "device_tracker.kims_phone", "device_id": PHONE}},
    [[{"id": PHONE, "name": "Pixel 9"}], [], [], []],
    {"light": {"turn_on": {}}, "device_tracker": {"see": {}}, "script": {"turn_on": {}}},
    ["device_tracker.*", "zone.*"],
)


def shown(config):
    return Masks(HOUSE, [config]).config(config)


@pytest.mark.parametrize(
    "text",
    [
        "GET https://api.example/v1/sesame/status failed",
        "https://me:ses@me/x@nas.local/",
        "Max retries exceeded with url: /bot1:sesame/send",
        "POST /api/webhook/sesame",
        "see /state?appid=sesame&q=1",
        "Authorization: Basic sesame",
        "sent Bearer sesame",
        'login failed, "password": "open sesame"',
        "client_secret=sesame",
        "The password is sesame",
        "Invalid alarm code 4711",
        "The code for the back door is 4711",
        "Received message for unregistered webhook open-sesame from 10.0.0.2",
        "curl -s -u me:sesame nas",
        "Session a1b2c3sesame4711x expired",
        "{{ trigger.event.data.entered == '4711' }}",
        "{{ states('sensor.panel') | int == 4711 }}",
        "{{ trigger.payload_json.entered in [1234, 4711] }}",
        "rendering '{{ \"sesame\" ~ api_key }}' failed",
    ],
)
def test_a_secret_in_free_text_is_masked(text):
    for masked in (Masks(HOUSE, []).error(text), shown({"message": text})["message"]):
        assert "[redacted]" in masked
        assert "sesame" not in masked
        assert "4711" not in masked


@pytest.mark.parametrize(
    "data",
    [
        {"message": "Use 4711 to open the door"},
        {"message": "Hallo {{ name }}, der Türcode lautet 4711."},
        {"command": "DISARM 4711#"},
        {"topic": "sesame"},
    ],
)
def test_a_code_in_a_config_is_masked_without_a_word_that_names_it(data):
    assert not re.search("4711|sesame", str(shown(data)))
    assert Masks(HOUSE, [data]).error("It refused 4711 sesame").count("[redacted]") == 1


@pytest.mark.parametrize(
    "text",
    [
        "Over 3000 W or 1200 ppm since 2026-01-05, at 1013.2",
        "Home Assistant got status code 500 from http://10.0.0.9:8080",
        "Invalid API key provided",
        "required key not provided at 'triggers[0].entity_id'",
        "Update of sensor.0x00158d0001a2b3c4_battery is taking over 10 seconds",
        "It's {{ states('sensor.power') | float(0) > 2000 }} that it's high",
        "ClientConnectorCertificateError in light.turn_on and device_tracker.see",
    ],
)
def test_ordinary_text_stays(text):
    assert Masks(HOUSE, []).error(text) == shown({"message": text})["message"] == text


@pytest.mark.parametrize(
    "config",
    [
        {"trigger": "zone", "entity_id": "Device_Tracker.Kims_Phone", "zone": "zone.school"},
        {"trigger": "device", "device_id": PHONE, "type": "school"},
        {"trigger": "light.turned_on", "target": {"device_id": PHONE}, "alias": "school"},
        {"value_template": "{{ states.device_tracker.kims_phone.state == 'school' }}"},
        {"value_template": "{{ states.device_tracker['kims_phone'].state }}"},
        {"entities": {"device_tracker.kims_phone": "school"}},
        {"description": "When KIM'S PHONE or the Pixel 9 arrives"},
    ],
)
def test_a_hidden_entity_is_masked(config):
    text = json.dumps(shown(config)).lower()
    assert [word for word in ("kim", "pixel", "school", PHONE) if word in text] == []


@pytest.mark.parametrize(
    ("config", "missing"),
    [
        ({"entity_id": "light.hall, Light.Gone"}, ["light.gone"]),
        ({"at": "input_datetime.alarm", "alias": "light.old"}, ["input_datetime.alarm"]),
        ({"action": "script.turn_on", "trigger": "light.turned_on"}, []),
        ({"if": "{{ ids | select('match', 'sensor.battery') and states('sensor.x_' ~ n) }}"}, []),
        ({"if": '{{ expand(["light.hall", "fan.gone"]) }}'}, ["fan.gone"]),
        ({"device_id": "0" * 32, "entity_id": "device_tracker.gone"}, ["a removed device"]),
    ],
)
def test_what_counts_as_missing(config, missing):
    assert automations.missing(config, HOUSE) == missing


SECRETS = st.from_regex(r"[1-9][0-9]{3,7}|[A-Z][a-z]{3}[A-Za-z0-9!$&*]{4,20}Q", fullmatch=True)
KEYS = st.from_regex(r"my_[a-h]{1,6}|code|pin|payload|value|webhook_id", fullmatch=True)


@given(SECRETS, KEYS, st.booleans())
def test_a_value_under_an_unknown_key_is_in_no_config_and_no_error(secret, key, in_a_list):
    config = {
        "actions": [{"action": "light.turn_on", "data": {key: [secret] if in_a_list else secret}}]
    }
    masks = Masks(HOUSE, [config])
    assert secret not in json.dumps(masks.config(config))
    assert masks.error(f"It refused {secret!r} today") == "It refused '[redacted]' today"


@given(
    st.recursive(
        st.none() | st.integers() | st.text("{}%'\" .:/@a1"),
        lambda inner: st.lists(inner) | st.dictionaries(KEYS | st.just("state"), inner),
        max_leaves=10,
    )
)
def test_any_config_keeps_the_length_of_its_lists(value):
    assert len(shown({"actions": [value, value]})["actions"]) == 2
