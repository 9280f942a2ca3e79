# /// program
# description: Says when the washer has finished
# tools: [home.notify]
# when:
#   - {trigger: numeric_state, entity_id: sensor.washer_power, above: 20, for: {minutes: 2}, id: on}
#   - {trigger: numeric_state, entity_id: sensor.washer_power, below: 5, for: {minutes: 4}, id: off}
# ///

import home

# The power also falls after a short blip, so only a wash that was seen to start can finish.
if trigger and trigger["id"] == "on":
    state["washing"] = True
elif trigger and state.get("washing"):
    await home.notify("The washer has finished.")
    state["washing"] = False
