"""The names and the data that make a call to the house ask."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from homeiq_executor.home import content, words

RISKY = {
    "switch": "garage_door_opener, GarageDoor, gate2, Garage, Garage relay 2, Garagentor, Hoftor, "
    "Haustür, tueroeffner, Türöffner, Voordeur, Portail, Gâche, Puerta, Portão, Cancello, Brama, "
    "Ytterdörr, Hoveddør, Kapı, Ворота, Входная дверь, 车库门, 玄関ドア, 현관문, Main valve, "
    "Magnetventil, Alarmanlage, Unlock, Gate and light relay, outdoor_gate",
    "cover": "garage_door_2, Garage shutter, Rolltor, Front door, Porte garage, Driveway, 卷闸门",
}
PLAIN = {
    "switch": "outdoor_lights, Indoor fan, Gateway, Monitor, Ventilator, Motor, Doorbell, Clock, "
    "Block heater, Irrigate, Temperatur, Calentador, USB port, Garage freezer, Front door light, "
    "Haustürlicht, Luz puerta, 门厅灯, アウトドア, Turntable, Warm water, Transistor, Bramble",
    "cover": "Garage blind, Patio door shutter, Balkontür Rollo, Outdoor awning, Kitchen, 客厅窗帘",
}


@pytest.mark.parametrize("domain", ["switch", "cover"])
def test_names(domain):
    assert [name for name in RISKY[domain].split(", ") if not words.is_risky(name, domain)] == []
    assert [name for name in PLAIN[domain].split(", ") if words.is_risky(name, domain)] == []


INSIDE = """
    /local/a.mp3 http://192.168.1.5:8123/local/a%20b.mp3 https://nas.local/a.mp3
    http://nas:8000/live media-source://media_source/local/a.mp3
"""
OUTSIDE = r"""
    https://example.org/a HTTP://EXAMPLE.ORG //example.org/a \\example.org\a http:example.org
    http:/example.org example.org/a?b www.example.org http://192.168.1.5@example.org/
    http://192.168.1.5.example.org/ http://nas.local.example.org http://134744072/ http://172.32.0.1/
    http://[2001:db8::1]/ 203.0.113.9/a h&#116;tps:&#47;&#47;example.org rtsp://example.org/a
    http://192.168.1.5/relay/0?turn=on /api/webhook/open homeassistant://call_service/lock.unlock
    media-source://tts/cloud?message=unlock
"""


def risks(address):
    medium = {"media_content_type": "music", "media_content_id": address}
    return [
        content.risk("media_player.play_media", medium),
        content.risk("media_player.play_media", {"media": medium}),
        content.risk("notify.mobile_app_a", {"message": f"See {address}."}),
        content.risk("notify.mobile_app_a", {"message": "Hi", "data": {"image": address}}),
    ]


def test_only_plain_addresses_in_the_house_pass():
    assert [address for address in INSIDE.split() if any(risks(address))] == []
    assert [address for address in OUTSIDE.split() if not all(risks(address))] == []


@given(st.text("ab.:/\\@#?%1", max_size=12))
def test_nothing_between_a_host_in_the_house_and_an_at_sign_makes_an_address_pass(filler):
    assert all(risks(f"http://192.168.1.5{filler}@example.org/"))


def test_an_everyday_message_passes():
    text = "At 07:30: 3.5 kWh/day, i.e. 12/24 (<5 °C). sensor.hall_temperature is 19.5/21. Critical"
    options = {"tag": "a", "url": "/lovelace/0", "push": {"interruption-level": "time-sensitive"}}
    assert content.risk("notify.mobile_app_a", {"message": text, "data": options}) is None
