"""numpy's, pandas' and scipy's values as Python's own. Large ones are converted lazily."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any


class Members:
    """The keys and values of a JSON object. Unlike a dict, this loses no repeated key."""

    def __init__(self, pairs: Iterable[tuple[object, object]]) -> None:
        self.pairs = pairs


class ColumnName(tuple[object, ...]):
    """A column's name in several levels, such as `agg` and `pivot_table` give."""


def simpler(value: Any) -> object:
    """Return a value one step nearer to JSON, or `value` itself if no package defines it."""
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
        if _only_counts(value.index, pandas):
            return _items(value)
        levels = _levels(value.index)
        labels = zip(*levels, strict=True) if len(levels) > 1 else levels[0]
        return Members(zip(labels, _items(value), strict=True))
    if isinstance(value, pandas.Index | pandas.api.extensions.ExtensionArray):
        return _items(value)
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
        # The shortest decimal that gives this float32 again, which is what numpy prints
        return float(numpy.format_float_scientific(value) if value.itemsize < 8 else value)
    elif isinstance(value, numpy.complexfloating):
        return complex(value)
    elif isinstance(value, numpy.void) and value.dtype.names:
        return tuple(value)
    return value.item()


def _only_counts(index: Any, pandas: Any) -> bool:
    """Whether an index says nothing that the order of the rows does not."""
    counting = pandas.RangeIndex(len(index))
    return bool(index.name is None and index.dtype.kind in "iu" and index.equals(counting))


def _items(values: Any) -> Iterator[object]:
    """Iterating over a series or an index would widen a float32 before `_scalar` sees it."""
    kind = getattr(values.dtype, "categories", values).dtype
    yield from values.to_numpy() if str(kind) in ("float16", "float32") else values


def _levels(index: Any) -> list[Iterator[object]]:
    return [_items(index.get_level_values(level)) for level in range(index.nlevels)]


def _rows(frame: Any, pandas: Any) -> Iterator[Members]:
    names = list(_items(frame.columns))
    columns = [_items(frame.iloc[:, position]) for position in range(len(names))]
    if not _only_counts(index := frame.index, pandas):
        lone = index.nlevels == 1 and "index" not in names
        unnamed = ["index"] if lone else [f"level_{n}" for n in range(index.nlevels)]
        names[:0] = [unnamed[n] if name is None else name for n, name in enumerate(index.names)]
        columns[:0] = _levels(index)
    names = [ColumnName(name) if isinstance(name, tuple) else name for name in names]
    return (Members(zip(names, row, strict=True)) for row in zip(*columns, strict=True))
