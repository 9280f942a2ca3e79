"""Run this folder itself: `python -I -S PATH/homeiq_launcher --help`."""

import importlib.util
import os
import sys

# Import this one package by its path, and leave only the standard library on the search path.
folder = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != folder]
spec = importlib.util.spec_from_file_location("homeiq_launcher", f"{folder}/__init__.py")
assert spec is not None
assert spec.loader is not None
spec.loader.exec_module(sys.modules.setdefault(spec.name, importlib.util.module_from_spec(spec)))
if sys.argv[1:2] == ["--keep"]:
    importlib.import_module("homeiq_launcher.keeper").main(sys.argv[2:])
else:
    importlib.import_module("homeiq_launcher.main").main()
