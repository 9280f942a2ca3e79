# The whole of Home Assistant as one entry. docs/home-assistant.md explains it.
# Set HA_TOKEN, then: homeiq-executor tools check --connect examples/home.yaml
version: 1

# Your own words for the model: tariffs, nicknames, habits.
# instructions: Peak costs 0.34 a kWh from 7 to 23, and otherwise 0.21.

tools:
  home:
    kind: home_assistant
    url: http://127.0.0.1:8123
    token: ${HA_TOKEN}
    # hide: [camera.bedroom, "device_tracker.*"]  # In no answer, and never a target
    # allow: [vacuum.start]                       # More actions that run unasked
    # ask: [switch.boiler]                        # These always wait for you; needs ADMIN_TOKEN
    # inspect: true                               # Read automations and errors; needs an admin
