"""Programs and state that an earlier release stored open whole. Never change a sample to pass."""

import contextlib
import sqlite3
from pathlib import Path

from tests.programs.keeping import CLOCK, decide, keeping, run, save, shown

SAMPLES = Path(__file__).with_name("stored")


def test_programs_of_schema_version_1(house, tmp_path):
    (tmp_path / "state").mkdir()
    with contextlib.closing(sqlite3.connect(tmp_path / "state/programs.db")) as database:
        database.executescript((SAMPLES / "programs-1.sql").read_text())
    with keeping(house, tmp_path) as service:
        program = shown(service, "daily_count")
        active, proposal, [earlier] = program["active"], program["proposal"], program["versions"]
        assert (program["state"], active["writes"]) == (
            {"runs": 41, "room": "Küche"},
            ["house.plug"],
        )
        assert (earlier["description"], proposal["by"]) == ("The first version", "model")
        assert run(service, "daily_count", CLOCK).json()["return_value"] == 42
        fields = {name: active[name] for name in ("code", "description", "input", "tools")}
        assert save(service, "copy", **fields) == active["sha256"]
        assert decide(service, "daily_count", proposal["sha256"]).status_code == 200
        assert run(service, "daily_count", CLOCK).json()["return_value"] == "proposed"
