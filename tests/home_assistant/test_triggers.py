"""`when` and `allow`, against Home Assistant's own triggers."""

import re
import signal
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from homeiq_executor.commands import programfile
from tests.home_assistant import household
from tests.home_assistant.instance import URL
from tests.home_assistant.phone import Phone
from tests.home_assistant.programs import (
    arming,
    notifications,
    removing_programs,
    set_state,
    shows,
    tools_file,
)
from tests.programs.keeping import MODEL, ask, audited, decide, kept_runs, put, run, save, shown
from tests.support.owner import Owner, reload
from tests.support.service import ADMIN_TOKEN, ROOT, TOKEN, eventually

pytestmark = pytest.mark.home_assistant

# With a person, all zones are hidden from the tools, since they count who is in them.
RULES = {"hide": ["light.hall_lamp", "sensor.private", "person.robin"], "ask": ["switch.boiler"]}
SEEN = "state.setdefault('seen', []).append(trigger)"
WINDOW = "binary_sensor.bedroom_window"
ALARM = "alarm_control_panel.security"
BUTTON = "sensor.trigger_button"
ON_BUTTON = [{"trigger": "state", "entity_id": BUTTON}]


@pytest.fixture(scope="module")
def armed(home, plain_token, tmp_path_factory):
    with arming(home, plain_token, tmp_path_factory.mktemp("armed"), RULES) as running:
        yield running


@pytest.fixture
def service(armed, home):
    set_state(home, BUTTON, "0")
    with removing_programs(armed):
        yield armed
    home.http.delete(f"/api/states/{BUTTON}")


def seen(service, name, count):
    def triggers():
        return shown(service, name)["state"].get("seen", [])

    eventually(lambda: len(triggers()) >= count, f"{count} runs of {name}")
    return triggers()


def states(triggers):
    return [trigger["to_state"]["state"] for trigger in triggers]


@pytest.mark.parametrize(
    ("trigger", "text"),
    [
        ({"trigger": "time", "at": "22:00"}, "Every day at 22:00"),
        (
            {"platform": "time", "at": ["07:00", "19:30"], "weekday": ["sun", "mon"]},
            "Every Monday and Sunday at 07:00 and at 19:30",
        ),
        ({"trigger": "time_pattern", "minutes": "/15"}, "Every 15 minutes"),
        ({"trigger": "time_pattern", "hours": "/1"}, "Every hour"),
        ({"trigger": "time_pattern", "minutes": 15}, "Every hour at :15"),
        (
            {"trigger": "time_pattern", "hours": "/5"},
            "Each time that the hour is a multiple of 5 and the minute is 0",
        ),
        ({"trigger": "sun", "event": "sunrise"}, "Every day at sunrise"),
        (
            {"trigger": "sun", "event": "sunset", "offset": "-01:30"},
            "Every day 1 hour and 30 minutes before sunset",
        ),
        (
            {"trigger": "state", "entity_id": WINDOW, "to": "on", "for": {"minutes": 10}},
            f'When Bedroom window ({WINDOW}) changes to "on", and stays so for 10 minutes',
        ),
        (
            {"trigger": "state", "entity_id": BUTTON, "not_from": ["a", "b"], "for": 90},
            f'When {BUTTON} ({BUTTON}) changes from anything but "a" or "b", and stays so for '
            "1 minute and 30 seconds",
        ),
        (
            {"trigger": "numeric_state", "entity_id": BUTTON, "above": 3, "below": 5.5},
            "goes above 3 and below 5.5",
        ),
        (
            {"trigger": "numeric_state", "entity_id": "sensor.washer_power", "below": 5},
            "goes below 5 W",
        ),
        (
            {"trigger": "zone", "entity_id": "person.kim", "zone": "zone.home", "event": "leave"},
            "When Kim (person.kim) leaves Home (zone.home)",
        ),
        (
            {"trigger": "calendar", "entity_id": "calendar.calendar_1", "offset": "-00:10:00"},
            "10 minutes before an event in Calendar 1 (calendar.calendar_1) starts",
        ),
    ],
)
def test_each_kind_is_put_into_words_has_a_sample_and_is_armed(service, trigger, text):
    sha256 = put(service, "worded", "trigger", TOKEN, when=[trigger]).json()["sha256"]
    program = shown(service, "worded")
    assert (program["when_text"].endswith(text), program["armed"]) == (True, False), program
    sample = program["proposal"]["sample_trigger"]
    body = {"sha256": sha256, "dry_run": True, "trigger": sample}
    tried = ask(service, ADMIN_TOKEN, "POST", "/programs/worded/try", **body).json()
    assert tried["return_value"]["kind"] == program["when"][0]["trigger"]
    decide(service, "worded", sha256)
    shows(service, "worded", armed=True)


@pytest.mark.parametrize(
    ("trigger", "change"),
    [
        ({"entity_id": BUTTON}, ["0", "1"]),
        ({"entity_id": WINDOW}, ["off", "on"]),
        ({"entity_id": WINDOW, "not_to": "on"}, ["on", "off"]),
        ({"entity_id": "person.kim", "from": "home"}, ["home", "not_home"]),
        ({"entity_id": "lock.front_door", "to": "unlocked"}, ["locked", "unlocked"]),
    ],
)
def test_a_sample_has_states_that_the_entity_can_have(service, trigger, change):
    put(service, "sampled", "1", TOKEN, when=[{"trigger": "state"} | trigger])
    sample = shown(service, "sampled")["proposal"]["sample_trigger"]
    assert [sample[key]["state"] for key in ("from_state", "to_state")] == change


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"trigger": "state", "entity_id": "binary_sensor.bedrom_window"}, WINDOW),
        ({"trigger": "state", "entity_id": f"{WINDOW}, light.hall_lamp"}, "no entity"),
        ({"trigger": "state", "entity_id": []}, "empty"),
        ({"trigger": "state"}, "entity_id"),
        ({"trigger": "state", "entity_id": WINDOW, "to": "open"}, "its states are on, off"),
        ({"trigger": "state", "entity_id": "person.kim", "to": "away"}, "not_home"),
        ({"trigger": "state", "entity_id": ALARM, "to": "armed"}, "armed_away"),
        ({"trigger": "state", "entity_id": WINDOW, "to": True}, "in quotes"),
        ({"trigger": "state", "entity_id": WINDOW, "for": {"minutes": "{{ 1 }}"}}, "template"),
        ({"trigger": "state", "entity_id": WINDOW, "for": "ten minutes"}, "up to a year"),
        (
            {"trigger": "state", "entity_id": "camera.demo_camera", "attribute": "access_token"},
            "no attribute",
        ),
        ({"trigger": "numeric_state", "entity_id": WINDOW, "above": 1}, "no number"),
        ({"trigger": "numeric_state", "entity_id": BUTTON, "above": "sensor.private"}, "no entity"),
        ({"trigger": "time", "at": {"entity_id": "sensor.private"}}, "no entity"),
        ({"trigger": "time", "at": BUTTON}, "no time"),
        ({"trigger": "time", "at": "25:00"}, "Home Assistant says"),
        ({"trigger": "time", "at": []}, "empty"),
        ({"trigger": "calendar", "entity_id": "calendar.none"}, "no entity"),
        ({"trigger": "zone", "entity_id": "person.kim", "zone": "home"}, "no zone"),
        (["lock.*"], "glob"),
        (["lock.front_dor"], "lock.front_door"),
        (["shell_command.nothing"], "is refused"),
        (["light.hall_lamp"], "no entity"),
        (["group.outside"], "name each of its members"),
    ],
)
def test_what_would_never_fire_or_may_not_be_allowed_is_refused(service, fields, cause):
    fields = {"when": [fields]} if isinstance(fields, dict) else {"allow": fields}
    response = put(service, "unfit", "1", tools=["home.call_service"], **fields)
    assert (response.status_code, cause in response.text) == (422, True), response.text


_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.sampled_from([0, 1, -1, 2.5, 59, 10**20, "", "*", "/7", "07", "7:5", "-0:0:1.5", "mon"])
    | st.sampled_from(["sunset", "leave", "end", "on", WINDOW, BUTTON, "zone.home", "person.kim"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["minutes", "entity_id", "offset"]), inner, max_size=2)
    ),
    max_leaves=3,
)
_VALID = [
    ({"trigger": "time", "at": "07:00"}, "at weekday id"),
    ({"trigger": "time_pattern", "hours": 3}, "hours minutes seconds"),
    ({"trigger": "sun", "event": "sunrise"}, "event offset"),
    ({"trigger": "state", "entity_id": BUTTON}, "entity_id attribute from to not_to for"),
    ({"trigger": "numeric_state", "entity_id": BUTTON, "above": 1}, "above below attribute for"),
    ({"trigger": "zone", "entity_id": "person.kim", "zone": "zone.home"}, "entity_id zone event"),
    ({"trigger": "calendar", "entity_id": "calendar.calendar_1"}, "entity_id event offset"),
]


def test_any_trigger_is_armed_or_else_refused_with_its_place(service):
    @given(st.sampled_from(_VALID), st.data())
    @settings(max_examples=150, phases=[Phase.generate])
    def check(valid, data):
        trigger, keys = valid
        changed = trigger | {data.draw(st.sampled_from(keys.split())): data.draw(_VALUES)}
        response = put(service, "fuzzed", "1", when=[changed])
        if response.status_code == 200:
            shows(service, "fuzzed", armed=True)
        else:
            assert response.status_code == 422, response.text
            assert response.json()["detail"][0]["loc"] == ["body", "when", 0]

    check()


def test_only_the_approved_version_fires_once_for_each_change_in_order(service, home, plain_token):
    sha256 = put(service, "counting", SEEN, TOKEN, when=ON_BUTTON).json()["sha256"]
    assert "waits for your approval" in eventually(lambda: notifications(home, "counting"))[0]
    set_state(home, BUTTON, "1")
    decide(service, "counting", sha256)
    shows(service, "counting", armed=True)
    put(service, "counting", "1 / 0", TOKEN, when=[{"trigger": "time", "at": "01:00"}])
    for number in range(2, 7):
        secrets = {"access_token": "secret", "near": f"by light.hall_lamp {plain_token}"}
        set_state(home, BUTTON, str(number), unit_of_measurement="W", **secrets)
    triggers = seen(service, "counting", 5)
    assert states(triggers) == ["2", "3", "4", "5", "6"]
    first = triggers[0]
    assert set(first) == {"kind", "time", "entity_id", "from_state", "to_state"}
    assert (first["kind"], first["entity_id"], first["from_state"]["value"]) == ("state", BUTTON, 1)
    attributes = {"unit_of_measurement": "W", "near": "by [hidden] [redacted]"}
    assert first["to_state"]["attributes"] == attributes
    moment = datetime.fromisoformat(first["time"])
    assert moment.utcoffset() == moment.astimezone(household.ZONE).utcoffset()
    assert {one["caller"] for one in kept_runs(service, "counting")} == {"trigger"}


def test_the_clock_and_a_threshold_fire_and_say_which_did(service, home):
    when = [
        {"trigger": "time_pattern", "seconds": "*", "id": "tick"},
        {"trigger": "numeric_state", "entity_id": BUTTON, "above": 5, "for": 0.1, "id": "high"},
    ]
    save(service, "ticking", "state[trigger['id']] = trigger", when=when)
    shows(service, "ticking", armed=True)
    set_state(home, BUTTON, "7")
    eventually(lambda: len(shown(service, "ticking")["state"]) == 2)
    state = shown(service, "ticking")["state"]
    assert set(state["tick"]) == {"kind", "time", "id"}
    assert (state["high"]["kind"], state["high"]["to_state"]["value"]) == ("numeric_state", 7)


def test_a_zone_fires_unless_the_tools_file_names_it_under_hide(service, home):
    car = "device_tracker.trigger_car"
    when = [{"trigger": "zone", "entity_id": car, "zone": "zone.home"}]
    set_state(home, car, "not_home", latitude=50, longitude=10, in_zones=[])
    save(service, "arriving", SEEN, when=when)
    shows(service, "arriving", armed=True)
    set_state(home, car, "home", latitude=52.5, longitude=13.4, in_zones=["zone.home"])
    assert states(seen(service, "arriving", 1)) == ["home"]
    reload(service, tools_file(hide=["zone.home"]))
    assert "hides zone.home" in shows(service, "arriving", armed=False)["why_not_armed"]
    response = put(service, "arriving", SEEN, when=when)
    reload(service, tools_file(**RULES))
    home.http.delete(f"/api/states/{car}")
    assert (response.status_code, "no zone" in response.text) == (422, True)


def test_allow_spares_this_programs_questions_and_no_others(service, home):
    def asks(
        entity,
        action="unlock",
        allow=("lock.front_door", "switch.boiler"),
        when=ON_BUTTON,
        **request,
    ):
        code = f"import home\nawait home.call_service{entity.split('.')[0], action, entity}"
        save(service, "opener", code, tools=["home.call_service"], allow=allow, when=when)
        return run(service, "opener", dry_run=True, **request).json()["planned"][0][
            "needs_approval"
        ]

    assert not asks("lock.front_door")
    assert not asks("lock.front_door", trigger={"kind": "state", "entity_id": BUTTON})
    assert asks("lock.front_door", trigger={"kind": "state", "entity_id": "lock.kitchen_door"})
    assert asks("lock.front_door", token=MODEL)
    assert not asks("lock.front_door", token=MODEL, when=[{"trigger": "wake"}])
    assert not asks("lock.front_door", token=MODEL, when=[])
    assert asks("lock.kitchen_door")
    assert asks("switch.boiler", "turn_on")
    assert "still asks" in shown(service, "opener")["active"]["allow_text"][1]
    assert not asks("lock.kitchen_door", allow=["lock.unlock"])
    code = "import home\nawait home.call_service('lock', 'unlock', 'lock.front_door')"
    plain = service.http.post("/dry-run", json={"code": code, "tools": ["home.call_service"]})
    assert plain.json()["planned"][0]["needs_approval"]


def test_a_triggered_write_asks_and_is_not_made_as_the_administrator(service, home):
    code = "import home\nawait home.call_service('number', 'set_value', 'number.volume', value=12)"
    save(service, "asking", code, tools=["home.call_service"], when=ON_BUTTON)
    shows(service, "asking", armed=True)
    set_state(home, BUTTON, "1")
    [question] = Owner(service).wait_for()
    assert (question["caller"], question["program"]) == ("trigger", "asking")
    Owner(service).decide(question)
    eventually(lambda: float(home.state("number.volume")) == 12)
    user = home.http.get("/api/states/number.volume").json()["context"]["user_id"]
    assert user not in (None, home.command("auth/current_user")["id"])


def test_the_owner_is_told_of_a_failure_once_until_it_works_again(service, home):
    def fire(value):
        runs = len(kept_runs(service, "failing"))
        set_state(home, BUTTON, value)
        eventually(lambda: len(audited(service, program="failing")) > runs)

    def told():
        return service.log.count("The program failing has failed")

    save(service, "failing", "1 / trigger['to_state']['value']", when=ON_BUTTON)
    shows(service, "failing", armed=True)
    fire("![picture](http://127.0.0.1/`)")
    fire("0")
    [message] = eventually(lambda: notifications(home, "failing"))
    assert message.endswith("`")
    assert "Error" in message
    fire("1")
    eventually(lambda: not notifications(home, "failing"), "the alert's dismissal")
    assert told() == 1
    fire("0")
    eventually(lambda: told() == 2)


def test_a_program_that_fires_itself_is_paused_and_the_owner_is_told(service, home):
    light = "light.attic_strip"
    code = f"import home\nawait home.call_service('light', 'toggle', {light!r})"
    when = [{"trigger": "state", "entity_id": light, "to": ["on", "off"]}]
    save(service, "blinking", code, tools=["home.call_service"], when=when)
    shows(service, "blinking", armed=True)
    home.post("/api/services/light/toggle", entity_id=light)
    program = shows(service, "blinking", paused=True, armed=False)
    assert f"{light} fired it over 30 times" in program["why_not_armed"]
    assert "is paused" in eventually(lambda: notifications(home, "blinking"))[0]
    assert service.http.get("/health").json()["status"] == "healthy"
    eventually(
        lambda: not [one for one in kept_runs(service, "blinking") if one["outcome"] == "running"]
    )
    home.post("/api/services/light/turn_off", entity_id=light)


def test_many_entities_may_change_at_once(service, home):
    names = [f"sensor.burst_{number}" for number in range(35)]
    for name in names:
        set_state(home, name, "0")
    code = "state['n'] = state.get('n', 0) + 1"
    save(service, "burst", code, when=[{"trigger": "state", "entity_id": names}])
    shows(service, "burst", armed=True)
    for name in names:
        home.http.delete(f"/api/states/{name}")
    shows(service, "burst", state={"n": 35}, paused=False)


def test_a_renamed_or_hidden_entity_disarms_aloud(service, home):
    def rename(old, new):
        home.command("config/entity_registry/update", entity_id=old, new_entity_id=new)

    lamp = "light.attic_lamp"
    save(service, "watching", SEEN, when=[{"trigger": "state", "entity_id": lamp, "to": "on"}])
    shows(service, "watching", armed=True)
    rename(lamp, "light.loft_lamp")
    assert lamp in shows(service, "watching", armed=False)["why_not_armed"]
    assert lamp in eventually(lambda: notifications(home, "watching"))[0]
    health = service.http.get("/health").json()
    assert (health["status"], "watching" in str(health)) == ("degraded", False)
    rename("light.loft_lamp", lamp)
    shows(service, "watching", armed=True)
    reload(service, tools_file(hide=[lamp]))
    assert "hides" in shows(service, "watching", armed=False)["why_not_armed"]
    reload(service, tools_file(**RULES))
    shows(service, "watching", armed=True)


def test_without_an_administrators_token_when_is_refused(service):
    reload(service, tools_file(admin_token=None))
    response = put(service, "plain", "1", when=ON_BUTTON)
    reload(service, tools_file(**RULES))
    assert (response.status_code, "`admin_token`" in response.text) == (422, True)


def test_triggers_come_back_once_after_a_broken_connection(service, home, relay):
    reload(service, tools_file(url=relay.url))
    save(service, "faithful", SEEN, when=ON_BUTTON)
    shows(service, "faithful", armed=True)
    reload(service, tools_file(url=relay.url, hide=["camera.*"]))
    assert [one["type"] for one in relay.sent].count("subscribe_trigger") == 1
    relay.changes["get_config"] = lambda config: config | {"state": "STARTING"}
    relay.hang_up()
    shows(service, "faithful", armed=False)
    assert service.http.get("/health").json()["status"] == "degraded"
    set_state(home, BUTTON, "unheard")
    relay.changes.clear()
    shows(service, "faithful", armed=True)
    assert "missed" in eventually(lambda: notifications(home, "faithful"))[0]
    assert eventually(lambda: audited(service, event="rearmed", programs=["faithful"]))
    for value in ("1", "2"):
        set_state(home, BUTTON, value)
    assert states(seen(service, "faithful", 2)) == ["1", "2"]
    outcomes = [one["outcome"] for one in kept_runs(service, "faithful")]
    assert outcomes[-1] == "refused"
    reload(service, tools_file(**RULES))


def test_a_wake_waits_until_home_assistant_has_started(service, relay):
    reload(service, tools_file(url=relay.url))
    code = f"""
import datetime, home
if trigger:
    state["read"] = (await home.state({BUTTON!r}))["state"]
else:
    wake(datetime.timedelta(0))
"""
    save(service, "patient", code, tools=["home.state"], when=[{"trigger": "wake"}])
    relay.changes["get_config"] = lambda config: config | {"state": "STARTING"}
    run(service, "patient")
    eventually(lambda: (shown(service, "patient")["last_run"] or {}).get("trigger"))
    program = shown(service, "patient")
    relay.changes.clear()
    assert ("is starting" in program["last_run"]["error"], bool(program["next_wake"])) == (
        True,
    ) * 2
    save(
        service,
        "patient",
        f"{code}# Saves waiting a minute",
        tools=["home.state"],
        when=program["when"],
    )
    shows(service, "patient", state={"read": "0"}, next_wake=None)
    reload(service, tools_file(**RULES))


def test_what_was_missed_during_a_kill_is_on_record_and_on_the_phone(
    home, plain_token, tmp_path, service
):
    def missed(name):
        return [
            one["purpose"] for one in kept_runs(again, name) if "missed" in (one["refusal"] or "")
        ]

    level, car = "sensor.trigger_level", "device_tracker.trigger_car"
    set_state(home, car, "home")
    set_state(home, level, "1")
    soon = datetime.now(household.ZONE) + timedelta(hours=1)
    programs = {
        "changed": ON_BUTTON,
        "counted": [{"trigger": "state", "entity_id": level, "to": "3", "for": {"hours": 1}}],
        "calm": [
            {"trigger": "state", "entity_id": BUTTON, "to": "never"},
            {"trigger": "state", "entity_id": BUTTON, "from": "never", "to": "1"},
            {"trigger": "zone", "entity_id": car, "zone": "zone.home", "event": "leave"},
            {"trigger": "time", "at": f"{soon:%H:%M}"},
        ],
        "from_zero": [{"trigger": "state", "entity_id": BUTTON, "from": "0"}],
        "fired": [{"trigger": "numeric_state", "entity_id": level, "above": 1.5}],
    }
    with arming(home, plain_token, tmp_path) as first:
        for name, when in programs.items():
            save(first, name, SEEN, when=when)
            shows(first, name, armed=True)
        set_state(home, level, "2")
        eventually(lambda: shown(first, "fired")["last_run"])
        set_state(home, level, "3")
        setting = home.http.get("/api/states/sun.sun").json()["attributes"]["next_setting"]
        moment = datetime.now(household.ZONE) + timedelta(seconds=3)
        when = [{"trigger": "time", "at": f"{moment:%H:%M:%S}", "weekday": f"{moment:%a}".lower()}]
        save(first, "timed", SEEN, when=when)
        offset = (moment - datetime.fromisoformat(setting)).total_seconds()
        save(first, "dusk", SEEN, when=[{"trigger": "sun", "event": "sunset", "offset": offset}])
        first.stop(signal.SIGKILL)
        was_in_time = datetime.now(UTC) < moment.replace(microsecond=0)
    set_state(home, BUTTON, "1")
    set_state(home, car, "unknown")
    eventually(lambda: datetime.now(UTC) > moment)
    owner = home.command("auth/current_user")["id"]
    phones = {"APPROVAL_HA_URL": URL, "APPROVAL_HA_TOKEN": home.token, "APPROVAL_HA_USERS": owner}
    phones["APPROVAL_HA_NOTIFY"] = "notify.mobile_app_alerted"
    with (
        Phone(home, home.token, "alerted") as phone,
        arming(home, plain_token, tmp_path, PUBLIC_URL="http://nuc.test", **phones) as again,
    ):
        assert eventually(lambda: missed("changed")) == [f"Trigger: state {BUTTON}"]
        assert eventually(lambda: missed("counted")) == [f"Trigger: state {level}"]
        assert not was_in_time or eventually(lambda: missed("timed")) == ["Trigger: time"]
        assert not was_in_time or eventually(lambda: missed("dusk")) == ["Trigger: sun"]
        assert eventually(lambda: missed("from_zero")) == [f"Trigger: state {BUTTON}"]
        assert (missed("calm"), missed("fired"), shown(again, "calm")["armed"]) == ([], [], True)
        eventually(lambda: "changed has missed a trigger" in str(phone.received))
        assert phone.received[0]["data"]["url"].startswith("http://nuc.test/console#programs/")
        # The owner's token is `admin_token`, with which no code acts, so the owner's taps count.
        eventually(lambda: again.http.get("/health").json()["status"] == "healthy")
    for name in (level, car):
        home.http.delete(f"/api/states/{name}")


def test_the_terminal_shows_what_is_approved_and_pauses(service, command):
    def programs(*arguments, stdin=b""):
        status, out, err = command(
            "programs", *arguments, "--url", service.url, stdin=stdin, ADMIN_TOKEN=ADMIN_TOKEN
        )
        assert status == 0, err
        return out

    programs("save", "--propose", ROOT / "examples/programs/lights_at_sunset.py")
    review = programs("approve", "lights_at_sunset", stdin=b"y\n")
    assert "Runs by itself: Every day at sunset" in review
    assert "without asking: Film night (scene.film_night), which sets Living room lamp" in review
    assert re.search("sample trigger would call home.call_service with .*film_night.*}\n", review)
    assert "Not armed: it is paused" in programs("pause", "lights_at_sunset")
    assert "Not armed" not in programs("resume", "lights_at_sunset")
    fields = programfile.parse(programs("show", "lights_at_sunset"))
    assert save(service, "lights_at_sunset", **fields) in review
