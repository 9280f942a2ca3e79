"""Programs that a worker runs before a caller's, so that the caller finds its pages warm.

A restored VM faults on the first touch of each page, so every clone runs `CODE`, which touches
what everyday code does. More would slow each restore. Neither program leaves any state behind.
"""

CONTEXT = b'{"rows":[{"id":"sensor.a","w":1.5,"at":"2026-01-12T06:00:00Z"},{"id":"b.c","w":2}]}'

CODE = """\
import json, math
from collections import Counter, defaultdict
from datetime import datetime, timedelta

class Meter:
    def __init__(self, name: str):
        self._name, self.total = name, 0

    @property
    def label(self):
        return "{} {:>4}".format(self._name.title(), self.total)

def shares(*parts, digits=2):
    whole = sum(part["w"] for part in parts)
    yield from (round(part["w"] / whole, digits) for part in parts)

groups = defaultdict(list)
for number, row in enumerate(sorted(rows, key=lambda r: -r["w"]), 1):
    domain, *rest = row["id"].split(".")
    meter = Meter(rest[0].strip().replace("a", "b"))
    meter.total += math.sqrt(float(str(row.get("w", 0))))
    try:
        groups[domain].append(datetime.fromisoformat(row["at"]) + timedelta(hours=number))
    except (KeyError, ValueError) as error:
        if isinstance(row["w"], (int, float)) and (kind := type(error).__name__):
            print(f"{meter.label:<8} {max(shares(*rows)):.1f}", ", ".join(map(str, range(2))), kind)
_ = [Counter(len(v) for v in groups.values()), json.dumps(rows), {r["id"].upper() for r in rows},
     {k: v[:1] for k, v in zip("ab", groups.values())}]
"""

# Run before the snapshot only. It fills the libraries' own caches, once for all clones.
BEFORE_SNAPSHOT = """\
import asyncio, copy, csv, dataclasses, enum, hashlib, io, re, statistics, typing

class Mode(enum.Enum):
    ON = "on"

@dataclasses.dataclass
class Room:
    name: typing.Optional[str]

class Pair(typing.NamedTuple):
    left: int

loop = asyncio.new_event_loop()
loop.run_until_complete(loop.create_task(asyncio.sleep(0), name="warmup"))
loop.close()
_ = [dataclasses.asdict(Room("a")), Mode("on"), Pair(1), copy.deepcopy(rows),
     re.split("[.]", "a.b"), statistics.mean([1.5, 2]),
     list(csv.DictReader(io.StringIO("a"))), hashlib.sha256().hexdigest(),
     datetime.strptime("2026-01-12 06:00", "%Y-%m-%d %H:%M").strftime("%a %H:%M")]
"""

# The same two programs for the template with packages. Only the second draws a chart, since that
# takes longer than a clone's whole start.
PACKAGES_CODE = """\
import numpy as np, pandas as pd

frame = pd.DataFrame(rows)
frame["at"] = pd.to_datetime(frame["at"])
frame["kwh"] = np.round(frame["w"].astype(float) / 2, 2)
_ = [frame[frame["w"] > 1].groupby("id")["kwh"].sum().sort_values(), frame.head(), frame.w.mean()]
"""

PACKAGES_BEFORE_SNAPSHOT = """\
import io
import matplotlib.pyplot as plt

table = pd.read_csv(io.StringIO(frame.to_csv()), parse_dates=["at"]).dropna().set_index("at")
print(table.resample("1h")["w"].mean().describe(), table.to_dict("records"))
figure, axes = plt.subplots()
axes.plot([1, 3, 2], label="line")
axes.bar(["a"], [1])
axes.set(title="Title", xlabel="x")
axes.legend()
figure.tight_layout()
figure.savefig(io.BytesIO(), format="png")
plt.close(figure)
"""


def in_each_clone(*, packages: bool) -> str:
    return PACKAGES_CODE if packages else CODE
