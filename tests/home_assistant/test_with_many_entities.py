"""A house with 5,000 entities of 41,000 registered. Speed is for the benchmark to judge."""

import pytest

from tests.home_assistant.calling import answer, call, planned

pytestmark = pytest.mark.home_assistant


def test_a_large_house_is_read_and_acted_on(whole, home, relay):
    before = len(answer(whole, "home.entities()"))
    entry = home.add_integration("untidy", many=True)["result"]["entry_id"]
    try:
        code = "import home\n[(await home.state(f'sensor.many_{n}_1'))['value'] for n in range(50)]"
        assert whole.value(code) == [0] * 50
        assert answer(whole, "relayed.state('light.many_7_0')")["area"] == "Flat 0"  # A full load
        assert whole.value("import home\nlen(await home.entities())") == before + 5000
        assert len(answer(whole, "ruled.entities(area='Flat 7')")) == 50
        plan = planned(whole, call("home light.turn_on area='Flat 7'"))
        assert plan["arguments"]["entity_id"] == [f"light.many_{n}_0" for n in range(70, 80)]
        [change] = answer(whole, call("home light.turn_on 'light.hall_lamp'"))["changes"]
        assert (change["after"], change["confirmed"]) == ("on", True)
    finally:
        home.http.delete(f"/api/config/config_entries/entry/{entry}").raise_for_status()
    assert len(answer(whole, "home.entities()")) == before
