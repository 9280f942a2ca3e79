"""Builds the guests, then runs the `microvm` tier wherever Firecracker can run."""

import sys

from homeiq_executor.build.cache import Cache
from homeiq_executor.settings import load_settings
from tests.support import guests
from virtual_nuc import anywhere

if __name__ == "__main__":
    cache = Cache(load_settings().cache_dir, lambda text: "\t" in text or print(text, flush=True))
    pytest = ["-m", "pytest", "--tier=microvm", "-p", "no:cacheprovider", *sys.argv[1:]]
    sys.exit(anywhere.run_python(cache, guests.build_all(cache), pytest).returncode)
