# /// program
# description: Sets the living room's scene at sunset
# tools: [home.call_service]
# when:
#   - {trigger: sun, event: sunset}
# allow: [scene.film_night]
# ///

import home

# A scene needs approval each time, unless it is under `allow`.
await home.call_service("scene", "turn_on", "scene.film_night")
