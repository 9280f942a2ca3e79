"""The program that a worker runs before a caller's, so that the caller finds its pages warm.

A restored VM faults on the first touch of each page. This touches what everyday code touches,
and leaves no state behind.
"""

CONTEXT = (
    b'{"rows":[{"id":"sensor.a","w":1.5,"at":"2026-01-12T06:00:00+00:00"},{"id":"b.c","w":2}]}'
)

CODE = """\
import json, math, re
from collections import Counter, defaultdict
from datetime import datetime, timedelta

class Meter:
    def __init__(self, name):
        self._name = name
        self.total = 0

def share(row, *, digits=2):
    return round(row["w"] / sum(r["w"] for r in rows), digits)

groups = defaultdict(list)
for row in sorted(rows, key=lambda r: -r["w"]):
    domain, name = row["id"].split(".")
    meter = Meter(name)
    meter.total += math.sqrt(row.get("w", 0))
    try:
        groups[domain].append(datetime.fromisoformat(row["at"]) + timedelta(hours=1))
    except KeyError as error:
        if isinstance(row["w"], (int, float)) and not row["id"].startswith("x"):
            print(f"{name:<8} {share(row):.1f}", ", ".join(map(str, range(2))), error)
_ = {"n": Counter(len(v) for v in groups.values()), "json": json.dumps(rows[1]), "ids": [
    r["id"].upper() for r in rows if r["w"] > 1], "when": {k: v[:1] for k, v in groups.items()}}
"""
