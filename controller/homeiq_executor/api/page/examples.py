"""The programs that the console offers to start from."""

from typing import NamedTuple


class Example(NamedTuple):
    title: str
    imports: tuple[str, ...]
    code: str
    context: str = ""


_USAGE = """{"days": ["Mon", "Tue", "Wed", "Thu", "Fri"],
 "heating": [6.1, 7.4, 5.2, 8.0, 6.6], "kitchen": [2.3, 1.9, 2.8, 2.1, 3.4]}"""

EXAMPLES = (
    Example(
        "A sum",
        (),
        'print(len(watts), "devices are on")\n{"watts": sum(watts), "largest": max(watts)}',
        '{"watts": [40, 60, 1200]}',
    ),
    Example(
        "A table and a chart",
        ("pandas", "matplotlib"),
        "import pandas as pd\n\n"
        'usage = pd.DataFrame(context).set_index("days")\n'
        'usage.plot.bar(stacked=True, rot=0, ylabel="kWh", figsize=(6, 3))\n'
        "usage.assign(total=usage.sum(axis=1)).round(1)",
        _USAGE,
    ),
    Example(
        "Output as it comes",
        ("time",),
        'import time\n\nfor step in range(1, 4):\n    print("step", step)\n    time.sleep(1)',
    ),
    Example("The tools that can be called", (), "list(tools)"),
)
