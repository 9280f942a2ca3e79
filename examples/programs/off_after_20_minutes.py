# /// program
# description: Turns the bathroom light off 20 minutes after it was turned on
# tools: [home.call_service]
# when:
#   - {trigger: state, entity_id: light.bathroom_ceiling, to: ["on", "off"]}
#   - {trigger: wake}
# ///

from datetime import timedelta

import home

if trigger and trigger["kind"] == "wake":
    await home.call_service("light", "turn_off", "light.bathroom_ceiling")
elif trigger and trigger["to_state"]["state"] == "off":
    wake(None)
else:
    wake(timedelta(minutes=20))
