"""Runs the language tests on `local` under the guest's own Python, Debian 13's, with no emulator.

That Python needs Debian 13's C library, so pytest runs in bubblewrap with Debian 13's /usr.
"""

import os
import sys

from homeiq_executor.build import debian, rootdisk
from homeiq_executor.build.cache import Cache, fingerprint
from homeiq_executor.build.packages import build_packages
from homeiq_executor.settings import load_settings
from homeiq_executor.system import namespaces
from virtual_nuc import workbench

PYTHON = f"python{rootdisk.PYTHON_VERSION}"
DEBIAN_PACKAGES = (
    *(PYTHON, "bubblewrap", "tzdata", "tzdata-legacy", "libseccomp2", "libstdc++6"),
    *("fonts-wqy-microhei", "fonts-symbola"),
)
DATA = f"{workbench.MOUNT}/data"


def debian_tree(cache):
    def build(out):
        cache.progress("Guest's Python: fetching Debian's, with bubblewrap")
        debian.extract(cache, rootdisk.SUITE, DEBIAN_PACKAGES, out / "root")
        rootdisk.byte_compile(out / "root", out / "root/usr/lib" / PYTHON, f"/usr/lib/{PYTHON}")

    return cache.get("guest-python", fingerprint(rootdisk.SUITE, *DEBIAN_PACKAGES), build) / "root"


def command(cache, arguments):
    python = rootdisk.build_python(cache)
    read_only = {
        "/usr": debian_tree(cache) / "usr",
        f"{workbench.MOUNT}/packages": workbench.packages(cache, python, ("run", "test")),
        DATA: build_packages(cache, python),
    }
    # bubblewrap would make these folders closed to the user that the service becomes.
    options = ["--perms", "0755", "--dir", workbench.MOUNT, "--die-with-parent"]
    for target, source in read_only.items():
        options += ["--ro-bind", source, target]
    for name in ("bin", "lib", "lib64"):
        options += ["--symlink", f"usr/{name}", f"/{name}"]
    for path in ("/dev", "/proc", "/tmp"):
        options += ["--dev-bind", path, path]
    options += ["--bind", workbench.ROOT, workbench.CHECKOUT, "--chdir", workbench.CHECKOUT]
    options += ["--clearenv", "--setenv", "PATH", "/usr/bin", "--setenv", "HOME", "/tmp"]
    options += ["--setenv", "PYTHONPATH", f"{workbench.ENVIRONMENT['PYTHONPATH']}:{DATA}"]
    pytest = [PYTHON, "-m", "pytest", "--tier=guest_python", "-p", "no:cacheprovider", *arguments]
    return [namespaces.program("bwrap"), *options, *pytest]


if __name__ == "__main__":
    cache = Cache(load_settings().cache_dir, lambda text: "\t" in text or print(text, flush=True))
    words = command(cache, sys.argv[1:])
    os.execv(words[0], words)
