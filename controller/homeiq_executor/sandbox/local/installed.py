"""Finds, in the controller's own environment, the packages that code may import."""

import importlib.metadata
import importlib.util
import re
from collections.abc import Collection
from pathlib import Path

from homeiq_executor.errors import SetupError

_DATA_EXTRA = """
    jinja2 matplotlib numpy openpyxl pandas pillow python-dateutil pytz pyyaml scikit-learn scipy
    seaborn tabulate xlrd
""".split()


def packages(extra_imports: Collection[str]) -> list[Path]:
    """The top folders of the `data` extra, of the operator's modules, and of all that they need.

    Empty if the extra is missing. The rest of the environment stays out of a sandbox's sight.
    """
    if not all(map(_find, _DATA_EXTRA)):
        if extra_imports:
            raise SetupError("EXTRA_IMPORTS needs: pip install 'homeiq-executor[data]'")
        return []
    tops = {name.partition(".")[0] for name in extra_imports}
    owners = importlib.metadata.packages_distributions() if tops else {}
    pending = [*_DATA_EXTRA, *(name for top in tops for name in owners.get(top, ()))]
    seen, found = set(), set(map(_place_of, tops))
    while pending:
        # A requirement that is not installed applies only to other systems.
        if (name := pending.pop()) not in seen and (distribution := _find(name)):
            seen.add(name)
            record = distribution.read_text("RECORD") or ""
            folders = set(re.findall(r"^[^/,]+", record, re.MULTILINE)) - {"..", "__pycache__"}
            found |= {Path(str(distribution.locate_file(folder))) for folder in folders}
            needs = (line for line in distribution.requires or () if "extra ==" not in line)
            pending += (re.split(r"[^\w.-]", line)[0] for line in needs)
    return sorted(filter(Path.exists, found))


def _find(name: str) -> importlib.metadata.Distribution | None:
    return next(iter(importlib.metadata.distributions(name=name)), None)


def _place_of(module: str) -> Path:
    """Find a module's file or folder without importing it."""
    if not (spec := importlib.util.find_spec(module)):
        raise SetupError(
            f"EXTRA_IMPORTS names {module}, which is not installed. With ISOLATION=local, install "
            "it into the Python environment of this service."
        )
    return Path(next(iter(spec.submodule_search_locations or ()), spec.origin or module))
