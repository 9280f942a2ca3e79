"""The levels of the language, the modules of each, and how a refusal is worded."""

import sys
from collections.abc import Collection, Mapping
from enum import Enum
from types import MappingProxyType

# No known way to bypass the policy uses these modules.
STRICT = frozenset(
    """
    __future__ abc asyncio base64 bisect calendar cmath collections collections.abc contextlib
    copy csv dataclasses datetime decimal difflib enum fractions functools hashlib heapq io
    itertools json math operator pprint random re statistics string textwrap time typing
    unicodedata uuid zoneinfo
    """.split()
)
# Code can bypass the policy through the next two sets. Seccomp, the RLIMITs and the VM still
# contain it.
MORE_STDLIB = frozenset(
    """
    array ast binascii codecs colorsys configparser fnmatch glob graphlib gzip hmac html ipaddress
    logging numbers pathlib queue secrets shlex sqlite3 struct sys tarfile tempfile tomllib
    traceback types urllib.parse warnings xml.etree.ElementTree zipfile zlib
    """.split()
)
PACKAGES = frozenset(
    """
    PIL dateutil matplotlib mpl_toolkits numpy openpyxl pandas pytz scipy seaborn sklearn tabulate
    yaml
    """.split()
)
ALL = STRICT | MORE_STDLIB | PACKAGES  # The default level
FULL = ALL | sys.stdlib_module_names

RELATIVE_REFUSAL = "Relative imports are not permitted: import a module by its full name"

NO_NETWORK = "there is no network, so call a tool or take data from `context`"
NO_PROCESSES = "there are no other processes or threads, so call the function itself"
# The advice for a module that is refused, or that a package imports but is not installed
INSTEAD: Mapping[str, str] = MappingProxyType(
    {
        name: advice
        for names, advice in {
            "os shutil": "use pathlib and open for files",
            "aiohttp http httpx requests socket urllib": NO_NETWORK,
            "concurrent multiprocessing subprocess threading": NO_PROCESSES,
            "altair bokeh plotly": "draw with matplotlib or seaborn, which give a PNG",
            "fastparquet pyarrow": "use CSV, JSON or Excel files, not Parquet or Feather",
            "bs4 html5lib lxml": (
                "read HTML with html.parser and XML with xml.etree.ElementTree, "
                "or give pandas.read_xml parser='etree'"
            ),
            "xlsxwriter xlwt": "write .xlsx files with openpyxl, as in engine='openpyxl'",
            "xlrd": "read .xls files with pandas.read_excel",
            "IPython": "`display` needs no import",
        }.items()
        for name in names.split()
    }
)


class Level(Enum):
    """How much of Python code gets. The modules of ALLOWED_IMPORTS decide it."""

    STRICT = "strict"  # No files, submodules or packages, and no known way round the policy
    DEFAULT = "default"
    FULL = "full"  # The real standard library and builtins, with no guard on attributes

    @classmethod
    def of(cls, modules: Collection[str]) -> "Level":
        if "os" in modules:  # Only ALLOWED_IMPORTS=full allows `os`.
            return cls.FULL
        return cls.STRICT if STRICT.issuperset(modules) else cls.DEFAULT


def lineage(name: str) -> list[str]:
    """For `a.b.c`, that name, `a.b` and `a`."""
    return [name.rsplit(".", cut)[0] for cut in range(name.count(".") + 1)]


class Imports:
    """The modules of ALLOWED_IMPORTS, and those that stand for one run's tools."""

    def __init__(self, modules: Collection[str], tools: Collection[str] = ()) -> None:
        self.modules = frozenset(modules)
        self.tools = frozenset(tools)
        self.level = Level.of(self.modules)

    def allows(self, name: str) -> bool:
        if name.partition(".")[0] in self.tools:  # A tool's namespace hides a module of its name.
            return name in self.tools
        if name in self.modules or self.level is Level.STRICT:
            return name in self.modules
        return not self.modules.isdisjoint(lineage(name)) or self.is_only_a_parent(name)

    def is_only_a_parent(self, name: str) -> bool:
        """Whether a module, such as `urllib`, is allowed only as an allowed module's parent."""
        return self.modules.isdisjoint(lineage(name)) and any(
            module.startswith(f"{name}.") for module in self.modules - STRICT
        )

    def is_package(self, name: str) -> bool:
        """For a name that is allowed: whether it is in PACKAGES or EXTRA_IMPORTS."""
        top = name.partition(".")[0]
        return top not in sys.stdlib_module_names and top not in self.tools

    def listing(self) -> str:
        """The modules, as they are shown to a model."""
        names = sorted(self.modules | self.tools)
        if self.level is Level.FULL:
            others = (name for name in names if name in self.tools or self.is_package(name))
            names = ["the whole standard library", *others]
        return ", ".join(names) or "none"

    def refusal(self, name: str) -> str:
        top = name.partition(".")[0]
        instead = ""
        if top in self.modules | self.tools:
            instead = f"take its names from '{top}' itself; "
        elif top in INSTEAD and self.level is not Level.STRICT:
            instead = f"{INSTEAD[top]}; "
        return (
            f"Import of '{name}' is not permitted: {instead}"
            f"the modules that can be imported are {self.listing()}"
        )
