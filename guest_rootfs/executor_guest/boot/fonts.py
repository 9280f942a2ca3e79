"""Makes matplotlib draw a character that its chosen font lacks with an installed font that has it.

The fallback lies below `rcParams`, because styles, seaborn's themes and the code all reset those.
"""

import importlib
from collections.abc import Iterator
from typing import Any

_TRIED_FIRST = ("WenQuanYi Micro Hei", "Symbola")  # Chinese, Japanese and Korean; emoji
_MOST_FALLBACKS = 6  # matplotlib opens them all again for each font and weight that a chart uses.
_ICONS = range(0xE000, 0xF900)  # Unicode's private use area
_FEWEST_NEW_CHARACTERS = 40  # About the smallest alphabet


def install_fallbacks() -> None:
    fonts: Any = importlib.import_module("matplotlib.font_manager")
    fallbacks = list(_fallbacks(fonts))
    find = fonts.FontManager._find_fonts_by_props

    def find_with_fallbacks(*args: Any, **kwargs: Any) -> list[Any]:
        return list(dict.fromkeys([*find(*args, **kwargs), *fallbacks]))

    fonts.FontManager._find_fonts_by_props = find_with_fallbacks


def _fallbacks(fonts: Any) -> Iterator[Any]:
    """Yield the path of each installed font that adds an alphabet to the fonts before it."""

    def characters(path: Any) -> set[int]:
        return set(fonts.ft2font.FT2Font(path, face_index=path.face_index).get_charmap())

    listed, bundled = fonts.fontManager.ttflist, fonts.mpl.get_data_path()
    names = {font.name for font in listed} - {f.name for f in listed if f.fname.startswith(bundled)}
    covered, count = characters(fonts.findfont("DejaVu Sans")), 0
    for name in [*(name for name in _TRIED_FIRST if name in names), *sorted(names)]:
        path = fonts.findfont(fonts.FontProperties(family=[name]))
        if len(new := characters(path).difference(covered, _ICONS)) >= _FEWEST_NEW_CHARACTERS:
            covered |= new
            yield path
            if (count := count + 1) == _MOST_FALLBACKS:
                return
