"""Which figures come back as files."""

import base64

import pytest

START = "import matplotlib\nimport matplotlib.pyplot as plt\n"
ONE, TWO = ["figure-1.png"], ["figure-1.png", "figure-2.png"]
FIGURES = {
    "left open": ("plt.plot([1, 2])", ONE),
    "shown twice": ("plt.plot([1]); plt.show(); plt.show()", ONE),
    "shown and returned": ("f, a = plt.subplots(); a.plot([1]); f.show(); plt.show(); f", ONE),
    "one after another": ("plt.plot([1]); plt.show(); plt.bar([1], [1]); plt.show()", TWO),
    "shown and closed": ("plt.plot([1]); plt.show(); plt.close('all')", ONE),
    "closed": ("plt.plot([1]); plt.close()", []),
    "empty": ("plt.figure(); plt.subplots(); plt.show()", []),
    "saved": ("plt.plot([1]); plt.savefig('a.png'); plt.show()", ["a.png"]),
    "shown, then saved": ("plt.plot([1]); plt.show(); plt.savefig('a.png')", ["a.png"]),
    "saved, then drawn again": (
        "plt.plot([1]); plt.savefig('a.png'); plt.clf(); plt.plot([2])",
        ["a.png", *ONE],
    ),
    "name taken": ("plt.plot([1]); plt.savefig('figure-1.png'); plt.figure(); plt.plot([2])", TWO),
    "name taken later": (
        "plt.plot([1]); plt.show(); plt.plot([2]); plt.savefig('figure-1.png')",
        TWO,
    ),
    "another backend": ("matplotlib.use('TkAgg'); plt.plot([1]); plt.show()", ONE),
    "before an exception": ("plt.plot([1]); 1 / 0", ONE),
    "without pyplot": ("f = matplotlib.figure.Figure(); f.subplots().plot([1]); f", ONE),
    "pandas": ("import pandas; pandas.Series([1, 2]).plot()", ONE),
    "seaborn": ("import seaborn; seaborn.displot([1, 2, 2])", ONE),
    "displayed": ("f, a = plt.subplots(); a.plot([1]); display(f); plt.close(f)", ONE),
    "notebook's set-up": ("%matplotlib inline\nplt.plot([1])", ONE),
    "pillow": ("from PIL import Image; Image.radial_gradient('L').show()", ONE),
}


@pytest.mark.parametrize("name", FIGURES)
def test_a_figure_comes_back_once(with_packages, name):
    code, names = FIGURES[name]
    reply = with_packages.run(START + code)
    assert reply["error"] in (None, "ZeroDivisionError: division by zero")
    assert ([file["name"] for file in reply["files"]], reply["stderr"]) == (names, "")
    for file in reply["files"]:
        assert file["media_type"] == "image/png"
        assert base64.b64decode(file["content"]).startswith(b"\x89PNG")


def test_a_returned_figure_is_its_files_name(with_packages):
    assert with_packages.value(START + "plt.plot([1])\n{'chart': plt.gcf()}") == {"chart": ONE[0]}


def test_saving_after_show_saves_the_chart_and_not_a_blank_page(with_packages):
    before, after = (
        with_packages.run(f"{START}plt.plot([1, 2]); {code}")["files"]
        for code in ("plt.savefig('a.png')", "plt.show(); plt.savefig('a.png')")
    )
    assert before == after


@pytest.mark.parametrize(
    ("draw", "name"),
    [
        ("plt.plot([1])", "figure-1.png"),
        ("plt.plot([1]); plt.savefig('z/chart.pdf')", "z/chart.pdf"),
        ("from PIL import Image; Image.new('L', (1, 1)).save('/tmp/z.png')", "z.png"),
    ],
)
def test_figures_come_first_and_files_in_folders_last(with_packages, draw, name):
    code = """
from pathlib import Path
Path("a").mkdir(), Path("z").mkdir()
for file in ["total.csv", *(f"a/{day:02}.csv" for day in range(40))]:
    Path(file).touch()
"""
    reply = with_packages.run(START + code + draw)
    assert [file["name"] for file in reply["files"]][:3] == [name, "total.csv", "a/00.csv"]
    assert [file["name"] for file in reply["files_omitted"]] == [
        f"a/{n}.csv" for n in range(30, 40)
    ]


@pytest.mark.parametrize(
    "draw",
    [
        "f, a = plt.subplots(figsize=(12, 6), dpi=300); a.plot([n]); plt.show()",
        "f = plt.Figure((12, 6)); f.subplots().plot([n]); f.savefig(f'{n}.png', dpi=300)",
        "f = plt.figure(None, (12, 6), 300); plt.plot([n]); f.canvas.draw(); plt.close(); "
        "open(str(n), 'w')",
        "Image.new('RGB', (3000, 2000)).show()",
    ],
)
def test_a_picture_that_the_code_is_done_with_is_freed(with_packages, draw):
    reply = with_packages.run(f"{START}from PIL import Image\nfor n in range(7):\n    {draw}")
    assert (reply["error"], len(reply["files"])) == (None, 7)


@pytest.mark.parametrize(
    "style",
    [
        pytest.param("", marks=[pytest.mark.language, pytest.mark.both], id="default"),
        "import seaborn; seaborn.set_theme()",
        "plt.rcParams['font.sans-serif'] = ['SimHei']",
        "plt.style.use('classic'); plt.rc('font', family='serif', weight='bold')",
    ],
)
def test_chinese_japanese_korean_and_emoji_have_glyphs(with_packages, style):
    """matplotlib warns of each missing glyph, as the last label shows."""
    code = "plt.bar(['客厅', 'リビング', '주방', '🔋💡🌡️🏠', '\U00013000'], 1); plt.savefig('a.png')"
    (warning,) = set(with_packages.run(f"{START}{style}\n{code}")["stderr"].splitlines())
    assert "Glyph 77824" in warning


def test_a_figure_that_cannot_be_drawn_is_listed_with_the_cause(with_packages):
    reply = with_packages.run(START + "plt.plot([1]); plt.title('$\\\\nonsense$'); 1")
    (omitted,) = reply["files_omitted"]
    assert (reply["files"], omitted["name"]) == ([], ONE[0])
    assert "ValueError" in omitted["reason"]
