# /// program
# description: Each Saturday, the batteries that are low or no longer report, if there are any
# tools: [home.entities, home.notify]
# when:
#   - {trigger: time, at: "10:00", weekday: sat}
# input:
#   type: object
#   additionalProperties: false
#   properties:
#     below: {type: number, default: 20, minimum: 1, maximum: 100, description: Percent}
# ///

import home

by_area = {}
for battery in await home.entities(domain=["sensor", "binary_sensor"], device_class="battery"):
    if battery["state"] in ("unavailable", "unknown"):
        problem = "not reporting"
    elif battery["state"] == "on":  # A binary sensor says only that the battery is low.
        problem = "low"
    elif battery["value"] is not None and battery["value"] < context["below"]:
        problem = f"{battery['value']:g}%"
    else:
        continue
    device = battery["device"] or battery["name"]
    by_area.setdefault(battery["area"] or "No area", []).append(f"{device} ({problem})")

lines = [f"{area}: {', '.join(devices)}" for area, devices in sorted(by_area.items())]
if trigger and lines:  # A run by hand only gives its result.
    await home.notify("\n".join(lines), title="Batteries")
_ = {"summary": "\n".join(lines) or "No battery is low.", "by_area": by_area}
