"""Loads the packages into a template, so that a run pays nothing for `import pandas`."""

import importlib
import logging
import os
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from executor_guest.boot import added, fonts
from executor_protocol.templates import FOLDER, PACKAGES

# Any other submodule loads when code asks for it, within that run's memory.
_PRELOADED = """
    numpy.fft numpy.linalg numpy.ma numpy.polynomial numpy.random numpy.testing
    pandas pandas.plotting._matplotlib pandas.io.formats.csvs pandas.io.formats.string
    matplotlib.pyplot matplotlib.backends.backend_agg matplotlib.dates seaborn
    scipy.integrate scipy.interpolate scipy.optimize scipy.signal scipy.sparse scipy.stats
    sklearn.cluster sklearn.decomposition sklearn.ensemble sklearn.linear_model sklearn.metrics
    sklearn.model_selection sklearn.pipeline sklearn.preprocessing
    PIL.Image PIL.ImageDraw PIL.JpegImagePlugin PIL.PngImagePlugin
    dateutil.parser dateutil.relativedelta dateutil.rrule openpyxl pytz tabulate xlrd yaml
"""


def load(added_modules: Iterable[str]) -> None:
    sys.path.append(PACKAGES)
    # A sandbox can start no thread or process, so every library must see one core.
    vars(os)["cpu_count"] = lambda: 1
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", JOBLIB_MULTIPROCESSING="0")
    # matplotlib lists the fonts as it is imported, also those in $XDG_DATA_HOME/fonts, and needs
    # a folder that it can write the list to.
    scratch = Path(FOLDER, "matplotlib")
    os.environ.update(MPLBACKEND="Agg", MPLCONFIGDIR=str(scratch), XDG_DATA_HOME=PACKAGES)
    for name in _PRELOADED.split():
        importlib.import_module(name)
    # matplotlib would warn for each label in a missing font, such as Arial, and draw it anyway.
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
    _module("joblib").parallel_config(backend="sequential")  # Overrides the code's `n_jobs`
    fonts.install_fallbacks()
    _map_blas_buffers()
    added.preload(added_modules)
    for path in Path(FOLDER).iterdir():  # In a VM, every run would find what is left here.
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def reseed() -> None:
    """Seed numpy's generator afresh: every copy of a template inherits the same state."""
    _module("numpy.random").seed()


def _map_blas_buffers() -> None:
    """Make numpy's and scipy's BLAS map their buffers now, outside any run's memory limit."""
    square = _module("numpy").ones((256, 256))
    square @ square
    _module("scipy.linalg.blas").dgemm(1.0, square, square)


def _module(name: str) -> Any:
    return importlib.import_module(name)
