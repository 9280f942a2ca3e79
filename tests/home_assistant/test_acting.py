"""The entry's writes: what is sent, what waits for the owner, and what is refused."""

import pytest

from tests.home_assistant import household as facts
from tests.home_assistant.calling import START, TOOLS, answer, call, error, planned, run
from tests.home_assistant.phone import Phone
from tests.support.calling import audit_line
from tests.support.owner import Owner
from tests.support.service import eventually

pytestmark = pytest.mark.home_assistant


UNASKED = """
home light.turn_on area='Kitchen', brightness_pct=40
home LIGHT.Turn_On 'Light.Hall_Lamp'
home switch.turn_off 'switch.boiler'
home fan.turn_off 'fan.ceiling_fan'
home climate.set_temperature 'climate.thermostat', temperature=19
home media_player.volume_set 'media_player.living_room', volume_level=0.2
home media_player.join 'media_player.group', group_members=['media_player.kitchen']
home cover.open_cover 'cover.bedroom_blind'
home cover.set_cover_position 'cover.hall_window', position=50
home cover.close_cover area='Garage'
home lock.lock 'all'
home calendar.get_events 'calendar.family', duration={'days': 1}
home media_player.play_media 'all', media_content_type='music', media_content_id='spotify:track:1'
home notify.notify message='Hi', data={'tag': 'a', 'image': '/local/a.png'}
home todo.add_item 'todo.shopping_list', item='{{ new }} batteries for lock.front_door'
home homeassistant.turn_off area='Kitchen'
ruled vacuum.start 'vacuum.demo_vacuum_0_ground_floor'
ruled cover.open_cover 'cover.carport'
ruled scene.turn_on 'scene.film_night'
ruled script.good_night
ruled script.turn_on 'script.good_night'
ruled scene.apply entities={'light.attic_lamp': 'on'}
ruled script.flip 'light.attic_lamp'
ruled homeassistant.update_entity 'sensor.house_power'
"""
ASKED = """
home lock.unlock 'lock.front_door'
home lock.open 'lock.openable_lock'
home cover.open_cover 'cover.garage_door'
home cover.toggle 'cover.carport'
home cover.stop_cover 'cover.carport'
home cover.open_cover 'cover.side_entrance'
home cover.open_cover area='Garage'
home cover.open_cover 'group.outside'
home homeassistant.toggle 'group.outside'
home homeassistant.turn_on 'script.good_night'
home homeassistant.turn_on 'siren.siren'
home switch.turn_on 'switch.gate_relay'
home valve.open_valve 'valve.front_garden'
home alarm_control_panel.alarm_disarm 'alarm_control_panel.security', code='1234'
home button.press 'button.push'
home scene.turn_on 'scene.film_night'
home script.good_night
home media_player.play_media 'all', media_content_type='custom', media_content_id='unlock'
home media_player.play_media 'all', media={'media_content_type': 'routine', 'media_content_id': 'a'}
home media_player.play_media 'all', media_content_type='music', media_content_id='http://a.test/b'
home notify.notify message='Hi', data={'image': 'https://a.test/b?c'}
home notify.notify message='Hi', data={'actions': [{'action': 'OPEN', 'title': 'Dismiss'}]}
home notify.notify message='Hi', data={'push': {'sound': {'critical': 1}}}
home notify.notify message='kiosk_reload'
home notify.notify message='TTS'
home notify.send_message 'notify.notifier', message='Hi'
home persistent_notification.create message='![](a.test)'
home vacuum.start 'vacuum.demo_vacuum_0_ground_floor'
home notify.persistent_notification message='x', target='someone@example.org'
home media_player.play_media 'all', media_content_id='media-source://camera/camera.demo_camera'
ruled switch.turn_off 'switch.boiler'
ruled switch.turn_off floor='Ground floor'
ruled homeassistant.turn_off 'switch.boiler'
ruled homeassistant.turn_on 'siren.siren'
ruled homeassistant.turn_off 'fan.ceiling_fan'
ruled scene.turn_on 'scene.arrival'
ruled fan.toggle 'fan.ceiling_fan'
ruled script.flip 'cover.garage_door'
home script.flip 'light.attic_lamp'
ruled scene.apply entities={'lock.front_door': 'unlocked'}
ruled scene.apply entities={'SWITCH.BOILER': 'off'}
ruled scene.apply entities={'group.outside': 'on'}
"""
REFUSED = """
home homeassistant.restart | unless the owner names it
ruled homeassistant.restart | unless the owner names it
home shell_command.nothing | unless the owner names it
home recorder.purge keep_days=0 | unless the owner names it
home automation.reload | unless the owner names it
home scene.apply entities={'lock.front_door': 'unlocked'} | unless the owner names it
home group.set object_id='outside', entities=['lock.front_door'] | unless the owner names it
home camera.snapshot 'camera.demo_camera', filename='x' | unless the owner names it
home update.install 'all' | unless the owner names it
home conversation.process text='unlock the door' | unless the owner names it
home light.switch_on 'light.hall_lamp' | the nearest are
home light.turn_on | needs an entity_id
home light.turn_on area=None | needs an entity_id
home light.turn_on 'light.hall_lamp', brightnes=4 | no field 'brightnes'; is it 'brightness'?
home light.turn_on 'light.hall_lamp', data={'brightness': 4} | write **{...} in place of data=
home light.turn_on service_data={'entity_id': 'light.hall_lamp'} | in place of service_data=
home homeassistant.turn_on 'light.hall_lamp', brightnes=4 | is it 'brightness'?
home light.turn_on 'light.hall_lamp', {'brightness': 4} | It takes call_service(domain
home notify.notify data={'message': 'Hi'} | in place of data=
home switch.turn_off 'switch.washer', area='Kitchen' | not in that place: switch.washer
home light.turn_on [] | bad argument
home light.turn_on 'switch.boiler' | cannot act on switch.boiler
home light.turn_on 'light.hall_lamp,light.attic_lamp' | there is no entity
home fan.turn_on area='Attic' | nothing there
home switch.turn_on 'switch.pond_pump' | unavailable
home homeassistant.turn_on 'light.hall_lamp', area_id='garage' | `area_id` is not taken
home homeassistant.turn_on 'light.hall_lamp', device_id=['0'] | `device_id` is not taken
home light.turn_on 'light.hall_lamp', target={'entity_id': 'all'} | `target` is not taken
home notify.persistent_notification message='command_activity' | for a command
ruled script.good_night which={'entity_id': 'all'} | `entity_id` is not taken
ruled light.turn_on 'light.hall_lamp' | there is no entity
ruled scene.apply entities={'light.hall_lamp': 'on'} | there is no entity
ruled scene.apply entities={'light.landing_lights': 'on'} | there is no entity
ruled scene.turn_on 'scene.holiday' | keeps from tools
ruled media_player.play_media 'all', media_content_id='camera%2Edemo_camera_png' | no entity
ruled logbook.log name='x', message='{{ states.light | list }}' | template
"""
NOTED = """
home todo.add_item 'todo.shopping_list' | requires the field 'item'
home light.turn_on 'light.hall_lamp', brightness='high' | 'brightness' of light.turn_on takes a
home media_player.volume_set 'media_player.walkman', volume_level=50 | a number of up to 1,
home script.good_night data={'room': 'Hall'} | write **{...} in place of data=
home script.flip entityid='x' | no field 'entityid'; is it 'entity_id'?
home script.good_night room='Hall' | nothing
home light.turn_on 'light.hall_lamp', brightness='255', transition=1800 | nothing
home homeassistant.turn_on 'light.hall_lamp', brightness=4 | nothing
home media_player.play_media 'all', media_content_type='music', media_content_id='a' | nothing
"""


@pytest.mark.parametrize(
    ("text", "asks"),
    [(line, lines is ASKED) for lines in (UNASKED, ASKED) for line in lines.strip().splitlines()],
)
def test_only_risky_calls_wait_for_the_owner(whole, text, asks):
    plan = planned(whole, call(text))
    assert isinstance(plan, dict), plan
    assert plan["needs_approval"] is bool(plan["why"]) is asks


@pytest.mark.parametrize("line", REFUSED.strip().splitlines())
def test_refusals(whole, line):
    text, _, said = line.rpartition(" | ")
    assert said in planned(whole, call(text))


@pytest.mark.parametrize("line", NOTED.strip().splitlines())
def test_a_dry_run_notes_what_would_go_wrong_with_a_field(whole, line):
    text, _, said = line.partition(" | ")
    reply = whole.run(f"{START}await {call(text)}", tools=TOOLS, dry_run=True)
    assert reply["planned"], reply["error"]
    assert [said in note for note in reply["notes"]] == ([] if said == "nothing" else [True])


def test_an_entitys_registry_id_is_no_way_round_hide(whole, home):
    key = home.command("config/entity_registry/get", entity_id="light.hall_lamp")["id"]
    said = planned(whole, call(f"ruled script.good_night lamp='{key}'"))
    assert "there is no entity" in said
    assert "hall_lamp" not in said


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("home light.turn_on 'light.landing_lights'", "hall_spots attic_spots box_room_spots"),
        (
            "home light.turn_on 'light.landing_lights', floor='Upstairs'",
            "attic_spots box_room_spots",
        ),
        ("home light.turn_on 'light.hall_lamp', area='Hall'", "hall_lamp"),
        ("ruled light.turn_on area='hall'", "hall_ceiling hall_spots hall_strip"),
        ("home light.turn_on label='night_light', floor='Upstairs'", "bathroom_strip"),
        ("home light.turn_on 'group.outside'", "garden_lamp"),
    ],
)
def test_places_and_groups_become_entities(whole, text, expected):
    sent = planned(whole, call(text))["arguments"]["entity_id"]
    assert sent == [f"light.{name}" for name in expected.split()]


def test_all_54_lights_go_off_in_one_call_and_the_log_has_each(whole, home):
    home.post("/api/services/light/turn_on", entity_id="all")
    reply = run(whole, call("home light.turn_off 'all', transition=0"))
    lights = reply["return_value"]["entities"]
    assert len(lights) == len(facts.LIGHTS) + 6 == 54
    assert {home.state(name) for name in lights} == {"off"}
    assert audit_line(whole, reply["request_id"])["tool_calls"][0]["arguments"] == {
        "domain": "light",
        "service": "turn_off",
        "entity_id": lights,
        "data": {"transition": 0},
    }


def test_the_answer_names_what_was_not_reached_and_has_the_response(whole):
    got = answer(whole, call("home switch.turn_on ['switch.washer', 'switch.pond_pump']"))
    assert [one["confirmed"] for one in got.pop("changes")] == [True, False]
    assert got == {
        "entities": ["switch.washer"],
        "unavailable": ["switch.pond_pump"],
        "response": None,
    }
    got = answer(whole, call("home todo.get_items 'todo.shopping_list'"))
    assert got["response"]["todo.shopping_list"]["items"]
    reply = run(whole, call("home light.turn_on 'light.hall_lamp', glow=1"))
    assert "Home Assistant said" in reply["error"]
    assert "no field 'glow'" in reply["notes"][0]


def test_times_in_a_response_have_the_houses_offset(whole, relay):
    relay.changes["call_service"] = lambda got: got | {"response": {"at": "2026-07-01T10:00:00Z"}}
    got = answer(whole, call("relayed todo.get_items 'todo.shopping_list'"))
    assert got["response"] == {"at": "2026-07-01T12:00:00+02:00"}


def test_a_group_toggles_as_one(whole, home):
    lights = ["light.hall_spots", "light.attic_spots", "light.box_room_spots"]
    home.post("/api/services/light/turn_off", entity_id=lights)
    home.post("/api/services/light/turn_on", entity_id=lights[0])
    eventually(lambda: home.state("light.landing_lights") == "on")
    mixed = call("home light.toggle ['light.landing_lights', 'light.garage_strip']")
    home.post("/api/services/light/turn_off", entity_id="light.garage_strip")
    assert "in a call of its own" in planned(whole, mixed)
    answer(whole, call("home light.toggle 'light.landing_lights', brightness=9, transition=0"))
    assert {home.state(name) for name in lights} == {"off"}
    eventually(lambda: home.state("light.landing_lights") == "off")
    answer(whole, call("home homeassistant.toggle 'light.landing_lights'"))
    assert {home.state(name) for name in lights} == {"on"}


def test_an_alias_of_two_areas_is_an_error_that_names_both(whole, home):
    home.command("config/area_registry/update", area_id="attic", aliases=["lounge"])
    try:
        said = planned(whole, call("home light.turn_on area='Lounge'"))
    finally:
        home.command("config/area_registry/update", area_id="attic", aliases=[])
    assert "could be" in said
    assert all(name in said for name in ("Living room", "Attic"))


def test_a_message_reaches_each_phone_or_else_home_assistant_itself(whole, home):
    reply = run(whole, "home.notify('Nobody has a phone')")
    assert reply["return_value"]["entities"] == ["notify.persistent_notification"]
    assert "There is no phone" in reply["notes"][0]
    assert "Nobody has a phone" in str(home.command("persistent_notification/get"))
    with Phone(home, home.token, "a") as first, Phone(home, home.token, "b") as second:
        reached = answer(whole, "home.notify('Hi')")["entities"]
        assert planned(whole, "home.notify('Hi', target='notify.a')")["why"] is None
    assert reached == ["notify.mobile_app_a", "notify.mobile_app_b"]
    assert [one["message"] for one in first.received + second.received] == ["Hi", "Hi"]


def test_the_owner_sees_what_home_assistant_gets(whole, home, relay):
    home.post("/api/services/cover/close_cover", entity_id="cover.carport")
    code = START + "await " + call("relayed cover.open_cover area='Garage'")
    owner, covers = Owner(whole), ["cover.carport", "cover.garage_blind"]
    with owner.asked_by(code, tools=TOOLS) as (reply, question):
        assert question["arguments"]["entity_id"] == covers
        assert home.state("cover.carport") == "closed"
        owner.decide(question)
        assert reply.result()["success"]
    [sent] = [one for one in relay.sent if one["type"] == "call_service"]
    assert (sent["target"], sent["service_data"]) == ({"entity_id": covers}, {})
    assert home.state("cover.carport") == "open"


def test_a_camera_under_ask_waits_too(whole):
    code = START + "await ruled.camera('Camera.Demo_Camera')"
    with Owner(whole).asked_by(code, tools=TOOLS) as (reply, question):
        assert question["arguments"] == {"entity_id": "camera.demo_camera"}
    assert "denied" in reply.result()["error"]


def test_without_an_admin_token_a_risky_call_is_refused(service, home):
    code = "tools['home.call_service'].run('cover', 'open_cover', 'cover.side_entrance')"
    assert "no ADMIN_TOKEN" in service.run(code, tools=TOOLS)["error"]
    assert home.state("cover.side_entrance") == "closed"


def test_a_message_arrives_as_it_was_written(whole, home):
    text = "{{ 6 * 7 }} lock.front_door is open"
    call = "home.notify(text, title='Ä', target='persistent_notification')"
    assert answer(whole, call, text=text)["entities"] == ["notify.persistent_notification"]
    shown = home.command("persistent_notification/get")
    assert (text, "Ä") in [(one["message"], one["title"]) for one in shown]
    why = planned(whole, "home.notify('x', target='notify.notifier')")["why"]
    assert why == "notify.notifier is neither a phone nor Home Assistant itself."
    assert "there are: " in error(whole, "ruled.notify('x', target='notifier')")
    assert planned(whole, "home.notify('x')")["needs_approval"] is False


def test_actions_say_which_ask(whole):
    rows = answer(whole, "home.actions()")
    asks = {f"{row['domain']}.{row['service']}": row["asks"] for row in rows}
    expected = {"lock.lock": False, "lock.unlock": True, "cover.open_cover": "sometimes"}
    assert expected.items() <= asks.items()
    assert "homeassistant.restart" not in asks
    [turn_on] = [
        row for row in answer(whole, "home.actions('light')") if row["service"] == "turn_on"
    ]
    assert turn_on["fields"]["brightness_pct"]["max"] == 100
    rows = answer(whole, "home.actions(domain=['Lock', 'fan'])")
    assert {row["domain"] for row in rows} == {"lock", "fan"}


def test_a_write_whose_answer_is_lost_is_not_sent_again(whole, home, relay):
    before = home.state("light.garden_strip")
    relay.changes["call_service"] = lambda _: None
    said = error(whole, call("relayed light.toggle 'light.garden_strip'"))
    assert "may have been carried out" in said
    assert [one["type"] for one in relay.sent].count("call_service") == 1
    assert home.state("light.garden_strip") != before


def test_nothing_is_read_or_sent_while_home_assistant_starts(whole, relay):
    relay.changes["get_config"] = lambda config: config | {"state": "STARTING"}
    for text in ("relayed.entities()", call("relayed light.turn_off 'all'")):
        assert "is starting" in error(whole, text)
    assert {one["type"] for one in relay.sent} == {"auth", "get_config"}


def test_a_wrong_token_fails_one_login_and_a_plain_users_fails_none(whole, home, relay):
    def failed_logins():
        return (home.folder / "output").read_text().count("invalid authentication")

    before = failed_logins()
    for text in ("home.overview()", "home.logbook(date.today() - timedelta(1))"):
        answer(whole, text)
    assert failed_logins() == before
    code = f"""{START}import asyncio
calls = [locked_out.entities() for _ in range(8)]
[str(one) for one in await asyncio.gather(*calls, return_exceptions=True)]
"""
    assert all("refuses the entry's token" in said for said in whole.value(code))
    assert len(relay.sent) <= 1


def test_calls_fail_while_it_is_down_and_work_after_its_restart(whole, home):
    with home.stopped():
        assert "cannot be reached" in error(whole, "home.entities()")
        assert "cannot be reached" in error(whole, call("home light.turn_on 'light.hall_lamp'"))
    assert answer(whole, "home.state('light.hall_lamp')")["state"] == "off"
