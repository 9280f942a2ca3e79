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

low = {}  # By device, since one may have both a percentage and a "low" flag
for battery in await home.entities(domain=["binary_sensor", "sensor"], device_class="battery"):
    percent = battery["value"] if battery["unit"] in ("%", None) else None
    if battery["integration"] == "mobile_app":  # A phone is charged, and warns by itself.
        continue
    if battery["state"] in ("unavailable", "unknown"):
        problem = "not reporting"
    elif battery["state"] == "on":  # A binary sensor says only that the battery is low.
        problem = "low"
    elif percent is not None and percent < context["below"]:
        problem = f"{percent:g}%"
    else:
        continue
    text = f"{battery['device'] or battery['name']} ({problem})"
    low[battery["device_id"] or battery["entity_id"]] = battery["area"] or "No area", text

by_area = {}
for area, text in low.values():
    by_area.setdefault(area, []).append(text)

lines = [f"{area}: {', '.join(devices)}" for area, devices in sorted(by_area.items())]
if trigger and lines:  # A run by hand only gives its result.
    await home.notify("\n".join(lines), title="Batteries")
_ = {"summary": "\n".join(lines) or "No battery is low.", "by_area": by_area}
