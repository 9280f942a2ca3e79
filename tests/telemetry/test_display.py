"""Arguments as the terminal and the phone show them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from homeiq_executor.display import visible

# Default_Ignorable_Code_Point, from Unicode's DerivedCoreProperties.txt
IGNORABLE = """AD 34F 61C 115F-1160 17B4-17B5 180B-180F 200B-200F 202A-202E 2060-206F 3164 FE00-FE0F
    FEFF FFA0 FFF0-FFF8 1BCA0-1BCA3 1D173-1D17A E0000-E0FFF"""
BLANK = "7F-A0 1680 2000-200A 2028-2029 202F 205F 2800 3000 303F FFFC 13441-13442 16FE4 1D159"


def shown(text):
    return visible(json.dumps(text, ensure_ascii=False))


@pytest.mark.parametrize("span", [*IGNORABLE.split(), *BLANK.split()])
def test_what_draws_nothing_is_escaped(span):
    ends = [int(end, 16) for end in span.split("-")]
    text = "".join(map(chr, range(ends[0], ends[-1] + 1)))
    assert shown(text).isascii()
    assert shown(text).count("\\u") >= len(text)


def test_ordinary_writing_stays_as_it_is():
    text = "Küche 21 °C, 客厅, 거실, रसोई, ⠓, 💡"
    assert shown(text) == f'"{text}"'


@given(st.text())
def test_the_escaped_text_is_the_same_json(text):
    assert json.loads(shown(text)) == text
