# /// program
# description: Runs the boiler for the cheapest three hours in a row of each day
# tools: [home.state, home.call_service]
# when:
#   - {trigger: time, at: "00:05"}
#   - {trigger: wake}
# allow: [switch.boiler]
# ///

from datetime import datetime, timedelta

import home

HOURS = 3
now = datetime.now().timestamp()

if not trigger or trigger["kind"] != "wake":
    # A price for each hour or each quarter of an hour. A day may have 23 or 25 hours.
    prices = (await home.state("sensor.spot_price"))["attributes"].get("today")
    if not prices or None in prices:
        raise ValueError("sensor.spot_price lacks some of today's prices")
    midnight = datetime.now().replace(hour=0, minute=0, second=0, microsecond=0)
    step = ((midnight + timedelta(days=1)).timestamp() - midnight.timestamp()) / len(prices)
    count = round(HOURS * 3600 / step)
    costs = {
        midnight.timestamp() + first * step: sum(prices[first : first + count])
        for first in range(len(prices) - count + 1)
    }
    if to_come := [start for start in costs if start > now - 600]:
        state["start"] = min(to_come, key=costs.get)

start = state.get("start", 0)
end = start + HOURS * 3600
if start <= now < end:
    state["is_on"] = True
    wake(datetime.fromtimestamp(end))
    await home.call_service("switch", "turn_on", "switch.boiler")
else:  # Also if the service was down for all three hours, and the wake has come late
    wake(datetime.fromtimestamp(start) if now < start else None)
    if state.get("is_on"):
        await home.call_service("switch", "turn_off", "switch.boiler")
        state["is_on"] = False
_ = f"From {datetime.fromtimestamp(start):%H:%M}" if now < end else "Nothing more today"
