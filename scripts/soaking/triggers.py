"""Fires numbered triggers in a real Home Assistant, while it and the service are restarted.

Each trigger must make its program write once, or else be on record: as a run that was refused or
interrupted, or inside a time for which the audit log says that the triggers were not armed.
"""

import contextlib
import json
import random
import signal
import tempfile
import time
from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import Any

from tests.home_assistant import installation, namespace
from tests.home_assistant.instance import HomeAssistant
from tests.home_assistant.programs import arming, shows, tools_file
from tests.programs.keeping import save
from tests.support import catalogue
from tests.support.house import KEY, House
from tests.support.service import eventually
from tests.support.toolfiles import write

_PROGRAMS = [f"soak_{number}" for number in range(4)]
_CODE = "tools['ledger.add'].run(number=int(trigger['to_state']['state']))"
_AHEAD = 20  # How many triggers may be waiting for their runs
_UNHEARD = 10  # How many are fired while the service is down


class _Soak:
    def __init__(self, home: Any, ledger: Any, folder: Path) -> None:
        self._home, self._ledger, self._folder = home, ledger, folder
        self._token = home.add_user("executor", admin=False)[1]
        self._service_stack = contextlib.ExitStack()
        self._fired: list[tuple[str, float]] = []  # By its number: the entity and the time
        self._settled = 0  # The count of triggers that will never be written

    def start_service(self) -> None:
        self._service_stack.close()
        settings = {"AUDIT_LOG": self._folder / "audit.jsonl", "MAX_TRIGGERS_PER_MINUTE": 10**5}
        settings["DATA_API_KEY"] = KEY
        service = arming(self._home, self._token, self._folder, POOL_SIZE=2, **settings)
        add = catalogue.http(f"{self._ledger.url}/do/echo/add", effect="write", method="POST")
        write(self._folder / "tools.yaml", {"tools": tools_file()["tools"] | {"ledger.add": add}})
        self.service = self._service_stack.enter_context(service)

    def save_programs(self) -> None:
        for name in _PROGRAMS:
            self._home.post(f"/api/states/sensor.{name}", state="-1")
            when = [{"trigger": "state", "entity_id": f"sensor.{name}"}]
            save(self.service, name, _CODE, tools=["ledger.add"], when=when)

    def fire(self, *, paced: bool = True) -> None:
        number = len(self._fired)
        if paced:
            eventually(lambda: number - self._settled - len(self._ledger.seen) < _AHEAD, "a run")
        entity = f"sensor.{_PROGRAMS[number % len(_PROGRAMS)]}"
        state = self._home.post(f"/api/states/{entity}", state=str(number))
        self._fired.append((entity, _unix(state["last_updated"])))

    def restart(self, what: str) -> None:
        if what == "Home Assistant":
            self._home.restart()
        else:
            self.service.stop(signal.SIGKILL if what == "kill" else signal.SIGTERM)
        for _ in range(_UNHEARD):
            self.fire(paced=False)
        if what != "Home Assistant":
            self.start_service()
        for name in _PROGRAMS:
            shows(self.service, name, armed=True)
        self._settled = len(self._fired) - len(self._ledger.seen)

    def __len__(self) -> int:
        return len(self._fired)

    def verdicts(self) -> Counter[str]:
        time.sleep(5)
        self._service_stack.close()
        lines = list(map(json.loads, (self._folder / "audit.jsonl").read_text().splitlines()))
        gaps = [(_unix(one["since"]), _unix(one["time"])) for one in lines if "since" in one]
        refused = {
            (one["trigger"]["entity_id"], round(_unix(one["trigger"]["time"]), 5))
            for one in lines
            if one.get("trigger") and one["outcome"] != "success"
        }
        written = Counter(json.loads(seen.body)["number"] for seen in self._ledger.seen)

        def verdict(number: int, entity: str, moment: float) -> str:
            if written[number]:
                return "written once" if written[number] == 1 else "DOUBLED"
            if (entity, round(moment, 5)) in refused:
                return "refused, on record"
            is_in_a_gap = any(start <= moment <= end + 0.001 for start, end in gaps)
            return "in a recorded gap" if is_in_a_gap else "LOST"

        return Counter(verdict(number, *fired) for number, fired in enumerate(self._fired))


def _unix(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def soak(count: int, restarts: int | None) -> bool:
    kinds = ["kill", "stop", "kill", "Home Assistant"]
    moments = sorted(random.Random(1).sample(range(count), restarts or max(4, count // 625)))
    plan = [(moment, kinds[index % len(kinds)]) for index, moment in enumerate(moments)]
    python = installation.python()
    namespace.enter()
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        (folder / "home").mkdir()
        with HomeAssistant(python, folder / "home") as home, House() as ledger:
            run = _Soak(home, ledger, folder)
            run.start_service()
            run.save_programs()
            for moment, what in [*plan, (count, None)]:
                while len(run) < moment:
                    run.fire()
                if what:
                    print(f"After {len(run)} triggers: {what}", flush=True)
                    run.restart(what)
            verdicts = run.verdicts()
    print(f"{len(run)} triggers: {dict(verdicts)}. Restarts: {dict(Counter(dict(plan).values()))}")
    return not verdicts.keys() & {"DOUBLED", "LOST"}
