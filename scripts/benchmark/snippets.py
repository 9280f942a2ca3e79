"""What the benchmark runs."""

import json
from collections.abc import Mapping
from datetime import datetime, timedelta
from pathlib import Path
from types import MappingProxyType

TRIVIAL = "_ = 42"
GROUPBY = """
import pandas as pd
table = pd.DataFrame(readings)
_ = table.groupby("room")["watts"].mean().round(1).to_dict()
"""
CHART = """
import matplotlib.pyplot as plt
plt.plot([reading["watts"] for reading in readings])
plt.title("Power")
plt.ylabel("W")
plt.savefig("power.png")
"""
READINGS = MappingProxyType(
    {"readings": [{"room": f"room{n % 5}", "watts": n * 37 % 101 / 2} for n in range(100)]}
)
MONTH = "import pandas as pd\n_ = pd.read_csv('month.csv').watts.sum()"

COMPUTE: Mapping[str, str] = MappingProxyType(
    {
        "loops": """
total = 0
for i in range(1_500_000):
    total += i * i % 7
""",
        "rows": """
rows = [{"id": f"sensor.s{i % 50}", "w": i * 0.5} for i in range(20_000)]
for _round in range(20):
    sums = {}
    for row in rows:
        name = row["id"].split(".")[1]
        sums[name] = sums.get(name, 0) + row["w"]
    top = sorted(sums.items(), key=lambda pair: -pair[1])[:3]
""",
        "objects": """
import math
class Meter:
    def __init__(self):
        self.total = 0.0
        self._count = 0
    def add(self, watts):
        self.total += math.sqrt(watts)
        self._count += 1
meter = Meter()
for i in range(700_000):
    meter.add(i)
""",
        "calls": """
def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)
fib(30)
""",
        "text": """
import re
lines = ["{}: {:.1f} W".format(f"room{i % 9}", i / 3) for i in range(150_000)]
watts = [float(m.group(1)) for line in lines if (m := re.search(r"([\\d.]+) W", line))]
""",
    }
)


def ordinary() -> list[tuple[str, object]]:
    """The code and context of each case of everyday Python."""
    cases = Path(__file__).resolve().parents[2] / "tests/cases/ordinary.jsonl"
    return [
        (case["code"], case["context"]) for case in map(json.loads, cases.read_text().splitlines())
    ]


def scaled(kind: str, scale: int) -> tuple[str, object]:
    """At scale 10, each comes close to its default limit."""
    if kind == "context":
        rows = [{"entity_id": "sensor.power", "state": n * 0.25} for n in range(8_000 * scale)]
        return "_ = len(rows)", {"rows": rows}
    if kind == "output":
        return f"for n in range({100 * scale}):\n    print('x' * 60)", None
    return f"_ = [{{'id': 'sensor.power', 'w': n}} for n in range({3_000 * scale})]", None


def near_the_limit() -> dict[str, object]:
    """A context of just under 4 MiB."""
    return {"rows": [{"entity_id": "sensor.power", "state": n * 0.25} for n in range(92_000)]}


def month_of_readings() -> dict[str, str]:
    """A file with a row for every ten seconds."""
    start = datetime(2026, 1, 1)
    rows = (
        f"{start + timedelta(seconds=10 * n):%Y-%m-%dT%H:%M:%S},sensor.power,{n % 977 / 2}\n"
        for n in range(259_200)
    )
    return {"name": "month.csv", "text": "time,entity,watts\n" + "".join(rows)}
