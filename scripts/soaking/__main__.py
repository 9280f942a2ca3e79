"""scripts/soak"""

import argparse
import sys

from homeiq_executor.build.cache import Cache
from homeiq_executor.settings import load_settings
from soaking import triggers
from soaking.run import soak
from virtual_nuc import anywhere


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/soak")
    parser.add_argument("isolation", choices=["local", "firecracker", "triggers"])
    parser.add_argument("runs", type=int, nargs="?")
    parser.add_argument(
        "--kills", type=int, help="of the service; by default 2, and 1 in 1,000 runs"
    )
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.here or options.isolation != "firecracker":
        if options.isolation == "triggers":
            passed = triggers.soak(options.runs or 10_000, options.kills)
        else:
            passed = soak(options.isolation, options.runs or 50_000, options.kills)
        print("The soak passed." if passed else "The soak FAILED.")
        return 0 if passed else 1
    cache = Cache(load_settings().cache_dir, print)
    images = {"product": anywhere.product_images(cache)}
    command = ["-m", "soaking", "firecracker", str(options.runs or 1_000), "--here"]
    command += ["--kills", str(options.kills)] if options.kills else []
    return anywhere.run_python(cache, images, command).returncode


if __name__ == "__main__":
    sys.exit(main())
