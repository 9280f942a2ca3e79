"""`homeiq-executor`, but the guests that it builds have only numpy, pandas and added packages.

That is all that a deployment and `verify` use. The emulator would take minutes more to unpack, hash
and load the rest, which the `microvm` tier tests.
"""

import os
import shutil
import tempfile
from pathlib import Path

from homeiq_executor import cli
from homeiq_executor.build import images
from homeiq_executor.build.cache import fingerprint
from homeiq_executor.sandbox import agent

KEPT = ("numpy", "numpy.libs", "pandas", "dateutil")
# Text that is appended to a module of the guest, and so replaces what it defines.
REPLACED = {
    "boot/packages.py": """
def load(added_modules):
    sys.path.append(PACKAGES)
    os.environ.update(OPENBLAS_NUM_THREADS="1")
    import numpy.random, pandas
    added.preload(added_modules)
""",
    "run/figures.py": "\nFigures.__new__ = lambda _: None\n",
    "boot/warmup.py": "\nPACKAGES_BEFORE_SNAPSHOT = ''\n",
}
whole_disk = images.build_packages_disk


def slim_disk(cache, trees):
    ours, *added, _fonts = trees

    def build(out):
        for name in KEPT:
            if (ours / name).is_dir():
                shutil.copytree(ours / name, out / name, copy_function=os.link)
            else:
                os.link(ours / name, out / name)

    return whole_disk(cache, [cache.get("slim-tree", fingerprint(ours.name, *KEPT), build), *added])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        guest, *others = agent.packages()
        copy = shutil.copytree(guest, Path(folder, guest.name))
        for module, text in REPLACED.items():
            with (copy / module).open("a") as file:
                file.write(text)
        agent.packages = lambda: [copy, *others]
        images.build_packages_disk = slim_disk
        cli.main()
