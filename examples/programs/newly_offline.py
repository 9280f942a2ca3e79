# /// program
# description: Tells the household once when a device goes offline, and once when it is back
# tools: [home.entities, home.notify]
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

# `state` is this program's own memory. It is saved only if the run succeeds, so a message that
# could not be sent is tried again on the next run.
known = state.get("offline", [])
state["offline"] = sorted(device for device in online if not online[device])
news = {
    "Offline": [device for device in state["offline"] if device not in known],
    "Back": [device for device in known if online.get(device)],
}

message = " ".join(f"{what}: {', '.join(names)}." for what, names in news.items() if names)
if message:
    await home.notify(message, title="Devices")
_ = {"summary": message or "Nothing has changed.", "offline": state["offline"]}
