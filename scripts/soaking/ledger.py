"""What the soak's callers were told, held against what the upstream and the store have."""

from collections import Counter
from collections.abc import Iterable

import httpx

PROGRAM = "counter"


class Ledger:
    """Each write carries a number of its own, and `marks` counts how often each has arrived."""

    def __init__(self, marks: Counter[int]) -> None:
        self.marks = marks
        self.forbidden: set[int] = set()  # Writes that were denied, cancelled or only planned
        self.approved: set[int] = set()  # Writes whose approval was accepted
        self.counts: list[int] = []  # What each run of the program printed: its new state
        self.unanswered: list[int] = []  # The program's runs that a kill cut short
        self._recorded: set[int | None] = set()
        self._runs_read: set[str] = set()
        self._saved_count = 0

    def read_the_store(self, admin: httpx.Client) -> None:
        """Call this at rest, and often enough that the store has dropped no run in between."""
        self._saved_count = admin.get(f"/programs/{PROGRAM}").json()["state"].get("count", 0)
        query = "?effect=write&limit=20"
        while query:
            page = admin.get(f"/runs{query}").raise_for_status()
            new = [run for run in page.json() if run["run_id"] not in self._runs_read]
            for run in new:
                self._runs_read.add(run["run_id"])
                self._recorded |= {(call["arguments"] or {}).get("n") for call in run["tool_calls"]}
            query = page.links.get("next", {}).get("url", "") if new else ""

    def faults(self) -> dict[str, list[int]]:
        """For each kind of fault that there is, the numbers that show it."""
        sent = set(self.marks)
        unseen = self._saved_count - len(self.counts)
        found: dict[str, Iterable[int]] = {
            "writes came twice": [number for number, times in self.marks.items() if times > 1],
            "writes are not on record": sent - self._recorded,
            "forbidden writes were sent": sent & self.forbidden,
            "approved writes were not sent": self.approved - sent,
            "states were lost, so that a count came twice": [
                count for count, times in Counter(self.counts).items() if times > 1
            ],
            "counts are beyond the saved state": [n for n in self.counts if n > self._saved_count],
            "states were saved by no run": range(unseen - len(self.unanswered)),
        }
        return {fault: sorted(numbers) for fault, numbers in found.items() if numbers}

    def summary(self) -> str:
        return (
            f"{len(self.marks)} writes arrived, {len(self.approved)} of them after an approval; "
            f"{len(self.forbidden)} were denied, cancelled or only planned; the program ran "
            f"{len(self.counts)} times, and its state says {self._saved_count}"
        )
