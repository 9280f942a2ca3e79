# /// program
# description: Each Monday, the last seven days' electricity against the seven before, with a chart
# tools: [home.overview, home.energy, home.notify]
# when:
#   - {trigger: time, at: "07:00", weekday: mon}
# input:
#   type: object
#   additionalProperties: false
#   properties:
#     days: {type: integer, default: 7, minimum: 1, maximum: 92}
# ///

from datetime import datetime, timedelta

import home
import pandas as pd

days = context["days"]
today = datetime.fromisoformat((await home.overview())["now"]).date()
start = today - timedelta(days)

table = pd.DataFrame(await home.energy(start - timedelta(days), today, period="day"))
table.index = table["start"].str[:10]
# A day that lacks data has None, or no row at all. Either way it now has NaN.
table = table.reindex(pd.date_range(end=today - timedelta(1), periods=2 * days).strftime("%F"))
before, now = table[:days], table[days:]

used, known = now["consumption"].sum(), now["consumption"].count()
if known == days:
    summary = f"The home used {used:.1f} kWh in the last {days} days"
    if before["consumption"].count() < days:
        summary += f". Data is missing for the {days} before, so there is no comparison"
    elif before["consumption"].sum() > 0:
        summary += f", {used / before['consumption'].sum() - 1:+.0%} on the {days} before"
    if now["solar"].notna().any():
        summary += f". Solar made {now['solar'].sum():.1f} kWh"
else:
    summary = f"Data is missing for {days - known} of the last {days} days"
    if known:
        summary += f". On the other {known}, the home used {used:.1f} kWh"
costs = {"grid_cost": "electricity", "gas_cost": "gas", "water_cost": "water"}
priced = [name for column, name in costs.items() if table[column].notna().any()]
if now["cost"].count() == days:
    summary += f". {' and '.join(priced).capitalize()} cost {now['cost'].sum():.2f}"
    summary += f" {now['currency'].iloc[0]}"
elif priced and known == days:
    summary += ". Data is missing for the cost"

names = {"consumption": "Used", "grid_import": "From the grid", "solar": "Solar"}
bars = now[list(names)].astype(float).where(now["consumption"].notna(), axis="index")
bars = bars.dropna(axis="columns", how="all").rename(columns=names)
chart = None
if known:
    bars.index = pd.to_datetime(bars.index).strftime("%a\n%d" if days <= 14 else "%d %b")
    axes = bars.plot.bar(
        rot=0 if days <= 14 else 90, xlabel="", ylabel="kWh", title="Electricity by day"
    )
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=3, frameon=False)
    chart = axes.figure
    chart.tight_layout()

if trigger:  # A run by hand only gives its result.
    await home.notify(f"{summary}.", title="Weekly energy", image=chart)
_ = {"summary": f"{summary}.", "used_kwh": round(used, 1) if known == days else None}
