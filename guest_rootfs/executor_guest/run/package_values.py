"""numpy's, pandas' and scipy's values as Python's own. Large ones are converted lazily."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any


class Members:
    """The keys and values of a JSON object. Unlike a dict, this loses no repeated key."""

    def __init__(self, pairs: Iterable[tuple[object, object]]) -> None:
        self.pairs = pairs


def simpler(value: Any) -> object:
    """A value that is one step nearer to JSON, or the very same if it is none of theirs."""
    numpy: Any = sys.modules.get("numpy")
    if numpy is None:
        return value
    pandas: Any = sys.modules["pandas"]
    if value is pandas.NaT or value is pandas.NA or value is numpy.ma.masked:
        return None
    if isinstance(value, numpy.generic):
        return _scalar(value, numpy, pandas)
    if isinstance(value, numpy.ndarray):
        array = numpy.asarray(value) if isinstance(value, numpy.matrix) else value
        return iter(array) if array.ndim else array[()]
    if isinstance(value, pandas.DataFrame):
        return _rows(value, pandas)
    if isinstance(value, pandas.Series):
        is_plain = isinstance(value.index, pandas.RangeIndex)
        return iter(value) if is_plain else Members(value.items())
    if isinstance(value, pandas.Index | pandas.api.extensions.ExtensionArray):
        return iter(value)
    if isinstance(value, pandas.Period | pandas.Interval | numpy.dtype):
        return str(value)
    if sys.modules["scipy.sparse"].issparse(value):
        return value.toarray()
    return value


def _scalar(value: Any, numpy: Any, pandas: Any) -> object:
    if isinstance(value, numpy.datetime64 | numpy.timedelta64):
        # For units finer than a microsecond, `item` gives a bare count.
        if numpy.datetime_data(value.dtype)[0] in ("ns", "ps", "fs", "as"):
            is_time = isinstance(value, numpy.datetime64)
            return (pandas.Timestamp if is_time else pandas.Timedelta)(value)
    elif isinstance(value, numpy.floating):
        return float(value)
    elif isinstance(value, numpy.complexfloating):
        return complex(value)
    elif isinstance(value, numpy.void) and value.dtype.names:
        return tuple(value)
    return value.item()


def _rows(frame: Any, pandas: Any) -> Iterator[Members]:
    names = list(frame.columns)
    columns = [frame.iloc[:, position] for position in range(len(names))]
    if not isinstance(index := frame.index, pandas.RangeIndex):
        lone = index.nlevels == 1 and "index" not in names
        unnamed = ["index"] if lone else [f"level_{n}" for n in range(index.nlevels)]
        names[:0] = [unnamed[n] if name is None else name for n, name in enumerate(index.names)]
        columns[:0] = map(index.get_level_values, range(index.nlevels))
    return (Members(zip(names, row, strict=True)) for row in zip(*columns, strict=True))
