# /// program
# description: Tells the household once when a device goes offline, and once when it is back
# tools: [home.entities, home.notify]
# when:
#   - {trigger: time_pattern, minutes: /15}
# ///

import home

# A device is offline when all its entities are unavailable.
devices = {}
for entity in await home.entities():
    if entity["device"]:
        devices.setdefault(entity["device_id"], []).append(entity)

# Two devices can have one name. The name is online only if both are.
online = {}
for entities in devices.values():
    name, works = entities[0]["device"], any(one["state"] != "unavailable" for one in entities)
    online[name] = online.get(name, True) and works

known = state.get("offline", [])  # `state` is this program's own memory.
silent = sorted(device for device in online if not online[device])
# A restart or a hiccup is no news, so a triggered run waits for a second check in a row.
silent_before = [*known, *state.get("silent", [])]
offline = [device for device in silent if device in silent_before or not trigger]
state["silent"] = silent
news = {
    "Offline": [device for device in offline if device not in known],
    "Back": [device for device in known if online.get(device)],
}

message = " ".join(f"{what}: {', '.join(names)}." for what, names in news.items() if names)
if message:
    await home.notify(message, title="Devices")
state["offline"] = offline  # Only now, so that a message that failed is tried again.
_ = {"summary": message or "Nothing has changed.", "offline": offline}
