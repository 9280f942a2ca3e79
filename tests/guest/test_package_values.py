"""numpy's and pandas' values arrive as data, whole."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

START = """
import numpy as np, pandas as pd, scipy.sparse
days = pd.to_datetime(["2030-01-01", "2030-01-02"])
frame = pd.DataFrame({"room": ["hall", "loft"], "floor": [0, 2], "w": [1.5, None]})
"""
CONVERSIONS = {
    "np.uint8(3), np.float16(0.5), np.str_('a'), np.nan, np.array(7)": [3, 0.5, "a", None, 7],
    "np.array(['2030-01-02T03:04', 'NaT'], 'datetime64[ns]')": ["2030-01-02T03:04:00", None],
    "np.datetime64('2030-01-02'), np.timedelta64(90, 's')": ["2030-01-02", 90],
    "np.ma.array([1, 2], mask=[0, 1]), np.matrix([[1]])": [[1, None], [[1]]],
    "np.array([(1, 2.5)], 'i4,f4'), scipy.sparse.eye(1)": [[[1, 2.5]], [[1]]],
    "{np.int64(1): 0, np.False_: 0, days[0]: 0}": {"1": 0, "false": 0, "2030-01-01T00:00:00": 0},
    "days[0], days[1] - days[0], pd.Period('2030-01')": ["2030-01-01T00:00:00", 86400, "2030-01"],
    "frame.columns, frame.room.unique()": [["room", "floor", "w"], ["hall", "loft"]],
    "frame[['room', 'w']]": [{"room": "hall", "w": 1.5}, {"room": "loft", "w": None}],
    "frame.set_index(['room', 'floor']).head(1)": [{"room": "hall", "floor": 0, "w": 1.5}],
    "frame[['floor']].set_axis(days).head(1)": [{"index": "2030-01-01T00:00:00", "floor": 0}],
    "frame.groupby('room').agg({'w': ['max']}).head(1)": [{"room": "hall", "w_max": 1.5}],
    "frame.groupby('room', as_index=False).agg({'w': ['max']}).head(1)": [
        {"room": "hall", "w_max": 1.5}
    ],
    "pd.DataFrame([[1]], columns=[['kwh'], days[:1]])": [{"kwh_2030-01-01T00:00:00": 1}],
    "frame[['floor']].tail(1), frame.floor.rename_axis('hour')": [
        [{"index": 1, "floor": 2}],
        {"0": 0, "1": 2},
    ],
    "pd.Series([5, 6], [False, True]), pd.Series([5, 6], [0, 1])": [
        {"false": 5, "true": 6},
        [5, 6],
    ],
    "np.float32(21.3), np.array([0.1], 'f2'), pd.Series([21.3, None], dtype='Float32')": [
        21.3,
        [0.1],
        [21.3, None],
    ],
    "pd.Series([21.3], np.array([0.1], 'f4'), 'f4')": {"0.1": 21.3},
    "pd.Series([21.3], dtype='f4').astype('category')": [21.3],
    "pd.DataFrame({'t': [21.3, np.inf]}, dtype='f4')": [{"t": 21.3}, {"t": None}],
    "frame.groupby(['room', 'floor']).size().head(1)": {"('hall', 0)": 1},
    "pd.Series([1, None], days, 'Int64')": {"2030-01-01T00:00:00": 1, "2030-01-02T00:00:00": None},
    "frame.head(0), frame.dtypes.head(2).tail(1)": [[], {"floor": "int64"}],
}


@pytest.mark.language
def test_conversion_to_json(with_packages):
    values = with_packages.value(START + "[" + ", ".join(f"({code})" for code in CONVERSIONS) + "]")
    assert dict(zip(CONVERSIONS, values, strict=True)) == CONVERSIONS


RANGES = st.builds(
    lambda start, step, count: list(range(start, start + step * count, step)),
    st.sampled_from([0, 0, 1, -3, 2029]),
    st.sampled_from([1, 1, 2, -1]),
    st.integers(1, 4),
)
LABELS = RANGES | st.lists(st.integers(-2, 4), min_size=1, unique=True)


@settings(max_examples=4)
@given(st.lists(st.tuples(LABELS, st.sampled_from([None, "year"])), min_size=30, max_size=30))
def test_no_label_is_lost(with_packages, indexes):
    code = """
import pandas as pd
all_series = [pd.Series(dict.fromkeys(labels, 7)).rename_axis(name) for labels, name in indexes]
[(series, series.to_frame("w")) for series in all_series]"""
    values = with_packages.value(code, context={"indexes": indexes})
    for (labels, name), (series, rows) in zip(indexes, values, strict=True):
        if name is None and labels == list(range(len(labels))):
            assert (series, rows) == ([7] * len(labels), [{"w": 7}] * len(labels))
        else:
            assert list(series.items()) == [(str(label), 7) for label in labels]
            assert rows == [{name or "index": label, "w": 7} for label in labels]


def test_a_long_frame_is_not_shortened(with_packages):
    rows = with_packages.value(START + "pd.DataFrame({'n': range(5000)})")
    assert rows == [{"n": n} for n in range(5000)]


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("pd.Series([1, 2], ['a', 'a'])", 'two keys both become "a"'),
        ("frame[['w', 'w']]", 'two keys both become "w"'),
        ("frame.set_index('room', drop=False)", 'two keys both become "room"'),
        ("np.zeros((2000, 2000), 'int8')", "MAX_RESULT_BYTES"),
    ],
)
def test_what_would_lose_data_fails_and_says_why(with_packages, code, words):
    reply = with_packages.run(START + code)
    assert reply["error_kind"] == "result"
    assert words in reply["error"]
