"""Ranks named texts against a model's query, by BM25 in SQLite's FTS5."""

import contextlib
import re
import sqlite3
from collections.abc import Mapping

_NAME_WEIGHT = 2
_MAX_QUERY_CHARS = 500
# "on" and "off" are missing on purpose: they tell turn_on from turn_off.
_STOP_WORDS = """
    a an and any are at be by can could did do does for from has have how i in is it many me much my
    of or our please s that the there this to was we were what when where which who with
""".split()


def _words(text: str) -> list[str]:
    apart = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", text)
    return re.findall(r"[^\W_]+", apart.lower())


def ranked(texts: Mapping[str, str], query: str) -> list[str]:
    """The names that match, best first. A query without words matches all, in their order."""
    words = dict.fromkeys(_words(query[:_MAX_QUERY_CHARS]))
    if not (terms := [word for word in words if word not in _STOP_WORDS]):
        return list(texts)
    match = " OR ".join(f'"{term}" OR "{term}"*' if term[2:] else f'"{term}"' for term in terms)
    # Index the names separately, or BM25 would penalise a matching name for a long description.
    by_name = _bm25([_distinct(_words(name)) for name in texts], match)
    by_text = _bm25([_words(text) for text in texts.values()], match)
    scores: dict[str, float] = {}
    for row, (name, text) in enumerate(texts.items()):
        whole = f"{name} {text}".lower()  # For a part of a compound word, which FTS5 cannot find
        if row in by_name or row in by_text or any(term in whole for term in terms):
            scores[name] = _NAME_WEIGHT * by_name.get(row, 0) + by_text.get(row, 0)
    return sorted(scores, key=lambda name: (name != query.strip(), -scores[name]))


def _distinct(words: list[str]) -> list[str]:
    """Drop repeated words and plurals, so that get_chores_chore_id does not outrank get_chores."""
    return list({word.removesuffix("s"): word for word in words}.values())


def _bm25(texts: list[list[str]], match: str) -> dict[int, float]:
    """Return the score of each matching text, by its index. Higher is better."""
    with contextlib.closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE texts USING fts5(words, tokenize='porter unicode61')")
        # FTS5 gives no weight to a word that half of the rows have. Blank rows prevent that.
        rows = enumerate([*map(" ".join, texts), *[""] * 2 * len(texts)])
        index.executemany("INSERT INTO texts (rowid, words) VALUES (?, ?)", rows)
        return dict(index.execute("SELECT rowid, -rank FROM texts WHERE texts MATCH ?", [match]))
