"""Which modules code may import, and how a refusal is worded."""

import sys
from collections.abc import Collection, Mapping
from types import MappingProxyType

# No route round the policy is known through these.
STRICT = frozenset(
    """
    __future__ abc asyncio base64 bisect calendar cmath collections collections.abc contextlib
    copy csv dataclasses datetime decimal difflib enum fractions functools hashlib heapq io
    itertools json math operator pprint random re statistics string textwrap time typing
    unicodedata uuid zoneinfo
    """.split()
)
# These two sets can get round the policy. Seccomp, the RLIMITs and the VM still hold.
MORE_STDLIB = frozenset(
    """
    array ast binascii colorsys graphlib gzip hmac html ipaddress logging numbers pathlib queue
    secrets sqlite3 struct sys tomllib traceback types urllib.parse warnings xml.etree.ElementTree
    zipfile zlib
    """.split()
)
PACKAGES = frozenset(
    """
    PIL dateutil matplotlib mpl_toolkits numpy openpyxl pandas pytz scipy seaborn sklearn tabulate
    yaml
    """.split()
)
ALL = STRICT | MORE_STDLIB | PACKAGES

RELATIVE_REFUSAL = "Relative imports are not permitted: import a module by its full name"

_NO_NETWORK = "there is no network, so call a tool or take data from `context`"
_NO_PROCESSES = "there are no other processes or threads, so call the function itself"
_INSTEAD: Mapping[str, str] = MappingProxyType(
    {
        **dict.fromkeys("os glob shutil tempfile".split(), "use pathlib and open for files"),
        **dict.fromkeys("aiohttp http httpx requests socket urllib".split(), _NO_NETWORK),
        **dict.fromkeys("concurrent multiprocessing subprocess threading".split(), _NO_PROCESSES),
    }
)


def lineage(name: str) -> list[str]:
    """For `a.b.c`, that name, `a.b` and `a`."""
    return [name.rsplit(".", cut)[0] for cut in range(name.count(".") + 1)]


class Imports:
    """The modules of ALLOWED_IMPORTS, and those that stand for one run's tools."""

    def __init__(self, modules: Collection[str], tools: Collection[str] = ()) -> None:
        self.modules = frozenset(modules)
        self.tools = frozenset(tools)
        # The strict language has no files and no submodules.
        self.strict = self.modules <= STRICT

    def allows(self, name: str) -> bool:
        if name.partition(".")[0] in self.tools:  # A tool's namespace hides a module of its name.
            return name in self.tools
        if name in self.modules or self.strict:
            return name in self.modules
        return not self.modules.isdisjoint(lineage(name)) or self.is_only_a_parent(name)

    def is_only_a_parent(self, name: str) -> bool:
        """Whether this is allowed just as the way to a submodule, as `urllib` is."""
        return self.modules.isdisjoint(lineage(name)) and any(
            module.startswith(f"{name}.") for module in self.modules - STRICT
        )

    def is_package(self, name: str) -> bool:
        """For a name that is allowed: whether it is one of PACKAGES, or of the operator's."""
        top = name.partition(".")[0]
        return top not in sys.stdlib_module_names and top not in self.tools

    def refusal(self, name: str) -> str:
        choices = ", ".join(sorted(self.modules | self.tools)) or "none"
        top = name.partition(".")[0]
        instead = ""
        if top in self.modules | self.tools:
            instead = f"take its names from '{top}' itself; "
        elif top in _INSTEAD and not self.strict:
            instead = f"{_INSTEAD[top]}; "
        return (
            f"Import of '{name}' is not permitted: {instead}"
            f"the modules that can be imported are {choices}"
        )
