"""The launcher's command line in release 0.1, kept for units that still name this module."""

import os
import sys

import homeiq_launcher

if __name__ == "__main__":
    os.execv(sys.executable, [*homeiq_launcher.command(), *sys.argv[1:]])
