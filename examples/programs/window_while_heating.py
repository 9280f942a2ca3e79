# /// program
# description: Warns when the bedroom window has been open for ten minutes while the heating runs
# tools: [home.state, home.notify]
# when:
#   - {trigger: state, entity_id: binary_sensor.bedroom_window, to: "on", for: {minutes: 10}}
#   - {trigger: state, entity_id: climate.thermostat, attribute: hvac_action, to: heating}
# ///

from datetime import datetime

import home

window = await home.state("binary_sensor.bedroom_window")
thermostat = await home.state("climate.thermostat")

# Either may come first: the window's ten minutes, or the heating.
opened = datetime.fromisoformat(window["last_changed"])
minutes = (datetime.now().astimezone() - opened).total_seconds() / 60
by_the_window = trigger and trigger["entity_id"] == window["entity_id"]
is_open = window["state"] == "on" and (by_the_window or minutes >= 10)
is_heating = thermostat["attributes"].get("hvac_action") == "heating"

if is_open and is_heating and state.get("warned_of") != window["last_changed"]:
    await home.notify(f"{window['name']} has been open for a while, and the heating runs.")
    state["warned_of"] = window["last_changed"]  # Once for each opening
